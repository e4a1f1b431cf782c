//! Hands out the addresses of functions, in dispatch tables and by name, as the settings allow.

use std::panic::catch_unwind;

use ur_l0_sys::ze::*;

use super::idle;
use crate::config::{self, settings};
use crate::function::{Entry, entries};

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
    for entry in entries() {
        let Some(slot) = entry.slot.as_ref().filter(|slot| slot.getter == getter) else { continue };
        if slot.since <= newest {
            let address =
                if settings.offers(entry.function.name) { served_address(entry) } else { 0 };
            // SAFETY: the caller's version of the table has this slot.
            unsafe { table.add(slot.offset).cast::<usize>().write(address) };
        }
    }
    ze_result_t::SUCCESS
}

/// The answer of `zeDriverGetExtensionFunctionAddress`.
pub fn address_of(name: &str) -> Option<usize> {
    let in_this_version =
        |entry: &&Entry| entry.slot.as_ref().is_none_or(|slot| slot.since <= settings().api_minor);
    let mut named = entries().iter().filter(|entry| entry.function.name == name);
    named.find(in_this_version).filter(|_| settings().offers(name)).map(served_address)
}

/// The entry's own address, or in idle mode that of its stand-in.
fn served_address(entry: &Entry) -> usize {
    let stand_in = settings().is_idle.then(|| idle::stand_in(entry.function.name));
    stand_in.flatten().unwrap_or(entry.address)
}
