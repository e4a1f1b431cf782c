//! Sizes that no program can mean. Drivers round them, add them or cut them short unchecked.

use crate::error::{Code, Result, require};

/// Half of what 48-bit addresses span, which is all that a process has.
pub const MAX_BYTES: usize = 1 << 47;

#[inline]
pub fn require_bytes(size: usize) -> Result {
    let why = "the size is zero, or more than any memory";
    require(size.wrapping_sub(1) < MAX_BYTES, Code::ERROR_INVALID_SIZE, why)
}
