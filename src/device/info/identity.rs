//! What a device is called, and where it stands in the tree.

use ur_l0_sys::ur::*;
use ur_l0_sys::ze::*;

use super::{Info, execution};
use crate::abi::{InfoOut, Opaque, Written};
use crate::base::error::{Error, Result};
use crate::device::{Device, partition};
use crate::ze;

pub fn answer(device: &Device, name: Info, out: InfoOut) -> Result<Written> {
    let (core, ip) = (&device.properties.core, device.properties.ip_version);
    let handle_or_null = |device: Option<&Device>| device.map(Opaque::of).unwrap_or_default();
    match name {
        Info::TYPE => out.value(ur_device_type_t::GPU),
        Info::NAME => out.text(ze::text(&core.name)),
        // Level Zero has only the vendor's id.
        Info::VENDOR => out.text("Intel(R) Corporation"),
        Info::VENDOR_ID => out.value(core.vendorId),
        Info::DEVICE_ID => out.value(core.deviceId),
        Info::UUID => out.value(core.uuid.id),
        Info::LUID => out.value(windows_identity(device)?.luid.id),
        Info::NODE_MASK => out.value(windows_identity(device)?.nodeMask),
        Info::PCI_ADDRESS => {
            let ze_pci_address_ext_t { domain, bus, device, function } =
                device.native.pci_address()?;
            out.text(format!("{domain:04x}:{bus:02x}:{device:02x}.{function:x}"))
        }
        Info::IP_VERSION => out.value(ip),
        // The architecture, release and revision.
        Info::VERSION => out.text(format!("{}.{}.{}", ip >> 22, (ip >> 14) & 0xff, ip & 0x3f)),
        Info::DRIVER_VERSION | Info::BACKEND_RUNTIME_VERSION => {
            out.text(&device.driver.version_text)
        }
        Info::PROFILE => out.text("FULL_PROFILE"),
        Info::AVAILABLE => out.value(true),
        Info::IS_INTEGRATED_GPU => out.value(device.properties.is_integrated()),
        Info::REFERENCE_COUNT => out.value(device.reference_count()),

        Info::PLATFORM => out.value(device.platform),
        Info::PARENT_DEVICE => out.value(handle_or_null(device.parent)),
        Info::COMPOSITE_DEVICE => out.value(handle_or_null(device.card)),
        Info::COMPONENT_DEVICES => out.handles(device.components()),
        Info::SUPPORTED_PARTITIONS => out.array(device.partition_schemes()),
        Info::PARTITION_MAX_SUB_DEVICES => out.value(device.children().len() as u32),
        Info::PARTITION_AFFINITY_DOMAIN => out.value(partition::AFFINITY_DOMAINS),
        Info::PARTITION_TYPE => out.array(device.partition_type().as_slice()),
        _ => execution::answer(device, name, out),
    }
}

/// The LUID and the node mask. Drivers list the LUID extension on Linux too, where they refuse the
/// query or answer zero.
fn windows_identity(device: &Device) -> Result<ze_device_luid_ext_properties_t> {
    let is_listed = device.driver.has_extension(ZE_DEVICE_LUID_EXT_NAME);
    let identity: Option<ze_device_luid_ext_properties_t> =
        is_listed.then(|| device.native.extension()).transpose()?;
    identity
        .filter(|identity| identity.nodeMask != 0 && identity.luid.id != [0; 8])
        .ok_or_else(|| Error::unanswerable("only Windows gives a device a LUID and a node mask"))
}
