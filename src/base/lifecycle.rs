//! Whether the driver may still be called: not after its teardown, and not in a forked child.

use std::sync::OnceLock;
use std::sync::atomic::{AtomicU8, Ordering};

use crate::base::os;

#[derive(Clone, Copy, PartialEq, Eq)]
#[repr(u8)]
pub enum Phase {
    Running,
    /// Running, but traced, or under a Level Zero loader that must be asked whether it still is.
    Polled,
    /// The process is exiting, under a loader that gives no sign of its teardown.
    Exiting,
    TornDown,
    Forked,
}

static PHASE: AtomicU8 = AtomicU8::new(Phase::Running as u8);
static IS_TORN_DOWN: OnceLock<fn() -> bool> = OnceLock::new();

/// The one load that every call pays.
#[inline]
pub fn is_plainly_running() -> bool {
    PHASE.load(Ordering::Relaxed) == Phase::Running as u8 && !os::are_threads_gone()
}

pub fn phase() -> Phase {
    use Phase::*;
    // They may have died holding our locks, or the driver's.
    if os::are_threads_gone() {
        return TornDown;
    }
    match [Running, Polled, Exiting, TornDown, Forked][usize::from(PHASE.load(Ordering::Relaxed))] {
        Polled if IS_TORN_DOWN.get().is_some_and(|ask| ask()) => TornDown,
        phase => phase,
    }
}

/// Phases only advance: a forked child stays one when it exits.
pub fn advance(to: Phase) {
    PHASE.fetch_max(to as u8, Ordering::Relaxed);
}

pub fn poll_with(is_torn_down: fn() -> bool) {
    IS_TORN_DOWN.get_or_init(|| is_torn_down);
    advance(Phase::Polled);
}

pub fn leave_fast_path() {
    advance(Phase::Polled);
}
