//! `cargo xtask windows`, and `cargo xtask test --windows`

use std::path::{Path, PathBuf};
use std::process::Command;
use std::{env, fs};

use anyhow::Result;

use crate::cargo::{ADAPTER, COMMAND, PLACEHOLDER, SOFT_GPU, cargo};
use crate::checkout;
use crate::package::PROFILE_VARIABLE;
use crate::process::Checked;
use crate::setup::cache::Cache;
use crate::setup::windows::{self, MinGw, StandardLibrary, TARGET};
use crate::setup::wine::Wine;

const PRODUCTS: [&str; 4] = [ADAPTER, COMMAND, PLACEHOLDER, "proxy"];
const TESTS: &str = "windows-tests";

/// These fire on code that passes for Linux, only because the standard library is another.
const TARGET_ONLY_LINTS: [&str; 3] =
    ["mem_replace_with_default", "missing_const_for_thread_local", "unwrap_or_default"];

#[derive(clap::Subcommand)]
pub enum Task {
    /// Run clippy on all that is built for Windows
    Check,
    /// Build the wheel in target/dist
    Build,
}

pub fn main(task: &Task) -> Result<()> {
    let cache = Cache::open()?;
    match task {
        Task::Check => {
            // The other packages' tests are for Linux.
            let clippy = |packages: &[&str], targets: &[&str]| {
                let mut clippy = cross_cargo(&cache, "clippy", packages)?;
                clippy.args(targets).args(["--", "-D", "warnings"]);
                clippy.args(TARGET_ONLY_LINTS.map(|lint| format!("-Aclippy::{lint}"))).run()
            };
            clippy(&[&PRODUCTS[..], &[SOFT_GPU]].concat(), &[])?;
            clippy(&[TESTS], &["--all-targets"])
        }
        Task::Build => {
            let wheel = wheel(&cache, "release", &checkout().join("target/dist"))?;
            println!("{}", wheel.display());
            Ok(())
        }
    }
}

fn wheel(cache: &Cache, profile: &str, folder: &Path) -> Result<PathBuf> {
    let mut pip = windows::pip(cache, "wheel")?;
    aim_at_windows(cache, &mut pip)?;
    pip.arg("--wheel-dir").args([folder, checkout()]).env(PROFILE_VARIABLE, profile).run_aside()?;
    let (name, version) = (ADAPTER.replace('-', "_"), env!("CARGO_PKG_VERSION"));
    Ok(folder.join(format!("{name}-{version}-py3-none-win_amd64.whl")))
}

/// `args` go to the test programs: a test's name, say.
pub fn test(args: &[String]) -> Result<()> {
    let cache = Cache::open()?;
    let wine = Wine::install(&cache, &MinGw::install(&cache)?)?;
    let oneapi = windows::oneapi(&cache)?;
    let older_loaders = windows::older_loaders(&cache)?;
    let prefix = tempfile::Builder::new().prefix("a prefix ").tempdir()?;
    let wheel = wheel(&cache, "dev", &target_folder())?;
    windows::install_wheels(&cache, prefix.path())?.arg(wheel).run_aside()?;
    cross_cargo(&cache, "build", &[SOFT_GPU])?.run()?;
    cross_cargo(&cache, "build", &[TESTS])?.arg("--examples").run()?;
    let run = |test: &str| {
        let mut command = cross_cargo(&cache, "test", &[TESTS])?;
        wine.apply(&mut command);
        command.env("CARGO_TARGET_X86_64_PC_WINDOWS_GNU_RUNNER", wine.runner());
        command.env("WINDOWS_OLDER_LOADERS", &older_loaders).env("WINDOWS_WHEEL", prefix.path());
        command.env("WINDOWS_ONEAPI", &oneapi).args(["--test", test, "--"]).args(args).run()
    };

    let _system32 = wine.lock()?;
    let level_zero = wine.system32().join("ze_loader.dll");
    if level_zero.exists() {
        fs::remove_file(&level_zero)?;
    }
    run("without_level_zero")?;
    fs::copy(target_folder().join(TARGET).join("debug/ze_soft_gpu.dll"), level_zero)?;
    run("windows")
}

/// A folder of its own, since building the standard library would rebuild the host's crates too.
fn target_folder() -> PathBuf {
    let usual = env::var_os("CARGO_TARGET_DIR").unwrap_or("target".into());
    checkout().join(usual).join("windows")
}

fn cross_cargo(cache: &Cache, verb: &str, packages: &[&str]) -> Result<Command> {
    let mut command = cargo();
    aim_at_windows(cache, command.arg(verb))?;
    command.args(packages.iter().flat_map(|package| ["--package", package]));
    Ok(command)
}

/// For cargo, or a command that runs it.
fn aim_at_windows(cache: &Cache, command: &mut Command) -> Result<()> {
    command.env("CARGO_BUILD_TARGET", TARGET).env("CARGO_TARGET_DIR", target_folder());
    StandardLibrary::install(cache)?.apply(command);
    MinGw::install(cache)?.apply(command)
}
