//! What `ur-l0-rs run --soft-gpu` sets up: the driver, a Level Zero loader and a kernel compiler.

use std::env;
use std::path::PathBuf;
use std::process::Command;

use anyhow::{Result, anyhow, bail, ensure};
use libloading::Library;

use crate::libraries::{self, SOFT_GPU};
use crate::{os, runtimes, tell};

/// Where the wheel has its Level Zero loader, under the folder of our libraries.
const LOADER_FOLDER: &str = "ur-l0-rs";
const ADAPTERS_LEAKS: &str = "UR_L0_RS_REPORT_LEAKS";
const OPENCL_DRIVERS: &str = "OCL_ICD_FILENAMES";
/// The size up to which XLA leaves no matrix product to a library.
const LARGEST_OWN_PRODUCT: &str = "--xla_gpu_gemm_rewrite_size_threshold";
const DEFAULTS: [(&str, &str); 3] = [
    // Libraries have no machine code for this one.
    ("SOFT_GPU_PRESET", "generic"),
    // llama.cpp uses ESIMD kernels without asking whether the device has ESIMD.
    ("GGML_SYCL_ENABLE_ESIMD", "0"),
    // oneCCL opens the loader by a name that only development packages have.
    ("CCL_ZE_LIBRARY_PATH", os::LEVEL_ZERO_LOADER),
];

pub fn prepare(command: &mut Command) -> Result<()> {
    ensure!(os::HAS_SOFT_GPU, "the software GPU needs Linux");
    let driver = SOFT_GPU.path()?;
    let has_comma = driver.to_string_lossy().contains(',');
    ensure!(!has_comma, "Level Zero can't load {}, whose path has a comma", driver.display());
    os::require_loadable(&driver)?;
    command.env("ZE_ENABLE_ALT_DRIVERS", &driver);
    add_opencl_driver(command, driver);
    set_up_libraries(command);

    let runtime = libraries::folder()?.join(os::OPENCL_CPU_RUNTIME);
    if runtime.exists() && env::var_os("SOFT_GPU_OPENCL").is_none() {
        command.env("SOFT_GPU_OPENCL", runtime);
    }

    let loader = open_loader(&extend_library_path(command)?)?;
    // The adapter frees the program's leaked memory, so the driver can't report it.
    if env::var_os(ADAPTERS_LEAKS).is_none() {
        let chosen = env::var_os("SOFT_GPU_LEAKS").filter(|value| !value.is_empty());
        command.env(ADAPTERS_LEAKS, chosen.unwrap_or("1".into()));
    }
    // An old loader gives no sign of its teardown, so at exit the adapter leaves all to the system.
    // SAFETY: the symbol is not used.
    let announces_teardown =
        unsafe { loader.get::<*const ()>("zelCheckIsLoaderInTearDown") }.is_ok();
    if !announces_teardown && env::var_os("SOFT_GPU_LEAKS").is_none() {
        command.env("SOFT_GPU_LEAKS", "off");
    }
    Ok(())
}

/// oneDNN and oneMKL build their portable kernels on the OpenCL device that the same library has.
fn add_opencl_driver(command: &mut Command, driver: PathBuf) {
    let mut drivers = runtimes::listed(OPENCL_DRIVERS);
    drivers.retain(|other| *other != driver && !other.as_os_str().is_empty());
    match env::join_paths(drivers.into_iter().chain([driver])) {
        Ok(list) => _ = command.env(OPENCL_DRIVERS, list),
        Err(_) => tell("the software GPU's path has a colon, so oneDNN and oneMKL's FFT will fail"),
    }
}

/// Sets what libraries need on the software GPU. What the user has set stays.
fn set_up_libraries(command: &mut Command) {
    let given = |name| env::var_os(name).unwrap_or_default();
    for (name, value) in DEFAULTS {
        if given(name).to_string_lossy().trim().is_empty() {
            command.env(name, value);
        }
    }
    // The oneDNN in JAX's plugin can't build its portable matrix product, so XLA must emit its own.
    let mut flags = given("XLA_FLAGS");
    let text = flags.to_string_lossy();
    let names_file = !text.trim().is_empty() && !text.trim().starts_with("--");
    if !names_file && !text.contains(LARGEST_OWN_PRODUCT) {
        flags.push(format!(" {LARGEST_OWN_PRODUCT}={}", i64::MAX));
        command.env("XLA_FLAGS", flags);
    }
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
