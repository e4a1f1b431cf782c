fn main() {
    // The loader closes its drivers, while our threads and exit handlers still point into this one.
    // On Windows it pins itself, in `DllMain`.
    if std::env::var_os("CARGO_CFG_UNIX").is_some() {
        println!("cargo::rustc-cdylib-link-arg=-Wl,-z,nodelete");
    }
}
