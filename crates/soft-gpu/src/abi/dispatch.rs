//! The three ways to an entry point: the loader's tables, a handle's header, and a look-up by name.

use std::alloc::{Layout, alloc_zeroed, handle_alloc_error};
use std::panic::catch_unwind;
use std::sync::LazyLock;

use ur_l0_sys::ze::*;

use super::function::Function;
use super::{idle, tables};
use crate::config::{self, settings};

pub static ENTRIES: LazyLock<Vec<Entry>> = LazyLock::new(tables::entries);

pub struct Entry {
    pub function: &'static Function,
    pub address: usize,
    /// None for a function that is only found by name.
    pub slot: Option<Slot>,
}

impl Entry {
    fn served(&self) -> usize {
        let stand_in = settings().is_idle.then(|| idle::stand_in(self.function.name));
        stand_in.flatten().unwrap_or(self.address)
    }
}

pub struct Slot {
    /// The name of the function that fills the table.
    pub getter: &'static str,
    pub offset: usize,
    /// The minor API version that added the slot.
    pub since: u32,
}

/// A table, and where a handle's header points to it.
pub struct Table {
    pub getter: &'static str,
    pub layout: Layout,
    pub offset_in_parent: usize,
}

/// The body of each `*Get*ProcAddrTable`.
///
/// # Safety
/// `table` is null, or the table that `getter` fills, in the layout of `version`.
pub unsafe fn fill(getter: &str, version: ze_api_version_t, table: *mut u8) -> ze_result_t {
    if table.is_null() {
        return ze_result_t::ERROR_INVALID_NULL_POINTER;
    }
    if version.0 >> 16 != 1 {
        return ze_result_t::ERROR_UNSUPPORTED_VERSION;
    }
    let Ok(Some(settings)) = catch_unwind(config::load) else {
        return ze_result_t::ERROR_UNINITIALIZED;
    };
    let newest = settings.api_minor.min(version.0 & 0xffff);
    for entry in ENTRIES.iter() {
        let Some(slot) = entry.slot.as_ref().filter(|slot| slot.getter == getter) else { continue };
        if slot.since <= newest {
            let address = if settings.offers(entry.function.name) { entry.served() } else { 0 };
            // SAFETY: the caller's version of the table has this slot.
            unsafe { table.add(slot.offset).cast::<usize>().write(address) };
        }
    }
    ze_result_t::SUCCESS
}

/// For `zeDriverGetExtensionFunctionAddress`.
pub fn address_of(name: &str) -> Option<usize> {
    let in_this_version =
        |entry: &&Entry| entry.slot.as_ref().is_none_or(|slot| slot.since <= settings().api_minor);
    let mut named = ENTRIES.iter().filter(|entry| entry.function.name == name);
    named.find(in_this_version).filter(|_| settings().offers(name)).map(Entry::served)
}

/// What every handle points to.
pub fn handle_header() -> ze_handle_t {
    static PARENTS: LazyLock<[usize; 4]> = LazyLock::new(|| {
        let version = settings().api_version();
        let core = ze_dditable_driver_t { version, isValidFlag: 1, ..Default::default() };
        let tools = zet_dditable_driver_t { version, ..Default::default() };
        let sysman = zes_dditable_driver_t { version, isValidFlag: 1, ..Default::default() };
        let runtime = zer_dditable_driver_t { version, ..Default::default() };
        // SAFETY: each list of tables was made for the parent that it is paired with.
        unsafe {
            [
                leak_with(core, tables::CORE),
                leak_with(tools, &[]),
                leak_with(sysman, tables::SYSMAN),
                leak_with(runtime, &[]),
            ]
        }
    });
    let [core, tools, sysman, runtime] = *PARENTS;
    ze_handle_t {
        pCore: core as _,
        pTools: tools as _,
        pSysman: sysman as _,
        pRuntime: runtime as _,
    }
}

/// # Safety
/// Each table's `offset_in_parent` is that of a pointer field in `Parent`.
unsafe fn leak_with<Parent>(parent: Parent, tables: &[Table]) -> usize {
    let parent = Box::into_raw(Box::new(parent));
    for table in tables {
        // SAFETY: no table is empty, this one has the newest layout, and its field is in `parent`.
        unsafe {
            let memory = alloc_zeroed(table.layout);
            if memory.is_null() {
                handle_alloc_error(table.layout);
            }
            fill(table.getter, ze_api_version_t::CURRENT, memory);
            parent.byte_add(table.offset_in_parent).cast::<*mut u8>().write(memory);
        }
    }
    parent as usize
}
