//! Device memory that was exported, as IPC handles or as a descriptor.

use std::collections::BTreeMap;

use parking_lot::Mutex;

use super::memory::{Allocation, Backing, Kind};
use crate::engine;
use crate::error::{Result, error};
use crate::os::memory_file::{self, MemoryFile};
use crate::os::{Descriptor, Locator};
use crate::report::{LiveObject, refusal};

/// The exported allocations, keyed by their ids.
static EXPORTS: Mutex<BTreeMap<u64, Export>> = Mutex::new(BTreeMap::new());

struct Export {
    memory: MemoryFile,
    /// How many IPC handles the program has yet to pass to `zeMemPutIpcHandle`.
    handles: usize,
    /// The descriptor that the program got. As with Intel's driver, `zeMemFree` closes it.
    descriptor: Option<Descriptor>,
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
    let export = Export { memory, handles: 0, descriptor: None };
    body(exports.entry(allocation.id.number()).or_insert(export))
}

pub fn get_handle(allocation: &Allocation) -> Result<Locator> {
    with_export(allocation, |export| {
        export.handles += 1;
        Ok(Locator::new(&export.memory, allocation.id.number()))
    })
}

pub fn put_handle(handle: Locator) -> Result {
    match EXPORTS.lock().get_mut(&handle.detail) {
        Some(export) if export.handles > 0 && export.memory.inode == handle.inode => {
            export.handles -= 1;
            Ok(())
        }
        _ => Err(refusal!(
            ERROR_INVALID_ARGUMENT,
            "an IPC handle is put back twice, or after its allocation was freed"
        )),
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
    // SAFETY: the descriptor is still the one that the driver made, and ends with the allocation.
    export.take_descriptor().inspect(|number| unsafe { memory_file::close(*number) });
    true
}

impl Export {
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
