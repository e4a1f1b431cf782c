//! Each way for a process to end, again and again, under each kind of Level Zero loader.

use std::process::Command;
use std::{env, fs};

use tempfile::TempDir;

use super::length;
use crate::common::rig::SUBMIT_MODES;
use crate::common::{libraries, soft_gpu};

const NOTIFICATION: &str = "zelRegisterTeardownCallback";
const CHECK: &str = "zelCheckIsLoaderInTearDown";
/// A kernel makes a run twenty times as long.
const RUNS_PER_KERNEL: usize = 25;

/// When the adapter must have freed every driver object.
#[derive(Clone, Copy, PartialEq)]
enum Frees {
    Always,
    /// Without one, it can't know that the driver is still there once the exit has begun.
    WithASign,
    /// The program keeps them.
    Never,
}

/// `program.cpp` has the meaning of each.
const ENDINGS: [(&str, Frees); 10] = [
    ("exit_handler_from_before_the_start", Frees::WithASign),
    ("exit_handler_from_after_the_start", Frees::Always),
    ("static_destructor", Frees::WithASign),
    ("thread_local_destructor", Frees::Always),
    ("after_teardown", Frees::Never),
    ("work_in_flight", Frees::Never),
    ("dlclose", Frees::Never),
    ("dlclose_without_a_gpu", Frees::Always),
    ("second_start", Frees::Always),
    ("fork", Frees::Always),
];

fn end_in_each_way(hidden: &[&str]) {
    let folder = TempDir::new().unwrap();
    let [program, spirv] = ["program", "seven.spv"].map(|name| folder.path().join(name));
    let source =
        concat!(env!("CARGO_MANIFEST_DIR"), "/tests/adapter/reliability/endings/program.cpp");
    let built =
        Command::new("g++").args(["-std=c++17", "-pthread", source, "-o"]).arg(&program).status();
    assert!(built.expect("a C++ compiler, `g++`").success());
    fs::write(&spirv, testkit::spirv("kernel void seven(global int *to) { *to = 7; }")).unwrap();
    libraries::write_ze_loader_without(hidden, folder.path());
    let path = format!("{}:{}", folder.path().display(), env::var("LD_LIBRARY_PATH").unwrap());

    let (signs, runs) = (2 - hidden.len(), length(SUBMIT_MODES.len(), 1000));
    for (index, (ending, frees)) in ENDINGS.into_iter().enumerate() {
        let must_free = frees == Frees::Always || frees == Frees::WithASign && signs > 0;
        for run in 0..runs {
            let output = Command::new(&program)
                .arg(ending)
                .args((run % RUNS_PER_KERNEL == 0).then_some(&spirv))
                .envs(SUBMIT_MODES[(index + run) % SUBMIT_MODES.len()].iter().copied())
                .envs(ending.ends_with("without_a_gpu").then_some(("ZE_AFFINITY_MASK", "9")))
                .env("SOFT_GPU_SEED", run.to_string())
                .env("SOFT_GPU_LEAKS", if must_free { "on" } else { "off" })
                .env("SOFT_GPU_REPORT", "")
                .env("LD_LIBRARY_PATH", &path)
                .env("UR_ADAPTERS_FORCE_LOAD", libraries::adapter())
                .env("ZE_ENABLE_ALT_DRIVERS", soft_gpu::path())
                .output()
                .unwrap();
            let is_clean = output.status.success() && output.stderr.is_empty();
            let has_ended = output.stdout == signs.to_string().as_bytes();
            assert!(is_clean && has_ended, "run {run} of {ending}: {output:?}");
        }
    }
    println!("{runs} runs of each of {} endings", ENDINGS.len());
}

#[test]
fn with_the_loaders_notification() {
    end_in_each_way(&[]);
}

#[test]
fn with_only_its_check() {
    end_in_each_way(&[NOTIFICATION]);
}

#[test]
fn with_neither() {
    end_in_each_way(&[NOTIFICATION, CHECK]);
}
