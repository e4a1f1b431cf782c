//! What a build for Windows needs, and Intel's Windows runtimes.

use std::path::PathBuf;
use std::process::Command;
use std::{env, fs};

use anyhow::{Context, Result};

use super::apt;
use super::cache::Cache;
use super::level_zero::conda_client;
use crate::process::Checked;
use crate::{checkout, python_folder};

pub const TARGET: &str = "x86_64-pc-windows-gnu";
pub const C_COMPILER: &str = "x86_64-w64-mingw32-gcc-win32";

const MINGW_PACKAGES: [&str; 5] = [
    "binutils-mingw-w64-x86-64",
    "gcc-mingw-w64-x86-64-win32",
    "gcc-mingw-w64-x86-64-win32-runtime",
    "mingw-w64-common",
    "mingw-w64-x86-64-dev",
];
const ONEAPI_WHEELS: [&str; 3] = ["intel-cmplr-lib-rt", "intel-cmplr-lib-ur", "intel-sycl-rt"];

/// Where Rust's standard library for the target comes from.
pub enum StandardLibrary {
    Installed,
    /// The folder of its source, from which cargo builds it.
    Source(PathBuf),
}

impl StandardLibrary {
    /// With a conda client, this leaves the toolchain as it is, which also needn't be rustup's.
    pub fn install(cache: &Cache) -> Result<Self> {
        let rustc = |args: &[&str]| Command::new("rustc").current_dir(checkout()).args(args).read();
        if fs::exists(rustc(&["--print", "target-libdir", "--target", TARGET])?)? {
            return Ok(Self::Installed);
        }
        let Some(client) = conda_client() else {
            let mut rustup = Command::new("rustup");
            rustup.current_dir(checkout()).args(["target", "add", TARGET]).run_aside()?;
            return Ok(Self::Installed);
        };
        let version = rustc(&["--version"])?;
        let package = format!("rust-src={}", version.split(' ').nth(1).unwrap_or_default());
        let prefix = cache.installed("rust-src", &package, |prefix| {
            Command::new(client)
                .args(["create", "--yes", "--override-channels", "--channel", "conda-forge"])
                .args([&package, "--prefix"])
                .arg(prefix)
                .run_aside()
                .with_context(|| format!("`rustup target add {TARGET}` would serve instead"))
        })?;
        Ok(Self::Source(prefix.join("lib/rustlib/src/rust/library")))
    }

    pub fn apply(&self, cargo: &mut Command) {
        if let Self::Source(folder) = self {
            cargo.env("CARGO_UNSTABLE_BUILD_STD", "std,panic_unwind");
            cargo.env("RUSTC_BOOTSTRAP", "1").env("__CARGO_TESTS_ONLY_SRC_ROOT", folder);
        }
    }
}

/// The MinGW cross-compiler and its tools.
pub struct MinGw(PathBuf);

impl MinGw {
    pub fn install(cache: &Cache) -> Result<Self> {
        let root = cache.installed("mingw", &MINGW_PACKAGES.join(" "), |root| {
            apt::unpack(None, &MINGW_PACKAGES, root)
        })?;
        Ok(Self(root.join("usr/bin")))
    }

    pub fn apply(&self, command: &mut Command) -> Result<()> {
        let others = env::var_os("PATH").unwrap_or_default();
        let folders = [self.0.clone()].into_iter().chain(env::split_paths(&others));
        command.env("PATH", env::join_paths(folders)?);
        command.env("CARGO_TARGET_X86_64_PC_WINDOWS_GNU_LINKER", self.0.join(C_COMPILER));
        Ok(())
    }
}

/// The folder with Intel's DLLs, of the release that `python/requirements.txt` pins.
pub fn oneapi(cache: &Cache) -> Result<PathBuf> {
    let pins = python_folder().join("requirements.txt");
    let root = cache.installed("oneapi-windows", &fs::read_to_string(&pins)?, |root| {
        let venv = tempfile::tempdir()?;
        Command::new("python3").args(["-m", "venv"]).arg(venv.path()).run_aside()?;
        Command::new(venv.path().join("bin/pip"))
            .args(["install", "--disable-pip-version-check", "--no-deps", "--platform=win_amd64"])
            .args(ONEAPI_WHEELS)
            .arg("--constraint")
            .arg(&pins)
            .arg("--target")
            .arg(root)
            .run_aside()
    })?;
    Ok(root.join("Library/bin"))
}
