//! The arguments of the Device table that hold pointers or unions of their own.

use std::ffi::CStr;

use ur_l0_sys::ur::*;

use super::{FromC, Unsized};
use crate::base::error::{Code, Result, require};

/// The one property that `urDevicePartition` was given.
pub struct PartitionRequest {
    pub scheme: ur_device_partition_t,
    /// A count or an affinity domain, depending on the scheme.
    pub value: u32,
}

impl FromC<*const ur_device_partition_properties_t> for PartitionRequest {
    unsafe fn from_c(list: *const ur_device_partition_properties_t) -> Result<Self> {
        // SAFETY: the caller promises the list, and the array that it describes.
        let properties = unsafe {
            let list: &ur_device_partition_properties_t = FromC::from_c(list)?;
            Unsized::from_c(list.pProperties)?.first(list.PropCount)?
        };
        require(properties.len() == 1, Code::ERROR_INVALID_VALUE, "give exactly one property")?;
        // SAFETY: every field of the union is a `u32`.
        Ok(Self { scheme: properties[0].type_, value: unsafe { properties[0].value.count } })
    }
}

/// One of the binaries that `urDeviceSelectBinary` chooses from.
#[repr(transparent)]
pub struct Binary(ur_device_binary_t);

impl Binary {
    pub fn target(&self) -> Option<&CStr> {
        // SAFETY: `from_c`'s caller promised null or a C string.
        unsafe { FromC::from_c(self.0.pDeviceTargetSpec) }.ok()
    }
}

impl FromC<(*const ur_device_binary_t, u32)> for &[Binary] {
    unsafe fn from_c((first, count): (*const ur_device_binary_t, u32)) -> Result<Self> {
        // SAFETY: the caller promises `count` elements, and a `Binary` is just such an element.
        unsafe { Unsized::from_c(first.cast::<Binary>())?.first(count as usize) }
    }
}
