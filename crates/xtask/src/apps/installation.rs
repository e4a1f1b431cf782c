//! An application and our wheel, in a virtual environment of their own.

use std::path::{Path, PathBuf};
use std::process::Command;
use std::{env, fs};

use anyhow::Result;

use super::list::App;
use crate::process::Checked;
use crate::real_driver::{Emulation, Product};
use crate::setup::cache::Cache;
use crate::setup::level_zero;
use crate::setup::uv::Uv;
use crate::stack::Environment;
use crate::{cargo, checkout, package, python_folder, value_name};

/// All that an application inherits. Some CPUs need the last two for NumPy.
const INHERITED: [&str; 4] = ["HOME", "TMPDIR", "OPENBLAS_CORETYPE", "OPENBLAS_L2_SIZE"];

pub struct Installation {
    pub app: App,
    /// Holds the environment and the logs.
    pub folder: PathBuf,
    pub venv: PathBuf,
    models: Option<PathBuf>,
}

impl Installation {
    pub fn new(app: App, cache: &Cache, wheel: &Path) -> Result<Self> {
        let name = value_name(&app);
        let folder = checkout().join("target/apps").join(&name);
        let venv = folder.join("venv");
        (Uv::install(cache)?.install_into(&venv)?)
            .args(["--reinstall-package", cargo::ADAPTER])
            .arg(package::with_soft_gpu("file", wheel))
            .args(app.packages())
            .arg("--constraint")
            .arg(python_folder().join(format!("apps/pins/{name}.txt")))
            .run_aside()?;
        let models = (app == App::LlamaCpp).then(|| convert_model(cache, &venv)).transpose()?;
        Ok(Self { app, folder, venv, models })
    }

    /// `ur-l0-rs run`, in a shell where the environment is active and nothing else is set.
    pub fn ur_l0_rs_run(&self) -> Result<Command> {
        let mut command = Command::new(self.venv.join("bin/ur-l0-rs"));
        command.arg("run").env_clear();
        command.envs(INHERITED.iter().filter_map(|name| Some((name, env::var_os(name)?))));
        let path = [self.venv.join("bin"), "/usr/bin".into(), "/bin".into()];
        command.env("PATH", env::join_paths(path)?).env("PYTHONPATH", python_folder());
        command.env("XDG_CACHE_HOME", self.folder.join("cache"));
        command.envs(self.models.iter().map(|folder| ("MODELS", folder)));
        Ok(command)
    }

    /// The same over Intel's driver, ready for a program's name. `options` end with `--`.
    pub fn on_real_driver(
        &self,
        cache: &Cache,
        product: Product,
        profile: &str,
        options: &[&str],
    ) -> Result<Command> {
        let libraries = [level_zero::loader(cache)?, self.venv.join("lib")];
        let environment = Environment::default().with_first("LD_LIBRARY_PATH", &libraries)?;
        let emulation = Emulation::under(environment, cache, product, profile, &self.folder)?
            .keeping_kernels(cache)?;
        let mut command = self.ur_l0_rs_run()?;
        emulation.environment.apply(&mut command);
        command.args(options).arg(&emulation.launcher);
        Ok(command)
    }

    /// The command line that runs the checks.
    pub fn checks(&self) -> [String; 3] {
        ["python".into(), "-m".into(), format!("apps.{}", value_name(&self.app).replace('-', "_"))]
    }
}

fn convert_model(cache: &Cache, venv: &Path) -> Result<PathBuf> {
    let converter = python_folder().join("apps/smollm.py");
    cache.installed("smollm", &fs::read_to_string(&converter)?, |folder| {
        // With `-P`, its neighbours, which are named after packages, stay off the module path.
        Command::new(venv.join("bin/python")).arg("-P").arg(&converter).arg(folder).run_aside()
    })
}
