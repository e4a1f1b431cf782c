//! The Level Zero loader, the driver, and the GPU beneath them.

use std::env;
use std::path::Path;

use super::{Finding, Machine};
use crate::os;

/// What Debian 12's 1.8.12 reports of itself. It is the oldest that the adapter is tested with.
const OLDEST_LOADER: [i32; 3] = [1, 8, 0];
/// The first with launch-with-arguments.
const FAST_LOADER: [i32; 3] = [1, 25, 0];

const AFFINITY_MASK: &str = "ZE_AFFINITY_MASK";
const ALTERNATE_DRIVERS: &str = "ZE_ENABLE_ALT_DRIVERS";
/// Level Zero's variables that can take every GPU away, and what each is for.
const HIDERS: [(&str, &str); 3] = [
    (AFFINITY_MASK, "name GPUs that exist, counting from 0"),
    ("ZE_FLAT_DEVICE_HIERARCHY", "use FLAT, COMPOSITE or COMBINED"),
    (ALTERNATE_DRIVERS, "name a driver's library"),
];

pub fn check(machine: &Machine, system_root: &Path) -> Vec<Finding> {
    let gpus = machine.adapter.gpus().count();
    let mut findings = vec![check_loader(machine)];
    for platform in &machine.adapter.platforms {
        let driver = &platform.driver_version;
        let found = platform.devices.iter().map(|gpu| format!("{}, on driver {driver}", gpu.name));
        findings.extend(found.map(Finding::Fine));
    }
    if let Some(hider) = find_hider(gpus) {
        findings.push(hider);
    } else if gpus == 0 {
        findings.extend(explain_absence(machine, system_root));
    }
    if gpus == 0 && !findings.iter().any(Finding::is_problem) {
        findings.push(Finding::problem(
            format!(
                "the driver offers no GPU ({})",
                machine.adapter.error.as_deref().unwrap_or("")
            ),
            "A new GPU needs a new driver, and one from before Tiger Lake needs Intel's `legacy1` \
             driver. ZE_ENABLE_LOADER_DEBUG_TRACE=1 ur-l0-rs devices shows what the loader tries.",
        ));
    }
    findings
}

fn check_loader(machine: &Machine) -> Finding {
    let dotted = |[major, minor, patch]: [i32; 3]| format!("{major}.{minor}.{patch}");
    match machine.loader {
        Err(ref cause) => Finding::problem(
            format!("there is no Level Zero loader ({cause})"),
            os::GET_LEVEL_ZERO_LOADER,
        ),
        Ok(Some(version)) if version < OLDEST_LOADER => Finding::problem(
            format!(
                "the Level Zero loader is too old: it is {}, and {} or newer is needed",
                dotted(version),
                dotted(OLDEST_LOADER)
            ),
            os::GET_NEWER_LEVEL_ZERO_LOADER,
        ),
        Ok(Some(version)) if version < FAST_LOADER => Finding::Note(format!(
            "Level Zero loader {} works, but lacks functions that make launches cheaper. {}",
            dotted(version),
            os::GET_NEWER_LEVEL_ZERO_LOADER
        )),
        Ok(Some(version)) => Finding::Fine(format!("Level Zero loader {}", dotted(version))),
        Ok(None) => Finding::Note("the Level Zero loader doesn't tell its version".into()),
    }
}

/// A variable without which there are more GPUs.
fn find_hider(gpus: usize) -> Option<Finding> {
    let suspects = HIDERS.iter().filter(|(name, _)| gpus == 0 || *name == AFFINITY_MASK);
    suspects.into_iter().find_map(|(name, advice)| {
        let value = env::var_os(name)?;
        let all = Machine::probe(Some(name)).ok()?.adapter.gpus().count();
        let fact = format!("{name}={value:?} hides {} of {all} GPUs", all.checked_sub(gpus)?);
        (all > gpus).then(|| match gpus {
            0 => Finding::problem(fact, format!("Unset it, or {advice}.")),
            _ => Finding::Note(fact),
        })
    })
}

fn explain_absence(machine: &Machine, system_root: &Path) -> Vec<Finding> {
    let mut findings = os::check_hardware(system_root);
    if let Some(value) = env::var_os(ALTERNATE_DRIVERS) {
        findings
            .push(Finding::Note(format!("{ALTERNATE_DRIVERS}={value:?} replaces Intel's driver")));
    }
    if let Some(cause) = &machine.driver_failure {
        let cause = format!("there is no Level Zero driver for Intel GPUs ({cause})");
        findings.push(Finding::problem(cause, os::GET_DRIVER));
    }
    findings
}
