//! Whether kernels can reach an object that they aren't given as an argument.

use std::ops::Range;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;

use super::{Heap, Reach};
use crate::abi::Address;
use crate::event::Epoch;

/// The epoch since which the program has had an object's address or native handle. Until then, only
/// the commands that name the object use it.
pub struct Exposure(AtomicU64);

impl Exposure {
    pub fn never() -> Self {
        Self::since(Epoch::MAX)
    }

    pub fn since(epoch: Epoch) -> Self {
        Self(AtomicU64::new(epoch))
    }

    pub fn begin(&self, now: Epoch) {
        self.0.fetch_min(now, Relaxed);
    }

    pub fn epoch(&self) -> Epoch {
        self.0.load(Relaxed)
    }

    /// The commands so far that may use the object at these addresses.
    pub fn reach(&self, heap: &Heap, addresses: Range<Address>) -> Reach {
        Reach::new(addresses, self.epoch()..heap.now())
    }
}
