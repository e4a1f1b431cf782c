//! Windows, where the driver also plays the Level Zero loader, for which no package exists.

pub mod mapping;
pub mod memory_file;

use std::cell::Cell;
use std::ffi::{CStr, c_void};
use std::path::PathBuf;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::time::Duration;

use ur_l0_sys::ze::ze_result_t;
use windows_sys::Win32::Foundation::{HINSTANCE, TRUE};
use windows_sys::Win32::System::LibraryLoader::{
    GET_MODULE_HANDLE_EX_FLAG_FROM_ADDRESS, GET_MODULE_HANDLE_EX_FLAG_PIN, GetModuleHandleExW,
};
use windows_sys::Win32::System::Performance::{QueryPerformanceCounter, QueryPerformanceFrequency};
use windows_sys::Win32::System::SystemServices::DLL_PROCESS_ATTACH;
use windows_sys::Win32::System::Threading::GetCurrentThreadId;
use windows_sys::core::BOOL;

use crate::abi::{dispatch, tables};
use crate::config;
use crate::report::breach;

pub const USES_WIN32_HANDLES: bool = true;

pub type ThreadId = u32;

#[link(name = "ntdll", kind = "raw-dylib")]
unsafe extern "system" {
    safe fn RtlDllShutdownInProgress() -> u8;
}

/// An exported function, which jumps to `target`.
pub struct Export {
    pub name: &'static str,
    pub target: &'static AtomicUsize,
}

macro_rules! export_as_loader {
    ($($name:ident)+) => {
        pub static EXPORTS: &[$crate::os::Export] = &[$({
            static TARGET: std::sync::atomic::AtomicUsize = std::sync::atomic::AtomicUsize::new(0);
            #[unsafe(naked)]
            #[unsafe(export_name = stringify!($name))]
            extern "C" fn jump() {
                std::arch::naked_asm!("jmp qword ptr [rip + {}]", sym TARGET)
            }
            $crate::os::Export { name: stringify!($name), target: &TARGET }
        }),+];
    };
}
pub(crate) use export_as_loader;

#[unsafe(no_mangle)]
extern "system" fn DllMain(mut this: HINSTANCE, reason: u32, _: *mut c_void) -> BOOL {
    if reason != DLL_PROCESS_ATTACH {
        return TRUE;
    }
    for Export { name, target } in tables::EXPORTS {
        let address = config::load().and_then(|_| dispatch::address_of(name));
        target.store(address.unwrap_or_else(|| stand_in_for(name) as usize), Relaxed);
    }
    // The device's thread outlives whoever loaded us.
    let flags = GET_MODULE_HANDLE_EX_FLAG_PIN | GET_MODULE_HANDLE_EX_FLAG_FROM_ADDRESS;
    // SAFETY: an address in this library, and room for the answer.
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

/// An exit ends the device's thread, and a real driver, which is loaded late, is detached early.
pub fn refuses_calls() -> bool {
    let is_exiting = RtlDllShutdownInProgress() != 0;
    if is_exiting {
        breach!("the driver is called after the exit has ended its threads");
    }
    is_exiting
}

pub fn watch_for_fork() {}

pub fn quiesce_at_exit() {}

pub fn thread_id() -> ThreadId {
    // SAFETY: it has no preconditions.
    unsafe { GetCurrentThreadId() }
}

thread_local! {
    static SLOT: Cell<*const c_void> = const { Cell::new(std::ptr::null()) };
}

/// A pointer of the thread's own, null at first.
pub fn thread_slot() -> *const c_void {
    SLOT.get()
}

pub fn set_thread_slot(value: *const c_void) {
    SLOT.set(value);
}

/// The clock that Intel's driver pairs with the device's.
pub fn host_nanoseconds() -> u64 {
    let (mut count, mut hertz) = (0, 1);
    // SAFETY: both are valid for the writes.
    unsafe {
        QueryPerformanceCounter(&mut count);
        QueryPerformanceFrequency(&mut hertz);
    }
    (count as u128 * 1_000_000_000 / hertz as u128) as u64
}

/// No wait on an address reaches across views of a section, so the caller soon looks again.
pub fn wait_on(_word: usize, _seen: u32, _limit: Option<Duration>) {
    std::thread::sleep(Duration::from_millis(1));
}

pub fn wake_all(_word: usize) {}

pub fn path_of(text: &CStr) -> PathBuf {
    text.to_string_lossy().into_owned().into()
}
