//! Linux.

pub mod alarm;
pub mod descriptor;
pub mod modules;

use std::fs::File;
use std::io::{self, Write};
use std::mem::ManuallyDrop;
use std::os::fd::FromRawFd;
use std::path::Path;

use libloading::Library;

pub const LEVEL_ZERO_LOADER: &str = "libze_loader.so.1";
pub const INTEL_ADAPTERS: [&str; 2] =
    ["libur_adapter_level_zero.so.0", "libur_adapter_level_zero_v2.so.0"];
pub const USES_WIN32_HANDLES: bool = false;
pub const CAN_SHARE_WITH_PROCESSES: bool = true;

/// Whether an Intel GPU of this IP version needs a system call for each submission. GPUs before
/// DG2 do, and so do Meteor Lake and Arrow Lake.
pub fn prefers_batches(ip_version: u32) -> bool {
    matches!(ip_version, ..0x030d_c000 | 0x0311_8000..=0x0311_c004 | 0x0312_8000..=0x0312_8004)
}

/// Opens a library of the system.
///
/// # Safety
///
/// The library's initialisers may run at this point.
pub unsafe fn open_library(name: &str) -> Result<Library, libloading::Error> {
    // SAFETY: the caller allows the initialisers to run.
    unsafe { Library::new(name) }
}

/// Opens a library by its absolute path.
///
/// # Safety
///
/// The library's initialisers may run at this point.
pub unsafe fn open_library_at(file: &Path) -> Result<Library, libloading::Error> {
    // SAFETY: the caller allows the initialisers to run.
    unsafe { Library::new(file) }
}

/// Always false: on Linux, threads live until the last exit handler has run.
#[inline(always)]
pub fn are_threads_gone() -> bool {
    false
}

/// Runs `handler` at exit, before those that were registered earlier.
pub fn at_exit(handler: extern "C" fn()) {
    // SAFETY: no panic leaves a C function, and this library is never unloaded.
    unsafe { libc::atexit(handler) };
}

/// Never runs `handler`: on Linux, `at_exit` does the job.
pub fn after_threads_end(_handler: fn()) {}

pub fn write_to_stderr(text: &str) -> io::Result<()> {
    // Not `io::stderr`: in a forked child, a thread that no longer exists may hold its lock.
    // SAFETY: the descriptor is only written to, and never closed.
    let mut stderr = ManuallyDrop::new(unsafe { File::from_raw_fd(libc::STDERR_FILENO) });
    stderr.write_all(text.as_bytes())
}

/// Runs `handler` in the child of each fork.
///
/// # Safety
///
/// The handler is async-signal-safe.
pub unsafe fn in_forked_child(handler: extern "C" fn()) {
    // SAFETY: the handler is async-signal-safe, and this library is never unloaded.
    unsafe { libc::pthread_atfork(None, None, Some(handler)) };
}

/// Nanoseconds on the clock that drivers read for `zeDeviceGetGlobalTimestamps`.
pub fn host_time() -> u64 {
    let mut now = libc::timespec { tv_sec: 0, tv_nsec: 0 };
    // SAFETY: room for the answer. Every Linux has this clock, so the call can't fail.
    unsafe { libc::clock_gettime(libc::CLOCK_MONOTONIC_RAW, &mut now) };
    now.tv_sec as u64 * 1_000_000_000 + now.tv_nsec as u64
}
