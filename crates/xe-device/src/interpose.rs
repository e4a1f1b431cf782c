//! The C library's functions that the preloaded library replaces.
//!
//! `open` and `ioctl` are variadic in C. On x86-64 a variadic argument arrives as a fixed one does.

use std::ffi::{CStr, CString, OsStr, c_char, c_int, c_uint, c_ulong, c_void};
use std::os::unix::ffi::{OsStrExt, OsStringExt};
use std::path::Path;
use std::ptr::null_mut;
use std::thread;

use crate::config::CONFIG;
use crate::device::{SHORTEST_PAUSE, yield_core};
use crate::kernel::{self, Errno};
use crate::{tree, uapi};

fn to_c(result: Result<c_int, Errno>) -> c_int {
    result.unwrap_or_else(|Errno(code)| {
        // SAFETY: the C library gives each thread a writable `errno`.
        unsafe { *libc::__errno_location() = code };
        -1
    })
}

/// # Safety
/// As for the C library's `open`.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn open(path: *const c_char, flags: c_int, mode: c_uint) -> c_int {
    // SAFETY: Linux checks the path's address.
    let forward = |path| unsafe { libc::openat(libc::AT_FDCWD, path, flags, mode) };
    if path.is_null() {
        return forward(path);
    }
    // SAFETY: the caller passes a C string.
    let name = Path::new(OsStr::from_bytes(unsafe { CStr::from_ptr(path) }.to_bytes()));
    if !tree::is_redirected(name) {
        return forward(path);
    }
    if let Some(card) = tree::card(name) {
        return to_c(kernel::open(card));
    }
    match tree::stand_in(name).and_then(|path| CString::new(path.into_os_string().into_vec()).ok())
    {
        Some(stand_in) => forward(stand_in.as_ptr()),
        None => to_c(Err(Errno(libc::ENOENT))),
    }
}

/// # Safety
/// As for the C library's `opendir`.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn opendir(path: *const c_char) -> *mut libc::DIR {
    let flags = libc::O_RDONLY | libc::O_DIRECTORY | libc::O_CLOEXEC | libc::O_NONBLOCK;
    // SAFETY: the caller passes a C string.
    match unsafe { open(path, flags, 0) } {
        ..0 => null_mut(),
        // SAFETY: the descriptor is a new one, of a folder.
        descriptor => unsafe { libc::fdopendir(descriptor) },
    }
}

/// # Safety
/// As for the C library's `ioctl`.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn ioctl(file: c_int, request: c_ulong, argument: *mut c_void) -> c_int {
    // Linux reads 32 bits of a request, and some callers extend its sign.
    let request = c_ulong::from(request as u32);
    if (request >> 8) as u8 == uapi::DRM_IOCTL_BASE
        && let Some(client) = kernel::client_of(file)
    {
        // SAFETY: the caller passes the structure that `request` names.
        return to_c(unsafe { kernel::ioctl(client, request, argument) }.map(|()| 0));
    }
    // SAFETY: the caller's own call.
    unsafe { libc::syscall(libc::SYS_ioctl, file, request, argument) as c_int }
}

/// Intel's driver waits for the GPU by yielding in a loop, which would take a core from the thread
/// that plays the GPU.
#[unsafe(no_mangle)]
pub extern "C" fn sched_yield() -> c_int {
    match CONFIG.spins {
        true => yield_core(),
        false => thread::sleep(SHORTEST_PAUSE),
    }
    0
}

/// Refuses every socket. Intel's driver would start a server for IPC whenever it exports memory.
#[unsafe(no_mangle)]
pub extern "C" fn socket(_domain: c_int, _kind: c_int, _protocol: c_int) -> c_int {
    to_c(Err(Errno(libc::EACCES)))
}
