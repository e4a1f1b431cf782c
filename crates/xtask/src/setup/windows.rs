//! What a build for Windows needs, and Intel's Windows runtimes.

use std::path::{Path, PathBuf};
use std::process::Command;
use std::{env, fs};

use anyhow::{Context, Result};

use super::apt;
use super::cache::Cache;
use super::level_zero::conda_client;
use super::rust_source::{RustSource, ask_rustc};
use crate::process::Checked;
use crate::releases::list::List;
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
    Source(RustSource),
}

impl StandardLibrary {
    /// With a conda client, this leaves the toolchain as it is, which also needn't be rustup's.
    pub fn install(cache: &Cache) -> Result<Self> {
        if fs::exists(ask_rustc(&["--print", "target-libdir", "--target", TARGET])?)? {
            return Ok(Self::Installed);
        }
        if conda_client().is_none() {
            let mut rustup = Command::new("rustup");
            rustup.current_dir(checkout()).args(["target", "add", TARGET]).run_aside()?;
            return Ok(Self::Installed);
        }
        let remedy = || format!("`rustup target add {TARGET}` would serve instead");
        RustSource::install(cache).map(Self::Source).with_context(remedy)
    }

    pub fn apply(&self, cargo: &mut Command) {
        if let Self::Source(source) = self {
            source.apply(cargo);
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
        install_wheels(cache, root)?.args(ONEAPI_WHEELS).arg("--constraint").arg(&pins).run_aside()
    })?;
    Ok(root.join("Library/bin"))
}

/// A folder with a prefix for each served release but the newest, which holds its UR loader.
pub fn older_loaders(cache: &Cache) -> Result<PathBuf> {
    let list = List::read()?;
    let versions = &list.versions()[1..];
    cache.installed("loaders-windows", &versions.join(" "), |root| {
        versions.iter().try_for_each(|version| {
            let wheel = format!("intel-cmplr-lib-ur=={version}");
            install_wheels(cache, &root.join(version))?.arg(wheel).run_aside()
        })
    })
}

/// Takes the wheels as further arguments.
pub fn install_wheels(cache: &Cache, prefix: &Path) -> Result<Command> {
    let mut pip = pip(cache, "install")?;
    pip.args(["--platform=win_amd64", "--target"]).arg(prefix);
    Ok(pip)
}

pub fn pip(cache: &Cache, verb: &str) -> Result<Command> {
    let create = |venv: &Path| Command::new("python3").args(["-m", "venv"]).arg(venv).run_aside();
    let mut pip = Command::new(cache.installed("pip", "venv", create)?.join("bin/pip"));
    pip.args([verb, "--quiet", "--disable-pip-version-check", "--no-deps"]);
    Ok(pip)
}
