//! The pages behind an allocation, or the addresses of a reservation.

use std::ffi::c_int;
use std::io;
use std::os::fd::AsRawFd;
use std::os::unix::fs::FileExt;

use super::memory_file::MemoryFile;
use crate::error::{Result, error};

pub const PAGE_SIZE: usize = 4096;
pub const NO_ACCESS: c_int = libc::PROT_NONE;
pub const READ_ONLY: c_int = libc::PROT_READ;
pub const READ_WRITE: c_int = libc::PROT_READ | libc::PROT_WRITE;

const ANONYMOUS: c_int = libc::MAP_PRIVATE | libc::MAP_ANONYMOUS | libc::MAP_NORESERVE;

/// Pages are committed when first touched, so a device may have more memory than the host.
pub struct Mapping {
    base: usize,
    length: usize,
    pub start: usize,
    pub size: usize,
}

fn mapped(address: *mut libc::c_void, length: usize) -> Result<usize> {
    if address == libc::MAP_FAILED {
        let cause = io::Error::last_os_error();
        return Err(error!(ERROR_OUT_OF_HOST_MEMORY, "can't map {length} bytes: {cause}"));
    }
    Ok(address as usize)
}

impl Mapping {
    pub fn new(size: usize, alignment: usize) -> Result<Self> {
        Self::anonymous(0, size, alignment, READ_WRITE)
    }

    /// Addresses without memory, at `wanted` if that is aligned and free.
    pub fn reserve(wanted: usize, size: usize, alignment: usize) -> Result<Self> {
        let exact = Self::anonymous(wanted, size, PAGE_SIZE, libc::PROT_NONE)?;
        if exact.start == wanted && wanted.is_multiple_of(alignment) {
            return Ok(exact);
        }
        // The process may have no room for both.
        drop(exact);
        Self::anonymous(0, size, alignment, libc::PROT_NONE)
    }

    pub fn of(memory: &MemoryFile, alignment: usize) -> Result<Self> {
        let mapping = Self::new(memory.size, alignment)?;
        mapping.place(mapping.start, memory.size, Some((memory, 0)), READ_WRITE)?;
        Ok(mapping)
    }

    fn anonymous(hint: usize, size: usize, alignment: usize, access: c_int) -> Result<Self> {
        let slack = alignment.saturating_sub(PAGE_SIZE);
        let length = size.saturating_add(slack);
        // SAFETY: a new anonymous mapping disturbs nothing.
        let base =
            mapped(unsafe { libc::mmap(hint as _, length, access, ANONYMOUS, -1, 0) }, length)?;
        Ok(Self { base, length, start: base.next_multiple_of(alignment.max(1)), size })
    }

    /// Replaces some of the pages with those of a file from an offset, or else with new ones.
    pub fn place(
        &self,
        start: usize,
        size: usize,
        source: Option<(&MemoryFile, usize)>,
        access: c_int,
    ) -> Result {
        assert!(self.holds(start, size));
        let (flags, file, offset) = match source {
            Some((memory, offset)) => (libc::MAP_SHARED, memory.file.as_raw_fd(), offset as _),
            None => (ANONYMOUS, -1, 0),
        };
        let flags = flags | libc::MAP_FIXED;
        // SAFETY: the range is within the mapping, to which Rust holds no reference.
        mapped(unsafe { libc::mmap(start as _, size, access, flags, file, offset) }, size).map(drop)
    }

    pub fn protect(&self, start: usize, size: usize, access: c_int) -> Result {
        assert!(self.holds(start, size));
        // SAFETY: the range is within the mapping, to which Rust holds no reference.
        if unsafe { libc::mprotect(start as _, size, access) } != 0 {
            let cause = io::Error::last_os_error();
            return Err(error!(ERROR_OUT_OF_HOST_MEMORY, "can't protect {size} bytes: {cause}"));
        }
        Ok(())
    }

    /// Moves the contents into a file, at the same addresses. Nothing may write them meanwhile.
    pub fn move_to_file(&self) -> Result<MemoryFile> {
        let memory = MemoryFile::new(self.size)?;
        // SAFETY: the range is the mapping's own, and the caller keeps writers away.
        let contents = unsafe { std::slice::from_raw_parts(self.start as *const u8, self.size) };
        for (index, page) in contents.chunks(PAGE_SIZE).enumerate() {
            // Pages that were never touched stay uncommitted.
            if page != &[0; PAGE_SIZE][..page.len()] {
                let written = memory.file.write_all_at(page, (index * PAGE_SIZE) as u64);
                written.map_err(|cause| error!(ERROR_OUT_OF_HOST_MEMORY, "{cause}"))?;
            }
        }
        self.place(self.start, self.size, Some((&memory, 0)), READ_WRITE).map(|()| memory)
    }
}

impl Drop for Mapping {
    fn drop(&mut self) {
        // SAFETY: this is the range that `anonymous` mapped.
        unsafe { libc::munmap(self.base as _, self.length) };
    }
}
