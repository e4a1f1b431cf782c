//! A driver's own dispatch (DDI) tables, which show what functions it has. The loader exports a
//! function even if the driver left its slot null, and calling it to find out isn't always
//! harmless.

use ur_l0_sys::ze::{ze_dditable_driver_t, ze_handle_t};

use crate::ze::{Driver, functions};

#[derive(Clone, Copy)]
pub struct DdiTables(pub(super) Option<&'static ze_dditable_driver_t>);

impl DdiTables {
    /// Only a driver that lists the DDI handles extension shows its tables.
    pub fn of(driver: Driver, has_ddi_handles: bool) -> Self {
        // SAFETY: by that extension, each of the driver's own handles starts with this header, and
        // the tables last as long as the driver.
        let tables = || unsafe { (*driver.translated().cast::<ze_handle_t>()).pCore.as_ref() };
        let are_shown = has_ddi_handles && functions().zelLoaderTranslateHandle.is_some();
        Self(are_shown.then(tables).flatten().filter(|tables| tables.isValidFlag != 0))
    }

    pub fn are_shown(self) -> bool {
        self.0.is_some()
    }
}

/// Whether the driver filled these slots of API version 1.`minor`. True if its tables can't be
/// read.
macro_rules! are_filled {
    ($ddi:expr, $minor:literal, $($table:ident.$slot:ident),+) => {
        $ddi.0.is_none_or(|tables| {
            tables.version.0 >= 1 << 16 | $minor
                // SAFETY: each table is null, or of a version that has the slot.
                $(&& !tables.$table.is_null() && unsafe { (*tables.$table).$slot }.is_some())+
        })
    };
}
pub(super) use are_filled;
