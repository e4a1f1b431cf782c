//! What can be done with a mapping on any system.

use super::mapping::Mapping;

/// Touching every page of a huge block would cost more memory and time than it is worth.
const POISONED_AT_EACH_END: usize = 4 << 20;

impl Mapping {
    pub fn holds(&self, start: usize, size: usize) -> bool {
        let room = start.checked_sub(self.start).and_then(|offset| self.size.checked_sub(offset));
        room.is_some_and(|room| size <= room)
    }

    pub fn poison(&self, byte: u8) {
        let length = self.size.min(POISONED_AT_EACH_END);
        for offset in [0, self.size - length] {
            // SAFETY: the range is within the mapping, to which Rust holds no reference.
            unsafe { ((self.start + offset) as *mut u8).write_bytes(byte, length) };
        }
    }
}
