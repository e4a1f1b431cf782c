//! Work that v2 leaves out, and the driver calls that it may take. docs/internals/performance.md
//! lists it.

use super::meter::Tally;

pub struct Guard {
    /// A case is covered if its name has one of these.
    pub cases: &'static [&'static str],
    /// The calls that are allowed beyond v2's, for so many steps.
    calls: fn(u64) -> u64,
}

impl Guard {
    /// Whether it is needed only if the device falls behind, or only if it keeps up.
    pub fn depends_on_load(&self) -> bool {
        [LISTS_AHEAD.cases, QUERY_OF_A_BATCH.cases].contains(&self.cases)
    }

    pub fn allowance(&self, tally: &Tally) -> u64 {
        let is_covered = self.cases.iter().any(|part| tally.case.contains(part));
        if is_covered { (self.calls)(tally.steps) } else { 0 }
    }
}

/// A chunk that a kernel may use isn't reused, so each step may take a slab, make it resident and later
/// free it. For each 4 MiB, up to four streams are polled with three calls, and each is waited for once.
pub const FREED_IN_USE: Guard = Guard {
    cases: &[
        "40000 bytes of host memory around a launch",
        "40000 bytes of device memory around a launch",
        "262144 bytes of host memory around a launch",
        "262144 bytes of device memory around a launch",
    ],
    calls: |steps| 3 * steps + steps / 16 * 4 * 3,
};

/// The host doesn't wait for a list to come free, but creates one and later destroys it.
pub const LISTS_AHEAD: Guard = Guard {
    cases: &["flush, batched", "status, batched", "emptiness, batched"],
    calls: |steps| steps + steps / 4,
};

/// A marker before each host task, a query of the oldest marker, and one more once that is complete.
pub const MARKER_BEFORE_A_GATE: Guard = Guard { cases: &["host task"], calls: |steps| 3 * steps };

/// A step holds at most two events.
pub const HELD_EVENTS: Guard =
    Guard { cases: &["profiled", "timestamp", "another queue"], calls: |steps| 2 * steps / 256 };

pub const FOREIGN_RECTANGLE: Guard =
    Guard { cases: &["rectangle read", "rectangle write", "2D copy in"], calls: |steps| steps };

/// A fill for each bit that is set in the length, to v2's one copy.
pub const LONE_PATTERN_OF_TWO_BITS: Guard =
    Guard { cases: &["of 3 by 3", "of 96 by 96"], calls: |steps| steps };

pub const LONE_PATTERN_OF_SEVEN_BITS: Guard =
    Guard { cases: &["of 127 by 127"], calls: |steps| 6 * steps };

pub const MAP_FOR_WRITING: Guard = Guard { cases: &["map for writing"], calls: |_| 1 };

/// Two for each of the two arguments, less the two in which v2 asks for the kernel's name.
pub const FIRST_LAUNCH: Guard = Guard { cases: &["kernel of 1", "kernel of 2"], calls: |_| 2 };

pub const CHANGE_OF_RIGHTS: Guard = Guard { cases: &["change of rights"], calls: |steps| steps };

/// Closing, appending and resetting the list, the query itself, and a share in recycling the list.
pub const QUERY_OF_A_BATCH: Guard = Guard {
    cases: &["status, batched", "emptiness, batched"],
    calls: |steps| 4 * steps + steps / 12,
};

/// A batch's barrier and fence.
pub const COMMAND_QUEUE: Guard =
    Guard { cases: &["and a command, batched", "native handle, batched"], calls: |_| 2 };

/// For each stream: a marker, the wait for it, and another look at the list.
pub const UNLOCKED_WAIT: Guard = Guard { cases: &["long "], calls: |_| 3 };

/// On a command queue, that marker is a batch of its own.
pub const BATCH_OF_A_MARK: Guard =
    Guard { cases: &["long finish of a native handle, batched"], calls: |_| 5 };

/// Sysman lists the memory modules in two calls, and describes the one module in two more.
pub const MEMORY_OF_OTHERS: Guard = Guard { cases: &["GLOBAL_MEM_FREE"], calls: |_| 4 };
