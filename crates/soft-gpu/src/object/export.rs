//! Device memory that was exported, as IPC handles or as a descriptor.
//!
//! Intel's driver counts the IPC handles of a whole pool of small allocations together. The free of
//! any of them takes one off that count, and at zero the pool's descriptor closes.

use std::collections::BTreeMap;
use std::sync::atomic::Ordering::Relaxed;

use parking_lot::Mutex;

use super::memory::{Allocation, Backing, Kind};
use crate::config::settings;
use crate::engine;
use crate::error::{Result, error};
use crate::os::memory_file::{self, MemoryFile};
use crate::os::{Descriptor, Locator};
use crate::report::{LiveObject, breach, refusal};

/// The exported allocations, keyed by their ids.
static EXPORTS: Mutex<BTreeMap<u64, Export>> = Mutex::new(BTreeMap::new());

/// The inode that each descriptor of another process stood for when it was first opened.
static OPENED: Mutex<BTreeMap<(u32, Descriptor), u64>> = Mutex::new(BTreeMap::new());

/// The oldest release that is known to pool allocations and to cache imports in this way.
const SEEN_IN: [u32; 3] = [1, 15, 39122];
/// The largest allocation in each of a device's pools.
const POOL_LIMITS: [usize; 3] = [4 << 10, 64 << 10, 2 << 20];

/// A card, a tile, and an index in `POOL_LIMITS`.
type Pool = (u32, Option<u32>, usize);

struct Export {
    memory: MemoryFile,
    /// How many IPC handles the program has yet to pass to `zeMemPutIpcHandle`.
    handles: usize,
    /// Its share of the count that keeps `in_handles` open.
    references: usize,
    /// The descriptor that its IPC handles name.
    in_handles: Option<Descriptor>,
    pool: Option<Pool>,
    /// The descriptor that the program got. As with Intel's driver, `zeMemFree` closes it.
    descriptor: Option<Descriptor>,
}

fn pool_of(allocation: &Allocation) -> Option<Pool> {
    let (Kind::Device(device), Backing::Own(_)) = (&allocation.kind, &allocation.backing) else {
        return None;
    };
    let has_pools =
        settings().gpu.pools_device_memory && !settings().driver_version.is_before(SEEN_IN);
    let index = POOL_LIMITS.iter().position(|&limit| allocation.size <= limit)?;
    (has_pools && !allocation.is_for_export.load(Relaxed)).then_some((
        device.card,
        device.tile,
        index,
    ))
}

fn with_export<T>(
    allocation: &Allocation,
    body: impl FnOnce(&mut Export) -> Result<T>,
) -> Result<T> {
    let (Kind::Device(_), Backing::Own(pages)) = (&allocation.kind, &allocation.backing) else {
        return Err(error!(ERROR_UNSUPPORTED_FEATURE, "{allocation} can't be exported"));
    };
    let mut exports = EXPORTS.lock();
    if let Some(export) = exports.get_mut(&allocation.id.number()) {
        return body(export);
    }
    // A file for every allocation from the start would use up the process's descriptors.
    let memory = engine::between_commands(|| pages.move_to_file())?;
    let pool = pool_of(allocation);
    let export =
        Export { memory, handles: 0, references: 0, in_handles: None, pool, descriptor: None };
    body(exports.entry(allocation.id.number()).or_insert(export))
}

pub fn get_handle(allocation: &Allocation) -> Result<Locator> {
    with_export(allocation, |export| {
        let number = export.in_handles.map_or_else(|| export.memory.duplicate(), Ok)?;
        export.in_handles = Some(number);
        export.handles += 1;
        export.references += 1;
        Ok(Locator::through(number, &export.memory, allocation.id.number()))
    })
}

pub fn put_handle(handle: Locator) -> Result {
    let mut exports = EXPORTS.lock();
    match exports.get_mut(&handle.detail) {
        Some(export) if export.handles > 0 && export.memory.inode == handle.inode => {
            export.handles -= 1;
            export.references = export.references.saturating_sub(1);
            close_unreferenced(&mut exports);
            Ok(())
        }
        _ => Err(refusal!(
            ERROR_INVALID_ARGUMENT,
            "an IPC handle is put back twice, or after its allocation was freed"
        )),
    }
}

/// For a free that isn't deferred, which the driver takes for the return of a handle of its pool.
pub fn drop_reference_of_pool(allocation: &Allocation) {
    let (Some(pool), mut exports) = (pool_of(allocation), EXPORTS.lock()) else { return };
    let is_counted = |export: &Export| export.pool == Some(pool) && export.references > 0;
    // The allocation's own references go when it ends.
    if !exports.get(&allocation.id.number()).is_some_and(is_counted)
        && let Some(other) = exports.values_mut().find(|export| is_counted(export))
    {
        other.references -= 1;
        close_unreferenced(&mut exports);
    }
}

fn close_unreferenced(exports: &mut BTreeMap<u64, Export>) {
    let referenced = exports.values().filter(|export| export.references > 0);
    let pools: Vec<_> = referenced.filter_map(|export| export.pool).collect();
    for export in exports.values_mut() {
        if export.references == 0 && !export.pool.is_some_and(|pool| pools.contains(&pool)) {
            export.close_for_handles();
        }
    }
}

/// Intel's driver caches another process's descriptor by its number, and never forgets it.
pub fn check_import_cache(handle: Locator) {
    let Some(key @ (process, number)) = handle.remote_descriptor() else { return };
    let first = *OPENED.lock().entry(key).or_insert(handle.inode);
    if first != handle.inode && !settings().driver_version.is_before(SEEN_IN) {
        breach!(
            "Intel's driver would open the memory that descriptor {number} of process {process} stood for earlier"
        );
    }
}

pub fn descriptor(allocation: &Allocation) -> Result<Descriptor> {
    with_export(allocation, |export| {
        let number = export.take_descriptor().map_or_else(|| export.memory.duplicate(), Ok)?;
        Ok(*export.descriptor.insert(number))
    })
}

/// Closes the descriptors of an allocation that is freed, and tells whether it was exported.
pub fn end(allocation: &Allocation) -> bool {
    let Some(mut export) = EXPORTS.lock().remove(&allocation.id.number()) else { return false };
    export.close_for_handles();
    // SAFETY: the descriptor is still the one that the driver made, and ends with the allocation.
    export.take_descriptor().inspect(|number| unsafe { memory_file::close(*number) });
    true
}

impl Export {
    fn close_for_handles(&mut self) {
        // SAFETY: the driver made this descriptor for IPC handles, and the program doesn't own it.
        self.in_handles.take().inspect(|number| unsafe { memory_file::close(*number) });
    }

    /// None if the program has closed the descriptor, as an import into Vulkan does.
    fn take_descriptor(&mut self) -> Option<Descriptor> {
        self.descriptor.take().filter(|number| self.memory.is_behind(*number))
    }
}

pub fn live_objects() -> Vec<LiveObject> {
    let (exports, kind) = (EXPORTS.lock(), "ipc handle");
    let handles =
        exports.values().flat_map(|export| (0..export.handles).map(|_| export.memory.size));
    handles.map(|size| LiveObject { kind, text: format!("{kind} of {size} bytes") }).collect()
}
