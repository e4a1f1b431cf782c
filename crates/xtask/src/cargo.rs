//! Builds the workspace's libraries.

use std::env;
use std::path::PathBuf;
use std::process::Command;

use anyhow::{Context, Result};
use serde::Deserialize;

use crate::checkout;
use crate::process::Checked;

pub const ADAPTER: &str = "ur-adapter-level-zero-rs";
pub const COMMAND: &str = "ur-l0-rs";
pub const PLACEHOLDER: &str = "placeholder";
pub const SOFT_GPU: &str = "soft-gpu";
pub const XE_DEVICE: &str = "xe-device";

/// The cargo that started us, in the checkout.
pub fn cargo() -> Command {
    let mut command = Command::new(env::var_os("CARGO").unwrap_or("cargo".into()));
    command.current_dir(checkout());
    command
}

#[derive(Deserialize)]
struct Artifact {
    target: Target,
    filenames: Vec<PathBuf>,
    executable: Option<PathBuf>,
}

#[derive(Deserialize)]
struct Target {
    crate_types: Vec<String>,
}

/// Builds a package's shared library, and gives its path.
pub fn build_library(package: &str, profile: &str) -> Result<PathBuf> {
    let messages = cargo()
        .args(["build", "--lib", "--package", package, "--profile", profile])
        .arg("--message-format=json-render-diagnostics")
        .read()?;
    // The package comes after its dependencies.
    messages
        .lines()
        .rev()
        .filter_map(|message| serde_json::from_str::<Artifact>(message).ok())
        .filter(|artifact| artifact.target.crate_types.iter().any(|kind| kind == "cdylib"))
        .flat_map(|artifact| artifact.filenames)
        .find(|file| file.extension().is_some_and(|end| end == env::consts::DLL_EXTENSION))
        .with_context(|| format!("{package} has no shared library"))
}

/// Builds one of a package's test programs, and gives its path.
pub fn build_test(package: &str, test: &str, profile: &str) -> Result<PathBuf> {
    let messages = cargo()
        .args(["build", "--package", package, "--test", test, "--profile", profile])
        .arg("--message-format=json-render-diagnostics")
        .read()?;
    let program = |message| serde_json::from_str::<Artifact>(message).ok()?.executable;
    messages.lines().rev().find_map(program).with_context(|| format!("{package} has no {test}"))
}

/// Builds `ur-l0-rs`, and gives its path.
pub fn build_command(profile: &str) -> Result<PathBuf> {
    let messages = cargo()
        .args(["build", "--package", COMMAND, "--profile", profile])
        .arg("--message-format=json-render-diagnostics")
        .read()?;
    let executable = |message| serde_json::from_str::<Artifact>(message).ok()?.executable;
    messages.lines().find_map(executable).context("cargo built no command")
}
