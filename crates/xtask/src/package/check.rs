//! Installs the packages outside the checkout, and uses them as docs/guide/install.md says.

use std::ffi::OsStr;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::{env, fs};

use anyhow::{Context, Result, ensure};
use tempfile::TempDir;

use super::{NAME, PROFILE_VARIABLE, with_soft_gpu};
use crate::process::Checked;
use crate::releases::list::List;
use crate::setup::level_zero;
use crate::setup::uv::Uv;
use crate::stack::{Adapter, Stack};
use crate::{checkout, python_folder};

/// All that the adapter may need at load time. The last is a part of libc.
const ALLOWED_LIBRARIES: [&str; 3] = ["libc.so.6", "libgcc_s.so.1", "ld-linux-x86-64.so.2"];

/// A user's folder, and the Level Zero loader of their system.
pub struct User {
    home: TempDir,
    loader: PathBuf,
    stack: Stack,
}

impl User {
    pub fn new() -> Result<Self> {
        let stack = Stack::install()?;
        Ok(Self { home: TempDir::new()?, loader: level_zero::loader(&stack.cache)?, stack })
    }

    fn command(&self, program: impl AsRef<OsStr>) -> Command {
        let mut command = Command::new(program);
        command.current_dir(&self.home).env("XDG_CACHE_HOME", self.home.path().join("cache"));
        command.env("LD_LIBRARY_PATH", &self.loader);
        command
    }

    /// Builds the example that links to the adapter, by CMake and by pkg-config, and runs it.
    pub fn link_to(&self, tarball: &Path) -> Result<()> {
        let (prefix, example) = (self.home.path().join("opt"), checkout().join("examples/direct"));
        let oneapi = &self.stack.oneapi.prefix;
        fs::create_dir(&prefix)?;
        self.command("tar")
            .args(["--strip-components=1", "-C", "opt", "-xf"])
            .arg(tarball)
            .run()?;
        let extra: Vec<_> = (self.needs(&prefix.join("lib").join(Adapter::Rs.file_name()))?)
            .into_iter()
            .filter(|name| !ALLOWED_LIBRARIES.contains(&name.as_str()))
            .collect();
        ensure!(extra.is_empty(), "the adapter needs {extra:?} at load time");

        println!("\n== linked by CMake");
        let prefixes = env::join_paths([&prefix, oneapi])?;
        let mut cmake = self.command("cmake");
        cmake
            .args(["-B", "build", "-S"])
            .arg(&example)
            .env("CMAKE_PREFIX_PATH", prefixes)
            .read()?;
        self.command("cmake").args(["--build", "build"]).read()?;
        self.run_linked(&prefix, "build/direct")?;

        println!("\n== linked by pkg-config");
        let script = format!(
            r#"cc -Wall -Werror "$0/main.c" -o direct -isystem "$1/include" \
               $(pkg-config --cflags --libs {NAME}) -Wl,-rpath,$(pkg-config --variable=libdir {NAME})"#
        );
        let mut shell = self.command("sh");
        shell.args(["-c", &script]).args([&example, oneapi]);
        shell.env("PKG_CONFIG_PATH", prefix.join("lib/pkgconfig")).run()?;
        self.run_linked(&prefix, "./direct")
    }

    fn run_linked(&self, prefix: &Path, program: &str) -> Result<()> {
        let needs = self.needs(program.as_ref())?;
        ensure!(needs == [Adapter::Rs.file_name(), "libc.so.6"], "{program} needs {needs:?}");
        self.command(prefix.join("bin/ur-l0-rs")).args(["run", "--soft-gpu", "--", program]).run()
    }

    fn needs(&self, file: &Path) -> Result<Vec<String>> {
        let headers = self.command("objdump").arg("--private-headers").arg(file).read()?;
        let name = |line: &str| Some(line.trim().strip_prefix("NEEDED")?.trim().into());
        Ok(headers.lines().filter_map(name).collect())
    }

    /// Installs only the wheel, and runs the demo on the runtimes of the cache.
    pub fn try_wheel_alone(&self, wheel: &Path) -> Result<()> {
        println!("\n== the demo, from the wheel");
        self.command("python3").args(["-m", "venv", "venv"]).run()?;
        self.pip().arg("install").arg(wheel).run()?;
        let mut command = self.installed("ur-l0-rs");
        self.stack.environment.apply(&mut command);
        // The Level Zero loader is the wheel's.
        command.env("LD_LIBRARY_PATH", self.stack.oneapi.prefix.join("lib"));
        self.demo(command)
    }

    /// Installs the runtimes too, first with the wheel and then with the last commit.
    pub fn try_wheel_and_git(&self, wheel: &Path, profile: &str) -> Result<()> {
        self.command("python3").args(["-m", "venv", "venv"]).run()?;
        for (scheme, source) in [("file", wheel), ("git+file", checkout())] {
            println!("\n== the demo, from {scheme}://{}", source.display());
            let requirement = with_soft_gpu(scheme, source);
            let mut pip = self.pip();
            pip.args(["install", "dpnp", "--constraint"]);
            pip.arg(python_folder().join("requirements.txt")).arg(requirement);
            pip.env(PROFILE_VARIABLE, profile).env_remove("CARGO_TARGET_DIR").run()?;

            self.demo(self.with_nothing_else()?)?;
            self.pip().args(["uninstall", "--yes", NAME]).run()?;
        }
        Ok(())
    }

    /// One install must be all that the software GPU needs, whichever release the program pins.
    pub fn try_each_release(&self, wheel: &Path) -> Result<()> {
        let (uv, venv) = (Uv::install(&self.stack.cache)?, self.home.path().join("venv"));
        for version in List::read()?.versions() {
            println!("\n== the demo, under oneAPI {version}");
            let (release, _patch) = version.rsplit_once('.').context("a version has dots")?;
            let pins = [format!("intel-sycl-rt=={version}"), format!("mkl=={release}.*")];
            // Later ones accept 2025.1 too, but their dpctl needs a function that it lacks.
            let dpnp = if release == "2025.1" {
                ["dpnp==0.17.0", "dpctl==0.19.0"]
            } else {
                ["dpnp", "dpctl"]
            };
            let mut install = uv.install_into(&venv)?;
            install.arg(with_soft_gpu("file", wheel)).args(dpnp).args(pins).run()?;
            self.demo(self.with_nothing_else()?)?;
        }
        Ok(())
    }

    /// The installed command in its active environment, with no loader but the wheel's.
    fn with_nothing_else(&self) -> Result<Command> {
        let mut command = self.installed("ur-l0-rs");
        let inherited = env::var_os("PATH").context("PATH is not set")?;
        let path =
            [self.home.path().join("venv/bin")].into_iter().chain(env::split_paths(&inherited));
        command.env("PATH", env::join_paths(path)?).env_remove("LD_LIBRARY_PATH");
        Ok(command)
    }

    fn demo(&self, mut ur_l0_rs: Command) -> Result<()> {
        for file in ["demo.py", "loaded_adapters.py"] {
            fs::copy(python_folder().join(file), self.home.path().join(file))?;
        }
        ur_l0_rs.args(["run", "--soft-gpu", "--", "python", "demo.py"]);
        ur_l0_rs.args(["--expect-adapter", Adapter::Rs.file_name()]).run()
    }

    fn installed(&self, program: &str) -> Command {
        self.command(self.home.path().join("venv/bin").join(program))
    }

    fn pip(&self) -> Command {
        let mut command = self.installed("pip");
        command.args(["--quiet", "--disable-pip-version-check"]);
        command
    }
}
