//! The `zeDevice` functions, but for the properties.

use std::ptr;
use std::sync::Arc;

use ur_l0_sys::ze::*;

use super::answer;
use crate::abi::argument::Handles;
use crate::clock::Ticks;
use crate::engine;
use crate::error::Result;
use crate::handle::Object;
use crate::object::device::{Device, Driver};
use crate::object::queue::require_driver;

pub fn get(driver: Arc<Driver>, count: &mut u32, out: Handles<Device>) -> Result {
    out.list(count, &driver.devices)
}

pub fn sub_devices(device: Arc<Device>, count: &mut u32, out: Handles<Device>) -> Result {
    out.list(count, &device.sub_devices)
}

pub fn root(device: Arc<Device>, out: &mut ze_device_handle_t) -> Result {
    answer(out, if device.is_sub_device { device.whole_card().handle() } else { ptr::null_mut() })
}

pub fn can_access_peer(device: Arc<Device>, peer: Arc<Device>, out: &mut ze_bool_t) -> Result {
    answer(out, device.reaches(&peer).into())
}

pub fn peer_properties(
    device: Arc<Device>,
    peer: Arc<Device>,
    out: &mut ze_device_p2p_properties_t,
) -> Result {
    let atomics =
        if device.is_across_pcie_from(&peer) { 0 } else { ZE_DEVICE_P2P_PROPERTY_FLAG_ATOMICS };
    let access = ZE_DEVICE_P2P_PROPERTY_FLAG_ACCESS | atomics;
    answer(&mut out.flags, if device.reaches(&peer) { access } else { 0 })
}

pub fn status(_: Arc<Device>) -> Result {
    engine::status()
}

pub fn global_timestamps(_: Arc<Device>, host: &mut u64, device: &mut u64) -> Result {
    (*device, *host) = (Ticks::now().global(), crate::os::host_nanoseconds());
    Ok(())
}

pub fn synchronize(device: Arc<Device>) -> Result {
    require_driver([1, 13, 36015], "zeDeviceSynchronize");
    let devices: Vec<_> =
        device.sub_devices.iter().chain([&device]).map(|part| part.id()).collect();
    engine::wait_for_users(&devices).inspect(|()| engine::flush_l3())
}
