//! Ranges of the host's memory that the driver keeps pinned, so that copies of them are faster.
//!
//! An import is a hint: a copy is right without it. So one that can't be had is no error.

use std::collections::BTreeMap;

use parking_lot::Mutex;

use crate::abi::Address;
use crate::driver::Driver;
use crate::error::Result;

/// The ends of the ranges, by their driver and their start. They belong to no context.
static IMPORTS: Mutex<BTreeMap<(usize, Address), Address>> = Mutex::new(BTreeMap::new());

fn key(driver: &'static Driver, start: Address) -> (usize, Address) {
    (std::ptr::from_ref(driver) as usize, start)
}

/// A range that overlaps an imported one is left as it is.
pub fn import(driver: &'static Driver, start: Address, size: usize) {
    let (Some(functions), end) = (&driver.can.import, start + size) else { return };
    let mut imports = IMPORTS.lock();
    let before_end = imports.range(key(driver, Address(0))..key(driver, end)).next_back();
    let overlaps = before_end.is_some_and(|(_, other_end)| *other_end > start);
    if !overlaps && functions.import(driver.native, start, size).is_ok() {
        imports.insert(key(driver, start), end);
    }
}

/// Ends only an import that starts here. `zexDriverReleaseImportedPointer` would end any that
/// contains the address, and copies may still be using that one.
pub fn release_import(driver: &'static Driver, start: Address) -> Result {
    let mut imports = IMPORTS.lock();
    if let Some(functions) = &driver.can.import
        && imports.contains_key(&key(driver, start))
    {
        functions.release(driver.native, start)?;
        imports.remove(&key(driver, start));
    }
    Ok(())
}
