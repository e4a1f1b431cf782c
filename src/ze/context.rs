//! A Level Zero context, and the memory in it.

use std::ptr::null_mut;

use ur_l0_sys::ze::*;

use super::owned::owned;
use super::properties::describe;
use super::{Device, Driver, RawHandle, Tagged, call, functions, produce};
use crate::abi::Address;
use crate::base::error::Result;

owned!(Context(ContextHandle) => zeContextDestroy);

/// Where an allocation lives.
#[derive(Clone, Copy)]
pub enum Placement {
    Host,
    Device(Device),
    Shared(Device),
}

impl Context {
    pub fn new(driver: Driver) -> Result<Self> {
        let description = ze_context_desc_t::new();
        // SAFETY: a live handle, a tagged description, and room for the answer.
        Self::create(|context| unsafe {
            call!(zeContextCreate(driver.raw(), &description, context))
        })
    }

    /// The context that the driver keeps for all its devices.
    pub fn default_of(driver: Driver) -> Option<Self> {
        // SAFETY: a live handle, and the context lasts as long as the driver.
        let handle =
            unsafe { RawHandle::from_raw(functions().zeDriverGetDefaultContext?(driver.raw())) }?;
        Some(Self { handle, _ownership: None })
    }

    /// `relaxed` lifts the driver's limit on the size of one allocation.
    pub fn allocate(
        &self,
        placement: Placement,
        size: usize,
        alignment: usize,
        relaxed: bool,
    ) -> Result<Address> {
        let limits = ze_relaxed_allocation_limits_exp_desc_t {
            flags: ZE_RELAXED_ALLOCATION_LIMITS_EXP_FLAG_MAX_SIZE,
            ..Tagged::new()
        };
        let next = if relaxed { (&raw const limits).cast() } else { std::ptr::null() };
        let host = ze_host_mem_alloc_desc_t::new();
        let local = ze_device_mem_alloc_desc_t { pNext: next, ..Tagged::new() };
        let context = self.raw();
        // SAFETY: live handles, chains of tagged descriptions, and room for the answer.
        let start = produce(|start| unsafe {
            match placement {
                Placement::Host => {
                    let host = ze_host_mem_alloc_desc_t { pNext: next, ..host };
                    call!(zeMemAllocHost(context, &host, size, alignment, start))
                }
                Placement::Device(on) => {
                    call!(zeMemAllocDevice(context, &local, size, alignment, on.raw(), start))
                }
                Placement::Shared(on) => {
                    call!(zeMemAllocShared(
                        context,
                        &local,
                        &host,
                        size,
                        alignment,
                        on.raw(),
                        start
                    ))
                }
            }
        })?;
        Ok(Address(start as usize))
    }

    /// Frees memory after waiting for the commands that use it. Needs the free policies extension.
    pub fn free_when_unused(&self, start: Address) -> Result {
        self.free_with(ZE_DRIVER_MEMORY_FREE_POLICY_EXT_FLAG_BLOCKING_FREE, start)
    }

    /// Leaves it to the driver to free memory once it finds it unused. Needs the same extension.
    pub fn free_later(&self, start: Address) -> Result {
        self.free_with(ZE_DRIVER_MEMORY_FREE_POLICY_EXT_FLAG_DEFER_FREE, start)
    }

    fn free_with(
        &self,
        policy: ze_driver_memory_free_policy_ext_flags_t,
        start: Address,
    ) -> Result {
        let policy = ze_memory_free_ext_desc_t { freePolicy: policy, ..Tagged::new() };
        // SAFETY: a live handle and a tagged description; the driver looks the address up.
        unsafe { call!(zeMemFreeExt(self.raw(), &policy, start.pointer())) }
    }

    pub fn free_at_once(&self, start: Address) -> Result {
        // SAFETY: a live handle; the driver looks the address up.
        unsafe { call!(zeMemFree(self.raw(), start.pointer())) }
    }

    pub fn make_resident(&self, on: Device, start: Address, size: usize) -> Result {
        // SAFETY: live handles; the driver looks the address up.
        unsafe { call!(zeContextMakeMemoryResident(self.raw(), on.raw(), start.pointer(), size)) }
    }

    pub fn memory_at(&self, address: Address) -> Result<(ze_memory_type_t, Option<Device>)> {
        let mut device = null_mut();
        // SAFETY: a live handle, and room for the answers; the driver looks the address up.
        let properties = describe(|to| unsafe {
            call!(zeMemGetAllocProperties(self.raw(), address.pointer(), to, &mut device))
        })?;
        // SAFETY: the driver has just written the handle.
        Ok((properties.type_, unsafe { Device::from_raw(device) }))
    }

    /// The address's offset in its allocation, or zero for memory that the driver didn't allocate.
    pub fn offset_in_allocation(&self, address: Address) -> Result<usize> {
        match self.memory_at(address)?.0 {
            ze_memory_type_t::UNKNOWN | ze_memory_type_t::HOST_IMPORTED => Ok(0),
            _ => self.range_around(address).map(|(start, _)| address.0 - start.0),
        }
    }

    /// The start and size of the allocation around an address.
    pub fn range_around(&self, address: Address) -> Result<(Address, usize)> {
        let (mut start, mut size) = (null_mut(), 0);
        // SAFETY: a live handle, and room for the answers; the driver looks the address up.
        unsafe {
            call!(zeMemGetAddressRange(self.raw(), address.pointer(), &mut start, &mut size))
        }?;
        Ok((Address(start as usize), size))
    }
}
