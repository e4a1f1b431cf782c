//! Turns ordinary host memory into host USM, which copies reach faster.

use super::table::{Source, table};
use crate::abi::Address;
use crate::base::error::Result;
use crate::ze::{Driver, call};

table!(ImportFns { zexDriverImportExternalPointer, zexDriverReleaseImportedPointer });

impl ImportFns {
    pub fn import(&self, driver: Driver, start: Address, size: usize) -> Result {
        let driver = driver.translated();
        // SAFETY: a translated live handle, and memory that the program vouches for.
        unsafe { call!(self => zexDriverImportExternalPointer(driver, start.pointer(), size)) }
    }

    pub fn release(&self, driver: Driver, start: Address) -> Result {
        // SAFETY: a translated live handle; the driver looks the address up.
        unsafe {
            call!(self => zexDriverReleaseImportedPointer(driver.translated(), start.pointer()))
        }
    }
}
