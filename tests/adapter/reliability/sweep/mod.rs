//! A fault at each driver call of each workload in turn: a shortage of memory, and a lost device.
//!
//! The software GPU says which functions there are and how often each was called, so no call is
//! left out. `Trial` holds what must be true of each UR call.

#[macro_use]
mod trial;
mod first_calls;
mod workloads;

use trial::{Fault, Trial};
use ur_l0_sys::ur::ur_device_info_t;
use ur_l0_sys::ze::ze_result_t;

use super::on_each_machine;
use crate::common::tree::ask;
use crate::common::{Gpu, soft_gpu};

type Workload = fn(&Trial) -> trial::Outcome;

/// The host's and the device's, in turn.
fn shortage(turn: u64) -> ze_result_t {
    [ze_result_t::ERROR_OUT_OF_HOST_MEMORY, ze_result_t::ERROR_OUT_OF_DEVICE_MEMORY]
        [turn as usize % 2]
}

/// Whether the workload came to that call.
fn meets_fault(gpu: &Gpu, workload: Workload, fault: Fault) -> bool {
    let trial = Trial::start(gpu, Some(fault));
    let outcome = workload(&trial);
    let is_lost = fault.result == ze_result_t::ERROR_DEVICE_LOST && trial.has_met_fault();
    assert_eq!(outcome.is_err(), is_lost, "{fault:?}: a lost device must be reported");
    let has_met = trial.end();
    assert_eq!(soft_gpu::breaches(), 0, "{fault:?}");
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
            let shortage = shortage(nth + swept.len() as u64);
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
    for (name, workload) in workloads::ALL {
        if name == "graphs"
            && !ask(gpu.device, ur_device_info_t::GRAPH_RECORD_AND_REPLAY_SUPPORT_EXP).is_true()
        {
            continue;
        }
        let faults = sweep(gpu, workload);
        println!("{name}: {faults} faults");
        assert!(faults > 20, "{name} hardly reached the driver");
    }
}

on_each_machine!(check);
