//! External semaphores. With no kernel driver to make them, each is a `memfd` of eight bytes that
//! hold its value. So a program can play the other API with `memfd_create` and `pwrite`. On
//! Windows it is a section of one page, which starts with the value.

use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::SeqCst};
use std::time::Duration;

use crate::error::{Result, error};
use crate::handle::{Identity, Object, object};
use crate::os::mapping::{Mapping, PAGE_SIZE};
use crate::os::memory_file::MemoryFile;
use crate::os::{self, Descriptor};
use crate::report::breach;

/// A signal from this driver wakes a waiter at once. A program's own write is seen this much later.
const LOOK_AGAIN: Duration = Duration::from_millis(2);

const SIZE: usize = if os::USES_WIN32_HANDLES { PAGE_SIZE } else { size_of::<u64>() };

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
    pub fn import(descriptor: Descriptor, is_timeline: bool) -> Result<Self> {
        let file = MemoryFile::import(descriptor).ok().filter(|file| file.size == SIZE);
        let file = file.ok_or_else(|| {
            error!(
                ERROR_UNSUPPORTED_FEATURE,
                "descriptor {descriptor} is no memory of {SIZE} bytes"
            )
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
            // On the value's low half.
            os::wait_on(self.pages.start, seen as u32, Some(LOOK_AGAIN));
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
        os::wake_all(self.pages.start);
    }
}
