//! Start-up, and the `zeDriver` functions.

use std::ffi::{CStr, c_char, c_void};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use ur_l0_sys::ze::*;

use super::{answer, sysman};
use crate::abi::argument::{Array, Handles, fixed_text};
use crate::abi::chain::Extensible;
use crate::abi::dispatch;
use crate::config::{extensions, settings};
use crate::error::{self, Result, error};
use crate::object::device::{Driver, driver};
use crate::object::queue::require_driver;

static INITIALIZED: AtomicBool = AtomicBool::new(false);

pub fn init(flags: ze_init_flags_t) -> Result {
    if flags != 0 && flags & ZE_INIT_FLAG_GPU_ONLY == 0 {
        return Err(error!(ERROR_UNINITIALIZED, "this is a driver for GPUs"));
    }
    if driver().devices.is_empty() {
        return Err(error!(ERROR_UNINITIALIZED, "ZE_AFFINITY_MASK leaves no device"));
    }
    sysman::init_with_core();
    INITIALIZED.store(true, Relaxed);
    Ok(())
}

pub fn init_drivers(
    count: &mut u32,
    drivers: Handles<Driver>,
    desc: &ze_init_driver_type_desc_t,
) -> Result {
    if desc.flags & ZE_INIT_DRIVER_TYPE_FLAG_GPU == 0 {
        return answer(count, 0);
    }
    init(ZE_INIT_FLAG_GPU_ONLY)?;
    get(count, drivers)
}

pub fn get(count: &mut u32, drivers: Handles<Driver>) -> Result {
    if !INITIALIZED.load(Relaxed) {
        return Err(error!(ERROR_UNINITIALIZED, "zeInit has not succeeded"));
    }
    drivers.list(count, std::slice::from_ref(driver()))
}

pub fn api_version(_: Arc<Driver>, version: &mut ze_api_version_t) -> Result {
    answer(version, settings().api_version())
}

pub fn properties(_: Arc<Driver>, out: &mut ze_driver_properties_t) -> Result {
    out.driverVersion = settings().driver_version.packed();
    out.uuid.id = *b"\0\0\0\0soft-gpu\0\0\0\0";
    out.uuid.id[..4].copy_from_slice(&out.driverVersion.to_le_bytes());
    // oneCCL leaves the structure uninitialised, which Intel's driver survives by this check.
    if out.stype != ze_structure_type_t::DRIVER_PROPERTIES {
        return Ok(());
    }
    out.chain().fill(|handles: &mut ze_driver_ddi_handles_ext_properties_t| {
        let supported = settings().extensions.has(extensions::DDI_HANDLES);
        handles.flags =
            if supported { ZE_DRIVER_DDI_HANDLE_EXT_FLAG_DDI_HANDLE_EXT_SUPPORTED } else { 0 };
    });
    out.chain().fill(|free: &mut ze_driver_memory_free_ext_properties_t| {
        free.freePolicies = ZE_DRIVER_MEMORY_FREE_POLICY_EXT_FLAG_BLOCKING_FREE
            | ZE_DRIVER_MEMORY_FREE_POLICY_EXT_FLAG_DEFER_FREE;
    });
    Ok(())
}

/// Event pools can't be shared, though counter-based events can.
pub fn ipc_properties(_: Arc<Driver>, out: &mut ze_driver_ipc_properties_t) -> Result {
    answer(&mut out.flags, ZE_IPC_PROPERTY_FLAG_MEMORY)
}

pub fn extensions(
    _: Arc<Driver>,
    count: &mut u32,
    out: Array<ze_driver_extension_properties_t>,
) -> Result {
    out.enumerate(count, &settings().extensions.0, |place, (name, version)| {
        *place = ze_driver_extension_properties_t { name: fixed_text(name), version: *version };
    })
}

pub fn function_address(_: Arc<Driver>, name: &CStr, out: &mut *mut c_void) -> Result {
    if name == c"zeGraphGetIdExt" {
        require_driver([1, 15, 38921], "looking up zeGraphGetIdExt");
    }
    let address = dispatch::address_of(&name.to_string_lossy());
    *out = address.unwrap_or(0) as *mut c_void;
    address.map(drop).ok_or_else(|| error!(ERROR_INVALID_ARGUMENT, "there is no function {name:?}"))
}

pub fn last_error(_: Arc<Driver>, out: &mut *const c_char) -> Result {
    answer(out, error::last_description())
}

/// As with Intel's driver, neither the size nor the text includes a terminator.
pub fn version_string(_: Arc<Driver>, text: Array<c_char>, size: &mut usize) -> Result {
    text.write_bytes(size, settings().driver_version.text.as_bytes());
    Ok(())
}
