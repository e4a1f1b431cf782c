//! The life of the process around the driver: its threads, `fork` and exit.

use std::ffi::{c_int, c_void};
use std::panic::catch_unwind;
use std::ptr;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use crate::process::live_objects;
use crate::{compiler, config, engine, report};

pub type ThreadId = libc::pthread_t;

static FORKED: AtomicBool = AtomicBool::new(false);

unsafe extern "C" {
    fn __cxa_atexit(
        handler: extern "C" fn(*mut c_void),
        argument: *mut c_void,
        library: *mut c_void,
    ) -> c_int;
}

pub fn thread_id() -> ThreadId {
    // SAFETY: it has no preconditions.
    unsafe { libc::pthread_self() }
}

/// A forked child has none of our threads, and perhaps locks that they held.
fn is_forked_child() -> bool {
    FORKED.load(Relaxed)
}

pub fn refuses_calls() -> bool {
    is_forked_child()
}

pub fn watch_for_fork() {
    extern "C" fn in_child() {
        FORKED.store(true, Relaxed);
    }
    // SAFETY: the handler is async-signal-safe, and this library is never unloaded.
    unsafe { libc::pthread_atfork(None, None, Some(in_child)) };
}

/// Finishes the work in flight before anything that registered its exit handler by now goes away.
pub fn quiesce_at_exit() {
    extern "C" fn quiesce(_: *mut c_void) {
        if !is_forked_child() {
            let _ = catch_unwind(|| {
                engine::drain();
                compiler::opencl::close();
            });
        }
    }
    at_exit(quiesce);
}

fn at_exit(handler: extern "C" fn(*mut c_void)) {
    // SAFETY: this library is never unloaded, so the handler needs no owning library.
    unsafe { __cxa_atexit(handler, ptr::null_mut(), ptr::null_mut()) };
}

#[used]
#[unsafe(link_section = ".fini_array")]
static FINALIZER: extern "C" fn() = schedule_leak_report;

/// Other libraries release objects in their finalizers, which may follow ours. A handler that is
/// registered now runs after them all.
extern "C" fn schedule_leak_report() {
    extern "C" fn report_leaks(_: *mut c_void) {
        if !is_forked_child() {
            let _ = catch_unwind(|| {
                let leaks = live_objects().into_iter().filter(|_| config::settings().reports_leaks);
                leaks.for_each(|live| report::leak(&live.text));
            });
        }
    }
    at_exit(report_leaks);
}
