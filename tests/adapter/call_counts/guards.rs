//! Work that v2 leaves out, and the driver calls that it may take. docs/performance.md lists it.

pub struct Guard {
    /// A case is covered if its name has one of these.
    pub cases: &'static [&'static str],
    /// The calls that are allowed beyond v2's, for so many steps.
    pub calls: fn(u64) -> u64,
}

/// Each queue's lane is asked about a lot with up to three calls. Behind a device that stands still,
/// the heap also grows, by slabs that are made resident and later freed.
pub const FREED_IN_USE: Guard =
    Guard { cases: &["bytes of"], calls: |steps| steps / 64 * 4 * 3 + steps / 4 * 3 };

/// A step holds at most two events.
pub const HELD_EVENTS: Guard =
    Guard { cases: &["profiled", "timestamp", "another queue"], calls: |steps| 2 * steps / 256 };

pub const FOREIGN_RECTANGLE: Guard =
    Guard { cases: &["rectangle read", "rectangle write"], calls: |steps| steps };

pub const LONE_PATTERN: Guard = Guard { cases: &["fill of 3 by 3"], calls: |steps| steps };

pub const MAP_FOR_WRITING: Guard = Guard { cases: &["map for writing"], calls: |_| 1 };

/// Two for each of the two arguments, less the two in which v2 asks for the kernel's name.
pub const FIRST_LAUNCH: Guard = Guard { cases: &["kernel of "], calls: |_| 2 };

pub const CHANGE_OF_RIGHTS: Guard = Guard { cases: &["change of rights"], calls: |steps| steps };

/// Closing, appending and resetting the list, the query itself, and a share in recycling the list.
pub const QUERY_OF_A_BATCH: Guard = Guard {
    cases: &["status, batched", "emptiness, batched"],
    calls: |steps| 4 * steps + steps / 12,
};

/// A batch's barrier and fence.
pub const COMMAND_QUEUE: Guard = Guard { cases: &["and a command, batched"], calls: |_| 2 };

/// A mark and the wait for it. A batched queue needs a batch for that.
pub const UNLOCKED_WAIT: Guard = Guard { cases: &["long finish of a"], calls: |_| 10 };
