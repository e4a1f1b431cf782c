//! On Windows, `DllMain` points the exported `ze*` functions to their implementations.

use std::ffi::c_void;
use std::sync::atomic::Ordering::Relaxed;

use ur_l0_sys::ze::ze_result_t;
use windows_sys::Win32::Foundation::{HINSTANCE, TRUE};
use windows_sys::Win32::System::LibraryLoader::{
    GET_MODULE_HANDLE_EX_FLAG_FROM_ADDRESS, GET_MODULE_HANDLE_EX_FLAG_PIN, GetModuleHandleExW,
};
use windows_sys::Win32::System::SystemServices::DLL_PROCESS_ATTACH;
use windows_sys::core::BOOL;

use crate::abi::{dispatch, tables};
use crate::config;
use crate::os::Export;

#[unsafe(no_mangle)]
extern "system" fn DllMain(mut this: HINSTANCE, reason: u32, _: *mut c_void) -> BOOL {
    if reason != DLL_PROCESS_ATTACH {
        return TRUE;
    }
    super::connect_layers();
    for Export { name, target } in tables::EXPORTS {
        let address = config::load().and_then(|_| dispatch::address_of(name));
        target.store(address.unwrap_or_else(|| stand_in_for(name) as usize), Relaxed);
    }
    // Pins this DLL, since the engine's thread runs on after a `FreeLibrary`.
    let flags = GET_MODULE_HANDLE_EX_FLAG_PIN | GET_MODULE_HANDLE_EX_FLAG_FROM_ADDRESS;
    // SAFETY: `this` is an address in this library, and is valid for the write.
    unsafe { GetModuleHandleExW(flags, this.cast(), &mut this) }
}

/// What a loader answers for a function that its driver lacks.
fn stand_in_for(name: &str) -> extern "C" fn() -> usize {
    extern "C" fn answer<const VALUE: u32>() -> usize {
        VALUE as usize
    }
    match config::load() {
        _ if name == "zeDriverGetDefaultContext" => answer::<0>,
        Some(_) => answer::<{ ze_result_t::ERROR_UNSUPPORTED_FEATURE.0 }>,
        None => answer::<{ ze_result_t::ERROR_UNINITIALIZED.0 }>,
    }
}
