//! A Python environment with Intel's runtimes, dpctl and dpnp, from PyPI.

use std::fs;
use std::path::PathBuf;
use std::process::Command;

use anyhow::{Context, Result, ensure};

use super::cache::Cache;
use crate::process::Checked;
use crate::python_folder;

/// Those for which every pinned package has a wheel.
const PYTHON_VERSIONS: [&str; 4] = ["3.11", "3.12", "3.13", "3.14"];
const DESCRIBE_PYTHON: &str = "import sys; print('%d.%d' % sys.version_info[:2], sys.base_prefix)";

pub struct OneApi {
    pub prefix: PathBuf,
    pub site_packages: PathBuf,
}

impl OneApi {
    pub fn install(cache: &Cache) -> Result<Self> {
        let python = Command::new("python3").args(["-c", DESCRIBE_PYTHON]).read()?;
        let version = python.split(' ').next().unwrap_or_default();
        ensure!(
            PYTHON_VERSIONS.contains(&version),
            "`python3` is {version}, but must be one of {}",
            PYTHON_VERSIONS.join(", ")
        );
        let requirements = python_folder().join("requirements.txt");
        let recipe = format!("{python}\n{}", fs::read_to_string(&requirements)?);
        let prefix = cache.installed("oneapi", &recipe, |prefix| {
            let venv = Command::new("python3").args(["-m", "venv"]).arg(prefix).run_aside();
            venv.context("on Debian, this needs the package python3-venv")?;
            Command::new(prefix.join("bin/python"))
                .args(["-m", "pip", "install", "--disable-pip-version-check", "--requirement"])
                .arg(&requirements)
                .run_aside()
        })?;
        let site_packages = prefix.join(format!("lib/python{version}/site-packages"));
        Ok(Self { prefix, site_packages })
    }

    pub fn python(&self) -> PathBuf {
        self.prefix.join("bin/python")
    }
}
