//! The environment in which a program finds Intel's runtimes, an adapter and the software GPU.

use std::collections::BTreeMap;
use std::ffi::{OsStr, OsString};
use std::os::unix::fs::symlink;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::{env, fs};

use anyhow::Result;
use tempfile::Builder;

use crate::cargo::{self, build_library};
use crate::process::Checked;
use crate::setup::cache::Cache;
use crate::setup::level_zero;
use crate::setup::oneapi::OneApi;

/// The UR loader looks for both of these names, and for no other.
const V1_NAME: &str = "libur_adapter_level_zero.so.0";
const V2_NAME: &str = "libur_adapter_level_zero_v2.so.0";
/// An adapter that refuses to start. It takes the name that the chosen adapter doesn't have, or
/// the loader would find Intel's under that name and load it too.
const DECLINING_ADAPTER: &str = "int urGetAdapterProcAddrTable(void) { return 1; }\n";

#[derive(Clone, Copy, Debug, PartialEq, clap::ValueEnum)]
pub enum Adapter {
    /// This project's adapter
    Rs,
    /// Intel's first adapter
    V1,
    /// Intel's second adapter
    V2,
}

impl Adapter {
    /// As `loaded_adapters.py` gives it.
    pub fn file_name(self) -> &'static str {
        match self {
            Self::Rs => "libur_adapter_level_zero_rs.so",
            Self::V1 => "libur_adapter_level_zero.so",
            Self::V2 => "libur_adapter_level_zero_v2.so",
        }
    }
}

/// Changes to the caller's environment.
#[derive(Clone, Default)]
pub struct Environment(BTreeMap<&'static str, Option<OsString>>);

impl Environment {
    pub fn with(mut self, name: &'static str, value: impl AsRef<OsStr>) -> Self {
        self.0.insert(name, Some(value.as_ref().into()));
        self
    }

    pub fn without(mut self, name: &'static str) -> Self {
        self.0.insert(name, None);
        self
    }

    pub fn with_first(self, name: &'static str, folders: &[PathBuf]) -> Result<Self> {
        let inherited = env::var_os(name).unwrap_or_default();
        let inherited = env::split_paths(&inherited).filter(|path| !path.as_os_str().is_empty());
        Ok(self.with(name, env::join_paths(folders.iter().cloned().chain(inherited))?))
    }

    pub fn apply(&self, command: &mut Command) {
        for (name, value) in &self.0 {
            match value {
                Some(value) => command.env(name, value),
                None => command.env_remove(name),
            };
        }
    }

    pub fn command(&self, program: impl AsRef<OsStr>) -> Command {
        let mut command = Command::new(program);
        self.apply(&mut command);
        command
    }
}

/// The installed software.
pub struct Stack {
    pub cache: Cache,
    pub oneapi: OneApi,
    /// Finds the runtimes and the loaders, and chooses no adapter or driver.
    pub environment: Environment,
}

impl Stack {
    pub fn install() -> Result<Self> {
        let cache = Cache::open()?;
        let oneapi = OneApi::install(&cache)?;
        let lib = oneapi.prefix.join("lib");
        let kernels = match env::var_os("SOFT_GPU_CACHE") {
            Some(folder) => folder.into(),
            None => cache.folder("kernels/soft-gpu")?,
        };
        let environment = Environment::default()
            .with_first("PATH", &[oneapi.prefix.join("bin")])?
            .with_first("LD_LIBRARY_PATH", &[level_zero::loader(&cache)?, lib.clone()])?
            .with("ONEAPI_PREFIX", &oneapi.prefix)
            // The wheel's .icd file holds a wrong path.
            .with("OCL_ICD_FILENAMES", lib.join("libintelocl.so"))
            .with("SOFT_GPU_CACHE", kernels)
            .without("UR_ADAPTERS_FORCE_LOAD");
        Ok(Self { cache, oneapi, environment })
    }

    /// Lets a C++ compiler find SYCL's and Level Zero's headers and libraries.
    pub fn with_headers(mut self) -> Result<Self> {
        let prefix = &self.oneapi.prefix;
        let headers = [prefix.join("include"), level_zero::headers(&self.cache)?];
        let libraries = [level_zero::loader(&self.cache)?, prefix.join("lib")];
        self.environment = self
            .environment
            .with_first("CPLUS_INCLUDE_PATH", &headers)?
            .with_first("LIBRARY_PATH", &libraries)?;
        Ok(self)
    }

    /// [`Self::with_adapter`], over the software GPU as the only driver.
    pub fn over_soft_gpu(
        &self,
        adapter: Adapter,
        profile: &str,
        stage: &Path,
    ) -> Result<Environment> {
        let mut environment = self.with_adapter(adapter, profile, stage)?;
        // An old loader gives no sign of its teardown, so at exit an adapter leaves all to the system.
        if !level_zero::loader_is_current() {
            environment = environment.with("SOFT_GPU_LEAKS", "off");
        }
        let soft_gpu = stage_library(cargo::SOFT_GPU, profile, stage)?;
        Ok(environment.with("ZE_ENABLE_ALT_DRIVERS", soft_gpu))
    }

    /// Builds what `adapter` needs, and makes it the only Level Zero adapter. OpenCL stays on.
    ///
    /// The libraries are copied to `stage`, so that a rebuild doesn't change a run halfway. Each
    /// file there is replaced in one step, since another run may be using it.
    pub fn with_adapter(
        &self,
        adapter: Adapter,
        profile: &str,
        stage: &Path,
    ) -> Result<Environment> {
        fs::create_dir_all(stage)?;
        let link = |name, library: PathBuf| -> Result<()> {
            let new = Builder::new().make_in(stage, |new| symlink(&library, new))?;
            Ok(new.persist(stage.join(name))?)
        };
        if adapter == Adapter::Rs {
            link(V2_NAME, stage_library(cargo::ADAPTER, profile, stage)?)?;
        }
        link(if adapter == Adapter::V1 { V2_NAME } else { V1_NAME }, self.declining_adapter()?)?;

        // Intel's adapters obey this. Where ours fails to load, it keeps Intel's from standing in.
        let use_v2 = if adapter == Adapter::V2 { "1" } else { "0" };
        let environment = self.environment.clone();
        Ok(environment
            .with("UR_ADAPTERS_SEARCH_PATH", stage)
            .with("SYCL_UR_USE_LEVEL_ZERO_V2", use_v2)
            .without("UR_LOADER_USE_LEVEL_ZERO_V2"))
    }

    fn declining_adapter(&self) -> Result<PathBuf> {
        let folder = self.cache.installed("declining-adapter", DECLINING_ADAPTER, |folder| {
            fs::create_dir(folder)?;
            fs::write(folder.join("declining.c"), DECLINING_ADAPTER)?;
            Command::new("cc")
                .args(["-shared", "-fPIC", "-o", "libdeclining.so", "declining.c"])
                .current_dir(folder)
                .run_aside()
        })?;
        Ok(folder.join("libdeclining.so"))
    }
}

pub fn stage_library(package: &str, profile: &str, stage: &Path) -> Result<PathBuf> {
    let built = build_library(package, profile)?;
    let staged = stage.join(built.file_name().unwrap_or_default());
    Builder::new().make_in(stage, |new| fs::copy(&built, new))?.persist(&staged)?;
    Ok(staged)
}
