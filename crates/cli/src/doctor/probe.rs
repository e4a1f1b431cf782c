//! The questions that load other people's libraries. Each is put in a process of its own.

use std::ffi::{CStr, c_char, c_void};
use std::io::Write;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::time::Duration;

use anyhow::{Result, anyhow};
use libloading::Library;
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use ur_l0_sys::ur::ur_device_type_t;
use ur_l0_sys::ze::{ze_result_t, zel_component_version_t, zelLoaderGetVersions};

use crate::description::Description;
use crate::libraries::ADAPTER;
use crate::ur::Ur;
use crate::{child, os, runtimes, search_path};

const TIMEOUT: Duration = Duration::from_secs(120);

#[derive(clap::Subcommand)]
pub enum Probe {
    Machine,
    Runtime { loader: PathBuf },
}

#[derive(Serialize, Deserialize)]
pub struct Machine {
    pub adapter: Description,
    /// The Level Zero loader's version if it tells one, or why it can't be opened.
    pub loader: Result<Option<[i32; 3]>, String>,
    /// Why Intel's driver can't be opened. It is tried only where there is no GPU.
    pub driver_failure: Option<String>,
    /// How the process ended after it had answered, unless that was well.
    pub bad_exit: Option<String>,
}

/// What a UR loader that is led to our adapter makes of it.
#[derive(Serialize, Deserialize)]
pub enum Runtime {
    /// A loader that is built into SYCL can't be asked for its GPUs.
    Served {
        release: String,
        selected_gpus: Option<usize>,
    },
    Unknown {
        release: Option<String>,
        served_releases: String,
    },
}

impl Probe {
    pub fn main(&self, out: &mut impl Write) -> Result<()> {
        match self {
            Self::Machine => child::answer(out, &Machine::look()?),
            Self::Runtime { loader } => child::answer(out, &Runtime::look(loader)?),
        }
    }
}

impl Machine {
    pub fn probe(without_variable: Option<&str>) -> Result<Self> {
        let mut command = child::command(["probe", "machine"])?;
        let (answer, _) = ask::<Self>(&mut command, without_variable);
        answer.map(|(machine, bad_exit)| Self { bad_exit, ..machine })
    }

    fn look() -> Result<Self> {
        let adapter = Description::ask()?;
        let open = |name: &str| os::open_library(name).map_err(|why| why.root_cause().to_string());
        let loader = open(os::LEVEL_ZERO_LOADER).map(loader_version);
        let has_driver = !adapter.platforms.is_empty()
            || os::INTEL_DRIVERS.iter().any(|driver| open(driver).is_ok());
        let driver = os::INTEL_DRIVERS.first().filter(|_| !has_driver);
        let driver_failure = driver.and_then(|driver| open(driver).err());
        Ok(Self { adapter, loader, driver_failure, bad_exit: None })
    }
}

fn loader_version(loader: &Library) -> Option<[i32; 3]> {
    let mut count = 0;
    // SAFETY: this is the function's type. It gets a count and room for that many, and names each
    // component with a C string.
    unsafe {
        let list = loader.get::<zelLoaderGetVersions>("zelLoaderGetVersions").ok()?;
        list(&mut count, std::ptr::null_mut());
        let mut components = vec![zel_component_version_t::default(); count];
        (list(&mut count, components.as_mut_ptr()) == ze_result_t::SUCCESS).then_some(())?;
        let own =
            components.iter().find(|it| CStr::from_ptr(it.component_name.as_ptr()) == c"loader");
        own.map(|own| own.component_lib_version).map(|v| [v.major, v.minor, v.patch])
    }
}

impl Runtime {
    /// Also gives what the process wrote to stderr.
    pub fn probe(loader: &Path, without_variable: Option<&str>) -> Result<(Result<Self>, String)> {
        let mut command = child::command(["probe", "runtime", "--"])?;
        search_path::prefer_ours(command.arg(loader))?;
        let (answer, stderr) = ask(&mut command, without_variable);
        let unless_it_failed = |(runtime, bad_exit): (Self, Option<String>)| {
            bad_exit.map_or(Ok(runtime), |how| Err(anyhow!("at exit, {how}")))
        };
        Ok((answer.and_then(unless_it_failed), stderr))
    }

    fn look(file: &Path) -> Result<Self> {
        let loader = os::open_library(file)?;
        let adapter = os::open_library(ADAPTER.path()?)?;
        // SAFETY: these are the types in our header, whose strings are static. The loader's symbols
        // serve only as addresses.
        let (release, served_releases, start, within) = unsafe {
            type ReleaseOf = unsafe extern "C" fn(*const c_void) -> *const c_char;
            let text = |it: *const c_char| CStr::from_ptr(it).to_string_lossy().into_owned();
            let symbol = |name: &str| loader.get::<*const c_void>(name).map(|it| *it);
            let start = symbol("urLoaderInit").ok();
            let within =
                symbol("urLoaderInit").or_else(|it| symbol("__sycl_register_lib").or(Err(it)))?;
            let release = adapter.get::<ReleaseOf>("ur_l0_rs_release_of")?(within);
            let list = adapter.get::<extern "C" fn() -> *const c_char>("ur_l0_rs_releases")?();
            ((!release.is_null()).then(|| text(release)), text(list), start, within)
        };
        let built_by = runtimes::compiler_release(&os::file_at(within).unwrap_or(file.into()));
        let Some(alike) = release else {
            return Ok(Self::Unknown { release: built_by, served_releases });
        };
        // Some releases have the same tables.
        let release =
            built_by.filter(|it| alike.split(" or ").any(|name| name == it)).unwrap_or(alike);
        if start.is_none() {
            return Ok(Self::Served { release, selected_gpus: None });
        }
        let ur = Ur::start(loader)?;
        let mut gpus = 0;
        for platform in ur.level_zero_platforms()? {
            gpus += list!(ur, urDeviceGetSelected(platform, ur_device_type_t::ALL))?.len();
        }
        Ok(Self::Served { release, selected_gpus: Some(gpus) })
    }
}

/// The answer with any failure that followed it, and stderr.
fn ask<T: DeserializeOwned>(
    command: &mut Command,
    without: Option<&str>,
) -> (Result<(T, Option<String>)>, String) {
    if let Some(variable) = without {
        command.env_remove(variable);
    }
    let child::Outcome { mut answers, failure, stderr } = match child::run(command, TIMEOUT) {
        Ok(outcome) => outcome,
        Err(error) => return (Err(error), String::new()),
    };
    if let Some(answer) = answers.pop() {
        return (Ok((answer, failure)), stderr);
    }
    let failure = failure.unwrap_or("it gave no answer".into());
    let why = match stderr.lines().last().map(|line| (line, line.strip_prefix("ur-l0-rs: "))) {
        Some((_, Some(ours))) => anyhow!("{ours}"),
        Some((last_words, None)) => anyhow!("{failure}, after {last_words:?}"),
        None => anyhow!(failure),
    };
    (Err(why), stderr)
}
