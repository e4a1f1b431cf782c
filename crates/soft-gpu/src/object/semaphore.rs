//! External semaphores. With no kernel driver to make them, each is a `memfd` of eight bytes that
//! hold its value. So a program can play the other API with `memfd_create` and `pwrite`.

use std::os::fd::RawFd;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::SeqCst};

use super::mapping::{Mapping, PAGE_SIZE};
use super::memory_file::MemoryFile;
use crate::error::{Result, error};
use crate::handle::{Identity, Object, object};
use crate::report::breach;

/// A signal from this driver wakes a waiter at once. A program's own write is seen this much later.
const LOOK_AGAIN: libc::timespec = libc::timespec { tv_sec: 0, tv_nsec: 2_000_000 };

pub struct Semaphore {
    identity: Identity,
    is_timeline: bool,
    pages: Mapping,
}
object!(Semaphore, _ze_external_semaphore_ext_handle_t, "semaphore");

/// Semaphores, each with the value to wait for or to signal.
pub type Points = Vec<(Arc<Semaphore>, u64)>;

impl Semaphore {
    /// As with Intel's driver, the descriptor stays the program's.
    pub fn import(descriptor: RawFd, is_timeline: bool) -> Result<Self> {
        let file = MemoryFile::import(descriptor).ok().filter(|file| file.size == size_of::<u64>());
        let file = file.ok_or_else(|| {
            error!(ERROR_UNSUPPORTED_FEATURE, "descriptor {descriptor} is no memfd of eight bytes")
        })?;
        Ok(Self { identity: Identity::new(), is_timeline, pages: Mapping::of(&file, PAGE_SIZE)? })
    }

    fn value(&self) -> &AtomicU64 {
        // SAFETY: the mapping is aligned, has eight bytes, and lives as long as this.
        unsafe { AtomicU64::from_ptr(self.pages.start as _) }
    }

    /// A binary semaphore is reset by the wait that it ends.
    pub fn wait(&self, point: u64) {
        loop {
            let seen = if self.is_timeline {
                self.value().load(SeqCst)
            } else {
                self.value().swap(0, SeqCst)
            };
            if seen >= if self.is_timeline { point } else { 1 } {
                return;
            }
            self.futex(libc::FUTEX_WAIT, seen as u32);
        }
    }

    pub fn signal(&self, point: u64) {
        let point = if self.is_timeline { point } else { 1 };
        let before = self.value().fetch_max(point, SeqCst);
        if before >= point {
            breach!(
                "{} is signalled with {point}, but has the value {before} already",
                self.label()
            );
        }
        self.futex(libc::FUTEX_WAKE, i32::MAX as u32);
    }

    /// On the value's low half.
    fn futex(&self, operation: i32, argument: u32) {
        // SAFETY: the word and the timeout are valid, and neither operation writes them.
        unsafe {
            libc::syscall(libc::SYS_futex, self.pages.start, operation, argument, &LOOK_AGAIN)
        };
    }
}
