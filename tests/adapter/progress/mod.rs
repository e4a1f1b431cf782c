//! Programs that must not hang, hoard memory or slow down, whatever is pending beside them.
//!
//! Work is blocked until the test releases it, and the tests then count: bytes held from the driver,
//! driver calls, and waits that only the host could end. Only the [`watchdog`] reads a clock.

/// Declares a test for each function, which runs it with a [`Rig`] on each of the [`MACHINES`].
/// After `with` come further variables.
macro_rules! on_every_machine {
    (with $vars:expr => $($name:ident)*) => {
        mod run {
            $(
                #[test]
                fn $name() {
                    $crate::progress::run_everywhere($vars, super::$name);
                }
            )*
        }
    };
    ($($name:ident)*) => {
        on_every_machine! { with &[] => $($name)* }
    };
}

pub mod blockers;
mod costs;
mod endings;
pub mod enqueues;
mod independence;
pub mod moves;
pub mod objects;
mod reclaiming;
pub mod releases;
mod shortage;
pub mod starting;
pub mod watchdog;

use std::fmt::Display;

use ur_l0_sys::ur::ur_device_info_t;

use crate::common::rig::{OLD_DRIVER, Rig, with_rig};
use crate::common::{soft_gpu, tree};

pub const MIB: usize = 1 << 20;
/// What may be held from the driver with nothing allocated or pending: one pool's 16 MiB of empty
/// slabs, and a few small ones.
pub const IDLE_BYTES: usize = 17 * MIB;

type Vars<'a> = &'a [(&'a str, &'a str)];

/// Every preset, and the submit modes that none has by default.
const MACHINES: [Vars; 11] = [
    &[("SOFT_GPU_PRESET", "bmg")],
    &[("SOFT_GPU_PRESET", "dg2")],
    &[("SOFT_GPU_PRESET", "pvc")],
    &[("SOFT_GPU_PRESET", "pvc-2x2")],
    &[("SOFT_GPU_PRESET", "tgllp")],
    &[("SOFT_GPU_PRESET", "mtl")],
    &[("SOFT_GPU_PRESET", "lnl")],
    &[("SOFT_GPU_PRESET", "ptl")],
    &[OLD_DRIVER],
    &[OLD_DRIVER, ("UR_L0_USE_IMMEDIATE_COMMANDLISTS", "1")],
    &[("UR_L0_V2_FORCE_BATCHED", "1")],
];

fn run_everywhere(vars: Vars, body: fn(&Rig)) {
    for machine in MACHINES {
        with_rig(&[machine, vars].concat(), |rig| {
            watchdog::step("the test's start");
            body(rig);
            watchdog::step("the last releases");
        });
    }
}

fn is_on_intels_driver() -> bool {
    std::env::var_os("XE_DEVICE_PART").is_some()
}

pub fn supports(rig: &Rig, feature: ur_device_info_t) -> bool {
    tree::ask(rig.gpu.device, feature).is_true()
}

/// Runs calls that must return, and that must not wait for blocked work even for a limited time.
#[track_caller]
fn without_stalling<T>(what: impl Display, calls: impl FnOnce() -> T) -> T {
    watchdog::step(&what);
    // Intel's driver doesn't count them, which leaves the watchdog.
    let stalls = || if is_on_intels_driver() { 0 } else { soft_gpu::stalled_waits() };
    let before = stalls();
    let outcome = calls();
    assert_eq!(stalls(), before, "{what} waits for blocked work");
    outcome
}

#[track_caller]
fn assert_holds_at_most(bytes: usize, what: impl Display) {
    let held = soft_gpu::held_bytes();
    assert!(held <= bytes, "{what}: {} KiB are held, of {} allowed", held >> 10, bytes >> 10);
}
