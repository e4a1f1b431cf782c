//! The pages behind an allocation.

use std::{io, ptr};

use crate::error::{Result, error};

pub const PAGE_SIZE: usize = 4096;

/// Touching every page of a huge block would cost more memory and time than it is worth.
const POISONED_AT_EACH_END: usize = 4 << 20;

/// Pages are committed when first touched, so a device may have more memory than the host.
pub struct Mapping {
    base: usize,
    length: usize,
    pub start: usize,
    size: usize,
}

impl Mapping {
    pub fn new(size: usize, alignment: usize) -> Result<Self> {
        let slack = alignment.saturating_sub(PAGE_SIZE);
        let length = size.saturating_add(slack);
        let access = libc::PROT_READ | libc::PROT_WRITE;
        let flags = libc::MAP_PRIVATE | libc::MAP_ANONYMOUS | libc::MAP_NORESERVE;
        // SAFETY: a new anonymous mapping disturbs nothing.
        let base = unsafe { libc::mmap(ptr::null_mut(), length, access, flags, -1, 0) };
        if base == libc::MAP_FAILED {
            let cause = io::Error::last_os_error();
            return Err(error!(ERROR_OUT_OF_HOST_MEMORY, "can't map {length} bytes: {cause}"));
        }
        let base = base as usize;
        Ok(Self { base, length, start: base.next_multiple_of(alignment.max(1)), size })
    }

    pub fn poison(&self, byte: u8) {
        let length = self.size.min(POISONED_AT_EACH_END);
        for offset in [0, self.size - length] {
            // SAFETY: the range is within the mapping, to which Rust holds no reference.
            unsafe { ((self.start + offset) as *mut u8).write_bytes(byte, length) };
        }
    }
}

impl Drop for Mapping {
    fn drop(&mut self) {
        // SAFETY: this is the range that `new` mapped.
        unsafe { libc::munmap(self.base as _, self.length) };
    }
}
