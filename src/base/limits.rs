//! Upper bounds on sizes. No program can mean a larger size, and drivers round, add or truncate
//! sizes without checking for overflow.

use crate::base::error::{Code, Result, require};

/// Half of what 48-bit addresses span, which is all that a process has.
pub const MAX_BYTES: usize = 1 << 47;

/// What 57-bit addresses span, as Ponte Vecchio's do. A reservation may lie among the device's own
/// addresses, past the process's, and the device sanitizers put nearly 2^48 bytes there.
pub const MAX_RESERVATION: usize = 1 << 57;

#[inline]
pub fn require_bytes(size: usize) -> Result {
    let why = "the size is zero, or more than any memory";
    require(size.wrapping_sub(1) < MAX_BYTES, Code::ERROR_INVALID_SIZE, why)
}
