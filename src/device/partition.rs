//! The ways to divide a device. Its parts exist from the start, and `urDevicePartition` only hands
//! them out.

use ur_l0_sys::ur::*;

use super::Device;
use crate::abi::PartitionRequest;
use crate::base::error::{Code, Error, Result};
use crate::base::settings::settings;

/// Each tile has memory of its own, which makes tiles the only affinity domain.
const NUMA: u32 = UR_DEVICE_AFFINITY_DOMAIN_FLAG_NUMA;
const NEXT: u32 = UR_DEVICE_AFFINITY_DOMAIN_FLAG_NEXT_PARTITIONABLE;
pub(super) const AFFINITY_DOMAINS: ur_device_affinity_domain_flags_t = NUMA | NEXT;

const BY_AFFINITY: ur_device_partition_t = ur_device_partition_t::BY_AFFINITY_DOMAIN;
const BY_SLICE: ur_device_partition_t = ur_device_partition_t::BY_CSLICE;

impl Device {
    /// The device's parts. Empty if the request is valid, but this device doesn't divide that way.
    pub fn partition(&self, request: &PartitionRequest) -> Result<&[&'static Device]> {
        if !matches!((request.scheme, request.value), (BY_AFFINITY, NUMA | NEXT) | (BY_SLICE, 0)) {
            let why = "a device divides only by NUMA affinity domain, or by compute slice";
            return Err(Error::new(Code::ERROR_INVALID_VALUE, why));
        }
        Ok(if self.partition_schemes().contains(&request.scheme) { self.children() } else { &[] })
    }

    /// The schemes that give at least two parts, since SYCL counts only those.
    pub(super) fn partition_schemes(&self) -> &'static [ur_device_partition_t] {
        match self.children() {
            [] | [_] => &[],
            [first, ..] if first.slice.is_none() => &[BY_AFFINITY],
            _ if settings().expose_slices => &[BY_SLICE, BY_AFFINITY],
            _ => &[BY_SLICE],
        }
    }

    /// The partition of its parent that gives this device.
    pub(super) fn partition_type(&self) -> Option<ur_device_partition_property_t> {
        let (type_, affinity_domain) =
            if self.slice.is_some() { (BY_SLICE, 0) } else { (BY_AFFINITY, NUMA) };
        let value = ur_device_partition_value_t { affinity_domain };
        self.parent.map(|_| ur_device_partition_property_t { type_, value })
    }
}
