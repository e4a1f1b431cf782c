//! A Level Zero device: its tiles and its card, and the properties that commands depend on.

use std::ptr::null_mut;

use ur_l0_sys::ze::*;

use super::properties::describe;
use super::{Device, RawHandle, Tagged, call, enumerate, enumerate_handles, produce};
use crate::base::error::Result;

impl Device {
    pub fn tiles(self) -> Result<Vec<Self>> {
        // SAFETY: `enumerate` passes a count and room for that many.
        let list = |count, tiles| unsafe { call!(zeDeviceGetSubDevices(self.raw(), count, tiles)) };
        enumerate_handles(list)
    }

    /// The card above a tile that the COMBINED hierarchy lists as a device.
    pub fn card(self) -> Result<Option<Self>> {
        // SAFETY: a live handle, and room for the answer.
        match produce(|card| unsafe { call!(zeDeviceGetRootDevice(self.raw(), card)) }) {
            Err(error) if error.is_missing_function() => Ok(None),
            // SAFETY: the driver has just written the handle.
            card => card.map(|card| unsafe { Self::from_raw(card) }),
        }
    }

    /// The core properties, and the IP version, which is zero if the driver has none.
    pub fn properties(self) -> Result<(ze_device_properties_t, u32)> {
        let mut ip = ze_device_ip_version_ext_t::new();
        let mut core = ze_device_properties_t { pNext: (&raw mut ip).cast(), ..Tagged::new() };
        // SAFETY: a live handle, and a chain of tagged structures.
        unsafe { call!(zeDeviceGetProperties(self.raw(), &mut core)) }?;
        Ok((ze_device_properties_t { pNext: null_mut(), ..core }, ip.ipVersion))
    }

    pub fn compute_properties(self) -> Result<ze_device_compute_properties_t> {
        // SAFETY: a live handle, and a tagged structure.
        describe(|to| unsafe { call!(zeDeviceGetComputeProperties(self.raw(), to)) })
    }

    pub fn queue_groups(self) -> Result<Vec<ze_command_queue_group_properties_t>> {
        // SAFETY: `enumerate` passes a count and room for that many.
        enumerate(Tagged::new(), |count, groups| unsafe {
            call!(zeDeviceGetCommandQueueGroupProperties(self.raw(), count, groups))
        })
    }

    pub fn memories(self) -> Result<Vec<ze_device_memory_properties_t>> {
        // SAFETY: `enumerate` passes a count and room for that many.
        enumerate(Tagged::new(), |count, memories| unsafe {
            call!(zeDeviceGetMemoryProperties(self.raw(), count, memories))
        })
    }

    /// What this device may do to the memory of `owner`: `ZE_DEVICE_P2P_PROPERTY_FLAG_*`.
    pub fn access_to(self, owner: Self) -> Result<ze_device_p2p_property_flags_t> {
        let (mut link, mut is_connected) = (ze_device_p2p_properties_t::new(), 0);
        // SAFETY: live handles, and room for the answers.
        unsafe {
            call!(zeDeviceGetP2PProperties(self.raw(), owner.raw(), &mut link))?;
            if link.flags & ZE_DEVICE_P2P_PROPERTY_FLAG_ACCESS != 0 {
                call!(zeDeviceCanAccessPeer(self.raw(), owner.raw(), &mut is_connected))?;
            }
        }
        Ok(if is_connected != 0 { link.flags } else { 0 })
    }

    /// Fails if the device is lost.
    pub fn require_working(self) -> Result {
        // SAFETY: a live handle.
        unsafe { call!(zeDeviceGetStatus(self.raw())) }
    }

    /// Spins until all that was submitted to the device's own engines is done.
    pub fn synchronize(self) -> Result {
        // SAFETY: a live handle.
        unsafe { call!(zeDeviceSynchronize(self.raw())) }
    }

    /// The host's time in nanoseconds and the device's in ticks, taken together.
    pub fn timestamps(self) -> Result<(u64, u64)> {
        let (mut host, mut device) = (0, 0);
        // SAFETY: a live handle, and room for the answers.
        unsafe { call!(zeDeviceGetGlobalTimestamps(self.raw(), &mut host, &mut device)) }?;
        Ok((host, device))
    }
}
