//! `urDevicePartition`, and the reference counts of its parts.

use std::ptr::{null, null_mut};

use ur_l0_sys::ur::{ur_device_info_t as Info, ur_device_partition_t as Scheme, *};

use crate::common::tree::*;
use crate::common::*;

const EXPOSE_SLICES: (&str, &str) = ("UR_L0_EXPOSE_CSLICE_IN_AFFINITY_PARTITIONING", "1");

fn schemes(device: ur_device_handle_t) -> Vec<Scheme> {
    ask(device, Info::SUPPORTED_PARTITIONS).array()
}

fn count(device: ur_device_handle_t, name: Info) -> u32 {
    ask(device, name).value()
}

#[test]
fn a_card_divides_into_tiles_and_a_tile_into_slices() {
    on_gpu(&two_cards("COMPOSITE"), |&Gpu { device: card, .. }| {
        let tiles = parts(card, BY_NUMA);
        let slices = parts(tiles[1], BY_SLICE);
        let levels = [card, tiles[1], slices[2]];
        assert_eq!(levels.map(schemes), [vec![BY_NUMA.type_], vec![BY_SLICE.type_], vec![]]);
        assert_eq!(levels.map(|at| count(at, Info::PARTITION_MAX_SUB_DEVICES)), [2, 4, 0]);
        assert_eq!(levels.map(|at| count(at, Info::MAX_COMPUTE_UNITS)), [1024, 512, 128]);
        assert_eq!(levels.map(|at| count(at, Info::MAX_COMPUTE_QUEUE_INDICES)), [4, 4, 1]);

        let next =
            by(Scheme::BY_AFFINITY_DOMAIN, UR_DEVICE_AFFINITY_DOMAIN_FLAG_NEXT_PARTITIONABLE);
        assert_eq!(parts(card, next), tiles);
        let origin: [u32; 2] = ask(tiles[1], Info::PARTITION_TYPE).value();
        assert_eq!(origin, [Scheme::BY_AFFINITY_DOMAIN.0, UR_DEVICE_AFFINITY_DOMAIN_FLAG_NUMA]);
        assert_eq!((parts(card, BY_SLICE), parts(tiles[1], BY_NUMA)), (vec![], vec![]));
    });
}

#[test]
fn beyond_ponte_vecchio_slices_exist_only_on_request() {
    let battlemage = [&two_cards("COMPOSITE")[1..], &[("SOFT_GPU_TILES", "2")]].concat();
    on_gpu(&battlemage, |gpu| assert_eq!(schemes(parts(gpu.device, BY_NUMA)[0]), []));
    on_gpu(&[&battlemage[..], &[EXPOSE_SLICES]].concat(), |gpu| {
        let tile = parts(gpu.device, BY_NUMA)[0];
        assert_eq!(schemes(tile), [Scheme::BY_CSLICE, Scheme::BY_AFFINITY_DOMAIN]);
        assert_eq!(parts(tile, BY_SLICE).len(), 4);
        assert_eq!(parts(tile, BY_NUMA), parts(tile, BY_SLICE));
    });
}

#[test]
fn only_parts_count_their_references() {
    on_gpu(&two_cards("COMPOSITE"), |&Gpu { device: card, .. }| {
        let tile = parts(card, BY_NUMA)[0];
        let references = || [card, tile].map(|device| count(device, Info::REFERENCE_COUNT));
        assert_eq!(references(), [1, 2]);
        for device in [card, tile] {
            ok!(urDeviceRetain(device));
        }
        assert_eq!(references(), [1, 3]);
        // One release too many does no harm, since the tree keeps its own reference.
        for device in [card, tile].repeat(3) {
            ok!(urDeviceRelease(device));
        }
        assert_eq!(references(), [1, 1]);
        assert_eq!(parts(card, BY_NUMA)[0], tile);
    });
}

#[test]
fn a_short_array_gets_the_first_parts() {
    on_gpu(&two_cards("COMPOSITE"), |&Gpu { device: card, .. }| {
        let mut room = [null_mut(); 2];
        let all: u32 = get!(urDevicePartition(card, &request(&[BY_NUMA]), 1, room.as_mut_ptr()));
        let tiles = parts(card, BY_NUMA);
        assert_eq!((all, room), (2, [tiles[0], null_mut()]));
        assert_eq!([0, 1].map(|at| count(tiles[at], Info::REFERENCE_COUNT)), [3, 2]);
    });
}

#[test]
fn bad_input_gets_the_headers_codes() {
    on_gpu(&two_cards("COMPOSITE"), |&Gpu { device: card, .. }| {
        let divide = |device, request: *const _| {
            ur!(urDevicePartition(device, request, 1, &mut null_mut(), null_mut()))
        };
        let (good, mut pointless) = (request(&[BY_NUMA]), request(&[BY_NUMA]));
        pointless.pProperties = null();
        assert_eq!(divide(null_mut(), &good), ur_result_t::ERROR_INVALID_NULL_HANDLE);
        assert_eq!(divide(card, null()), ur_result_t::ERROR_INVALID_NULL_POINTER);
        assert_eq!(divide(card, &pointless), ur_result_t::ERROR_INVALID_NULL_POINTER);
        assert_eq!(divide(card, &request(&[BY_SLICE])), ur_result_t::ERROR_DEVICE_PARTITION_FAILED);
        for properties in [
            &[][..],
            &[BY_NUMA, BY_NUMA],
            &[by(Scheme::EQUALLY, 2)],
            &[by(Scheme::BY_COUNTS, 2)],
            &[by(Scheme::BY_CSLICE, 1)],
            &[by(Scheme::BY_AFFINITY_DOMAIN, UR_DEVICE_AFFINITY_DOMAIN_FLAG_L2_CACHE)],
        ] {
            assert_eq!(divide(card, &request(properties)), ur_result_t::ERROR_INVALID_VALUE);
        }
        assert_eq!(divide(card, &good), ur_result_t::SUCCESS);
    });
}
