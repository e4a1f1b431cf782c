//! Builds the programs, and starts one over an adapter and a driver.

use std::fs::{self, File};
use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::OnceLock;

use anyhow::{Result, bail, ensure};

use super::cases::{Driver, Program};
use crate::apps::{App, Installation};
use crate::cargo::{self, build_library};
use crate::process::Checked;
use crate::real_driver::{Emulation, Product};
use crate::setup::{level_zero, wheels};
use crate::stack::{Adapter, Environment, Stack};
use crate::{checkout, package};

/// The last release with `urKernelSetArg*`.
const OLDER_RELEASE: &str = "2026.1.2";
const LEVEL_ZERO: &str = "-l:libze_loader.so.1";
const UR: &str = "-l:libur_loader.so.0";
const SPINNING_DEVICE: (&str, &str) = ("XE_DEVICE_SPIN", "1");

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Subject {
    Ours,
    V2,
    V1,
    /// No adapter.
    LevelZero,
}

impl Subject {
    pub fn title(self) -> &'static str {
        match self {
            Self::Ours => "Ours",
            Self::V2 => "v2",
            Self::V1 => "v1",
            Self::LevelZero => "Level Zero",
        }
    }

    fn adapter(self) -> Adapter {
        match self {
            Self::Ours | Self::LevelZero => Adapter::Rs,
            Self::V2 => Adapter::V2,
            Self::V1 => Adapter::V1,
        }
    }
}

pub struct Bench {
    stack: Stack,
    pub folder: PathBuf,
    older: PathBuf,
    ours: PathBuf,
    soft_gpu: PathBuf,
    emulation: Option<Emulation>,
    llama: OnceLock<Installation>,
}

impl Bench {
    pub fn build(needs_intels_driver: bool) -> Result<Self> {
        ensure!(
            level_zero::loader_is_current(),
            "Intel's adapters need a current Level Zero loader: put micromamba, mamba or conda on PATH"
        );
        ensure!(which::which("valgrind").is_ok(), "this needs Debian's package valgrind");
        let stack = Stack::install()?.with_headers()?;
        let folder = checkout().join("target/bench");
        fs::create_dir_all(&folder)?;
        let emulate = || {
            Emulation::new(&stack, Product::Bmg, Adapter::Rs, "release", &folder)?
                .keeping_kernels(&stack.cache)
        };
        let bench = Self {
            older: wheels::with_adapters(&stack.cache, &stack.oneapi, OLDER_RELEASE)?,
            ours: build_library(cargo::ADAPTER, "release")?,
            soft_gpu: build_library(cargo::SOFT_GPU, "release")?,
            emulation: needs_intels_driver.then(emulate).transpose()?,
            llama: OnceLock::new(),
            stack,
            folder,
        };
        let older = bench.older.display();
        // An RPATH, unlike a RUNPATH, comes before the library path.
        let (headers, libraries) = (format!("-I{older}/include"), format!("-L{older}/lib"));
        let path = format!("-Wl,--disable-new-dtags,-rpath,{older}/lib");
        bench.compile("set_arguments", &[&headers, &libraries, &path, UR])?;
        bench.compile("ur", &[UR])?;
        bench.compile("level_zero", &[LEVEL_ZERO])?;
        bench.compile("sycl", &["-lsycl", LEVEL_ZERO])?;
        for name in ["waiting", "memory", "growth"] {
            bench.compile(name, &[UR, LEVEL_ZERO])?;
        }
        bench.compile("kernels", &["-lcommon_clang"])?;
        let kernels = File::create(bench.folder.join("kernels.spv"))?;
        bench.stack.environment.command(bench.folder.join("kernels")).stdout(kernels).run()?;
        Ok(bench)
    }

    fn compile(&self, name: &str, options: &[&str]) -> Result<()> {
        let (sources, program) = (checkout().join("bench"), self.folder.join(name));
        let changed = |file: &Path| file.metadata().and_then(|about| about.modified()).ok();
        let inputs = [&format!("{name}.cpp"), "measure.hpp", "session.hpp", "gate.hpp"];
        if inputs.iter().all(|input| changed(&sources.join(input)) < changed(&program)) {
            return Ok(());
        }
        eprintln!("compiling {name}.cpp");
        (self.stack.environment.command("g++"))
            .args(["-std=c++17", "-O2", "-Wall", "-Werror", "-pthread", "-o"])
            .args([program, sources.join(inputs[0])])
            .args(options)
            .run_aside()
    }

    /// A place for one run's logs and profiles, without those of the run before.
    pub fn empty_folder(&self, name: &str) -> Result<PathBuf> {
        let folder = self.folder.join("runs").join(name);
        if folder.exists() {
            fs::remove_dir_all(&folder)?;
        }
        fs::create_dir_all(&folder)?;
        Ok(folder)
    }

    /// The file that runs `program`'s cases on `subject`, if there is one.
    pub fn file(&self, subject: Subject, program: Program) -> Option<PathBuf> {
        let name = match (subject, program) {
            (Subject::LevelZero, Program::Ur) => "level_zero",
            (Subject::LevelZero, _) => return None,
            (_, Program::Ur) => "ur",
            (_, Program::SetArguments) => "set_arguments",
            (_, Program::Sycl) => "sycl",
            (_, Program::Llama) => return Some(checkout().join("bench/llama_token.py")),
        };
        Some(self.folder.join(name))
    }

    /// Starts llama.cpp's script, on this adapter or on Intel's default one.
    pub fn llama(&self, subject: Subject, driver: Driver, script: &Path) -> Result<Command> {
        let Driver::Intel(product) = driver else { bail!("llama.cpp needs Intel's driver") };
        let installation = match self.llama.get() {
            Some(installation) => installation,
            None => self.install_llama().map(|it| self.llama.get_or_init(|| it))?,
        };
        let options = ["--adapter", if subject == Subject::Ours { "rs" } else { "intel" }, "--"];
        let mut command =
            installation.on_real_driver(&self.stack.cache, product, "release", &options)?;
        command.envs([SPINNING_DEVICE]).arg("python").arg(script);
        Ok(command)
    }

    fn install_llama(&self) -> Result<Installation> {
        let wheel = package::wheel("release", &checkout().join("target/apps"))?;
        let installation = Installation::new(App::LlamaCpp, &self.stack.cache, &wheel)?;
        let headers = format!("-I{}/include", installation.venv.display());
        self.compile("replay", &["-shared", "-fPIC", &headers]).map(|()| installation)
    }

    /// Starts `first` with the subject as the only adapter, so that no other back end is timed.
    pub fn command(
        &self,
        subject: Subject,
        driver: Driver,
        program: Program,
        first: &Path,
    ) -> Command {
        let mut command = match (driver, &self.emulation) {
            (Driver::Intel(product), Some(emulation)) => {
                let mut command = emulation.on(product).command(first);
                command.envs([SPINNING_DEVICE]);
                command
            }
            _ => self.stack.environment.command(first),
        };
        let prefix = match program {
            Program::SetArguments => &self.older,
            _ => &self.stack.oneapi.prefix,
        };
        let adapter = match subject.adapter() {
            Adapter::Rs => self.ours.clone(),
            intels => prefix.join(format!("lib/{}.0", intels.file_name())),
        };
        let mut environment = Environment::default()
            .with("UR_ADAPTERS_FORCE_LOAD", format!("\"{}\"", adapter.display()))
            .with("SYCL_UR_USE_LEVEL_ZERO_V2", if subject == Subject::V2 { "1" } else { "0" });
        if let Driver::Idle(preset) | Driver::Working(preset) = driver {
            environment = environment
                .with("ZE_ENABLE_ALT_DRIVERS", &self.soft_gpu)
                .with("SOFT_GPU_PRESET", preset)
                .with("SOFT_GPU_IDLE", if driver == Driver::Idle(preset) { "on" } else { "off" })
                .with("SOFT_GPU_LEAKS", "off");
        }
        environment.apply(&mut command);
        command
    }
}
