"""The checks that `cargo xtask apps` runs, one module to an application."""
