//! The UsmP2PExp table: one device's access to the memory of another.

use std::ffi::c_int;

use ur_l0_sys::ur::*;
use ur_l0_sys::ze::ZE_DEVICE_P2P_PROPERTY_FLAG_ATOMICS;

use crate::abi::{InfoOut, Written};
use crate::base::error::{Code, Error, Result, require};
use crate::base::settings::settings;
use crate::device::Device;
use crate::usm::Heap;

pub fn usm_p2p_enable_peer_access_exp(device: &Device, owner: &Device) -> Result {
    set_access(device, owner, true)
}

pub fn usm_p2p_disable_peer_access_exp(device: &Device, owner: &Device) -> Result {
    set_access(device, owner, false)
}

pub fn usm_p2p_peer_access_get_info_exp(
    device: &Device,
    owner: &Device,
    name: ur_exp_peer_info_t,
    out: InfoOut,
) -> Result<Written> {
    let is_one_driver = device.platform == owner.platform;
    out.value(c_int::from(match name {
        ur_exp_peer_info_t::UR_PEER_ACCESS_SUPPORT => is_one_driver && device.can_reach(owner)?,
        ur_exp_peer_info_t::UR_PEER_ATOMICS_SUPPORT => {
            let flags = || device.native.access_to(owner.native);
            is_one_driver
                && (device.overlaps(owner) || flags()? & ZE_DEVICE_P2P_PROPERTY_FLAG_ATOMICS != 0)
        }
        _ => return Err(Error::unknown_enumerator(name.0)),
    }))
}

fn set_access(device: &Device, owner: &Device, enabled: bool) -> Result {
    // Without `SYCL_UR_L0_RESTRICT_USM_RESIDENCY_TO_P2P`, every possible access is always on, and
    // any request succeeds.
    if !settings().resident_on_enabled_peers_only {
        return Ok(());
    }
    let why = "the devices belong to different platforms";
    require(device.platform == owner.platform, Code::ERROR_INVALID_DEVICE, why)?;
    let refused = Code::ERROR_INVALID_OPERATION;
    require(device.can_reach(owner)?, refused, "the device has no link to the peer's memory")?;
    let is_changed = device.set_peer_access(owner, enabled);
    require(is_changed, refused, "the access is already in that state")?;
    match enabled {
        true => Heap::extend_residency(device, owner).inspect_err(|_| {
            device.set_peer_access(owner, false);
        }),
        false => Ok(()),
    }
}
