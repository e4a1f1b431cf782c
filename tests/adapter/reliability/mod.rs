//! The tests of docs/internals/reliability.md. `cargo xtask reliability` runs them at full length.

mod endings;
mod errors;
pub mod model;
#[cfg(sanitized)]
mod sanitizers;
mod soak;
mod sweep;

use std::time::Duration;

use crate::common::rig::SUBMIT_MODES;
use crate::common::{Gpu, isolated_within};

/// How much of something a test does: in an ordinary run, and at full length.
pub fn length<T>(ordinary: T, full: T) -> T {
    if std::env::var_os("RELIABILITY_FULL_LENGTH").is_some() { full } else { ordinary }
}

/// Like `on_gpu`, with the time for a long test on a busy machine.
#[track_caller]
fn at_length(vars: &[(&str, &str)], body: impl FnOnce(&Gpu)) {
    let minutes = Duration::from_secs(60) * length(10, 120);
    print!("{}", isolated_within(minutes, vars, || body(&Gpu::start())).stdout);
}

type Machine = &'static [(&'static str, &'static str)];

const PEERS: Machine = &[("SOFT_GPU_SEED", "5"), ("SOFT_GPU_CARDS", "2")];
const STRANGERS: Machine =
    &[("SOFT_GPU_SEED", "6"), ("SOFT_GPU_CARDS", "2"), ("SOFT_GPU_PEERS", "none")];

/// A test of `$check` for each mode, and for two cards with and without peer access.
macro_rules! on_each_machine {
    ($check:path) => {
        on_each_machine! { $check:
            immediate_lists 0, batches 1, old_driver_with_batches 2, old_driver_with_immediate_lists 3,
            immediate_batches 4, two_peers 5, two_cards_without_peer_access 6
        }
    };
    ($check:path: $($name:ident $index:literal),*) => {$(
        #[test]
        fn $name() {
            $crate::reliability::at_length($crate::reliability::MACHINES[$index], $check);
        }
    )*};
}
use on_each_machine;

const MACHINES: [Machine; 7] = [
    SUBMIT_MODES[0],
    SUBMIT_MODES[1],
    SUBMIT_MODES[2],
    SUBMIT_MODES[3],
    SUBMIT_MODES[4],
    PEERS,
    STRANGERS,
];

#[test]
#[cfg(not(sanitized))]
fn the_manual_names_only_tests_that_exist() {
    let listing =
        std::process::Command::new(std::env::current_exe().unwrap()).arg("--list").output();
    let listing = String::from_utf8(listing.unwrap().stdout).unwrap();
    let quoted =
        include_str!("../../../docs/internals/reliability.md").split('`').skip(1).step_by(2);
    let names: Vec<_> = quoted.filter(|text| text.contains("::")).collect();
    assert!(names.len() >= 25);
    for name in names {
        assert!(listing.lines().any(|line| line.strip_suffix(": test") == Some(name)), "{name}");
    }
}
