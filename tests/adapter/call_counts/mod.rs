//! The same work never takes more driver calls than with Intel's v2 adapter.
//!
//! Each area runs twice, in a process for each adapter. A case is a whole life of what it makes,
//! with warm caches. The process's total has the rest: start-up, first uses and what is put off.
//! Add `-- --show-output` to see the counts.

mod commands;
mod guards;
mod memory;
mod meter;
mod objects;
mod omissions;
mod programs;
mod recorded;
mod waits;

use guards::Guard;
use meter::{Meter, Tally};

use crate::common::rig::{NO_BATCH_TIMER, Rig};
use crate::common::{Gpu, isolated_within, soft_gpu};

/// An area runs some hundred thousand commands.
const LIMIT: std::time::Duration = std::time::Duration::from_secs(600);
const TOTAL: &str = "all calls: ";
const TO_DEVICE: u32 = ur_l0_sys::ur::UR_USM_MIGRATION_FLAG_HOST_TO_DEVICE;

/// What `body` prints through our adapter, and through v2.
#[track_caller]
fn on_both(vars: &[(&str, &str)], body: impl Fn(&Rig)) -> [String; 2] {
    let v2 = testkit::oneapi_prefix().join("lib/libur_adapter_level_zero_v2.so.0");
    // What the software GPU holds against v2 is of no concern here.
    let through_v2 =
        [("UR_ADAPTERS_FORCE_LOAD", v2.to_str().unwrap()), ("SOFT_GPU_REPORT", "/dev/null")];
    // Whether the timer thread comes first would depend on the machine's load.
    let vars = &[vars, &[NO_BATCH_TIMER]].concat()[..];
    let run = |vars: &[_]| isolated_within(LIMIT, vars, || body(&Rig::new(&Gpu::start()))).stdout;
    [run(vars), run(&[vars, &through_v2].concat())]
}

#[track_caller]
fn compare(guards: &[Guard], area: impl Fn(&Meter)) {
    compare_with(&[], guards, area);
}

/// Only the guards may cost more, and none of them may be needless.
#[track_caller]
fn compare_with(vars: &[(&str, &str)], guards: &[Guard], area: impl Fn(&Meter)) {
    let survey = |rig: &Rig| {
        area(&Meter::new(rig));
        println!("{TOTAL}{}", soft_gpu::all_calls());
    };
    let outputs = on_both(vars, survey);
    let [ours, theirs] = outputs.each_ref().map(|output| Tally::parse_all(output));
    assert!(!ours.is_empty() && ours.len() == theirs.len());
    let (mut dearer, mut unneeded, mut guarded) = (Vec::new(), Vec::from_iter(guards), 0);
    for (ours, theirs) in ours.iter().zip(&theirs) {
        let Tally { case, steps, calls, detail } = ours;
        println!("{calls:>6} {:>6}  {case}, {steps} steps", theirs.calls);
        let allowed: u64 = guards.iter().map(|guard| guard.allowance(ours)).sum();
        let excess = calls.saturating_sub(theirs.calls);
        if excess > allowed {
            dearer
                .push(format!("{case}, {steps} steps\n  ours: {detail}\n  v2: {}", theirs.detail));
        }
        unneeded.retain(|guard| excess <= allowed - guard.allowance(ours));
        guarded += if excess > 0 { allowed * meter::RUNS } else { 0 };
    }
    assert!(dearer.is_empty(), "more driver calls than v2:\n{}", dearer.join("\n"));
    unneeded.retain(|guard| !guard.depends_on_load());
    let unneeded: Vec<_> = unneeded.iter().map(|guard| guard.cases).collect();
    assert!(unneeded.is_empty(), "no case needs these: {unneeded:?}");

    let total =
        |output: &String| output.lines().find_map(|it| it.strip_prefix(TOTAL)?.parse().ok());
    let [ours, theirs]: [u64; 2] = outputs.each_ref().map(|output| total(output).unwrap());
    println!("{ours:>6} {theirs:>6}  in the whole process");
    assert!(ours <= theirs + guarded, "{ours} calls in the whole process, to v2's {theirs}");
}
