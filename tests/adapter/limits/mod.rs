//! Sizes, offsets and counts that overflow or pass a driver's limit, and chains that loop.
//!
//! The adapter itself must refuse each, since a driver may cut the number short and go on. The
//! same checks run on Intel's driver.

macro_rules! refused {
    ($name:ident($($argument:expr),*)) => {
        $crate::limits::assert_refused(ur!($name($($argument),*)), stringify!($name))
    };
}

/// For a call that ends in a wait list and an event.
macro_rules! not_enqueued {
    ($name:ident($($argument:expr),*)) => {
        refused!($name($($argument,)* 0, null(), null_mut()))
    };
}

mod allocations;
pub mod broken_code;
mod chains;
mod images;
mod large;
mod launches;
mod transfers;

use ur_l0_sys::ur::{ur_rect_offset_t, ur_rect_region_t, ur_result_t as Code};

use crate::common::images::{origin, region};
use crate::common::last_error;
use crate::common::rig::{OLD_DRIVER, Rig, with_rig};

/// More than any memory, and each just below a place where a sum or a rounding wraps.
const HUGE: [usize; 5] =
    [usize::MAX, usize::MAX - 4095, usize::MAX - (2 << 20) + 1, 1 << 63, 1 << 62];
/// Harmless once it is cut to 32 bits.
const WIDE: usize = (1 << 32) + 64;

pub const CHECKS: [fn(&Rig); 8] = [
    allocations::allocations,
    allocations::address_space,
    transfers::usm_commands,
    transfers::buffer_commands,
    transfers::rectangles,
    launches::launches,
    images::images,
    chains::chains,
];

#[test]
fn the_adapter_itself_refuses_each() {
    for vars in [&[][..], &[OLD_DRIVER]] {
        with_rig(vars, |rig| CHECKS.iter().for_each(|check| check(rig)));
    }
}

#[track_caller]
fn assert_refused(code: Code, call: &str) {
    let why = last_error();
    assert_ne!(code, Code::SUCCESS, "{call} succeeds");
    assert!(why.contains(call), "{call} left no message, but {why:?}");
    assert!(code != Code::ERROR_UNKNOWN && !why.contains("ZE_RESULT"), "{code:?}: {why}");
}

/// A sound rectangle's origin, extent and pitches, with each in turn replaced by `large`.
fn spoiled(
    sound: [usize; 8],
    large: usize,
) -> [(ur_rect_offset_t, ur_rect_region_t, [usize; 2]); 8] {
    std::array::from_fn(|index| {
        let mut numbers = sound;
        numbers[index] = large;
        let [x, y, z, width, height, depth, ..] = numbers.map(|number| number as u64);
        (origin([x, y, z]), region([width, height, depth]), [numbers[6], numbers[7]])
    })
}
