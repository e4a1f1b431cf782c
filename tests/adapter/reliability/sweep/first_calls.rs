//! The same for the calls that a process makes only once: those of its start, and the questions
//! about a driver or a device whose answers are kept. Each fault needs a new process.

use std::ptr::null_mut;

use ur_l0_sys::ur::*;
use ur_l0_sys::ze::ze_result_t;

use super::trial::{Fault, Lost, Outcome, Trial};
use super::{shortage, workloads};
use crate::common::*;
use crate::reliability::PEERS;

fn list_devices(trial: &Trial) -> Outcome<Gpu> {
    let (adapter, mut platform, mut devices) = (trial.gpu.adapter, null_mut(), [null_mut(); 2]);
    attempt!(trial, urPlatformGet(adapter, 1, &mut platform, null_mut()))?;
    if platform.is_null() {
        assert!(last_error().contains("DEVICE_LOST"), "{}", last_error());
        return Err(Lost);
    }
    attempt!(
        trial,
        urDeviceGet(platform, ur_device_type_t::ALL, 2, devices.as_mut_ptr(), null_mut())
    )?;
    Ok(Gpu { adapter, platform, device: devices[0], devices: devices.into() })
}

/// Starts, and runs the workloads as far as the fault. Gives the log of the driver's capabilities.
fn run(fault: Option<Fault>) -> (String, String) {
    let output = isolated(&[PEERS, &[("UR_LOG_LEVEL_ZERO", "level:info")]].concat(), || {
        let (adapter, devices) = (start_adapter(), Vec::new());
        let unlisted = Gpu { adapter, platform: null_mut(), device: null_mut(), devices };
        let is_loss = fault.is_some_and(|fault| fault.result == ze_result_t::ERROR_DEVICE_LOST);
        #[expect(clippy::needless_late_init, reason = "it must outlive the trial")]
        let listed;
        let mut trial = Trial::start(&unlisted, fault);
        listed = list_devices(&trial);
        let outcome = listed.as_ref().map_err(|_| Lost).and_then(|gpu| {
            trial.gpu = gpu;
            let mut wanted =
                workloads::ALL.iter().take_while(|_| is_loss || !trial.has_met_fault());
            wanted.try_for_each(|(_, workload)| workload(&trial))
        });
        assert_eq!(outcome.is_err(), is_loss);
        assert_eq!(trial.end(), fault.is_some());
        for function in soft_gpu::functions() {
            println!("{function} {}", soft_gpu::calls(function));
        }
    });
    let capabilities = output.stderr.lines().find(|line| line.contains("Capabilities {"));
    (output.stdout, capabilities.unwrap_or_default().into())
}

#[test]
fn on_two_peers() {
    let ((counts, capabilities), mut faults) = (run(None), 0);
    assert_ne!(capabilities, "");
    for (function, count) in counts.lines().filter_map(|line| line.split_once(' ')) {
        // Every other object ends with its context, and so is new in each run of the main sweep.
        if !["zeInit", "zeDriver", "zeDevice", "zeIntel", "zes"]
            .iter()
            .any(|it| function.starts_with(it))
        {
            continue;
        }
        let function = String::from(function).leak();
        for nth in 1..=count.parse().unwrap() {
            let fault = Fault { function, nth, result: shortage(faults / 2) };
            assert_eq!(run(Some(fault)).1, capabilities, "{fault:?} must not cost a feature");
            run(Some(Fault { result: ze_result_t::ERROR_DEVICE_LOST, ..fault }));
            faults += 2;
        }
    }
    println!("{faults} faults");
    assert!(faults > 100);
}
