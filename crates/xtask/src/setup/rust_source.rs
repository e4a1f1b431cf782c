//! The source of Rust's standard library, for builds that compile it afresh.

use std::process::Command;

use anyhow::{Context, Result};

use super::cache::Cache;
use super::level_zero::conda_client;
use crate::process::Checked;

const LIBRARY: &str = "lib/rustlib/src/rust/library";

/// Lets a cargo command take `-Zbuild-std`. The source is the toolchain's own, if it has one.
pub fn provide(cache: &Cache, cargo: &mut Command) -> Result<()> {
    cargo.env("RUSTC_BOOTSTRAP", "1");
    let sysroot = Command::new("rustc").args(["--print", "sysroot"]).read()?;
    if std::path::Path::new(&sysroot).join(LIBRARY).is_dir() {
        return Ok(());
    }
    let version = Command::new("rustc").arg("--version").read()?;
    let package = format!("rust-src={}", version.split(' ').nth(1).unwrap_or_default());
    let prefix = cache.installed("rust-src", &package, |prefix| {
        let remedy =
            "run `rustup component add rust-src`, or put micromamba, mamba or conda on PATH";
        Command::new(conda_client().context(remedy)?)
            .args(["create", "--yes", "--override-channels", "--channel", "conda-forge"])
            .args([&package, "--prefix"])
            .arg(prefix)
            .run_aside()
    })?;
    cargo.env("__CARGO_TESTS_ONLY_SRC_ROOT", prefix.join(LIBRARY));
    Ok(())
}
