//! Memory of a context that isn't its heap's: exportable, or registered by the host.

use std::collections::BTreeMap;

use crate::abi::Address;
use crate::base::error::{Code, Result, require};
use crate::base::lock_order::Mutex;
use crate::event::QueueTracker;
use crate::ze::Unpooled;

/// The regions, by their start addresses.
#[derive(Default)]
pub struct Regions(Mutex<BTreeMap<Address, Unpooled>>);

impl Regions {
    pub fn add(&self, region: Unpooled) -> Address {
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
