//! The Level Zero loader and headers.

use std::env;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::Once;

use anyhow::{Context, Result};

use super::apt;
use super::cache::Cache;
use crate::process::Checked;

const CONDA_CLIENTS: [&str; 3] = ["micromamba", "mamba", "conda"];
const CONDA_LOADER: &str = "level-zero=1.33.1";
const DEBIAN_LOADER: &str = "libze1";

/// No stable Debian release and no conda-forge package has headers this new.
const HEADER_RELEASE: &str = "forky";
const HEADER_PACKAGES: [&str; 2] = ["libze-dev=1.32.0-1", "libze-intel-gpu-dev=26.27.39122.14-1"];
const KERNEL_HEADERS: &str = "linux-libc-dev";

pub fn conda_client() -> Option<PathBuf> {
    CONDA_CLIENTS.iter().find_map(|name| which::which(name).ok())
}

pub fn conda_create(client: PathBuf, packages: &[&str], prefix: &Path) -> Result<()> {
    Command::new(client)
        .args(["create", "--yes", "--override-channels", "--channel", "conda-forge"])
        .args(packages)
        .arg("--prefix")
        .arg(prefix)
        .run_aside()
}

/// Otherwise it is the system's, which is too old for Intel's adapters and for newer features.
pub fn loader_is_current() -> bool {
    conda_client().is_some()
}

/// The folder with the loader and its layers.
pub fn loader(cache: &Cache) -> Result<PathBuf> {
    let Some(client) = conda_client() else {
        let root = cache.installed("level-zero-system", DEBIAN_LOADER, |root| {
            apt::unpack(None, &[DEBIAN_LOADER], root)
                .context("the Level Zero loader needs apt, or micromamba, mamba or conda on PATH")
        })?;
        let folder = root.join("usr/lib/x86_64-linux-gnu");
        let file = folder.join("libze_loader.so.1").read_link()?;
        static NOTED: Once = Once::new();
        NOTED.call_once(|| {
            eprintln!(
                "note: using the system's {}. Intel's adapters, --validate and leak reports need a \
                 newer one than Debian 12 or 13 has: for those, put micromamba, mamba or conda on PATH.",
                file.display()
            );
        });
        return Ok(folder);
    };
    let prefix = cache.installed("level-zero", CONDA_LOADER, |prefix| {
        conda_create(client, &[CONDA_LOADER], prefix)
    })?;
    Ok(prefix.join("lib"))
}

/// The folder that holds `level_zero/`.
pub fn headers(cache: &Cache) -> Result<PathBuf> {
    let root = cache.installed("level-zero-headers", &HEADER_PACKAGES.join(" "), |root| {
        let pins = concat!(file!(), " and run `cargo xtask generate`");
        unpack_from_testing(&HEADER_PACKAGES, root, pins)
    })?;
    Ok(root.join("usr/include"))
}

/// The folder that holds `drm/xe_drm.h`. The version isn't pinned, as Debian drops each within
/// weeks: the bindings take only parts that Linux keeps stable.
pub fn kernel_headers(cache: &Cache) -> Result<PathBuf> {
    let root = cache.installed("kernel-headers", KERNEL_HEADERS, |root| {
        unpack_from_testing(&[KERNEL_HEADERS], root, file!())
    })?;
    Ok(root.join("usr/include"))
}

/// `pins` tells where the versions are written.
pub fn unpack_from_testing(packages: &[&str], root: &Path, pins: &str) -> Result<()> {
    let mirror = env::var("XTASK_DEBIAN_MIRROR").or_else(|_| apt::debian_mirror())?;
    let source = apt::debian_source(&mirror, HEADER_RELEASE);
    apt::unpack(Some(&source), packages, root).with_context(|| {
        format!(
            "can't get {} from Debian {HEADER_RELEASE}. If it has moved on, name a snapshot that \
             has them in XTASK_DEBIAN_MIRROR, or raise the versions in {pins}",
            packages.join(" ")
        )
    })
}
