//! The source of Rust's standard library, for builds that compile it afresh.

use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Context, Result};

use super::cache::Cache;
use super::level_zero::conda_client;
use crate::checkout;
use crate::process::Checked;

const LIBRARY: &str = "lib/rustlib/src/rust/library";

pub struct RustSource(PathBuf);

pub fn ask_rustc(args: &[&str]) -> Result<String> {
    Command::new("rustc").current_dir(checkout()).args(args).read()
}

impl RustSource {
    /// The toolchain's own, if it has one.
    pub fn install(cache: &Cache) -> Result<Self> {
        let own = Path::new(&ask_rustc(&["--print", "sysroot"])?).join(LIBRARY);
        if own.is_dir() {
            return Ok(Self(own));
        }
        let version = ask_rustc(&["--version"])?;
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
        Ok(Self(prefix.join(LIBRARY)))
    }

    /// Has a cargo command build the standard library from it.
    pub fn apply(&self, cargo: &mut Command) {
        cargo.env("CARGO_UNSTABLE_BUILD_STD", "std,panic_unwind");
        cargo.env("RUSTC_BOOTSTRAP", "1").env("__CARGO_TESTS_ONLY_SRC_ROOT", &self.0);
    }
}
