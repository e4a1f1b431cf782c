//! Whether the driver may still be called: not after its teardown, and not in a forked child.

use std::sync::OnceLock;
use std::sync::atomic::{AtomicU8, Ordering};

use crate::base::os;

#[derive(Clone, Copy, PartialEq, Eq)]
#[repr(u8)]
pub enum Phase {
    Running,
    /// Running, but every call goes through its `guarded_*` shim: either telemetry is on, or the
    /// Level Zero loader must be asked each time whether it has been torn down.
    Guarded,
    /// The process is exiting, under a loader that gives no sign of its teardown.
    Exiting,
    TornDown,
    Forked,
}

static PHASE: AtomicU8 = AtomicU8::new(Phase::Running as u8);
static IS_TORN_DOWN: OnceLock<fn() -> bool> = OnceLock::new();

/// Whether a call can go straight to its handler. Every call pays for this one load.
#[inline]
pub fn allows_direct_calls() -> bool {
    PHASE.load(Ordering::Relaxed) == Phase::Running as u8 && !os::are_threads_gone()
}

pub fn phase() -> Phase {
    use Phase::*;
    // At exit, Windows ends the other threads, which may hold our locks or the driver's.
    if os::are_threads_gone() {
        return TornDown;
    }
    match [Running, Guarded, Exiting, TornDown, Forked][usize::from(PHASE.load(Ordering::Relaxed))]
    {
        Guarded if IS_TORN_DOWN.get().is_some_and(|ask| ask()) => TornDown,
        phase => phase,
    }
}

/// Phases only advance: a forked child stays one when it exits.
pub fn advance(to: Phase) {
    PHASE.fetch_max(to as u8, Ordering::Relaxed);
}

/// For a Level Zero loader without a teardown callback: every call asks `is_torn_down` first.
pub fn poll_for_teardown(is_torn_down: fn() -> bool) {
    IS_TORN_DOWN.get_or_init(|| is_torn_down);
    advance(Phase::Guarded);
}

pub fn guard_every_call() {
    advance(Phase::Guarded);
}
