//! Gates: what a command waits for that only the program can bring about.
//!
//! A gate is an event that the program made, an external semaphore or a host task. Behind one, a
//! command may stay pending until the program's next call has returned. So a queue keeps other
//! commands out of its way, and no call waits long for it unless UR says so.

use std::sync::atomic::Ordering::Relaxed;

use super::{Event, IS_GATED};

/// Tells gates apart, so that commands that wait for the same one can share a stream.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub struct Gate(u64);

impl Gate {
    pub fn new() -> Self {
        static NEXT: std::sync::atomic::AtomicU64 = std::sync::atomic::AtomicU64::new(0);
        Self(NEXT.fetch_add(1, Relaxed))
    }

    /// The gate that opens once both have.
    pub fn and(self, other: Self) -> Self {
        if self == other { self } else { Self::new() }
    }
}

impl Event {
    /// Records that the event's command waits for a gate, directly or through other commands.
    pub fn set_gate(&self, gate: Gate) {
        self.use_extras().gate = Some(gate);
        self.command.fetch_or(IS_GATED, Relaxed);
    }

    #[inline]
    pub fn is_gated(&self) -> bool {
        self.command.load(Relaxed) & IS_GATED != 0
    }

    pub fn gate(&self) -> Option<Gate> {
        self.extras().gate
    }
}
