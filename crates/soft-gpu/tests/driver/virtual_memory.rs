//! Reserved addresses, physical memory, and mappings.

use std::ffi::c_void;
use std::ptr::{null, null_mut};

use crate::support::{ze_memory_access_attribute_t as Access, *};

const PAGE: usize = 64 << 10;

fn reserve(gpu: Gpu, size: usize) -> *mut c_void {
    get!(zeVirtualMemReserve(gpu.context, null(), size))
}

fn physical(gpu: Gpu, size: usize) -> ze_physical_mem_handle_t {
    let mut desc = ze_physical_mem_desc_t { size, ..Default::default() };
    get!(zePhysicalMemCreate(gpu.context, gpu.device, &mut desc))
}

fn map_page(gpu: Gpu, start: *mut c_void, access: Access) -> ze_physical_mem_handle_t {
    let memory = physical(gpu, PAGE);
    ok!(zeVirtualMemMap(gpu.context, start, PAGE, memory, 0, access));
    memory
}

#[test]
fn contents_follow_the_physical_memory_to_another_address() {
    in_both_modes(|gpu| {
        let (list, start, out) =
            (gpu.immediate(IN_ORDER), reserve(gpu, 2 * PAGE), gpu.ints(&[0; 2]));
        let second = start.wrapping_byte_add(PAGE);
        let memory = map_page(gpu, start, Access::READWRITE);
        list.launch(gpu.kernel("kernel void k(global int *out) { *out = 6; }").with(0, start), 1);
        list.finish();
        ok!(zeVirtualMemUnmap(gpu.context, start, PAGE));

        ok!(zeVirtualMemMap(gpu.context, second, PAGE, memory, 0, Access::READONLY));
        map_page(gpu, start, Access::READWRITE);
        assert_eq!(list.try_copy(out.0, second.wrapping_byte_sub(4), 8), Code::SUCCESS);
        list.finish();
        assert_eq!(out.read(), [0, 6]);

        let mut access = Access::NONE;
        let extent: usize =
            get!(zeVirtualMemGetAccessAttribute(gpu.context, start, 2 * PAGE, &mut access));
        assert_eq!((access, extent), (Access::READWRITE, PAGE));
    });
}

#[test]
fn a_free_address_is_granted_and_a_taken_one_is_not() {
    correct(&[], |gpu| {
        let start = reserve(gpu, PAGE);
        let again = || -> *mut c_void { get!(zeVirtualMemReserve(gpu.context, start, PAGE)) };
        assert_ne!(again(), start);
        ok!(zeVirtualMemFree(gpu.context, start, PAGE));
        assert_eq!(again(), start);
    });
}

#[test]
fn physical_memory_comes_in_pages_and_counts_against_the_device() {
    correct(&[("SOFT_GPU_MEMORY", "64M")], |gpu| {
        let create = |size| {
            let mut desc = ze_physical_mem_desc_t { size, ..Default::default() };
            ze!(zePhysicalMemCreate(gpu.context, gpu.device, &mut desc, &mut null_mut()))
        };
        assert_eq!([PAGE + 1, 33 * PAGE].map(create), [Code::ERROR_UNSUPPORTED_SIZE; 2]);
        let most = physical(gpu, 40 << 20);
        assert_eq!(create(40 << 20), Code::ERROR_OUT_OF_DEVICE_MEMORY);
        ok!(zePhysicalMemDestroy(gpu.context, most));
        assert_eq!(create(40 << 20), Code::SUCCESS);
    });
}

#[test]
fn a_command_needs_a_mapping_and_the_rights_to_it() {
    breaching(&[], &["not all mapped", "lacks the rights", "lacks the rights"], |gpu| {
        let (list, start, out) = (gpu.immediate(IN_ORDER), reserve(gpu, 2 * PAGE), gpu.ints(&[0]));
        map_page(gpu, start, Access::READWRITE);
        assert_ne!(list.try_fill(start, &[1], PAGE + 1, NO_EVENT), Code::SUCCESS);
        ok!(zeVirtualMemSetAccessAttribute(gpu.context, start, PAGE, Access::READONLY));
        assert_ne!(list.try_copy(start, out.0, 4), Code::SUCCESS);
        ok!(zeVirtualMemSetAccessAttribute(gpu.context, start, PAGE, Access::NONE));
        assert_ne!(list.try_copy(out.0, start, 4), Code::SUCCESS);
    });
}

#[test]
fn ending_things_in_the_wrong_order_is_a_breach() {
    let expected = [
        "must be unmapped",
        "is unmapped while commands",
        "is destroyed while it is mapped",
        "is freed while memory is mapped",
    ];
    breaching(&[], &expected, |gpu| {
        let (list, start) = (gpu.immediate(IN_ORDER), reserve(gpu, 2 * PAGE));
        let second = start.wrapping_byte_add(PAGE);
        let [memory, _] = [start, second].map(|half| map_page(gpu, half, Access::READWRITE));
        assert_ne!(ze!(zeMemFree(gpu.context, start)), Code::SUCCESS);
        pause(true);
        assert_eq!(list.try_fill(start, &[1], 2 * PAGE, NO_EVENT), Code::SUCCESS);
        ok!(zeVirtualMemUnmap(gpu.context, second, PAGE));
        pause(false);
        list.finish();
        ok!(zePhysicalMemDestroy(gpu.context, memory));
        ok!(zeVirtualMemFree(gpu.context, start, 2 * PAGE));
    });
}

#[test]
fn what_is_left_is_a_leak() {
    let output = correct(&[], |gpu| {
        map_page(gpu, reserve(gpu, PAGE), Access::READWRITE);
    });
    let leaks = reports(&output.stderr, "leak");
    for kind in ["reservation", "physical memory", "allocation"] {
        assert!(leaks.iter().any(|leak| leak.starts_with(kind)), "no {kind} in {leaks:?}");
    }
}
