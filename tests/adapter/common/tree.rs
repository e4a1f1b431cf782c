//! Walks the device tree.

use std::ptr::null_mut;

use ur_l0_sys::ur::*;

use super::Answer;

pub const BY_NUMA: ur_device_partition_property_t =
    by(ur_device_partition_t::BY_AFFINITY_DOMAIN, UR_DEVICE_AFFINITY_DOMAIN_FLAG_NUMA);
pub const BY_SLICE: ur_device_partition_property_t = by(ur_device_partition_t::BY_CSLICE, 0);

/// Two cards of two tiles, each with four compute engines.
pub const fn two_cards(hierarchy: &str) -> [(&str, &str); 3] {
    let hierarchy = ("ZE_FLAT_DEVICE_HIERARCHY", hierarchy);
    [("SOFT_GPU_PRESET", "pvc-2x2"), ("SOFT_GPU_ENGINES", "4"), hierarchy]
}

pub const fn by(type_: ur_device_partition_t, count: u32) -> ur_device_partition_property_t {
    ur_device_partition_property_t { type_, value: ur_device_partition_value_t { count } }
}

/// Points into `properties`.
pub fn request(properties: &[ur_device_partition_property_t]) -> ur_device_partition_properties_t {
    ur_device_partition_properties_t {
        stype: ur_structure_type_t::DEVICE_PARTITION_PROPERTIES,
        pNext: null_mut(),
        pProperties: properties.as_ptr(),
        PropCount: properties.len(),
    }
}

pub fn parts(
    device: ur_device_handle_t,
    property: ur_device_partition_property_t,
) -> Vec<ur_device_handle_t> {
    list!(urDevicePartition(device, &request(&[property])))
}

#[track_caller]
pub fn ask(device: ur_device_handle_t, name: ur_device_info_t) -> Answer {
    info!(urDeviceGetInfo(device, name))
}

/// The listed devices and every one that can be reached from them, each once.
pub fn whole_tree(listed: &[ur_device_handle_t]) -> Vec<ur_device_handle_t> {
    let (mut all, mut next) = (listed.to_vec(), 0);
    while let Some(&device) = all.get(next) {
        let card = ask(device, ur_device_info_t::COMPOSITE_DEVICE).value();
        for related in [parts(device, BY_NUMA), parts(device, BY_SLICE), vec![card]].concat() {
            if !related.is_null() && !all.contains(&related) {
                all.push(related);
            }
        }
        next += 1;
    }
    all
}
