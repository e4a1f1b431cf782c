//! The header that every handle points to. The loader dispatches a call through the tables in the
//! header of its handle (`ZE_extension_driver_ddi_handles`).

use std::alloc::{alloc_zeroed, handle_alloc_error};
use std::sync::LazyLock;

use ur_l0_sys::ze::*;

use super::dispatch::fill;
use super::tables::{self, Table};
use crate::config::settings;

/// All headers share one set of tables, which the first call fills.
pub fn new() -> ze_handle_t {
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

/// Fills `tables`, points `parent` to them, and leaks them all. Returns the address of `parent`.
///
/// # Safety
/// Each table's `offset_in_parent` is that of a pointer field in `Parent`.
unsafe fn leak_with<Parent>(parent: Parent, tables: &[Table]) -> usize {
    let parent = Box::into_raw(Box::new(parent));
    for table in tables {
        // SAFETY: the layout is that of `CURRENT`, and not empty. The field is in `parent`.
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
