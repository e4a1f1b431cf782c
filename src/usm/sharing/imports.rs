//! Ranges of the host's memory that the driver keeps pinned, so that copies of them are faster.
//!
//! An import is a hint: a copy is right without it. So one that can't be had is no error.

use std::collections::BTreeMap;

use crate::abi::Address;
use crate::base::error::Result;
use crate::base::lock_order::Mutex;
use crate::ext::Driver;
use crate::ze;

/// The ends of the ranges, by their driver and their start. They belong to no context.
static IMPORTS: Mutex<BTreeMap<(ze::Driver, Address), Address>> = Mutex::new(BTreeMap::new());

/// A range that overlaps an imported one is left as it is.
pub fn import(driver: &'static Driver, start: Address, size: usize) {
    let (Some(functions), end) = (&driver.can.import, start + size) else { return };
    let mut imports = IMPORTS.lock();
    let before_end = imports.range((driver.native, Address(0))..(driver.native, end)).next_back();
    let overlaps = before_end.is_some_and(|(_, other_end)| *other_end > start);
    if !overlaps && functions.import(driver.native, start, size).is_ok() {
        imports.insert((driver.native, start), end);
    }
}

/// Ends only an import that starts here. `zexDriverReleaseImportedPointer` would end any that
/// contains the address, and copies may still be using that one.
pub fn release_import(driver: &'static Driver, start: Address) -> Result {
    let mut imports = IMPORTS.lock();
    if let Some(functions) = &driver.can.import
        && imports.contains_key(&(driver.native, start))
    {
        functions.release(driver.native, start)?;
        imports.remove(&(driver.native, start));
    }
    Ok(())
}
