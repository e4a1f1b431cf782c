//! A runtime that releases its objects in `DLL_PROCESS_DETACH`.

use std::sync::mpsc;
use std::{env, thread};

use ur_l0_sys::ur::ur_result_t;
use windows_tests::call;
use windows_tests::calls::{Dll, driver_calls, live_driver_objects, pause_gpu};
use windows_tests::folder::*;
use windows_tests::sycl::fill_on_the_default_queue;

const RUNTIMES: [&str; 3] =
    ["runtime_with_our_proxy", "runtime_with_intels_proxy", "runtime_without_proxy"];

#[derive(Clone, Copy)]
struct Runtime(Dll);

impl Runtime {
    fn install(folder: &Folder, name: &str) {
        folder.add(&built("ur_l0_rs_proxy.dll"));
        folder.add(&intels("ur_win_proxy_loader.dll"));
        // The only name under which Intel's proxy knows the loader.
        folder.add_as(&intels(UR_LOADER), "ur_loader.dll");
        folder.add(&built(&format!("examples/{name}.dll")));
        env::set_current_dir(&folder.0).unwrap();
    }

    fn start(folder: &Folder, name: &str) -> Self {
        let runtime = Self(Dll::load(&folder.0.join(format!("{name}.dll"))));
        runtime.call("start");
        runtime.call("work");
        runtime
    }

    fn call(self, function: &str) {
        call!(self.0, function => extern "C" fn(), ())
    }
}

/// Exits after `body`. Commands must then be refused, and releases succeed without the driver.
fn exit_is_clean(
    name: &str,
    vars: &[(&str, &str)],
    prepare: fn(&Folder),
    body: impl FnOnce(Runtime),
) -> Result<(), String> {
    let output = in_folder_unchecked(vars, |folder| {
        Runtime::install(folder, name);
        prepare(folder);
        let runtime = Runtime::start(folder, name);
        body(runtime);
    });
    let refused = [ur_result_t::ERROR_UNINITIALIZED.0; 2];
    let expected = format!("detached: commands {refused:?}, releases {:?}", [0; 6]);
    let is_clean = output.stdout.contains(&expected) && !output.stderr.contains("soft-gpu: ");
    is_clean.then_some(()).ok_or(format!("{name}: {output:#?}"))
}

fn leave_work_in_flight(runtime: Runtime) {
    pause_gpu(true);
    runtime.call("submit");
}

#[test]
fn the_exit_is_clean_with_our_proxy_with_intels_and_with_none() {
    for name in RUNTIMES {
        exit_is_clean(name, &[], |_| (), leave_work_in_flight).unwrap();
    }
}

/// The adapter's copy imports another function in place of the one that tells it of the exit.
#[test]
fn without_the_protection_the_same_exits_are_not_clean() {
    fn take_protection_out(folder: &Folder) {
        let always_zero = "RtlGetThreadErrorMode";
        replace_string(&folder.0.join(INTELS_ADAPTER), "RtlDllShutdownInProgress", always_zero);
    }
    for name in RUNTIMES {
        let fault =
            exit_is_clean(name, &[], take_protection_out, leave_work_in_flight).unwrap_err();
        assert!(fault.contains("is called after the exit has ended its threads"), "{fault}");
    }
}

#[test]
fn the_exit_is_clean_while_threads_are_busy_inside_the_adapter() {
    // Recording and logging add locks for them to die in.
    let settings =
        [&[][..], &[("UR_L0_RS_STATS", "1")], &[("UR_L0_RS_STATS", "1"), ("UR_L0_DEBUG", "1")]];
    for (name, vars) in RUNTIMES.into_iter().flat_map(|name| settings.map(|vars| (name, vars))) {
        let keep_busy = |runtime: Runtime| {
            runtime.call("submit");
            let (progress, rounds) = mpsc::channel();
            for progress in [(); 4].map(|()| progress.clone()) {
                thread::spawn(move || {
                    loop {
                        runtime.call("work");
                        let _ = progress.send(());
                    }
                });
            }
            assert_eq!(rounds.iter().take(100).count(), 100);
        };
        exit_is_clean(name, vars, |_| (), keep_busy).unwrap();
    }
}

#[test]
fn the_exit_is_clean_while_a_thread_waits_inside_the_adapter() {
    let waits =
        || driver_calls(c"zeEventHostSynchronize") + driver_calls(c"zeCommandListHostSynchronize");
    for name in RUNTIMES {
        let block_a_thread = |runtime: Runtime| {
            leave_work_in_flight(runtime);
            let before = waits();
            thread::spawn(move || runtime.call("work"));
            while waits() == before {
                thread::yield_now();
            }
        };
        exit_is_clean(name, &[], |_| (), block_a_thread).unwrap();
    }
}

/// Here the other threads live, so the releases must really happen, under the loader's lock.
#[test]
fn a_runtime_that_is_freed_a_hundred_times_gives_everything_back() {
    let name = "runtime_with_our_proxy";
    let output = in_folder(&[], |folder| {
        Runtime::install(folder, name);
        for round in 0..100 {
            let runtime = Runtime::start(folder, name);
            runtime.call("submit");
            runtime.0.free();
            assert_eq!(live_driver_objects(), 0, "round {round}");
        }
    });
    let clean = format!("detached: commands [0, 0], releases {:?}", [0; 6]);
    assert_eq!(output.stdout.matches(&clean).count(), 100, "{}", output.stdout);
}

#[test]
fn sycl_fills_memory_and_exits_cleanly() {
    let output = in_folder(&[], |folder| {
        folder.add(&intels("ur_win_proxy_loader.dll"));
        fill_on_the_default_queue(Dll::load(&folder.add(&intels("sycl9.dll"))));
    });
    assert_eq!(output.stderr, "");
}
