//! Leaks, exit and `fork`.

use std::fs;
use std::sync::Mutex;
use std::sync::atomic::{AtomicPtr, Ordering::Relaxed};

use crate::support::*;

const BUSY: &str =
    "kernel void k(global volatile int *out) { for (int i = 0; i < 3000000; i++) ++*out; }";

#[test]
fn each_leaked_object_is_reported_and_counted() {
    let kinds = [
        "context",
        "command queue",
        "command list",
        "fence",
        "event pool",
        "event",
        "module",
        "kernel",
        "allocation",
    ];
    let output = correct(&[], |gpu| {
        let _: ze_fence_handle_t = get!(zeFenceCreate(gpu.queue(), &Default::default()));
        let _ = (gpu.regular(0), gpu.event(), gpu.kernel(BUSY), gpu.device_memory(8));
        assert_eq!(kinds.map(|kind| count("softGpuLiveObjects", Some(kind))), [1; 9]);
        assert_eq!(count("softGpuLiveObjects", None), 9);
    });
    let leaks = reports(&output.stderr, "leak");
    assert_eq!(leaks.len(), kinds.len());
    for kind in kinds {
        assert!(
            leaks.iter().any(|leak| leak.starts_with(&format!("{kind} 0x"))),
            "{kind}: {leaks:?}"
        );
    }
}

#[test]
fn leak_reports_can_be_turned_off() {
    for (setting, expected) in [("Off", 0), ("1", 1)] {
        let output = correct(&[("SOFT_GPU_LEAKS", setting)], |_| {});
        assert_eq!(reports(&output.stderr, "leak").len(), expected);
    }
}

#[test]
fn what_an_exit_handler_releases_is_no_leak() {
    static CONTEXT: AtomicPtr<_ze_context_handle_t> = AtomicPtr::new(std::ptr::null_mut());
    extern "C" fn release() {
        ok!(zeContextDestroy(CONTEXT.load(Relaxed)));
    }
    let output = correct(&[], |gpu| {
        CONTEXT.store(gpu.context, Relaxed);
        call!(libc::atexit, release);
        // The OpenCL runtime registers its own handlers later, so they run first.
        ok!(zeModuleDestroy(gpu.module(BUSY)));
    });
    assert_eq!(output.stderr, "");
}

#[test]
fn the_process_exits_with_kernels_in_flight_and_others_blocked() {
    for vars in [&[], ADVERSARIAL] {
        let output = correct(vars, |gpu| {
            let (list, kernel) =
                (gpu.immediate(IN_ORDER), gpu.kernel(BUSY).with(0, gpu.device_memory(4)));
            (0..20).for_each(|_| list.launch(kernel, 1));
            list.wait_for(gpu.event());
            list.launch(kernel, 1);
        });
        assert!(!output.stderr.contains("lost"), "{}", output.stderr);
    }
}

#[test]
fn a_forked_child_is_refused_and_the_parent_goes_on() {
    correct(&[], |gpu| {
        let (list, out) = (gpu.immediate(IN_ORDER), gpu.ints(&[0]));
        list.fill(out, 1, NO_EVENT);
        let child = call!(libc::fork,);
        if child == 0 {
            let refused = list.try_fill(out.0, &[0], 1, NO_EVENT) == Code::ERROR_UNINITIALIZED;
            std::process::exit(if refused { 0 } else { 1 });
        }
        let mut status = -1;
        assert_eq!((call!(libc::waitpid, child, &mut status, 0), status), (child, 0));
        list.finish();
        assert_eq!(out.read(), [1]);
    });
}

#[test]
fn reports_are_appended_to_the_report_file() {
    let file = tempfile::NamedTempFile::new().unwrap();
    fs::write(&file, "earlier\n").unwrap();
    let output = process(&[("SOFT_GPU_REPORT", file.path().to_str().unwrap())], || {
        let gpu = Gpu::open();
        ze!(zeMemFree(gpu.context, gpu.context.cast()));
    });
    let report = fs::read_to_string(&file).unwrap();
    assert!(report.starts_with("earlier\n"));
    assert_eq!((reports(&report, "breach").len(), reports(&report, "leak").len()), (1, 1));
    assert_eq!(output.stderr, "");
}

#[test]
fn a_kernel_launched_after_the_opencl_runtime_has_gone_loses_the_device() {
    static LATE_WORK: Mutex<Option<(List, Kernel)>> = Mutex::new(None);
    extern "C" fn launch() {
        let (list, kernel) = LATE_WORK.lock().unwrap().unwrap();
        list.launch(kernel, 1);
        assert_eq!(ze!(zeCommandListHostSynchronize(list.0, FOREVER)), Code::ERROR_DEVICE_LOST);
        ok!(zeKernelDestroy(kernel.0));
    }
    let output = correct(&[], |gpu| {
        // Before the runtime is loaded, so its own handlers run first.
        call!(libc::atexit, launch);
        let (list, kernel) = (
            gpu.immediate(IN_ORDER),
            gpu.kernel(r#"kernel void k(int n) { printf("run %d\n", n); }"#),
        );
        list.launch(kernel.with(0, 7), 1);
        *LATE_WORK.lock().unwrap() = Some((list, kernel));
    });
    assert_eq!(output.stdout, "run 7\n");
    assert!(output.stderr.contains("the OpenCL runtime has shut down"), "{}", output.stderr);
}
