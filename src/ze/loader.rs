//! Starts Level Zero, lists its drivers, and watches for its end.

use ur_l0_sys::ze::*;

use super::functions::open_loader;
use super::{Driver, Tagged, call, enumerate, enumerate_handles, functions, text};
use crate::base::error::{Code, Result, require};
use crate::base::lifecycle::{self, Phase};
use crate::base::os;
use crate::base::settings::settings;

/// Earlier loaders export `zeInitDrivers`, but mishandle drivers that lack it.
const INIT_DRIVERS_SINCE: [i32; 3] = [1, 19, 2];
const LEAK_CHECKER: &str = "ZEL_ENABLE_BASIC_LEAK_CHECKER";

/// Every driver once, in a stable order. Call it once.
pub fn start() -> Result<Vec<Driver>> {
    request_layers();
    open_loader()?;
    // SAFETY: the handler only stores to an atomic.
    unsafe { os::in_forked_child(on_fork) };

    let (older, newer) = (drivers_by_init(), drivers_by_type());
    watch_for_teardown();
    let handles = match (older, newer) {
        (Err(error), Err(_)) => {
            let why = "no Level Zero driver started; check that Intel's GPU driver is installed \
                       and that this user may open the render node";
            return Err(error.explained(Code::ERROR_UNINITIALIZED, why));
        }
        (older, newer) => newer.into_iter().chain(older).flatten(),
    };
    let mut drivers = Vec::<Driver>::new();
    for driver in handles {
        if !drivers.iter().any(|known| known.translated() == driver.translated()) {
            drivers.push(driver);
        }
    }
    Ok(drivers)
}

fn drivers_by_init() -> Result<Vec<Driver>> {
    // SAFETY: `enumerate` passes a count and room for that many.
    unsafe {
        call!(zeInit(ZE_INIT_FLAG_GPU_ONLY))?;
        enumerate_handles(|count, drivers| call!(zeDriverGet(count, drivers)))
    }
}

fn drivers_by_type() -> Result<Vec<Driver>> {
    let is_usable = loader_version().is_some_and(|version| version >= INIT_DRIVERS_SINCE);
    let why = "the loader is too old";
    require(is_usable, Code::ERROR_UNSUPPORTED_VERSION, why)?;
    let mut kinds =
        ze_init_driver_type_desc_t { flags: ZE_INIT_DRIVER_TYPE_FLAG_GPU, ..Tagged::new() };
    // SAFETY: `enumerate` passes a count and room for that many.
    enumerate_handles(|count, drivers| unsafe { call!(zeInitDrivers(count, drivers, &mut kinds)) })
}

fn components() -> Vec<zel_component_version_t> {
    // SAFETY: `enumerate` passes a count and room for that many.
    let list = |count, versions| unsafe { call!(zelLoaderGetVersions(count, versions)) };
    enumerate(zel_component_version_t::default(), list).unwrap_or_default()
}

fn loader_version() -> Option<[i32; 3]> {
    let components = components();
    let loader =
        components.iter().find(|component| text(&component.component_name) == b"loader")?;
    let zel_version_t { major, minor, patch } = loader.component_lib_version;
    tracing::debug!("Level Zero loader {major}.{minor}.{patch}");
    Some([major, minor, patch])
}

/// The loader's layers can only be asked for through the environment.
fn request_layers() {
    let (validation, leaks) = (settings().validation_layer, settings().leak_checker);
    let variables = [
        ("ZE_ENABLE_VALIDATION_LAYER", validation || leaks),
        ("ZE_ENABLE_PARAMETER_VALIDATION", validation),
        (LEAK_CHECKER, leaks),
    ];
    for (name, wanted) in variables {
        if wanted && std::env::var_os(name).is_none() {
            // SAFETY: this races with a thread that reads the environment, so it is done only
            // under the debugging settings, whose documentation says so.
            unsafe { std::env::set_var(name, "1") };
        }
    }
}

/// Whether the loader put its validation layer in front of the drivers.
pub fn is_validated() -> bool {
    components().iter().any(|component| text(&component.component_name) == b"validation layer")
}

pub fn checks_leaks() -> bool {
    std::env::var_os(LEAK_CHECKER).is_some() && is_validated()
}

fn watch_for_teardown() {
    let (mut unregister, mut index) = (None, 0);
    // SAFETY: the callback only stores to an atomic, and this library is never unloaded.
    if unsafe { call!(zelRegisterTeardownCallback(Some(on_teardown), &mut unregister, &mut index)) }
        .is_ok()
    {
        return;
    }
    if functions().zelCheckIsLoaderInTearDown.is_some() {
        lifecycle::poll_for_teardown(|| {
            // SAFETY: the function takes nothing, and is made to be called at any time.
            functions().zelCheckIsLoaderInTearDown.is_some_and(|ask| unsafe { ask() })
        });
    } else {
        // Exit handlers run newest first, so this one runs before the loader's own.
        os::at_exit(on_exit);
    }
}

extern "C" fn on_teardown() {
    lifecycle::advance(Phase::TornDown);
}

extern "C" fn on_exit() {
    lifecycle::advance(Phase::Exiting);
}

extern "C" fn on_fork() {
    lifecycle::advance(Phase::Forked);
}
