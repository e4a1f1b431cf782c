//! Memory of a context that isn't its heap's: exportable, or registered by the host.

use std::collections::BTreeMap;
use std::sync::Arc;

use super::end_export;
use crate::abi::Address;
use crate::base::error::{Code, Result, require};
use crate::base::lock_order::Mutex;
use crate::base::settings::settings;
use crate::device::Device;
use crate::usm::residency::Residents;
use crate::usm::{Exposure, Footprint, Heap, Kind, LargeRange, Waiting};
use crate::ze::Unpooled;

/// Memory that the driver allocated or mapped outside the heap. It is freed when dropped.
pub struct Region {
    pub start: Address,
    pub size: usize,
    memory: Unpooled,
    exposure: Exposure,
    residents: Arc<Residents>,
    _large: Option<LargeRange>,
    /// Set if the memory was allocated for the region, and not just mapped.
    pub footprint: Option<Footprint>,
}

impl Region {
    pub fn new(heap: &Heap, memory: Unpooled) -> Self {
        let (Unpooled { start, size, .. }, residents) = (&memory, heap.provider.residents.clone());
        let _large = heap.large_ranges().add(*size, None);
        let exposure = Exposure::since(heap.now());
        Self { start: *start, size: *size, memory, exposure, residents, _large, footprint: None }
    }

    /// Drops a region's owner once the commands so far that may use the region are done.
    pub fn release<T: Send + 'static>(
        heap: &Heap,
        owner: T,
        region: fn(&T) -> &Self,
        waiting: Waiting,
    ) {
        let Self { start, size, exposure, .. } = region(&owner);
        let (reach, size) = (exposure.reach(heap, *start..*start + *size), *size);
        let memory = Kind::Device(heap.provider.first_device()).memory();
        heap.deferred.drop_when_unused(owner, reach, (memory, size), waiting);
    }

    /// Makes device memory resident wherever and whenever the heap's own would be.
    pub fn make_resident(&self, heap: &Heap, owner: &'static Device) -> Result {
        // A peer maps the driver's whole allocation at the address that it is given.
        let whole = (self.memory.base, self.start.0 + self.size - self.memory.base.0);
        heap.provider.make_resident(Some(owner), settings().residency.device, whole)
    }

    /// For memory whose descriptor the program will get. A peer's first import closes the driver's
    /// descriptor, so it can't be postponed.
    pub fn make_resident_now(&self, heap: &Heap, owner: &'static Device) -> Result {
        self.make_resident(heap, owner)?;
        self.residents.hasten(self.start)
    }
}

impl Drop for Region {
    fn drop(&mut self) {
        self.residents.remove(self.memory.base);
        end_export(self.memory.base);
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

    pub fn remove(&self, heap: &Heap, start: Address, waiting: Waiting) -> Result {
        self.require(start)?;
        let region = self.0.lock().remove(&start);
        region.into_iter().for_each(|region| Region::release(heap, region, |it| it, waiting));
        Ok(())
    }
}
