//! Intel's own adapters get right answers here, and are not accused falsely.

use std::process::Command;

use crate::support::reports;

const WORKLOAD: &str = include_str!("workload.py");

/// Intel's first adapter knows DG2 only by the retail cards' ids, and misses the preset's.
const BREACH_OF_V1: &str = "a copy engine of dg2 is given";
/// The second queries counter-based events on every part, and so can report a kernel complete early.
const BREACH_OF_V2: &str = "with its kernel's writes still in L3";

/// `own` is one more preset, on which this adapter is the default.
fn run_on_presets(use_v2: &str, own: &str) {
    let folder = tempfile::tempdir().unwrap();
    let cache = std::env::var_os("SOFT_GPU_CACHE").unwrap_or(folder.path().into());
    for preset in ["bmg", "dg2", "pvc", "pvc-2x2", "tgllp", own] {
        for seed in ["", "1"] {
            let output = Command::new(testkit::oneapi_prefix().join("bin/python"))
                .args(["-c", WORKLOAD])
                .env("ZE_ENABLE_ALT_DRIVERS", testkit::built_library("ze_soft_gpu"))
                .env("SOFT_GPU_CACHE", &cache)
                .envs([
                    ("SOFT_GPU_PRESET", preset),
                    ("SOFT_GPU_SEED", seed),
                    ("SOFT_GPU_REPORT", ""),
                ])
                .env("SYCL_UR_USE_LEVEL_ZERO_V2", use_v2)
                .output()
                .expect("the oneAPI prefix has Python");
            let [stdout, stderr] =
                [&output.stdout, &output.stderr].map(|text| String::from_utf8_lossy(text));
            assert!(
                output.status.success(),
                "{preset}, seed {seed:?}: {}\n{stderr}",
                output.status
            );
            assert_eq!(stdout.contains("Level-Zero V2"), use_v2 == "1", "{stdout}");
            let mut breaches = reports(&stderr, "breach");
            let known = if use_v2 == "1" { BREACH_OF_V2 } else { BREACH_OF_V1 };
            breaches.retain(|breach| !breach.contains(known));
            assert!(breaches.is_empty(), "{preset}, seed {seed:?}: {breaches:#?}");
        }
    }
}

#[test]
fn the_first_adapter_runs_dpnp() {
    run_on_presets("0", "mtl");
}

#[test]
fn the_second_adapter_runs_dpnp() {
    run_on_presets("1", "lnl");
}
