//! A platform: a Level Zero driver that has a GPU, and the cache of its devices.

use std::ffi::CStr;
use std::sync::OnceLock;

use crate::abi::{Header, Opaque, handle};
use crate::base::error::{Code, Error, Result};
use crate::base::lock_order::{Mutex, TABLE};
use crate::device::Tree;
use crate::ext::Driver;
use crate::ze;

#[repr(C)]
pub struct Platform {
    header: Header,
    pub driver: Driver,
    gpus: Vec<ze::Device>,
    devices: OnceLock<Tree>,
    building: Mutex<(), TABLE>,
}
handle!(static Platform => ur_platform_handle_t_);

impl Platform {
    /// `None` for a driver without a GPU. Such a driver is asked nothing more, since it may lack
    /// many of Level Zero's functions.
    pub fn probe(native: ze::Driver) -> Result<Option<Self>> {
        let gpus = Tree::gpus_of(native)?;
        if gpus.is_empty() {
            return Ok(None);
        }
        let (header, driver) = (Header::new(&()), Driver::probe(native)?);
        Ok(Some(Self { header, driver, gpus, devices: OnceLock::new(), building: Mutex::new(()) }))
    }

    /// The device tree, built on first use. After an error, the next call tries again.
    pub fn devices(&'static self) -> Result<&'static Tree> {
        let _building = self.building.lock();
        if let Some(tree) = self.devices.get() {
            return Ok(tree);
        }
        let tree = Tree::build(Opaque::of(self), &self.driver, &self.gpus)?;
        Ok(self.devices.get_or_init(|| tree))
    }
}

/// Translates an option of the SYCL compiler into the option of Intel's graphics compiler.
pub fn backend_option(frontend: &CStr) -> Result<&'static CStr> {
    match frontend.to_bytes() {
        b"" => Ok(c""),
        b"-O0" => Ok(c"-ze-opt-disable"),
        b"-O1" | b"-O2" | b"-O3" => Ok(c"-ze-opt-level=2"),
        b"-ftarget-compile-fast" => Ok(c"-igc_opts 'PartitionUnit=1,SubroutineThreshold=50000'"),
        b"-foffload-fp32-prec-div" | b"-foffload-fp32-prec-sqrt" => {
            Ok(c"-ze-fp32-correctly-rounded-divide-sqrt")
        }
        _ => Err(Error::new(Code::ERROR_INVALID_VALUE, format!("{frontend:?} has no counterpart"))),
    }
}
