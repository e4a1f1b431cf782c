//! The UsmP2PExp table: one device's access to the memory of another.

use std::ffi::c_int;

use ur_l0_sys::ur::*;

use crate::abi::{InfoOut, Written};
use crate::base::error::{Code, Error, Result, require};
use crate::base::settings::settings;
use crate::device::{Device, Link};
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
            is_one_driver && device.link_to(owner)? == Link::Atomic
        }
        _ => return Err(Error::unknown_enumerator(name.0)),
    }))
}

fn set_access(device: &Device, owner: &Device, enabled: bool) -> Result {
    // Without `SYCL_UR_L0_RESTRICT_USM_RESIDENCY_TO_P2P`, every possible access is always on, and
    // any request succeeds.
    let is_strict = settings().resident_on_enabled_peers_only;
    if device.platform != owner.platform {
        let why = "the devices belong to different platforms";
        return require(!is_strict, Code::ERROR_INVALID_DEVICE, why);
    }
    let (refused, why) =
        (Code::ERROR_INVALID_OPERATION, "the device has no link to the peer's memory");
    require(!is_strict || device.can_reach(owner)?, refused, why)?;
    let is_changed = device.set_peer_access(owner, enabled);
    require(!is_strict || is_changed, refused, "the access is already in that state")?;
    match enabled {
        true => Heap::extend_residency(device, owner).inspect_err(|_| {
            device.set_peer_access(owner, false);
        }),
        false => Ok(()),
    }
}
