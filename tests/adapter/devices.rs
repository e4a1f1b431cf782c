//! Listing devices, the cache behind it, and the calls on a single device.

use std::ffi::CStr;
use std::mem::offset_of;
use std::ptr::{null, null_mut};
use std::time::Duration;

use ur_l0_sys::ur::{ur_device_info_t as Info, ur_device_type_t as Kind, *};
use ur_l0_sys::ze::*;

use crate::common::tree::*;
use crate::common::*;

fn related(device: ur_device_handle_t, name: Info) -> ur_device_handle_t {
    ask(device, name).value()
}

#[test]
fn only_gpus_are_listed() {
    on_gpu(&[("SOFT_GPU_CARDS", "3")], |gpu| {
        let of_kind = |kind| list!(urDeviceGet(gpu.platform, kind));
        assert_eq!(gpu.devices.len(), 3);
        assert_eq!(of_kind(Kind::GPU), gpu.devices);
        assert_eq!(of_kind(Kind::DEFAULT), [gpu.device]);
        for kind in [Kind::CPU, Kind::FPGA, Kind::MCA, Kind::VPU, Kind::CUSTOM] {
            assert_eq!(of_kind(kind), []);
        }

        let mut room = [null_mut(); 3];
        let count: u32 = get!(urDeviceGet(gpu.platform, Kind::ALL, 2, room.as_mut_ptr()));
        assert_eq!((count, room), (3, [gpu.devices[0], gpu.devices[1], null_mut()]));
    });
}

#[test]
fn the_default_device_is_the_largest_discrete_one() {
    // The first card becomes a huge integrated GPU, and the third the largest discrete one.
    let mixed_cards = format!(
        "int zeDeviceGetProperties(void *device, char *out) {{
            int result = REAL(zeDeviceGetProperties)(device, out), card = out[{card}];
            if (card == 0) out[{flags}] |= {ZE_DEVICE_PROPERTY_FLAG_INTEGRATED}, out[{slices}] = 99;
            if (card == 2) out[{slices}] += 1;
            return result;
        }}",
        card = offset_of!(ze_device_properties_t, uuid) + 6,
        flags = offset_of!(ze_device_properties_t, flags),
        slices = offset_of!(ze_device_properties_t, numSlices),
    );
    isolated(&[("SOFT_GPU_CARDS", "4")], || {
        libraries::load_ze_loader_with(&mixed_cards);
        let gpu = Gpu::start();
        assert!(ask(gpu.device, Info::IS_INTEGRATED_GPU).is_true());
        assert_eq!(list!(urDeviceGet(gpu.platform, Kind::DEFAULT)), [gpu.devices[2]]);
    });
}

#[test]
fn the_flat_hierarchy_has_only_tiles() {
    on_gpu(&two_cards("FLAT"), |gpu| {
        assert_eq!((gpu.devices.len(), whole_tree(&gpu.devices).len()), (4, 4));
        assert!(gpu.devices.iter().all(|tile| related(*tile, Info::PARENT_DEVICE).is_null()));
    });
}

#[test]
fn the_composite_hierarchy_has_cards_then_tiles_then_slices() {
    on_gpu(&two_cards("COMPOSITE"), |gpu| {
        assert_eq!((gpu.devices.len(), whole_tree(&gpu.devices).len()), (2, 2 + 4 + 16));
        for &card in &gpu.devices {
            assert_eq!(ask(card, Info::COMPONENT_DEVICES).array::<ur_device_handle_t>(), []);
            for tile in parts(card, BY_NUMA) {
                assert_eq!(related(tile, Info::PARENT_DEVICE), card);
                assert!(related(tile, Info::COMPOSITE_DEVICE).is_null());
                assert_eq!(related(parts(tile, BY_SLICE)[3], Info::PARENT_DEVICE), tile);
            }
        }
    });
}

#[test]
fn the_combined_hierarchy_has_a_card_above_its_listed_tiles() {
    on_gpu(&two_cards("COMBINED"), |gpu| {
        assert_eq!((gpu.devices.len(), whole_tree(&gpu.devices).len()), (4, 4 + 2));
        for tiles in gpu.devices.chunks(2) {
            let card = related(tiles[0], Info::COMPOSITE_DEVICE);
            assert_eq!(related(tiles[1], Info::COMPOSITE_DEVICE), card);
            assert_eq!(ask(card, Info::COMPONENT_DEVICES).array::<ur_device_handle_t>(), tiles);
            assert!(related(tiles[0], Info::PARENT_DEVICE).is_null());
        }
    });
}

#[test]
fn a_native_handle_leads_back_to_its_device_but_never_to_a_slice() {
    for hierarchy in ["FLAT", "COMPOSITE", "COMBINED"] {
        on_gpu(&two_cards(hierarchy), |gpu| {
            for device in whole_tree(&gpu.devices) {
                let origin: Vec<ur_device_partition_property_t> =
                    ask(device, Info::PARTITION_TYPE).array();
                let is_slice = origin.iter().any(|origin| origin.type_ == BY_SLICE.type_);
                let native: usize = get!(urDeviceGetNativeHandle(device));
                let found: ur_device_handle_t =
                    get!(urDeviceCreateWithNativeHandle(native, gpu.adapter, null()));
                assert_eq!(
                    found,
                    if is_slice { related(device, Info::PARENT_DEVICE) } else { device }
                );
            }
        });
    }
}

#[test]
fn a_native_handle_is_found_before_any_listing_and_agrees_with_level_zero() {
    isolated(&[("SOFT_GPU_CARDS", "2")], || {
        let (mut driver, mut natives) = (null_mut(), [null_mut(); 2]);
        let stype = ze_structure_type_t::DEVICE_PROPERTIES;
        let mut own = ze_device_properties_t { stype, ..Default::default() };
        ze!(zeInit(0));
        ze!(zeDriverGet(&mut 1, &mut driver));
        ze!(zeDeviceGet(driver, &mut 2, natives.as_mut_ptr()));
        ze!(zeDeviceGetProperties(natives[1], &mut own));

        let adapter = start_adapter();
        let device = get!(urDeviceCreateWithNativeHandle(natives[1] as usize, adapter, null()));
        assert_eq!(ask(device, Info::UUID).value::<[u8; 16]>(), own.uuid.id);
        let platform = ask(device, Info::PLATFORM).value();
        assert_eq!(list!(urDeviceGet(platform, Kind::ALL))[1], device);
    });
}

#[test]
fn an_error_at_any_step_leaves_no_partial_cache() {
    isolated(&two_cards("COMPOSITE"), || {
        let platform = list!(urPlatformGet(start_adapter()))[0];
        // Each attempt gets one driver call further, until the error lies beyond the last.
        let mut failures = 0;
        loop {
            let mut count = u32::MAX;
            soft_gpu::inject("*", failures + 1, ze_result_t::ERROR_OUT_OF_HOST_MEMORY);
            let code = ur!(urDeviceGet(platform, Kind::ALL, 0, null_mut(), &mut count));
            if code == ur_result_t::SUCCESS {
                break;
            }
            assert_eq!((code, count), (ur_result_t::ERROR_OUT_OF_HOST_MEMORY, u32::MAX));
            failures += 1;
        }
        soft_gpu::inject("*", 0, ze_result_t::SUCCESS);
        assert!(failures > 30, "only {failures} steps were tried");
        assert_eq!(whole_tree(&list!(urDeviceGet(platform, Kind::ALL))).len(), 2 + 4 + 16);
    });
}

#[test]
fn threads_that_list_at_once_get_the_same_devices() {
    isolated(&two_cards("COMPOSITE"), || {
        let (adapter, start) = (start_adapter() as usize, std::sync::Barrier::new(8));
        let list = || {
            start.wait();
            let platform = list!(urPlatformGet(adapter as _))[0];
            list!(urDeviceGet(platform, Kind::ALL)).into_iter().map(|d| d as usize).collect()
        };
        let lists: [Vec<usize>; 8] = std::thread::scope(|scope| {
            [(); 8].map(|()| scope.spawn(list)).map(|thread| thread.join().unwrap())
        });
        assert!(lists[0].len() == 2 && lists.iter().all(|list| *list == lists[0]), "{lists:?}");
    });
}

#[test]
fn every_answer_has_the_size_of_its_type_in_the_header() {
    on_gpu(&[], |gpu| {
        for header::Query { name, value, type_name } in header::queries("device") {
            let Answer(answer) = ask(gpu.device, Info(value));
            let Ok(bytes) = answer else {
                assert_eq!(answer, Err(ur_result_t::ERROR_UNSUPPORTED_ENUMERATION), "{name}");
                continue;
            };
            let (element, length) = type_name.split_once('[').unwrap_or((&type_name, "1"));
            let size = match element {
                "char" | "uint8_t" | "ur_bool_t" => 1,
                "size_t" | "uint64_t" | "ur_device_partition_property_t" => 8,
                handle if handle.ends_with("_handle_t") => 8,
                _ => 4,
            };
            let length = length.parse().unwrap_or(bytes.len() / size);
            assert_eq!(bytes.len(), size * length, "{name} is a {type_name}");
            assert!(element != "ur_bool_t" || bytes[0] <= 1, "{name} is {bytes:?}");
        }
    });
}

#[test]
fn code_compiled_ahead_of_time_is_selected_before_spirv() {
    on_gpu(&[], |gpu| {
        let select = |targets: &[&CStr]| {
            let binary = |target: &&CStr| ur_device_binary_t {
                stype: ur_structure_type_t::DEVICE_BINARY,
                pNext: null(),
                pDeviceTargetSpec: target.as_ptr(),
            };
            let (binaries, mut index) = (Vec::from_iter(targets.iter().map(binary)), 0);
            let count = binaries.len() as u32;
            match ur!(urDeviceSelectBinary(gpu.device, binaries.as_ptr(), count, &mut index)) {
                ur_result_t::SUCCESS => Ok(index),
                code => Err(code),
            }
        };
        assert_eq!(select(&[c"spir64", c"nvptx64", c"spir64_gen", c"spir64_gen"]), Ok(2));
        assert_eq!(select(&[c"spir64_x86_64", c"spir64", c"spir64"]), Ok(1));
        assert_eq!(select(&[c"spir", c"amdgcn"]), Err(ur_result_t::ERROR_INVALID_BINARY));
        assert_eq!(select(&[]), Err(ur_result_t::ERROR_INVALID_SIZE));
    });
}

#[test]
fn the_devices_clock_keeps_pace_with_the_hosts_across_a_wrap() {
    // 19.2 MHz and 32 bits, starting 50 ms before the wrap.
    on_gpu(&[("SOFT_GPU_TIMER", "19200000:32:4294007296")], |gpu| {
        let read = || {
            let (mut before, mut device, mut host) = (0, 0, 0);
            ok!(urDeviceGetGlobalTimestamps(gpu.device, null_mut(), &mut before));
            ok!(urDeviceGetGlobalTimestamps(gpu.device, &mut device, &mut host));
            (before, device, host)
        };
        let (first_before, first, first_after) = read();
        std::thread::sleep(Duration::from_millis(100));
        let (second_before, second, second_after) = read();

        const TICK: u64 = 53;
        let possible = second_before - first_after - TICK..=second_after - first_before + TICK;
        assert!(possible.contains(&(second - first)), "{first} to {second}, in {possible:?}");
        assert_eq!(soft_gpu::calls("zeDeviceGetGlobalTimestamps"), 2);
    });
}

#[test]
fn bad_input_gets_the_headers_codes() {
    on_gpu(&[], |&Gpu { adapter, platform, device, .. }| {
        let (mut found, mut count, mut size, all) = (null_mut(), 0, 0, Kind::ALL);
        fails!(ERROR_INVALID_NULL_HANDLE, urDeviceGet(null_mut(), all, 1, &mut found, &mut count));
        fails!(
            ERROR_INVALID_ENUMERATION,
            urDeviceGet(platform, Kind(9), 1, &mut found, &mut count)
        );
        fails!(ERROR_INVALID_SIZE, urDeviceGet(platform, all, 0, &mut found, &mut count));
        fails!(ERROR_INVALID_NULL_POINTER, urDeviceGet(platform, all, 1, null_mut(), &mut count));

        let mut short = [7u8; 4];
        let (name, buffer) = (Info::UUID, short.as_mut_ptr().cast());
        fails!(ERROR_INVALID_NULL_HANDLE, urDeviceGetInfo(null_mut(), name, 4, buffer, &mut size));
        fails!(ERROR_INVALID_SIZE, urDeviceGetInfo(device, name, 0, buffer, &mut size));
        fails!(ERROR_INVALID_SIZE, urDeviceGetInfo(device, name, 4, buffer, &mut size));
        fails!(ERROR_INVALID_NULL_POINTER, urDeviceGetInfo(device, name, 4, null_mut(), &mut size));
        fails!(
            ERROR_INVALID_NULL_POINTER,
            urDeviceGetInfo(device, name, 0, null_mut(), null_mut())
        );
        assert_eq!(short, [7; 4]);
        let last = header::queries("device").last().unwrap().value;
        assert_eq!(ask(device, Info(last + 1)).code(), ur_result_t::ERROR_INVALID_ENUMERATION);

        let nameless = ur_device_binary_t::default();
        fails!(ERROR_INVALID_NULL_POINTER, urDeviceSelectBinary(device, null(), 1, &mut count));
        fails!(ERROR_INVALID_NULL_POINTER, urDeviceSelectBinary(device, &nameless, 1, null_mut()));
        fails!(ERROR_INVALID_BINARY, urDeviceSelectBinary(device, &nameless, 1, &mut count));

        fails!(ERROR_INVALID_NULL_HANDLE, urDeviceRetain(null_mut()));
        fails!(ERROR_INVALID_NULL_HANDLE, urDeviceRelease(null_mut()));
        fails!(ERROR_INVALID_NULL_HANDLE, urDeviceGetGlobalTimestamps(null_mut(), &mut 0, &mut 0));
        fails!(ERROR_INVALID_NULL_POINTER, urDeviceGetNativeHandle(device, null_mut()));
        fails!(ERROR_INVALID_VALUE, urDeviceCreateWithNativeHandle(8, adapter, null(), &mut found));
        assert!(ask(device, Info::AVAILABLE).is_true());
    });
}
