//! Buffer objects. Each is a range of one sparse file in memory, which all cards share.

use std::collections::HashMap;
use std::ffi::{CStr, c_int};
use std::fs::File;
use std::io;
use std::mem::MaybeUninit;
use std::ops::Range;
use std::os::fd::{AsRawFd, FromRawFd};
use std::ptr::null_mut;
use std::sync::LazyLock;

use parking_lot::Mutex;
use rangemap::RangeSet;

use super::{Errno, INVALID, Result};
use crate::config::CONFIG;

pub const PAGE: u64 = 4096;
/// Region 0 is system memory, and each tile's own memory follows.
pub const SYSTEM_REGION: u16 = 0;
const STORE_SIZE: u64 = 1 << 40;

pub struct Store {
    pub file: File,
    /// Where the whole file is mapped.
    pub address: usize,
    usage: Mutex<Usage>,
}

#[derive(Default)]
struct Usage {
    ranges: RangeSet<u64>,
    /// By card and region.
    bytes: HashMap<(u16, u16), u64>,
}

pub static STORE: LazyLock<Store> = LazyLock::new(|| {
    let file = memory_file(c"xe-device", STORE_SIZE).expect("a file in memory can be made");
    let (access, flags) = (libc::PROT_READ | libc::PROT_WRITE, libc::MAP_SHARED);
    // SAFETY: a new mapping, at an address that Linux chooses.
    let start =
        unsafe { libc::mmap(null_mut(), STORE_SIZE as _, access, flags, file.as_raw_fd(), 0) };
    assert_ne!(start, libc::MAP_FAILED, "{}", io::Error::last_os_error());
    Store { file, address: start as usize, usage: Mutex::default() }
});

pub fn memory_file(name: &CStr, size: u64) -> io::Result<File> {
    // SAFETY: `name` is a C string.
    let descriptor = unsafe { libc::memfd_create(name.as_ptr(), libc::MFD_CLOEXEC) };
    if descriptor < 0 {
        return Err(io::Error::last_os_error());
    }
    // SAFETY: the descriptor is new.
    let file = unsafe { File::from_raw_fd(descriptor) };
    file.set_len(size).map(|()| file)
}

/// A file's device and inode.
pub type Identity = (u64, u64);

pub fn identity(descriptor: c_int) -> Option<Identity> {
    let mut status = MaybeUninit::uninit();
    // SAFETY: `fstat` fills `status` when it succeeds.
    let status = unsafe {
        (libc::fstat(descriptor, status.as_mut_ptr()) == 0).then(|| status.assume_init())
    };
    status.map(|status| (status.st_dev, status.st_ino))
}

pub fn region_size(region: u16) -> u64 {
    match region {
        // SAFETY: `sysconf` takes no pointer.
        SYSTEM_REGION => (unsafe { libc::sysconf(libc::_SC_PHYS_PAGES) }) as u64 * PAGE,
        _ if region <= CONFIG.tiles => CONFIG.part.memory_gib << 30,
        _ => 0,
    }
}

pub fn bytes_used(card: u16, region: u16) -> u64 {
    STORE.usage.lock().bytes.get(&(card, region)).copied().unwrap_or(0)
}

#[derive(Debug, PartialEq, Eq)]
pub struct Buffer {
    /// In the store.
    pub range: Range<u64>,
    pub card: u16,
    pub may_be_in_system_memory: bool,
    region: u16,
}

impl Buffer {
    /// `placement` has a bit for each region that the buffer may be in.
    pub fn new(card: u16, placement: u32, size: u64) -> Result<Self> {
        let region = placement.checked_ilog2().ok_or(INVALID)? as u16;
        if size == 0 || !size.is_multiple_of(PAGE) || region_size(region) == 0 {
            return Err(INVALID);
        }
        let mut usage = STORE.usage.lock();
        let gap = usage.ranges.gaps(&(PAGE..STORE_SIZE)).find(|gap| gap.end - gap.start >= size);
        // Linux evicts other buffers to make room, so only the region's whole size is a limit.
        let gap = gap.filter(|_| size <= region_size(region)).ok_or(Errno(libc::ENOMEM))?;
        let range = gap.start..gap.start + size;
        usage.ranges.insert(range.clone());
        *usage.bytes.entry((card, region)).or_default() += size;
        let may_be_in_system_memory = placement & (1 << SYSTEM_REGION) != 0;
        Ok(Self { range, card, may_be_in_system_memory, region })
    }

    pub fn size(&self) -> u64 {
        self.range.end - self.range.start
    }
}

impl Drop for Buffer {
    fn drop(&mut self) {
        let mode = libc::FALLOC_FL_PUNCH_HOLE | libc::FALLOC_FL_KEEP_SIZE;
        // SAFETY: `fallocate` takes no pointer.
        unsafe {
            libc::fallocate(STORE.file.as_raw_fd(), mode, self.range.start as _, self.size() as _)
        };
        let mut usage = STORE.usage.lock();
        usage.ranges.remove(self.range.clone());
        *usage.bytes.entry((self.card, self.region)).or_default() -= self.size();
    }
}
