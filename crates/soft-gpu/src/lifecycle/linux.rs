//! On Linux, an ELF initializer connects the layers, and exit handlers finish the commands in
//! flight and report leaks.

use std::ffi::{c_int, c_void};
use std::panic::catch_unwind;
use std::ptr;

use crate::compiler::opencl;
use crate::process::live_objects;
use crate::{config, engine, os, report};

#[used]
#[unsafe(link_section = ".init_array")]
static INITIALIZER: extern "C" fn() = initialize;

#[used]
#[unsafe(link_section = ".fini_array")]
static FINALIZER: extern "C" fn() = schedule_leak_report;

unsafe extern "C" {
    fn __cxa_atexit(
        handler: extern "C" fn(*mut c_void),
        argument: *mut c_void,
        library: *mut c_void,
    ) -> c_int;
}

extern "C" fn initialize() {
    super::connect_layers();
    opencl::after_load(schedule_drain);
}

/// Has the commands in flight finish at exit, while the OpenCL runtime can still run kernels. Exit
/// handlers run in reverse order, so this must be called after the runtime has registered its own.
fn schedule_drain() {
    extern "C" fn drain(_: *mut c_void) {
        if !os::is_forked_child() {
            let _ = catch_unwind(|| {
                engine::drain();
                opencl::close();
            });
        }
    }
    at_exit(drain);
}

/// Other libraries release objects in their finalizers, which may run after this library's. An
/// exit handler that a finalizer registers runs after all finalizers.
extern "C" fn schedule_leak_report() {
    extern "C" fn report_leaks(_: *mut c_void) {
        if !os::is_forked_child() {
            let _ = catch_unwind(|| {
                let leaks = live_objects().into_iter().filter(|_| config::settings().reports_leaks);
                leaks.for_each(|live| report::leak(&live.text));
            });
        }
    }
    at_exit(report_leaks);
}

fn at_exit(handler: extern "C" fn(*mut c_void)) {
    // SAFETY: this library is never unloaded, so the handler needs no owning library.
    unsafe { __cxa_atexit(handler, ptr::null_mut(), ptr::null_mut()) };
}
