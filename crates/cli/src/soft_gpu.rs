//! What `ur-l0-rs run --soft-gpu` sets up: the driver, a Level Zero loader and a kernel compiler.

use std::env;
use std::path::PathBuf;
use std::process::Command;

use anyhow::{Result, anyhow, bail, ensure};
use libloading::Library;

use crate::libraries::{self, SOFT_GPU};
use crate::{os, runtimes};

/// Where the wheel has its Level Zero loader, under the folder of our libraries.
const LOADER_FOLDER: &str = "ur-l0-rs";

pub fn prepare(command: &mut Command) -> Result<()> {
    ensure!(os::HAS_SOFT_GPU, "the software GPU needs Linux");
    let driver = SOFT_GPU.path()?;
    let has_comma = driver.to_string_lossy().contains(',');
    ensure!(!has_comma, "Level Zero can't load {}, whose path has a comma", driver.display());
    os::require_loadable(&driver)?;
    command.env("ZE_ENABLE_ALT_DRIVERS", driver);

    let runtime = libraries::folder()?.join(os::OPENCL_CPU_RUNTIME);
    if runtime.exists() && env::var_os("SOFT_GPU_OPENCL").is_none() {
        command.env("SOFT_GPU_OPENCL", runtime);
    }

    let loader = open_loader(&extend_library_path(command)?)?;
    // An old loader gives no sign of its teardown, so at exit the adapter leaves all to the system.
    // SAFETY: the symbol is not used.
    let announces_teardown =
        unsafe { loader.get::<*const ()>("zelCheckIsLoaderInTearDown") }.is_ok();
    if !announces_teardown && env::var_os("SOFT_GPU_LEAKS").is_none() {
        command.env("SOFT_GPU_LEAKS", "off");
    }
    Ok(())
}

/// Adds the folders that pip fills, where the system doesn't look, after the user's own. Gives the
/// whole path.
fn extend_library_path(command: &mut Command) -> Result<Vec<PathBuf>> {
    let (ours, mut added) = (libraries::folder()?, Vec::new());
    // It doesn't open on a system whose C++ library is too old for it.
    if os::open_library(ours.join(LOADER_FOLDER).join(os::LEVEL_ZERO_LOADER)).is_ok() {
        added.push(ours.join(LOADER_FOLDER));
    }
    // The wheel's extra. Intel's libraries there don't all find one another by themselves.
    if ours.join(os::OPENCL_CPU_RUNTIME).exists() {
        // The variable outranks a run path, and the program must keep the runtime it was linked to.
        added.extend(runtimes::linked_folders(command.get_program()));
        added.push(ours);
    }
    // The system splits the variable at these, and nothing escapes them.
    if let Some(folder) = added.iter().find(|it| it.to_string_lossy().contains([':', ';'])) {
        bail!("{} can't be in {}, for its colon or semicolon", folder.display(), os::LIBRARY_PATH);
    }

    let mut path = runtimes::listed(os::LIBRARY_PATH);
    // An empty value names no folder, but an empty entry before ours would name the current one.
    if path == [PathBuf::new()] {
        path.clear();
    }
    if !added.is_empty() {
        path.extend(added);
        command.env(os::LIBRARY_PATH, env::join_paths(&path)?);
    }
    Ok(path)
}

/// The one that a program finds with this library path.
fn open_loader(path: &[PathBuf]) -> Result<&'static Library> {
    let listed = path.iter().map(|it| it.join(os::LEVEL_ZERO_LOADER)).find(|file| file.exists());
    os::open_library(listed.unwrap_or(os::LEVEL_ZERO_LOADER.into())).map_err(|cause| {
        anyhow!(
            "the software GPU is a driver, and needs a Level Zero loader ({}). The wheel has one, \
             if its build could reach conda-forge. {}",
            cause.root_cause(),
            os::GET_LEVEL_ZERO_LOADER
        )
    })
}
