//! Presets, and the settings that shape the tree of devices.

use crate::support::*;

/// Each listed device as `card[.tile]`, with its sub-devices in brackets, and `^` if it has a root.
fn tree(gpu: Gpu) -> String {
    fn describe(gpu: Gpu) -> String {
        let uuid = gpu.properties().uuid.id;
        let tile = uuid[15].checked_sub(1).map(|tile| format!(".{tile}")).unwrap_or_default();
        let root: ze_device_handle_t = get!(zeDeviceGetRootDevice(gpu.device));
        assert_eq!(
            gpu.properties().flags & ZE_DEVICE_PROPERTY_FLAG_SUBDEVICE != 0,
            !root.is_null()
        );
        let parts = all!(zeDeviceGetSubDevices(gpu.device));
        let parts: String = parts
            .into_iter()
            .map(|device| format!("[{}]", describe(Gpu { device, ..gpu })))
            .collect();
        format!("{}{tile}{}{parts}", uuid[6], if root.is_null() { "" } else { "^" })
    }
    Vec::from_iter(gpu.devices().into_iter().map(describe)).join(" ")
}

fn engines(gpu: Gpu) -> Vec<u32> {
    let groups: Vec<ze_command_queue_group_properties_t> =
        all!(zeDeviceGetCommandQueueGroupProperties(gpu.device));
    groups.iter().map(|group| group.numQueues).collect()
}

#[test]
fn each_preset_is_its_product() {
    let products: [(&str, u32, u32, bool, &[u32]); 9] = [
        ("", 0xe202, 83_902_464, true, &[1, 1]),
        (" DG2 ", 0x4f80, 51_232_776, false, &[1, 1]),
        ("pvc", 0x0bd5, 51_314_695, true, &[1, 1, 8]),
        ("pvc-2x2", 0x0bd5, 51_314_695, true, &[1, 1, 8]),
        ("tgllp", 0x9a49, 50_331_648, false, &[1]),
        ("mtl", 0x7d55, 51_494_916, true, &[1, 1, 1]),
        ("lnl", 0x64a0, 83_951_620, true, &[1, 1]),
        ("ptl", 0xb080, 125_829_124, true, &[1, 1]),
        ("generic", 0xffff, 0, true, &[1, 1]),
    ];
    for (preset, id, ip_version, fp64, expected_engines) in products {
        correct(&[("SOFT_GPU_PRESET", preset)], |gpu| {
            let mut ip = ze_device_ip_version_ext_t {
                stype: Tag::DEVICE_IP_VERSION_EXT,
                ..Default::default()
            };
            let mut properties =
                ze_device_properties_t { pNext: (&raw mut ip).cast(), ..Default::default() };
            ok!(zeDeviceGetProperties(gpu.device, &mut properties));
            assert_eq!((properties.deviceId, ip.ipVersion), (id, ip_version));
            let module: ze_device_module_properties_t =
                get!(zeDeviceGetModuleProperties(gpu.device));
            assert_eq!(module.flags & ZE_DEVICE_MODULE_FLAG_FP64 != 0, fp64);
            assert_eq!(engines(gpu), expected_engines);
        });
    }
}

#[test]
fn the_hierarchy_and_the_mask_shape_the_tree() {
    let cases = [
        ("", "", "0.0 0.1 1.0 1.1"),
        ("composite", "", "0[0.0^][0.1^] 1[1.0^][1.1^]"),
        ("COMBINED", "", "0.0^ 0.1^ 1.0^ 1.1^"),
        ("FLAT", "1, 2, 9", "0.1 1.0"),
        ("COMPOSITE", "0.1,1", "0.1 1[1.0^][1.1^]"),
    ];
    for (hierarchy, mask, expected) in cases {
        let vars = [
            ("SOFT_GPU_PRESET", "pvc-2x2"),
            ("ZE_FLAT_DEVICE_HIERARCHY", hierarchy),
            ("ZE_AFFINITY_MASK", mask),
        ];
        correct(&vars, |gpu| assert_eq!(tree(gpu), expected));
    }
    process(&[("ZE_AFFINITY_MASK", "1")], || assert_eq!(ze!(zeInit(0)), Code::ERROR_UNINITIALIZED));
}

#[test]
fn cards_tiles_and_engines_can_be_set() {
    let vars = [("SOFT_GPU_CARDS", "3"), ("SOFT_GPU_TILES", "2"), ("SOFT_GPU_ENGINES", "4, 3")];
    correct(&vars, |gpu| {
        assert_eq!(tree(gpu), "0.0 0.1 1.0 1.1 2.0 2.1");
        assert_eq!(engines(gpu), [4, 1, 2]);
    });
}

#[test]
fn a_tile_runs_its_cards_kernel() {
    correct(&[("SOFT_GPU_TILES", "2"), ("ZE_FLAT_DEVICE_HIERARCHY", "COMPOSITE")], |card| {
        let tile = Gpu { device: all!(zeDeviceGetSubDevices(card.device))[1], ..card };
        assert_eq!(tile.result_of(card.kernel("kernel void k(global int *out) { *out = 8; }")), 8);
        assert_eq!(card.properties().maxMemAllocSize, 2 * tile.properties().maxMemAllocSize);
    });
}

/// oneCCL hangs on the address of the host bridge.
#[test]
fn no_card_has_the_pci_address_of_one_of_the_hosts_devices() {
    correct(&[("SOFT_GPU_CARDS", "2")], |gpu| {
        for card in gpu.devices() {
            let properties: ze_pci_ext_properties_t =
                get!(zeDevicePciGetPropertiesExt(card.device));
            let ze_pci_address_ext_t { domain, bus, device, function } = properties.address;
            let name = format!("{domain:04x}:{bus:02x}:{device:02x}.{function}");
            assert!(
                domain != 0 && !std::fs::exists(format!("/sys/bus/pci/devices/{name}")).unwrap()
            );
        }
    });
}
