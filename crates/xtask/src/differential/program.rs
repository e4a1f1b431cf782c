//! Finds the programs in a folder.

use std::os::unix::fs::PermissionsExt;
use std::path::{self, Path, PathBuf};

use anyhow::{Context, Result, ensure};

use super::harness::Harness;
use super::preset::Preset;

pub struct Program {
    pub name: String,
    pub path: PathBuf,
    /// A program without one is a single case, judged by its exit status.
    pub harness: Option<Harness>,
    pub presets: Vec<Preset>,
    /// The oneAPI release that it runs on.
    pub release: String,
}

impl Program {
    pub fn new(path: &Path, presets: &[Preset], release: &str) -> Result<Self> {
        Ok(Self {
            name: path.file_name().unwrap_or_default().to_string_lossy().into(),
            path: path::absolute(path)?,
            harness: Harness::of(path)?,
            presets: presets.into(),
            release: release.into(),
        })
    }
}

/// The executable files, but for shared libraries.
pub fn find(folder: &Path) -> Result<Vec<PathBuf>> {
    let mut paths = Vec::new();
    for entry in folder.read_dir().with_context(|| format!("can't read {}", folder.display()))? {
        let entry = entry?;
        let is_library =
            entry.file_name().to_string_lossy().split('.').skip(1).any(|it| it == "so");
        let path = entry.path();
        if !is_library && path.is_file() && path.metadata()?.permissions().mode() & 0o111 != 0 {
            paths.push(path);
        }
    }
    ensure!(!paths.is_empty(), "{} holds no executable file", folder.display());
    paths.sort();
    Ok(paths)
}
