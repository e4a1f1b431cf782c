//! Gets a heap's slabs from the driver, resident where they need to be.

use std::sync::Arc;

use dashmap::DashMap;
use ur_l0_sys::ze::ze_result_t;

use super::large::{LargeRange, LargeRanges};
use super::residency::Residents;
use super::sharing::end_export;
use super::{Kind, MemoryId, Spare, free_unused, migration, reclaim};
use crate::abi::Address;
use crate::base::error::{Code, Error, Result, require, retry_on_oom};
use crate::base::limits::MAX_BYTES;
use crate::base::settings::{Residency, settings};
use crate::device::{Device, Link};
use crate::event::Actors;
use crate::telemetry;
use crate::ze::{self, Placement};

pub struct Provider {
    devices: Vec<&'static Device>,
    /// By a device's id, the context's devices that can reach its memory.
    peers: DashMap<usize, Vec<(&'static Device, Link)>>,
    pub residents: Arc<Residents>,
    pub large: Arc<LargeRanges>,
    large_slabs: DashMap<Address, LargeRange>,
    bytes: Totals,
    pub native: Arc<ze::Context>,
}

type Totals = Arc<DashMap<MemoryId, usize>>;

/// See [`Provider::count`].
pub struct Footprint {
    totals: Totals,
    memory: MemoryId,
    bytes: usize,
}

impl Drop for Footprint {
    fn drop(&mut self) {
        self.totals.entry(self.memory).and_modify(|total| *total -= self.bytes);
    }
}

impl Provider {
    pub fn new(native: Arc<ze::Context>, devices: &[&'static Device]) -> Self {
        let (large, (peers, large_slabs)) = (LargeRanges::new(devices), Default::default());
        let (residents, bytes) = (Residents::new(native.clone()), Totals::default());
        Self { devices: devices.to_vec(), peers, residents, large, large_slabs, bytes, native }
    }

    #[inline]
    pub fn has_several_devices(&self) -> bool {
        self.devices.len() > 1
    }

    pub fn first_device(&self) -> &'static Device {
        self.devices[0]
    }

    /// The same for all providers with one native context.
    pub fn context_key(&self) -> usize {
        self.native.raw().addr()
    }

    pub fn has_free_policies(&self) -> bool {
        self.devices[0].driver.can.free_policies
    }

    pub fn allocate(&self, kind: Kind, size: usize, alignment: usize) -> Result<Address> {
        let residency = settings().residency;
        let (placement, residency) = match kind {
            Kind::Host => (Placement::Host, residency.host),
            Kind::Device(on) => (Placement::Device(on.native), residency.device),
            Kind::Shared(on) | Kind::ReadOnlyShared(on) => {
                (Placement::Shared(on.native), residency.shared)
            }
        };
        let properties = &kind.device().unwrap_or(self.devices[0]).properties;
        let (limit, ceiling) = match kind {
            Kind::Host => (MAX_BYTES as u64, MAX_BYTES as u64),
            Kind::Device(_) => {
                (properties.max_device_allocation(), properties.max_relaxed_allocation())
            }
            _ => (properties.max_relaxed_allocation(), properties.max_relaxed_allocation()),
        };
        if size as u64 > limit {
            return Err(Error::new(Code::ERROR_INVALID_USM_SIZE, too_large(size, ceiling)));
        }
        let relaxed = size as u64 > properties.core.maxMemAllocSize
            && (kind != Kind::Host || settings().relaxed_allocation_limits);
        let start = self.native.allocate(placement, size, alignment, relaxed).map_err(|error| {
            match error.driver_result() {
                Some(ze_result_t::ERROR_UNSUPPORTED_SIZE) => {
                    // The setting is no remedy if the relaxed limits were asked for already.
                    let why = too_large(size, if relaxed { 0 } else { ceiling });
                    error.explained(Code::ERROR_INVALID_USM_SIZE, why)
                }
                _ => error,
            }
        })?;
        let owner = kind.device().filter(|_| matches!(kind, Kind::Device(_)));
        self.large.add(size, owner).and_then(|range| self.large_slabs.insert(start, range));
        telemetry::allocated(label(kind), start, size);
        require_alignment(start, alignment)
            .and_then(|()| self.make_resident(kind.device(), residency, (start, size)))
            // No command has seen this memory, so a plain free doesn't wait.
            .inspect_err(|_| drop(self.free_native(start, || self.native.free_at_once(start))))?;
        *self.bytes.entry(kind.memory()).or_default() += size;
        migration::note_allocated(kind);
        Ok(start)
    }

    pub fn offset_in_allocation(&self, address: Address) -> Result<usize> {
        self.native.offset_in_allocation(address)
    }

    /// Host memory has no `owner`.
    pub fn make_resident(
        &self,
        owner: Option<&'static Device>,
        residency: Residency,
        (start, size): (Address, usize),
    ) -> Result {
        let (mut at_once, mut peers) = match (residency, owner) {
            (Residency::Nowhere, _) => return Ok(()),
            (_, None) => (self.devices.clone(), Vec::new()),
            (Residency::Device, Some(owner)) => (vec![owner], Vec::new()),
            (Residency::DeviceAndPeers, Some(owner)) => (vec![owner], self.peers(owner)?),
        };
        // Compute slices share their tile's handle.
        at_once.sort_by_key(|device| device.native.raw());
        at_once.dedup_by_key(|device| device.native);
        peers.retain(|(peer, _)| peer.native != at_once[0].native);
        peers.sort_by_key(|(peer, _)| peer.native.raw());
        peers.dedup_by_key(|(peer, _)| peer.native);

        at_once.iter().try_for_each(|device| self.residents.make_resident(device, start, size))?;
        let owner = owner.filter(|_| !peers.is_empty());
        owner.map_or(Ok(()), |owner| self.residents.add((start, size), owner, &peers))
    }

    /// The context's devices that can reach the memory of `owner`.
    pub fn peers(&self, owner: &Device) -> Result<Vec<(&'static Device, Link)>> {
        let ask = || {
            let links = self.devices.iter().map(|peer| Ok((*peer, peer.link_to(owner)?)));
            links.filter(|it| !matches!(it, Ok((_, Link::None)))).collect()
        };
        Ok(self.peers.entry(owner.id).or_try_insert_with::<Error>(ask)?.clone())
    }

    /// Those that can reach memory of this kind. Another context's cards are assumed to.
    pub fn actors(&self, kind: Kind) -> Actors {
        let Kind::Device(owner) = kind else { return Actors::ALL };
        let cards = Actors::ALL.without(Actors::HOST);
        let Some(Ok(peers)) = self.has_several_devices().then(|| self.peers(owner)) else {
            return cards;
        };
        let others = self.devices.iter().fold(cards, |all, it| all.without(Actors::card_of(it)));
        peers.iter().fold(others, |all, (peer, _)| all.with(Actors::card_of(peer)))
    }

    /// Counts memory that the context has from the driver outside the heap, until the result drops.
    pub fn count(&self, memory: MemoryId, bytes: usize) -> Footprint {
        *self.bytes.entry(memory).or_default() += bytes;
        Footprint { totals: self.bytes.clone(), memory, bytes }
    }

    /// How much the context has from the driver in this memory.
    pub fn bytes_in(&self, memory: MemoryId) -> usize {
        self.bytes.get(&memory).map_or(0, |bytes| *bytes)
    }

    /// Frees a slab. With `waits`, the driver first waits for all work that could reach it.
    pub fn free(&self, slab: Spare, waits: bool) -> Result {
        self.bytes.entry(slab.kind.memory()).and_modify(|bytes| *bytes -= slab.size);
        migration::note_freed(slab.kind);
        let free = || match waits {
            true => self.native.free_when_unused(slab.start),
            false => free_unused(&self.native, self.devices[0], slab.start),
        };
        self.free_native(slab.start, free).inspect(|()| reclaim::note_progress())
    }

    fn free_native(&self, start: Address, free: impl FnMut() -> Result) -> Result {
        // Noted before the free, since afterwards another thread may get the address.
        telemetry::freed(start);
        self.residents.remove(start);
        end_export(start);
        if self.large.any() {
            self.large_slabs.remove(&start);
        }
        retry_on_oom(free)
    }

    /// Frees slabs that no command uses. A failure is of no concern to the current call.
    pub fn give_back(&self, slabs: impl IntoIterator<Item = Spare>) {
        for slab in slabs {
            let _ = self.free(slab, false);
        }
    }
}

/// Intel's driver doesn't keep every alignment that it accepts.
pub fn require_alignment(start: Address, alignment: usize) -> Result {
    let why = "the driver can't align this kind of memory so";
    require(start.0.is_multiple_of(alignment.max(1)), Code::ERROR_UNSUPPORTED_ALIGNMENT, why)
}

fn label(kind: Kind) -> &'static str {
    match kind {
        Kind::Host => "host",
        Kind::Device(_) => "device",
        Kind::Shared(_) | Kind::ReadOnlyShared(_) => "shared",
    }
}

/// Why a size is refused, with the remedy. `ceiling` is the most that the setting would allow.
pub fn too_large(size: usize, ceiling: u64) -> String {
    match settings().relaxed_allocation_limits || size as u64 > ceiling {
        true => format!("{size} bytes are more than the device has"),
        false => format!(
            "{size} bytes are over the device's limit for one allocation; \
             UR_L0_ENABLE_RELAXED_ALLOCATION_LIMITS=1 raises that to the size of its memory"
        ),
    }
}
