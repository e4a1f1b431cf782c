//! Makes sure that a program ran on the intended runtime and adapter.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Context, Result, ensure};
use tempfile::TempDir;

use crate::conformance::target::Target;
use crate::releases::list::List;
use crate::setup::{sycl_compiler, wheels};
use crate::stack::{Adapter, Stack};

/// The folder with the SYCL runtime, the UR loader and Intel's adapters of `release`.
pub fn runtime(Stack { cache, oneapi, .. }: &Stack, release: &str) -> Result<PathBuf> {
    let list = List::read()?;
    let served = list.versions();
    ensure!(served.contains(&release), "`{release}` is none of: {}", served.join(", "));
    let prefix = match release {
        sycl_compiler::RELEASE => sycl_compiler::install(cache)?.context("no conda client")?,
        _ => wheels::whole_runtime(cache, oneapi, release)?,
    };
    Ok(prefix.join("lib"))
}

/// The only UR loader and Level Zero adapter that may be loaded, with links resolved.
pub struct Libraries {
    pub loader: PathBuf,
    pub adapter: PathBuf,
}

impl Libraries {
    pub fn new(target: Target, our_adapter: &Path, runtime: &Path) -> Result<Self> {
        let adapter = match target.adapter() {
            Adapter::Rs => our_adapter.into(),
            intels => runtime.join(format!("{}.0", intels.file_name())),
        };
        let resolve =
            |path: PathBuf| path.canonicalize().with_context(|| format!("no {}", path.display()));
        Ok(Self { loader: resolve(runtime.join("libur_loader.so.0"))?, adapter: resolve(adapter)? })
    }

    pub fn is_stranger(&self, library: &Path) -> bool {
        let name = library.file_name().unwrap_or_default().to_string_lossy();
        name.starts_with("libur_loader.") && library != self.loader
            || name.starts_with("libur_adapter_level_zero") && library != self.adapter
    }
}

/// The dynamic linker's own record of what it loads, which outlasts a crash.
pub struct Record(TempDir);

impl Record {
    pub fn new() -> Result<Self> {
        Ok(Self(tempfile::tempdir()?))
    }

    pub fn switch_on(&self, command: &mut Command) {
        command.env("LD_DEBUG", "files").env("LD_DEBUG_OUTPUT", self.0.path().join("process"));
    }

    /// With links resolved.
    pub fn libraries(&self) -> Result<Vec<PathBuf>> {
        let mut libraries = Vec::new();
        for file in self.0.path().read_dir()? {
            let text = fs::read(file?.path())?;
            let text = String::from_utf8_lossy(&text);
            let paths = text.lines().filter_map(|line| line.split_once("calling init: "));
            libraries.extend(paths.flat_map(|(_, path)| fs::canonicalize(path)));
        }
        libraries.sort();
        libraries.dedup();
        Ok(libraries)
    }
}
