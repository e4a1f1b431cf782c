//! `cargo xtask windows`, and `cargo xtask test --windows`

use std::path::PathBuf;
use std::process::Command;
use std::{env, fs};

use anyhow::Result;

use crate::cargo::{ADAPTER, SOFT_GPU, cargo};
use crate::checkout;
use crate::process::Checked;
use crate::setup::cache::Cache;
use crate::setup::windows::{self, MinGw, StandardLibrary, TARGET};
use crate::setup::wine::Wine;

const PRODUCTS: [&str; 2] = [ADAPTER, "proxy"];
const TESTS: &str = "windows-tests";

/// These fire on code that passes for Linux, only because the standard library is another.
const TARGET_ONLY_LINTS: [&str; 3] =
    ["mem_replace_with_default", "missing_const_for_thread_local", "unwrap_or_default"];

#[derive(clap::Subcommand)]
pub enum Task {
    /// Run clippy on all that is built for Windows
    Check,
    /// Build the adapter and the proxy for release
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
        Task::Build => build_release(&cache).map(|folder| println!("{}", folder.display())),
    }
}

/// Gives the folder of the results.
pub fn build_release(cache: &Cache) -> Result<PathBuf> {
    cross_cargo(cache, "build", &PRODUCTS)?.arg("--release").run()?;
    Ok(target_folder().join(TARGET).join("release"))
}

/// `args` go to the test programs: a test's name, say.
pub fn test(args: &[String]) -> Result<()> {
    let cache = Cache::open()?;
    let wine = Wine::install(&cache, &MinGw::install(&cache)?)?;
    let oneapi = windows::oneapi(&cache)?;
    cross_cargo(&cache, "build", &[&PRODUCTS[..], &[SOFT_GPU]].concat())?.run()?;
    cross_cargo(&cache, "build", &[TESTS])?.arg("--examples").run()?;
    let run = |test: &str| {
        let mut command = cross_cargo(&cache, "test", &[TESTS])?;
        wine.apply(&mut command);
        command.env("CARGO_TARGET_X86_64_PC_WINDOWS_GNU_RUNNER", wine.runner());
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
    StandardLibrary::install(cache)?.apply(&mut command);
    MinGw::install(cache)?.apply(&mut command)?;
    command.args([verb, "--target", TARGET, "--target-dir"]).arg(target_folder());
    command.args(packages.iter().flat_map(|package| ["--package", package]));
    Ok(command)
}
