//! Memory of a context that isn't its heap's: exportable, or registered by the host.

use std::collections::BTreeMap;

use crate::abi::Address;
use crate::base::error::{Code, Result, require};
use crate::base::lock_order::Mutex;
use crate::event::QueueTracker;
use crate::usm::{Heap, LargeRange};
use crate::ze::Unpooled;

/// Memory that the driver allocated or mapped outside the heap. It is freed when dropped.
pub struct Region {
    pub start: Address,
    pub size: usize,
    _memory: Unpooled,
    _large: Option<LargeRange>,
}

impl Region {
    pub fn new(heap: &Heap, memory: Unpooled) -> Self {
        let Unpooled { start, size, .. } = memory;
        Self { start, size, _memory: memory, _large: heap.large_ranges().add(size, None) }
    }
}

/// The regions, by their start addresses.
#[derive(Default)]
pub struct Regions(Mutex<BTreeMap<Address, Region>>);

impl Regions {
    pub fn add(&self, region: Region) -> Address {
        let start = region.start;
        self.0.lock().insert(start, region);
        start
    }

    pub fn overlaps(&self, start: Address, size: usize) -> bool {
        let regions = self.0.lock();
        regions
            .range(..start + size)
            .next_back()
            .is_some_and(|(_, last)| last.start + last.size > start)
    }

    pub fn require(&self, start: Address) -> Result {
        let why = "the address is not the start of such memory in this context";
        require(self.0.lock().contains_key(&start), Code::ERROR_INVALID_VALUE, why)
    }

    /// Waits for the commands enqueued so far.
    pub fn remove(&self, tracker: &QueueTracker, start: Address) -> Result {
        self.require(start)?;
        tracker.wait()?;
        self.0.lock().remove(&start);
        Ok(())
    }
}
