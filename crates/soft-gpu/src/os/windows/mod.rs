//! Windows, where the driver also plays the Level Zero loader, for which no package exists.

pub mod mapping;
pub mod memory_file;

use std::cell::Cell;
use std::ffi::{CStr, c_void};
use std::path::PathBuf;
use std::sync::atomic::AtomicUsize;
use std::time::Duration;

use windows_sys::Win32::System::Performance::{QueryPerformanceCounter, QueryPerformanceFrequency};
use windows_sys::Win32::System::Threading::GetCurrentThreadId;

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

/// Exports each function under its own name, as the loader does. `DllMain` sets the targets.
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

/// `ExitProcess` ends all other threads before it detaches DLLs. A call after that is a breach: a
/// real driver is loaded late, and so is detached early.
pub fn exit_has_ended_threads() -> bool {
    RtlDllShutdownInProgress() != 0
}

pub fn is_forked_child() -> bool {
    false
}

pub fn watch_for_fork() {}

pub fn thread_id() -> ThreadId {
    // SAFETY: `GetCurrentThreadId` has no preconditions.
    unsafe { GetCurrentThreadId() }
}

thread_local! {
    static SLOT: Cell<*const c_void> = const { Cell::new(std::ptr::null()) };
}

/// A thread-local pointer, null at first.
pub fn thread_slot() -> *const c_void {
    SLOT.get()
}

pub fn set_thread_slot(value: *const c_void) {
    SLOT.set(value);
}

/// The host's clock that Intel's driver reports in `zeDeviceGetGlobalTimestamps`.
pub fn host_nanoseconds() -> u64 {
    let (mut count, mut hertz) = (0, 1);
    // SAFETY: both are valid for the writes.
    unsafe {
        QueryPerformanceCounter(&mut count);
        QueryPerformanceFrequency(&mut hertz);
    }
    (count as u128 * 1_000_000_000 / hertz as u128) as u64
}

/// `WaitOnAddress` doesn't work across views of a section, so this sleeps, and the caller polls.
pub fn wait_on(_word: usize, _seen: u32, _limit: Option<Duration>) {
    std::thread::sleep(Duration::from_millis(1));
}

pub fn wake_all(_word: usize) {}

pub fn path_of(text: &CStr) -> PathBuf {
    text.to_string_lossy().into_owned().into()
}
