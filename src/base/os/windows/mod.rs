//! Windows. docs/internals/windows.md tells how a process ends there.

pub mod alarm;
pub mod descriptor;
pub mod modules;

use std::ffi::c_void;
use std::fs::File;
use std::io::{self, Write};
use std::os::windows::io::AsHandle;
use std::path::Path;
use std::sync::OnceLock;

use libloading::Library;
use libloading::os::windows::{self, LOAD_LIBRARY_SEARCH_SYSTEM32, LOAD_WITH_ALTERED_SEARCH_PATH};
use windows_sys::Win32::Foundation::{HINSTANCE, TRUE};
use windows_sys::Win32::System::LibraryLoader::{
    GET_MODULE_HANDLE_EX_FLAG_FROM_ADDRESS, GET_MODULE_HANDLE_EX_FLAG_PIN, GetModuleHandleExW,
};
use windows_sys::Win32::System::Performance::{QueryPerformanceCounter, QueryPerformanceFrequency};
use windows_sys::Win32::System::SystemServices::{DLL_PROCESS_ATTACH, DLL_PROCESS_DETACH};
use windows_sys::core::BOOL;

pub const LEVEL_ZERO_LOADER: &str = "ze_loader.dll";
pub const INTEL_ADAPTERS: [&str; 2] = ["ur_adapter_level_zero.dll", "ur_adapter_level_zero_v2.dll"];
pub const USES_WIN32_HANDLES: bool = true;
/// On Windows, Intel's driver has IPC handles only for memory that was allocated for export.
pub const CAN_SHARE_WITH_PROCESSES: bool = false;

static LAST_HANDLER: OnceLock<fn()> = OnceLock::new();

#[link(name = "ntdll", kind = "raw-dylib")]
unsafe extern "system" {
    safe fn RtlDllShutdownInProgress() -> u8;
}

/// Keeps the library loaded for good: its threads and Level Zero's callbacks point into it.
#[unsafe(no_mangle)]
extern "system" fn DllMain(mut this: HINSTANCE, reason: u32, _: *mut c_void) -> BOOL {
    if let (DLL_PROCESS_DETACH, Some(handler)) = (reason, LAST_HANDLER.get()) {
        let _ = std::panic::catch_unwind(handler);
    }
    if reason != DLL_PROCESS_ATTACH {
        return TRUE;
    }
    let flags = GET_MODULE_HANDLE_EX_FLAG_PIN | GET_MODULE_HANDLE_EX_FLAG_FROM_ADDRESS;
    // SAFETY: an address in this library, and room for the answer.
    unsafe { GetModuleHandleExW(flags, this.cast(), &mut this) }
}

/// Whether an Intel GPU of this IP version is better served by batches: up to DG2, as for Intel's
/// own adapter.
pub fn prefers_batches(ip_version: u32) -> bool {
    ip_version < 0x030f_0000
}

/// Opens a library of the system, and never one that was put beside the program or on PATH.
///
/// # Safety
///
/// The library's initialisers may run at this point.
pub unsafe fn open_library(name: &str) -> Result<Library, libloading::Error> {
    // SAFETY: the caller allows the initialisers to run.
    unsafe { windows::Library::load_with_flags(name, LOAD_LIBRARY_SEARCH_SYSTEM32) }.map(Into::into)
}

/// Opens a library by its absolute path.
///
/// # Safety
///
/// The library's initialisers may run at this point.
pub unsafe fn open_library_at(file: &Path) -> Result<Library, libloading::Error> {
    // SAFETY: the caller allows the initialisers to run.
    unsafe { windows::Library::load_with_flags(file, LOAD_WITH_ALTERED_SEARCH_PATH) }
        .map(Into::into)
}

/// An exit ends the other threads wherever they stand, and only then detaches the DLLs.
///
/// Our own `DllMain` can't tell this: behind a proxy, it runs after the runtime's last calls.
#[inline]
pub fn are_threads_gone() -> bool {
    RtlDllShutdownInProgress() != 0
}

/// Never runs `handler`: a DLL learns of the exit too late to take a lock or to enter the driver.
pub fn at_exit(_handler: extern "C" fn()) {}

/// Runs `handler` at exit, after the other threads have ended, so it must not wait for any lock of
/// this process. Only the first handler given counts.
pub fn after_threads_end(handler: fn()) {
    LAST_HANDLER.get_or_init(|| handler);
}

pub fn write_to_stderr(text: &str) -> io::Result<()> {
    match are_threads_gone() {
        // A thread that the exit ended may hold the standard library's lock.
        true => {
            File::from(io::stderr().as_handle().try_clone_to_owned()?).write_all(text.as_bytes())
        }
        false => io::stderr().write_all(text.as_bytes()),
    }
}

/// # Safety
///
/// Always safe, since Windows has no fork.
pub unsafe fn in_forked_child(_handler: extern "C" fn()) {}

/// Nanoseconds on the clock that drivers read for `zeDeviceGetGlobalTimestamps`.
pub fn host_time() -> u64 {
    let (mut count, mut hertz) = (0, 1);
    // SAFETY: room for the answers. Neither call can fail since Windows XP.
    unsafe {
        QueryPerformanceCounter(&mut count);
        QueryPerformanceFrequency(&mut hertz);
    }
    (count as u128 * 1_000_000_000 / hertz as u128) as u64
}
