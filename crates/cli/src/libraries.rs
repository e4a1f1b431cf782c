//! The libraries that come with this command.

use std::env::consts::{DLL_PREFIX, DLL_SUFFIX};
use std::path::{Path, PathBuf};
use std::{env, fs};

use anyhow::{Context, Result, ensure};
use object::Object;

use crate::os;

#[derive(Clone, Copy)]
pub struct Bundled(&'static str);

pub const ADAPTER: Bundled = Bundled("ur_adapter_level_zero_rs");
pub const PLACEHOLDER: Bundled = Bundled("ur_l0_rs_placeholder");
pub const SOFT_GPU: Bundled = Bundled("ze_soft_gpu");

impl Bundled {
    pub fn file_name(self) -> String {
        format!("{DLL_PREFIX}{}{DLL_SUFFIX}", self.0)
    }

    pub fn path(self) -> Result<PathBuf> {
        let path = folder()?.join(self.file_name());
        ensure!(path.is_file(), "{} is missing: install the package again", path.display());
        Ok(path)
    }
}

/// A build leaves the libraries beside the command, and a package has them under its prefix.
pub fn folder() -> Result<PathBuf> {
    let command = env::current_exe().context("the command can't find itself")?;
    let beside = command.parent().context("the command is in no folder")?;
    // On Windows, `pip install --user` puts the command one folder deeper.
    let packaged = beside.ancestors().skip(1).take(2).map(|prefix| prefix.join(os::LIBRARY_FOLDER));
    let mut folders = [beside.to_owned()].into_iter().chain(packaged.clone());
    let found = folders.find(|folder| folder.join(ADAPTER.file_name()).exists());
    Ok(found.or(packaged.into_iter().next()).unwrap_or(beside.into()))
}

/// Whether it is the adapter or the placeholder, of any version. The file is read, and not loaded.
pub fn is_ours(file: &Path) -> bool {
    let exports_our_function = || {
        let bytes = fs::read(file).ok()?;
        let exports = object::File::parse(&*bytes).ok()?.exports().ok()?;
        Some(exports.iter().any(|export| export.name() == b"ur_l0_rs_version"))
    };
    file.is_file() && exports_our_function() == Some(true)
}
