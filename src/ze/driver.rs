//! A Level Zero driver.

use std::ffi::{CStr, c_void};
use std::ptr::null_mut;

use ur_l0_sys::ze::*;

use super::properties::describe;
use super::{Device, Driver, call, check, enumerate, enumerate_handles, produce, text};
use crate::base::error::{Result, retry_on_oom};

impl Driver {
    pub fn translated(self) -> ze_driver_handle_t {
        translate(zel_handle_type_t::ZEL_HANDLE_DRIVER, self.raw())
    }

    /// Whether the loader puts handles of its own around the driver's.
    pub fn is_wrapped(self) -> bool {
        self.translated() != self.raw()
    }

    pub fn api_version(self) -> Result<u32> {
        let mut version = ze_api_version_t(0);
        // SAFETY: a live handle, and room for the answer.
        unsafe { call!(zeDriverGetApiVersion(self.raw(), &mut version)) }.map(|()| version.0)
    }

    pub fn packed_version(self) -> Result<u32> {
        // SAFETY: a live handle, and a tagged structure.
        Ok(describe(|to| unsafe { call!(zeDriverGetProperties(self.raw(), to)) })?.driverVersion)
    }

    /// `None` if the driver has only the packed version.
    pub fn version_text(self) -> Option<String> {
        // SAFETY: the type is the one that the headers give the name.
        let get: zeIntelGetDriverVersionString =
            unsafe { self.function(c"zeIntelGetDriverVersionString") }?;
        let mut length = 0;
        let mut ask = |buffer| {
            // SAFETY: the buffer is null, or longer than the length that the driver reported.
            let mut get = || unsafe { get(self.translated(), buffer, &mut length) };
            retry_on_oom(|| check("zeIntelGetDriverVersionString", get())).ok().map(|()| length)
        };
        let mut characters = vec![0; ask(null_mut())? + 1];
        ask(characters.as_mut_ptr())?;
        Some(String::from_utf8_lossy(&text(&characters)).into())
    }

    /// Each extension's name and version.
    pub fn extensions(self) -> Result<Vec<(Vec<u8>, u32)>> {
        // SAFETY: `enumerate` passes a count and room for that many.
        let list =
            |count, to| unsafe { call!(zeDriverGetExtensionProperties(self.raw(), count, to)) };
        let extensions = enumerate(ze_driver_extension_properties_t::default(), list)?;
        Ok(extensions.iter().map(|extension| (text(&extension.name), extension.version)).collect())
    }

    pub fn devices(self) -> Result<Vec<Device>> {
        // SAFETY: `enumerate` passes a count and room for that many.
        let list = |count, devices| unsafe { call!(zeDeviceGet(self.raw(), count, devices)) };
        enumerate_handles(list)
    }

    /// A function straight from the driver, which therefore takes [translated](translate) handles.
    ///
    /// # Safety
    ///
    /// `F` is the function's pointer type.
    pub unsafe fn function<F: Copy>(self, name: &CStr) -> Option<F> {
        // SAFETY: a live handle, a C string, and room for the answer.
        let look_up = |address| unsafe {
            call!(zeDriverGetExtensionFunctionAddress(self.raw(), name.as_ptr(), address))
        };
        // Any failure turns a feature off for good.
        let address: *mut c_void = retry_on_oom(|| produce(look_up)).ok()?;
        // SAFETY: the caller names the type of the function at this address.
        (!address.is_null()).then(|| unsafe { std::mem::transmute_copy(&address) })
    }
}

/// The driver's own handle behind the loader's. They differ when the loader wraps handles, as it
/// may with several drivers or a layer.
pub fn translate<T>(kind: zel_handle_type_t, handle: *mut T) -> *mut T {
    // SAFETY: a live handle of that kind, and room for the answer.
    produce(|inner| unsafe { call!(zelLoaderTranslateHandle(kind, handle.cast(), inner)) })
        .map_or(handle, |inner: *mut c_void| inner.cast())
}
