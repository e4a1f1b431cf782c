//! Every family of calls, made on Intel's own driver. `docs/internals/intel-driver.md` is the manual.
//!
//! `cargo xtask test --real-driver` starts each test in a process of its own, for each product, and
//! fails on any call that the driver or the validation layer refuses. Copies and fills execute
//! there, and a program's kernels are skipped.

/// Declares tests that take a [`Rig`], and that only `cargo xtask test --real-driver` runs.
/// After `with`, another function than [`run`] starts them.
macro_rules! on_real_driver {
    (with $run:path => $($name:ident)*) => {
        mod run {
            $(
                #[test]
                #[ignore = "needs `cargo xtask test --real-driver`"]
                fn $name() {
                    $run(super::$name);
                }
            )*
        }
    };
    ($($name:ident)*) => {
        on_real_driver! { with $crate::real_driver::run => $($name)* }
    };
}

mod bindless;
mod bursts;
mod commands;
mod driver;
mod held;
mod images;
mod memory;
mod model;
mod peers;
mod programs;
mod progress;
mod recording;
mod replays;
mod semaphores;
mod sharing;
mod transfers;
mod updates;

use std::process::Command;
use std::{env, fs};

use testkit::xe::{self, Kind};
use ur_l0_sys::ur::*;

use crate::common::rig::{IN_ORDER, OUT_OF_ORDER, Queue, Rig};
use crate::common::{Gpu, tree};
use crate::{limits, parity};

const BATCHED: u32 = UR_QUEUE_FLAG_SUBMISSION_BATCHED;
const PROFILED: u32 = UR_QUEUE_FLAG_PROFILING_ENABLE;

/// Free memory changes from one process to the next. The emulated device has no sensors, and each
/// adapter says so in its own way.
const NOT_COMPARED: [&str; 5] = [
    "GLOBAL_MEM_FREE",
    "FAN_SPEED",
    "MIN_POWER_LIMIT",
    "MAX_POWER_LIMIT",
    "CURRENT_CLOCK_THROTTLE_REASONS",
];

on_real_driver! { queries_agree_with_intels_adapter sizes_past_the_limits_are_refused }

fn run(body: fn(&Rig)) {
    let gpu = Gpu::start();
    let libraries = fs::read_to_string("/proc/self/maps").unwrap();
    assert!(libraries.contains("/libze_intel_gpu.so"), "Intel's driver is not loaded");
    body(&Rig::new(&gpu));
    ok!(urAdapterRelease(gpu.adapter));
    print_counts();
}

fn print_counts() {
    for (kind, what) in [
        (Kind::Kernel, "kernels skipped"),
        (Kind::Image, "operations on images skipped"),
        (Kind::BuiltIn, "built-in kernels executed"),
        (Kind::Blit, "blits executed"),
    ] {
        eprintln!("counted: {} {what}", xe::count(kind));
    }
}

fn is_tiger_lake() -> bool {
    env::var("XE_DEVICE_PART").unwrap() == "tgllp"
}

fn is_lunar_or_panther_lake() -> bool {
    ["lnl", "ptl"].contains(&&*env::var("XE_DEVICE_PART").unwrap())
}

/// Whether the host can read stale data on this part, until the GPU's L3 is flushed.
fn needs_l3_flush() -> bool {
    !["bmg", "pvc"].contains(&&*env::var("XE_DEVICE_PART").unwrap())
}

/// A queue of each kind, and one on the last device.
fn queues(rig: &Rig) -> Vec<Queue> {
    let kinds = [IN_ORDER, OUT_OF_ORDER, BATCHED, PROFILED, BATCHED | PROFILED];
    let last = rig.queue_on(*rig.gpu.devices.last().unwrap(), UR_QUEUE_FLAG_PRIORITY_HIGH);
    kinds.into_iter().map(|flags| rig.queue(flags)).chain([last]).collect()
}

/// The runner counts the test as skipped if the device lacks the feature.
fn lacks(rig: &Rig, feature: ur_device_info_t, name: &str) -> bool {
    let lacks = !tree::ask(rig.gpu.device, feature).is_true();
    if lacks {
        eprintln!("skipped: the device has no {name}");
    }
    lacks
}

/// Tells the runner that the driver is meant to refuse these functions while `body` runs.
fn expecting_refusal<T>(function: &str, body: impl FnOnce() -> T) -> T {
    eprintln!("refusals expected: {function}");
    let outcome = body();
    eprintln!("refusals expected: none");
    outcome
}

/// Runs the current test again, in a process with these variables, and returns what it prints.
fn again(vars: &[(&str, &str)]) -> String {
    let launcher = env::var_os("REAL_DRIVER_LAUNCHER").expect("the runner names its launcher");
    let mut command = Command::new(launcher);
    command.args(env::args_os()).env("ZEL_ENABLE_LOADER_LOGGING", "0").envs(vars.iter().copied());
    let output = command.output().unwrap();
    assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
    String::from_utf8_lossy(&output.stdout).into()
}

fn again_on_intels_adapter(vars: &[(&str, &str)]) -> String {
    let intels = testkit::oneapi_prefix().join("lib/libur_adapter_level_zero_v2.so.0");
    again(&[vars, &[("UR_ADAPTERS_FORCE_LOAD", intels.to_str().unwrap()), ("PEER", "1")]].concat())
}

fn is_on_intels_adapter() -> bool {
    env::var_os("PEER").is_some()
}

fn queries_agree_with_intels_adapter(rig: &Rig) {
    if env::var_os("SURVEY").is_some() {
        return parity::print_survey(rig.gpu);
    }
    let survey = [("SURVEY", "1")];
    let intels = parity::records(&again_on_intels_adapter(&survey));
    let ours = parity::records(&again(&survey));
    assert!(ours.len() > 100, "the survey is empty");
    eprintln!("counted: {} replies compared with Intel's adapter", ours.len());
    let mut surprises = parity::compare(ours, intels, &mut Default::default());
    surprises.retain(|line| !NOT_COMPARED.contains(&line.split([' ', ':']).nth(1).unwrap()));
    assert!(surprises.is_empty(), "unexplained differences:\n{}", surprises.join("\n"));
}

fn sizes_past_the_limits_are_refused(rig: &Rig) {
    limits::CHECKS.iter().for_each(|check| check(rig));
}
