//! The platform, the device tree, and what only Windows tells of a device.

use std::ptr::null_mut;

use ur_l0_sys::ur::{ur_device_info_t as Info, *};
use windows_tests::{get, info, list, ok, text};

use crate::in_session;

const TWO_CARDS: [(&str, &str); 2] =
    [("SOFT_GPU_PRESET", "pvc-2x2"), ("ZE_FLAT_DEVICE_HIERARCHY", "COMPOSITE")];

#[test]
fn the_platform_lists_cards_and_their_tiles() {
    in_session(&TWO_CARDS, |session| {
        let name = text!(urPlatformGetInfo(session.platform, ur_platform_info_t::NAME));
        assert_eq!(name, "Intel(R) oneAPI Unified Runtime over Level-Zero V2");
        let cards = list!(urDeviceGet(session.platform, ur_device_type_t::GPU));
        assert_eq!(cards.len(), 2);
        let by_tile = &mut ur_device_partition_property_t {
            type_: ur_device_partition_t::BY_AFFINITY_DOMAIN,
            value: ur_device_partition_value_t {
                affinity_domain: UR_DEVICE_AFFINITY_DOMAIN_FLAG_NUMA,
            },
        };
        let scheme = ur_device_partition_properties_t {
            stype: ur_structure_type_t::DEVICE_PARTITION_PROPERTIES,
            pProperties: by_tile,
            PropCount: 1,
            ..Default::default()
        };
        for card in cards {
            assert_eq!(info!(u32, urDeviceGetInfo(card, Info::VENDOR_ID)), 0x8086);
            let tiles = list!(urDevicePartition(card, &scheme));
            assert_eq!(tiles.len(), 2);
            for tile in tiles {
                assert_eq!(info!(usize, urDeviceGetInfo(tile, Info::PARENT_DEVICE)), card as usize);
                ok!(urDeviceRelease(tile));
            }
        }
    });
}

#[test]
fn each_card_has_the_drivers_luid_and_node_mask() {
    in_session(&TWO_CARDS, |session| {
        let cards = list!(urDeviceGet(session.platform, ur_device_type_t::GPU));
        let identity = |card| {
            let luid = u64::from_le_bytes(info!([u8; 8], urDeviceGetInfo(card, Info::LUID)));
            (luid, info!(u32, urDeviceGetInfo(card, Info::NODE_MASK)))
        };
        assert_eq!([identity(cards[0]), identity(cards[1])], [(0x1_0000, 1), (0x1_0001, 1)]);
    });
}

#[test]
fn the_hosts_time_alone_is_on_the_drivers_clock() {
    in_session(&[], |session| {
        let drivers = || get!(urDeviceGetGlobalTimestamps(session.device, &mut 0));
        let before: u64 = drivers();
        let ours = get!(urDeviceGetGlobalTimestamps(session.device, null_mut()));
        let times = [before, ours, drivers()];
        assert!(before > 0 && times.is_sorted(), "{times:?}");
    });
}
