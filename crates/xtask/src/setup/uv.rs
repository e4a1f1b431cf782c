//! Python 3.12, which llama.cpp's and JAX's wheels need, and uv, from conda-forge.
//!
//! uv installs what pip would, but links files from its cache, so an environment costs little.

use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Context, Result};

use super::cache::Cache;
use super::level_zero::{conda_client, conda_create};
use crate::process::Checked;

const PACKAGES: [&str; 2] = ["python=3.12.15", "uv=0.12.21"];

pub struct Uv {
    prefix: PathBuf,
    downloads: PathBuf,
}

impl Uv {
    pub fn install(cache: &Cache) -> Result<Self> {
        let prefix = cache.installed("uv", &PACKAGES.join(" "), |prefix| {
            let client = conda_client().context("put micromamba, mamba or conda on PATH")?;
            conda_create(client, &PACKAGES, prefix)
        })?;
        Ok(Self { prefix, downloads: cache.folder("uv")? })
    }

    /// Creates the virtual environment if need be, and gives a `pip install` that leaves in it only
    /// what its arguments ask for.
    pub fn install_into(&self, venv: &Path) -> Result<Command> {
        let python = self.prefix.join("bin/python");
        self.uv()
            .args(["venv", "--allow-existing", "--python"])
            .arg(python)
            .arg(venv)
            .run_aside()?;
        let mut command = self.uv();
        command.args(["pip", "install", "--exact", "--python"]).arg(venv);
        Ok(command)
    }

    fn uv(&self) -> Command {
        let mut command = Command::new(self.prefix.join("bin/uv"));
        command.args(["--quiet", "--no-config"]).env("UV_CACHE_DIR", &self.downloads);
        command
    }
}
