//! Allocations, found by any address within them.

use std::collections::{BTreeMap, BTreeSet, VecDeque};
use std::fmt;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use parking_lot::{Mutex, RwLock};

use super::device::Device;
use super::{export, footprint, free};
use crate::config::settings;
use crate::engine::{self, EngineId, TaskId};
use crate::error::{Result, error};
use crate::handle::{Id, Resource};
use crate::os::mapping::Mapping;
pub use crate::os::mapping::PAGE_SIZE;
use crate::os::memory_file::MemoryFile;
use crate::report::{LiveObject, refusal};

pub const DEVICE_PAGE_SIZE: usize = 64 << 10;

pub(super) const FRESH_POISON: u8 = 0xcd;
const FREED_POISON: u8 = 0xdd;

/// Freed blocks keep their addresses for a while, so that a late use is recognised.
const QUARANTINE_BLOCKS: usize = 256;
const QUARANTINE_BYTES: usize = 64 << 20;

static HEAP: RwLock<Heap> =
    RwLock::new(Heap { blocks: BTreeMap::new(), freed: VecDeque::new(), freed_bytes: 0 });
/// The start and size of each range that `zexDriverImportExternalPointer` was given.
static IMPORTS: Mutex<BTreeMap<usize, usize>> = Mutex::new(BTreeMap::new());

struct Heap {
    blocks: BTreeMap<usize, Arc<Allocation>>,
    freed: VecDeque<usize>,
    freed_bytes: usize,
}

pub enum Kind {
    Host,
    Device(Arc<Device>),
    Shared(Option<Arc<Device>>),
}

/// Where an allocation's pages come from.
pub enum Backing {
    Own(Mapping),
    /// The program's own memory, registered as a host allocation.
    Program,
    /// Exported memory, opened through an IPC handle.
    Opened(Mapping),
    /// Exported memory, imported through a descriptor.
    Imported(Mapping),
    /// Physical memory, at addresses that stay reserved while commands hold the allocation.
    Physical {
        _reservation: Arc<Mapping>,
    },
}

pub struct Allocation {
    pub id: Id,
    pub kind: Kind,
    pub start: usize,
    pub size: usize,
    pub backing: Backing,
    /// Whether its description asked for export, which keeps it out of the driver's pools.
    pub is_for_export: AtomicBool,
    /// The latest task from before the allocation.
    pub made_after: TaskId,
    /// The engines whose commands have named it.
    pub engines: Mutex<BTreeSet<EngineId>>,
    freed: AtomicBool,
    /// The cards on which the program made the allocation resident.
    resident: Mutex<Vec<u32>>,
    /// Whether a card has imported it over PCIe, which takes as much host memory until it is freed.
    is_mirrored: AtomicBool,
}

pub fn allocate(kind: Kind, size: usize, alignment: usize) -> Result<Arc<Allocation>> {
    let mapping = Mapping::new(size, alignment)?;
    match &kind {
        Kind::Device(device) => device.reserve(size).or_else(|full| {
            if free::complete_deferred() { device.reserve(size) } else { Err(full) }
        })?,
        _ => footprint::add(size),
    }
    if settings().seed.is_some() {
        mapping.poison(FRESH_POISON);
    }
    Ok(insert(kind, mapping.start, size, Backing::Own(mapping)))
}

/// Makes a device allocation of memory that was exported.
pub fn map_foreign(
    device: Arc<Device>,
    memory: &MemoryFile,
    backing: fn(Mapping) -> Backing,
) -> Result<usize> {
    let mapping = Mapping::of(memory, DEVICE_PAGE_SIZE)?;
    Ok(insert(Kind::Device(device), mapping.start, memory.size, backing(mapping)).start)
}

/// Makes a host allocation of memory that the program owns.
pub fn adopt(start: usize, size: usize) -> Result<usize> {
    let end = range_end(start, size)?;
    let last = HEAP.read().blocks.range(..end).next_back().map(|(_, block)| block.end());
    if last.is_some_and(|last_end| last_end > start) {
        return Err(error!(ERROR_INVALID_ARGUMENT, "{start:#x} overlaps an allocation"));
    }
    Ok(insert(Kind::Host, start, size, Backing::Program).start)
}

pub fn insert(kind: Kind, start: usize, size: usize, backing: Backing) -> Arc<Allocation> {
    let (engines, freed, resident, is_mirrored, is_for_export) = Default::default();
    let made_after = engine::latest_task();
    let allocation = Arc::new(Allocation {
        id: Id::new(),
        kind,
        start,
        size,
        backing,
        is_for_export,
        made_after,
        engines,
        freed,
        resident,
        is_mirrored,
    });
    HEAP.write().blocks.insert(start, allocation.clone());
    allocation
}

fn find_even_freed(address: usize) -> Option<Arc<Allocation>> {
    let heap = HEAP.read();
    let (_, block) = heap.blocks.range(..=address).next_back()?;
    (address < block.end()).then(|| block.clone())
}

pub fn find(address: usize) -> Option<Arc<Allocation>> {
    find_even_freed(address).filter(|block| !block.freed.load(Relaxed))
}

/// The allocation that a command is to use, or None for memory that isn't the driver's.
pub fn find_range(start: usize, size: usize) -> Result<Option<Arc<Allocation>>> {
    let end = range_end(start, size)?;
    match find_even_freed(start) {
        Some(block) if block.freed.load(Relaxed) => {
            Err(refusal!(ERROR_INVALID_ARGUMENT, "{start:#x} is in a freed {block}"))
        }
        Some(block) if end > block.end() && block.pages().is_some() => Err(refusal!(
            ERROR_INVALID_SIZE,
            "{size} bytes at {start:#x} run past the end of {block}"
        )),
        found => Ok(found),
    }
}

fn range_end(start: usize, size: usize) -> Result<usize> {
    let end = start.checked_add(size).filter(|&end| end <= isize::MAX as usize);
    end.ok_or_else(|| {
        error!(ERROR_INVALID_SIZE, "{size} bytes at {start:#x} pass the last address")
    })
}

impl Allocation {
    pub fn end(&self) -> usize {
        self.start + self.size
    }

    /// The allocation's own mapping. None for the program's memory and for virtual memory, where a
    /// command may run on into the memory that follows.
    fn pages(&self) -> Option<&Mapping> {
        match &self.backing {
            Backing::Own(pages) | Backing::Opened(pages) | Backing::Imported(pages) => Some(pages),
            Backing::Program | Backing::Physical { .. } => None,
        }
    }

    /// Whether the host reads the very bytes that a kernel writes, with no copy in between.
    pub fn is_in_host_memory(&self) -> bool {
        match self.kind {
            Kind::Host => true,
            Kind::Shared(_) => settings().gpu.is_integrated(),
            Kind::Device(_) => false,
        }
    }

    /// Lets `device` use the allocation, if it can reach it.
    pub fn open_to(&self, device: &Device) -> Result {
        match &self.kind {
            Kind::Device(owner) if !device.reaches(owner) => Err(refusal!(
                ERROR_INVALID_ARGUMENT,
                "card {} has no access to {self} on card {}",
                device.card,
                owner.card
            )),
            Kind::Device(owner) if device.is_across_pcie_from(owner) => {
                self.is_mirrored.store(true, Relaxed);
                Ok(())
            }
            _ => Ok(()),
        }
    }

    pub fn note_use(&self, engine: EngineId) {
        self.engines.lock().insert(engine);
    }

    pub fn set_resident(&self, device: &Device, resident: bool) {
        let mut cards = self.resident.lock();
        cards.retain(|&card| card != device.card);
        cards.extend(resident.then_some(device.card));
    }

    pub fn is_resident(&self, device: &Device) -> bool {
        self.resident.lock().contains(&device.card)
    }

    /// `in_use` says that commands in flight use the allocation, so it must not be poisoned.
    pub fn free(&self, in_use: bool) -> Result {
        self.invalidate(in_use).map(|()| self.release())
    }

    /// Gives the bytes back, once the allocation is invalid.
    pub fn release(&self) {
        match &self.kind {
            _ if !matches!(self.backing, Backing::Own(_)) => {}
            Kind::Device(device) => device.release(self.size),
            _ => footprint::remove(self.size),
        }
    }

    /// The first half of [`Self::free`], after which the program may not use the allocation.
    pub fn invalidate(&self, in_use: bool) -> Result {
        if self.freed.swap(true, Relaxed) {
            return Err(refusal!(ERROR_INVALID_ARGUMENT, "{self} is freed twice"));
        }
        let is_own = matches!(self.backing, Backing::Own(_));
        let others_see_it = export::end(self) || !is_own;
        let Some(mapping) = self.pages().filter(|_| self.size <= QUARANTINE_BYTES) else {
            HEAP.write().blocks.remove(&self.start);
            return Ok(());
        };
        if settings().seed.is_some() && !in_use && !others_see_it {
            mapping.poison(FREED_POISON);
        }
        let mut heap = HEAP.write();
        heap.freed.push_back(self.start);
        heap.freed_bytes += self.size;
        while heap.freed.len() > QUARANTINE_BLOCKS || heap.freed_bytes > QUARANTINE_BYTES {
            let Some(oldest) = heap.freed.pop_front() else { break };
            heap.freed_bytes -= heap.blocks.remove(&oldest).map_or(0, |block| block.size);
        }
        Ok(())
    }
}

impl fmt::Display for Allocation {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        let kind = match self.kind {
            Kind::Host => "host",
            Kind::Device(_) => "device",
            Kind::Shared(_) => "shared",
        };
        write!(out, "allocation {:#x} ({} bytes of {kind} memory)", self.start, self.size)
    }
}

impl Resource for Allocation {
    fn key(&self) -> Id {
        self.id
    }

    fn gone(&self) -> Option<String> {
        self.freed.load(Relaxed).then(|| self.to_string())
    }
}

/// Importing a range again, or a part of it, changes nothing.
pub fn import(start: usize, size: usize) -> Result {
    let end = range_end(start, size)?;
    let mut imports = IMPORTS.lock();
    match imports.range(..end).next_back().filter(|&(&other, &length)| other + length > start) {
        None => drop(imports.insert(start, size)),
        Some((&other, &length)) if other <= start && end <= other + length => {}
        Some((other, _)) => {
            return Err(error!(
                ERROR_OVERLAPPING_REGIONS,
                "the range overlaps the import at {other:#x}"
            ));
        }
    }
    Ok(())
}

pub fn import_base(address: usize) -> Result<usize> {
    let imports = IMPORTS.lock();
    let found =
        imports.range(..=address).next_back().filter(|&(&start, &size)| address < start + size);
    found
        .map(|(&start, _)| start)
        .ok_or_else(|| error!(ERROR_INVALID_ARGUMENT, "{address:#x} was not imported"))
}

pub fn release_import(address: usize) -> Result {
    let start = import_base(address)?;
    IMPORTS.lock().remove(&start);
    Ok(())
}

pub fn mirrored_bytes() -> u64 {
    let is_counted =
        |it: &&Arc<Allocation>| it.is_mirrored.load(Relaxed) && !it.freed.load(Relaxed);
    HEAP.read().blocks.values().filter(is_counted).map(|it| it.size as u64).sum()
}

pub fn live_objects() -> Vec<LiveObject> {
    let (heap, imports) = (HEAP.read(), IMPORTS.lock());
    let blocks = heap.blocks.values().filter(|block| !block.freed.load(Relaxed));
    let blocks = blocks.map(|block| LiveObject { kind: "allocation", text: block.to_string() });
    let kind = "imported pointer";
    blocks
        .chain(imports.keys().map(|start| LiveObject { kind, text: format!("{kind} {start:#x}") }))
        .collect()
}
