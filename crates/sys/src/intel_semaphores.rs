//! Intel's forerunner of the external semaphore extension, which the headers no longer declare.
//!
//! Its structures and functions have the standard ones' layouts, but other tags, flags and names.
//! The values are those of `ze_intel_gpu.h` and `ze_stypes.h` in Intel's drivers of early 2025.

use core::ffi::CStr;

use crate::ze::{self, ze_structure_type_t};

pub const NAME: &CStr = c"ZE_intel_experimental_external_semaphore";

pub const DESC: ze_structure_type_t = tag(0x3001e);
pub const FD_DESC: ze_structure_type_t = tag(0x30023);
pub const SIGNAL_PARAMS: ze_structure_type_t = tag(0x30024);
pub const WAIT_PARAMS: ze_structure_type_t = tag(0x30025);

pub const OPAQUE_FD: u32 = 0;
pub const TIMELINE_FD: u32 = 7;

pub type zeIntelDeviceImportExternalSemaphoreExp = ze::zeDeviceImportExternalSemaphoreExt;
pub type zeIntelDeviceReleaseExternalSemaphoreExp = ze::zeDeviceReleaseExternalSemaphoreExt;
pub type zeIntelCommandListAppendWaitExternalSemaphoresExp =
    ze::zeCommandListAppendWaitExternalSemaphoreExt;
/// Unlike the other three, it counts the semaphores in a `size_t`.
pub type zeIntelCommandListAppendSignalExternalSemaphoresExp =
    unsafe extern "C" fn(
        ze::ze_command_list_handle_t,
        usize,
        *mut ze::ze_external_semaphore_ext_handle_t,
        *mut ze::ze_external_semaphore_signal_params_ext_t,
        ze::ze_event_handle_t,
        u32,
        *mut ze::ze_event_handle_t,
    ) -> ze::ze_result_t;

const fn tag(value: u32) -> ze_structure_type_t {
    ze::_ze_structure_type_t(value)
}
