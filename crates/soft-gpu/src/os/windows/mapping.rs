//! The pages behind an allocation. Reservations and access rights are not implemented here.

use std::ffi::c_int;
use std::io;
use std::ptr::null;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use parking_lot::Mutex;
use windows_sys::Win32::System::Memory::*;

use super::memory_file::MemoryFile;
use crate::error::{Error, Result, error};

pub const PAGE_SIZE: usize = 4096;
pub const NO_ACCESS: c_int = PAGE_NOACCESS as c_int;
pub const READ_ONLY: c_int = PAGE_READONLY as c_int;
pub const READ_WRITE: c_int = PAGE_READWRITE as c_int;

/// Every allocation and view starts at a multiple of this.
const GRANULARITY: usize = 64 << 10;

/// Keeps our other mappings out of a range while it changes from pages to a view.
static ADDRESSES: Mutex<()> = Mutex::new(());

pub struct Mapping {
    base: usize,
    is_view: AtomicBool,
    pub start: usize,
    pub size: usize,
}

fn mapped(address: *mut std::ffi::c_void, size: usize) -> Result<usize> {
    if address.is_null() {
        let cause = io::Error::last_os_error();
        return Err(error!(ERROR_OUT_OF_HOST_MEMORY, "can't map {size} bytes: {cause}"));
    }
    Ok(address as usize)
}

/// Anywhere, if `address` is zero.
fn view(memory: &MemoryFile, address: usize) -> Result<usize> {
    let section = memory.descriptor() as _;
    // SAFETY: a new view disturbs nothing, and fails where the addresses are taken.
    let view = unsafe { MapViewOfFileEx(section, FILE_MAP_WRITE, 0, 0, 0, address as _) };
    mapped(view.Value, memory.size)
}

fn no_virtual_memory() -> Error {
    error!(ERROR_UNSUPPORTED_FEATURE, "the software GPU has virtual memory only on Linux")
}

impl Mapping {
    pub fn new(size: usize, alignment: usize) -> Result<Self> {
        let length = size.saturating_add(alignment.saturating_sub(GRANULARITY));
        let _addresses = ADDRESSES.lock();
        // SAFETY: a new allocation disturbs nothing.
        let base =
            unsafe { VirtualAlloc(null(), length, MEM_RESERVE | MEM_COMMIT, PAGE_READWRITE) };
        let base = mapped(base, length)?;
        let start = base.next_multiple_of(alignment.max(1));
        Ok(Self { base, is_view: false.into(), start, size })
    }

    pub fn of(memory: &MemoryFile, alignment: usize) -> Result<Self> {
        assert!(alignment <= GRANULARITY);
        let _addresses = ADDRESSES.lock();
        let start = view(memory, 0)?;
        Ok(Self { base: start, is_view: true.into(), start, size: memory.size })
    }

    pub fn reserve(_wanted: usize, _size: usize, _alignment: usize) -> Result<Self> {
        Err(no_virtual_memory())
    }

    pub fn place(&self, _: usize, _: usize, _: Option<(&MemoryFile, usize)>, _: c_int) -> Result {
        Err(no_virtual_memory())
    }

    pub fn protect(&self, _start: usize, _size: usize, _access: c_int) -> Result {
        Err(no_virtual_memory())
    }

    /// Moves the contents into a section, at the same addresses. Nothing may use them meanwhile.
    pub fn move_to_file(&self) -> Result<MemoryFile> {
        let memory = MemoryFile::new(self.size)?;
        let copy = Self::of(&memory, PAGE_SIZE)?;
        let _addresses = ADDRESSES.lock();
        // SAFETY: both mappings have this size, and the caller keeps users away.
        unsafe {
            (copy.start as *mut u8).copy_from(self.start as _, self.size);
            VirtualFree(self.base as _, 0, MEM_RELEASE);
        }
        self.is_view.store(true, Relaxed);
        view(&memory, self.start).map(|_| memory)
    }
}

impl Drop for Mapping {
    fn drop(&mut self) {
        // SAFETY: the view or the allocation is this mapping's own.
        unsafe {
            match self.is_view.load(Relaxed) {
                true => UnmapViewOfFile(MEMORY_MAPPED_VIEW_ADDRESS { Value: self.start as _ }),
                false => VirtualFree(self.base as _, 0, MEM_RELEASE),
            }
        };
    }
}
