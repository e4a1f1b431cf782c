//! A fault at each driver call of each workload in turn: a shortage of memory, and a lost device.
//!
//! The software GPU says which functions there are and how often each was called, so no call is
//! left out. `Trial` holds what must be true of each UR call.

#[macro_use]
mod trial;
mod workloads;

use trial::{Fault, Trial};
use ur_l0_sys::ze::ze_result_t;

use super::on_each_machine;
use crate::common::{Gpu, soft_gpu};

type Workload = fn(&Trial) -> trial::Outcome;

/// Whether the workload came to that call.
fn meets_fault(gpu: &Gpu, workload: Workload, fault: Fault) -> bool {
    let trial = Trial::start(gpu, Some(fault));
    let outcome = workload(&trial);
    let is_lost = fault.result == ze_result_t::ERROR_DEVICE_LOST && trial.has_met_fault();
    assert_eq!(outcome.is_err(), is_lost, "{fault:?}: a lost device must be reported");
    let has_met = trial.end();
    assert_eq!((soft_gpu::all_live(), soft_gpu::breaches()), (0, 0), "{fault:?}: leaks, breaches");
    has_met
}

fn sweep(gpu: &Gpu, workload: Workload) -> u64 {
    let counts = || soft_gpu::functions().into_iter().map(|name| (name, soft_gpu::calls(name)));
    let before: Vec<_> = counts().collect();
    let plain = Trial::start(gpu, None);
    workload(&plain).expect("no device is lost");
    plain.end();

    let (mut swept, mut faults) = (Vec::new(), 0);
    // Timing decides some calls, so a function may first turn up during the sweep of another.
    while let Some((function, _)) =
        counts().find(|count| !before.contains(count) && !swept.contains(&count.0))
    {
        swept.push(function);
        for nth in 1.. {
            let shortage = match (nth + swept.len() as u64) % 2 {
                0 => ze_result_t::ERROR_OUT_OF_HOST_MEMORY,
                _ => ze_result_t::ERROR_OUT_OF_DEVICE_MEMORY,
            };
            let meets = |result| meets_fault(gpu, workload, Fault { function, nth, result });
            let met = [shortage, ze_result_t::ERROR_DEVICE_LOST].map(meets);
            if met == [false; 2] {
                break;
            }
            faults += met.map(u64::from).iter().sum::<u64>();
        }
    }
    faults
}

fn check(gpu: &Gpu) {
    let chosen = std::env::var("SWEEP_WORKLOAD");
    for (name, workload) in workloads::for_device(gpu) {
        if chosen.as_ref().is_ok_and(|chosen| chosen != name) {
            continue;
        }
        let faults = sweep(gpu, workload);
        println!("{name}: {faults} faults");
        assert!(faults > 20, "{name} hardly reached the driver");
    }
}

on_each_machine!(check);
