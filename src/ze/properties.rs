//! What a Level Zero device says about itself, beyond the properties that commands depend on.

use std::any::{Any, TypeId};
use std::ptr::null_mut;
use std::sync::LazyLock;

use dashmap::DashMap;
use rustc_hash::FxBuildHasher;
use ur_l0_sys::ze::*;

use super::{Device, Tagged, call, enumerate};
use crate::base::error::Result;

/// Runs a call that fills one tagged structure.
pub(super) fn describe<T: Tagged>(call: impl FnOnce(*mut T) -> Result) -> Result<T> {
    let mut description = T::new();
    call(&mut description).map(|()| description)
}

/// The cache of [`Device::remember`], by device and type of answer. Devices live as long as their
/// driver.
static ANSWERS: LazyLock<DashMap<(Device, TypeId), Answer, FxBuildHasher>> =
    LazyLock::new(DashMap::default);

struct Answer(Box<dyn Any>);

// SAFETY: answers are plain data, whose only pointers are `pNext`s that nobody follows.
unsafe impl Send for Answer {}
// SAFETY: as above.
unsafe impl Sync for Answer {}

impl Device {
    /// Asks the driver only once for what never changes. The answer's type names the question.
    pub(super) fn remember<T: Clone + 'static>(self, ask: impl FnOnce() -> Result<T>) -> Result<T> {
        let key = (self, TypeId::of::<T>());
        if let Some(known) = ANSWERS.get(&key).and_then(|known| known.0.downcast_ref().cloned()) {
            return Ok(known);
        }
        ask().inspect(|answer| _ = ANSWERS.insert(key, Answer(Box::new(answer.clone()))))
    }

    /// Like [`Self::remember`], for a call that fills one tagged structure.
    pub(super) fn description<T: Tagged + Clone + 'static>(
        self,
        call: impl FnOnce(*mut T) -> Result,
    ) -> Result<T> {
        self.remember(|| describe(call))
    }

    /// An extension of the core properties. A driver that doesn't know it leaves it at zero.
    pub fn extension<T: Tagged + Clone + 'static>(self) -> Result<T> {
        self.remember(|| self.changing_extension())
    }

    /// Like [`Self::extension`], but not cached, for values that change.
    pub fn changing_extension<T: Tagged>(self) -> Result<T> {
        describe(|extension: *mut T| {
            let mut core = ze_device_properties_t { pNext: extension.cast(), ..Tagged::new() };
            // SAFETY: a live handle, and a chain of tagged structures.
            unsafe { call!(zeDeviceGetProperties(self.raw(), &mut core)) }
        })
    }

    pub fn module_properties(self) -> Result<ze_device_module_properties_t> {
        // SAFETY: a live handle, and a tagged structure.
        self.description(|to| unsafe { call!(zeDeviceGetModuleProperties(self.raw(), to)) })
    }

    pub fn memory_access(self) -> Result<ze_device_memory_access_properties_t> {
        // SAFETY: a live handle, and a tagged structure.
        self.description(|to| unsafe { call!(zeDeviceGetMemoryAccessProperties(self.raw(), to)) })
    }

    pub fn pci_address(self) -> Result<ze_pci_address_ext_t> {
        // SAFETY: a live handle, and a tagged structure.
        self.description(|to| unsafe { call!(zeDevicePciGetPropertiesExt(self.raw(), to)) })
            .map(|pci| pci.address)
    }

    pub fn image_limits(self) -> Result<ze_device_image_properties_t> {
        // SAFETY: a live handle, and a tagged structure.
        self.description(|to| unsafe { call!(zeDeviceGetImageProperties(self.raw(), to)) })
    }

    /// The limits of images over USM: their extents, and their rows.
    pub fn linear_image_limits(
        self,
    ) -> Result<(
        ze_device_pitched_alloc_exp_properties_t,
        ze_pitched_alloc_2dimage_linear_pitch_exp_info_t,
    )> {
        self.remember(|| {
            let mut rows = ze_pitched_alloc_2dimage_linear_pitch_exp_info_t::new();
            let mut extents = ze_device_pitched_alloc_exp_properties_t::new();
            let mut images = ze_device_image_properties_t::new();
            extents.pNext = (&raw mut rows).cast();
            images.pNext = (&raw mut extents).cast();
            // SAFETY: a live handle, and a chain of tagged structures.
            unsafe { call!(zeDeviceGetImageProperties(self.raw(), &mut images)) }?;
            extents.pNext = null_mut();
            Ok((extents, rows))
        })
    }

    /// The physical size and bandwidth of the first `count` memories; zeros if the driver won't say.
    pub fn memory_hardware(self, count: usize) -> Result<Vec<ze_device_memory_ext_properties_t>> {
        self.remember(|| {
            let mut hardware = vec![Tagged::new(); count];
            let chain = |extension: &mut ze_device_memory_ext_properties_t| {
                let extension = std::ptr::from_mut(extension).cast();
                ze_device_memory_properties_t { pNext: extension, ..Tagged::new() }
            };
            let mut memories: Vec<_> = hardware.iter_mut().map(chain).collect();
            let (mut count, first) = (count as u32, memories.as_mut_ptr());
            // SAFETY: a live handle, and that many chains of tagged structures.
            unsafe { call!(zeDeviceGetMemoryProperties(self.raw(), &mut count, first)) }?;
            Ok(hardware)
        })
    }

    /// The size of the first cache and of its lines. Each is zero if the driver doesn't say.
    pub fn cache(self) -> Result<(usize, usize)> {
        self.remember(|| {
            let mut line = ze_device_cache_line_size_ext_t::new();
            let mut cache =
                ze_device_cache_properties_t { pNext: (&raw mut line).cast(), ..Tagged::new() };
            // SAFETY: a live handle, and one chain of tagged structures.
            unsafe { call!(zeDeviceGetCacheProperties(self.raw(), &mut 1, &mut cache)) }?;
            Ok((cache.cacheSize, line.cacheLineSize))
        })
    }

    /// One set for each SIMD width.
    pub fn vector_widths(self) -> Result<Vec<ze_device_vector_width_properties_ext_t>> {
        self.remember(|| {
            // SAFETY: `enumerate` passes a count and room for that many.
            enumerate(Tagged::new(), |count, widths| unsafe {
                call!(zeDeviceGetVectorWidthPropertiesExt(self.raw(), count, widths))
            })
        })
    }
}
