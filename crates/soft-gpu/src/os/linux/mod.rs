//! Linux, where the driver stands behind the Level Zero loader.

mod life;
pub mod mapping;
pub mod memory_file;

use std::ffi::{CStr, OsStr, c_void};
use std::os::unix::ffi::OsStrExt;
use std::path::PathBuf;
use std::ptr;
use std::sync::OnceLock;
use std::time::Duration;

pub use life::{ThreadId, exit_has_ended_threads, is_forked_child, thread_id, watch_for_fork};

pub const USES_WIN32_HANDLES: bool = false;

/// Exports nothing: on Linux, the real loader exports the `ze*` functions.
macro_rules! export_as_loader {
    ($($name:ident)+) => {};
}
pub(crate) use export_as_loader;

/// A pthread key, since a Rust thread-local of a `dlopen`ed library allocates when first touched,
/// and `softGpuInsideDriver` must not allocate.
static SLOT: OnceLock<libc::pthread_key_t> = OnceLock::new();

/// A thread-local pointer, null at first.
pub fn thread_slot() -> *const c_void {
    // SAFETY: the key exists.
    SLOT.get().map_or(ptr::null(), |key| unsafe { libc::pthread_getspecific(*key) })
}

pub fn set_thread_slot(value: *const c_void) {
    let key = SLOT.get_or_init(|| {
        let mut key = libc::pthread_key_t::MAX;
        // SAFETY: `key` is valid for the write. On failure it stays a key that glibc rejects.
        unsafe { libc::pthread_key_create(&mut key, None) };
        key
    });
    // SAFETY: the key has no destructor, so any value will do.
    unsafe { libc::pthread_setspecific(*key, value) };
}

/// The host's clock that Intel's driver reports in `zeDeviceGetGlobalTimestamps`.
pub fn host_nanoseconds() -> u64 {
    let mut now = libc::timespec { tv_sec: 0, tv_nsec: 0 };
    // SAFETY: `now` is valid for the write.
    unsafe { libc::clock_gettime(libc::CLOCK_MONOTONIC_RAW, &mut now) };
    now.tv_sec as u64 * 1_000_000_000 + now.tv_nsec as u64
}

/// A futex wait: if the address `word` holds `seen`, sleeps until [`wake_all`] or `limit`.
pub fn wait_on(word: usize, seen: u32, limit: Option<Duration>) {
    let limit = limit.map(|limit| libc::timespec {
        tv_sec: limit.as_secs() as _,
        tv_nsec: limit.subsec_nanos().into(),
    });
    let limit = limit.as_ref().map_or(ptr::null(), ptr::from_ref);
    // SAFETY: the kernel checks the word's address, and writes neither it nor the limit.
    unsafe { libc::syscall(libc::SYS_futex, word, libc::FUTEX_WAIT, seen, limit) };
}

pub fn wake_all(word: usize) {
    // SAFETY: the kernel checks the word's address, and doesn't write it.
    unsafe { libc::syscall(libc::SYS_futex, word, libc::FUTEX_WAKE, i32::MAX) };
}

pub fn path_of(text: &CStr) -> PathBuf {
    OsStr::from_bytes(text.to_bytes()).into()
}
