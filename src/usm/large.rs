//! A heap's allocations that are too large for kernels with 32-bit offsets.

use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::Relaxed;

use dashmap::DashSet;

use super::Kind;
use crate::abi::Address;
use crate::device::Device;

/// Intel's driver leaves 8 KiB for the padding that it may add.
const MAX_NARROW_BYTES: usize = (4 << 30) - (8 << 10);

#[derive(Default)]
pub struct LargeAllocations {
    starts: DashSet<Address>,
    /// Their number, which each launch reads.
    count: AtomicUsize,
}

impl LargeAllocations {
    /// Counts the allocation only if such a kernel may run on a device that reaches it.
    pub fn note(&self, start: Address, size: usize, kind: Kind, devices: &[&Device]) {
        let is_at_risk = |device: &&Device| {
            !device.properties.is_always_stateless()
                && match kind {
                    Kind::Device(owner) => device.can_reach(owner).unwrap_or(true),
                    _ => true,
                }
        };
        if size > MAX_NARROW_BYTES && devices.iter().any(is_at_risk) {
            self.starts.insert(start);
            self.count.fetch_add(1, Relaxed);
        }
    }

    pub fn forget(&self, start: Address) {
        if self.any() && self.starts.remove(&start).is_some() {
            self.count.fetch_sub(1, Relaxed);
        }
    }

    #[inline]
    pub fn any(&self) -> bool {
        self.count.load(Relaxed) > 0
    }
}
