//! Reserved addresses, physical memory, and mappings.

use std::ffi::c_void;
use std::ptr::{null, null_mut};

use ur_l0_sys::ur::*;
use ur_l0_sys::ze::ze_result_t;

use crate::common::rig::Argument::{Int, Pointer};
use crate::common::rig::{IN_ORDER, Queue, Rig, on_each_queue, with_rig};
use crate::common::soft_gpu;

pub const PAGE: usize = 64 << 10;
pub const READ_WRITE: u32 = UR_VIRTUAL_MEM_ACCESS_FLAG_READ_WRITE;
const READ_ONLY: u32 = UR_VIRTUAL_MEM_ACCESS_FLAG_READ_ONLY;
const NO_RIGHTS: u32 = UR_VIRTUAL_MEM_ACCESS_FLAG_NONE;

/// What the device MemorySanitizer and ThreadSanitizer reserve, and where they ask for it.
pub const SHADOWS_ON_PONTE_VECCHIO: [usize; 2] = [0xf000_0000_0000, 0x8200_0000_0000];
pub const PAST_THE_HOST: *const c_void = std::ptr::without_provenance(1 << 56);

pub fn reserve(rig: &Rig, size: usize) -> *mut c_void {
    let context = rig.context;
    let start = get!(urVirtualMemReserve(context, null(), size));
    rig.defer(move || ok!(urVirtualMemFree(context, start, size)));
    start
}

pub fn physical(rig: &Rig, size: usize) -> ur_physical_mem_handle_t {
    let physical = get!(urPhysicalMemCreate(rig.context, rig.gpu.device, size, null()));
    rig.defer(move || ok!(urPhysicalMemRelease(physical)));
    physical
}

/// Enqueues a fill of `size` bytes, and doesn't wait for it.
pub fn fill(queue: Queue, start: *mut c_void, size: usize, value: i32) {
    let pattern = (&raw const value).cast();
    ok!(urEnqueueUSMFill(queue.0, start, 4, pattern, size, 0, null(), null_mut()));
}

pub fn access(rig: &Rig, start: *mut c_void, size: usize) -> u32 {
    info!(urVirtualMemGetInfo(rig.context, start, size, ur_virtual_mem_info_t::ACCESS_MODE)).value()
}

#[test]
fn a_range_grows_in_place_and_a_kernel_runs_across_its_mappings() {
    with_rig(&[], |rig| {
        let (queue, start) = (rig.queue(IN_ORDER), reserve(rig, 2 * PAGE));
        for (half, value) in [(start, 10), (start.wrapping_byte_add(PAGE), 20)] {
            ok!(urVirtualMemMap(rig.context, half, PAGE, physical(rig, PAGE), 0, READ_WRITE));
            fill(queue, half, PAGE, value);
        }
        queue.run(rig.kernel(c"add"), PAGE / 2, &[Pointer(start), Int(1)]);
        assert_eq!(queue.read::<i32>(start, PAGE / 2), [[11; PAGE / 4], [21; PAGE / 4]].concat());
        let kind = info!(urUSMGetMemAllocInfo(rig.context, start, ur_usm_alloc_info_t::TYPE));
        assert_eq!(kind.value::<ur_usm_type_t>(), ur_usm_type_t::DEVICE);

        ok!(urVirtualMemUnmap(rig.context, start, 2 * PAGE));
        assert_eq!(soft_gpu::calls("zeVirtualMemUnmap"), 2);
    });
}

#[test]
fn each_change_comes_after_the_commands_before_it_and_keeps_the_contents() {
    on_each_queue(|rig, queue| {
        let (context, memory) = (rig.context, physical(rig, 2 * PAGE));
        let first = get!(urVirtualMemReserve(context, null(), PAGE));
        ok!(urVirtualMemMap(context, first, PAGE, memory, PAGE, READ_WRITE));
        fill(queue, first, PAGE, 1);
        ok!(urVirtualMemSetAccess(context, first, PAGE, READ_ONLY));
        assert_eq!(queue.read::<i32>(first, 1), [1], "the offset survives a change of rights");

        ok!(urVirtualMemSetAccess(context, first, PAGE, READ_WRITE));
        fill(queue, first, 4, 2);
        ok!(urVirtualMemUnmap(context, first, PAGE));
        ok!(urVirtualMemMap(context, first, PAGE, memory, 0, READ_WRITE));
        fill(queue, first, PAGE, 3);
        ok!(urVirtualMemFree(context, first, PAGE));

        let second = reserve(rig, 2 * PAGE);
        ok!(urVirtualMemMap(context, second, 2 * PAGE, memory, 0, READ_ONLY));
        assert_eq!(queue.read::<i32>(second.wrapping_byte_add(PAGE - 4), 3), [3, 2, 1]);
    });
}

#[test]
fn a_range_has_the_rights_that_hold_for_all_of_it() {
    with_rig(&[], |rig| {
        let start = reserve(rig, 3 * PAGE);
        let second = start.wrapping_byte_add(PAGE);
        ok!(urVirtualMemMap(rig.context, start, PAGE, physical(rig, PAGE), 0, READ_WRITE));
        ok!(urVirtualMemMap(rig.context, second, PAGE, physical(rig, PAGE), 0, READ_ONLY));
        assert_eq!(
            [1, 2, 3].map(|pages| access(rig, start, pages * PAGE)),
            [READ_WRITE, READ_ONLY, 0]
        );

        soft_gpu::inject("zeVirtualMemMap", 1, ze_result_t::ERROR_OUT_OF_DEVICE_MEMORY);
        fails!(
            ERROR_OUT_OF_DEVICE_MEMORY,
            urVirtualMemSetAccess(rig.context, second, PAGE, READ_WRITE)
        );
        assert_eq!(access(rig, second, PAGE), READ_ONLY);
        ok!(urVirtualMemSetAccess(rig.context, start, 2 * PAGE, UR_VIRTUAL_MEM_ACCESS_FLAG_NONE));
        assert_eq!([start, second].map(|half| access(rig, half, PAGE)), [0, 0]);
    });
}

#[test]
fn a_part_of_a_mapping_has_rights_of_its_own() {
    with_rig(&[], |rig| {
        let (context, queue, start) = (rig.context, rig.queue(IN_ORDER), reserve(rig, 4 * PAGE));
        let page = |index: usize| start.wrapping_byte_add(index * PAGE);
        let rights = || [0, 1, 2, 3].map(|index| access(rig, page(index), PAGE));
        ok!(urVirtualMemMap(context, start, 3 * PAGE, physical(rig, 3 * PAGE), 0, NO_RIGHTS));
        ok!(urVirtualMemSetAccess(context, start, 2 * PAGE, READ_WRITE));
        assert_eq!(rights(), [READ_WRITE, READ_WRITE, 0, 0]);
        fill(queue, start, 2 * PAGE, 1);

        ok!(urVirtualMemSetAccess(context, page(1), 2 * PAGE, READ_ONLY));
        assert_eq!(rights(), [READ_WRITE, READ_ONLY, READ_ONLY, 0]);
        assert_eq!(access(rig, start, 3 * PAGE), READ_ONLY);
        fill(queue, start, PAGE, 2);
        assert_eq!(queue.read::<i32>(page(1).wrapping_byte_sub(4), 2), [2, 1]);

        ok!(urVirtualMemUnmap(context, start, 3 * PAGE));
        assert_eq!(rights(), [0; 4]);
        ok!(urVirtualMemSetAccess(context, start, 4 * PAGE, NO_RIGHTS));
    });
}

#[test]
fn a_range_is_the_same_in_every_context_of_the_platform() {
    with_rig(&[("SOFT_GPU_CARDS", "2")], |rig| {
        let (context, queue) = (rig.context, rig.queue(IN_ORDER));
        let other = get!(urContextCreate(1, &rig.gpu.devices[1], null()));
        let name = ur_virtual_mem_granularity_info_t::MINIMUM;
        let page = info!(urVirtualMemGranularityGetInfo(other, rig.gpu.devices[0], 1, name));
        assert_eq!(page.value::<usize>(), PAGE);

        let (start, memory) = (get!(urVirtualMemReserve(other, null(), PAGE)), physical(rig, PAGE));
        ok!(urVirtualMemMap(context, start, PAGE, memory, 0, READ_WRITE));
        fails!(ERROR_INVALID_VALUE, urVirtualMemMap(other, start, PAGE, memory, 0, READ_WRITE));
        fill(queue, start, PAGE, 3);
        assert_eq!(queue.read::<i32>(start, 1), [3]);
        ok!(urVirtualMemSetAccess(other, start, PAGE, READ_ONLY));
        assert_eq!(access(rig, start, PAGE), READ_ONLY);
        ok!(urVirtualMemUnmap(context, start, PAGE));
        ok!(urVirtualMemFree(context, start, PAGE));
        assert_eq!(soft_gpu::live("reservation"), 0);
        ok!(urContextRelease(other));
    });
}

#[test]
fn a_peer_reads_and_writes_mapped_memory() {
    with_rig(&[("SOFT_GPU_CARDS", "2")], |rig| {
        let (start, queue) = (reserve(rig, PAGE), rig.queue_on(rig.gpu.devices[1], IN_ORDER));
        ok!(urVirtualMemMap(rig.context, start, PAGE, physical(rig, PAGE), 0, READ_WRITE));
        fill(queue, start, PAGE, 4);
        queue.run(rig.kernel(c"add"), 2, &[Pointer(start), Int(1)]);
        assert_eq!(queue.read::<i32>(start, 3), [5, 5, 4]);
    });
}

#[test]
fn a_reservation_made_with_level_zero_can_be_mapped() {
    with_rig(&[], |rig| {
        let (context, queue) = (rig.context, rig.queue(IN_ORDER));
        let mut start = null_mut();
        ze!(zeVirtualMemReserve(rig.native_context(), null(), PAGE, &mut start));
        ok!(urVirtualMemMap(context, start, PAGE, physical(rig, PAGE), 0, READ_WRITE));
        fill(queue, start, PAGE, 6);
        assert_eq!(queue.read::<i32>(start, 1), [6]);
        assert_eq!(access(rig, start, PAGE), READ_WRITE);
        ok!(urVirtualMemUnmap(context, start, PAGE));
        ze!(zeVirtualMemFree(rig.native_context(), start, PAGE));
    });
}

#[test]
fn the_driver_decides_on_a_reservation_up_to_a_devices_address_space() {
    with_rig(&[], |rig| {
        reserve(rig, 1 << 46);
        // The software GPU has only the process's addresses.
        for size in SHADOWS_ON_PONTE_VECCHIO {
            let calls = soft_gpu::calls_during(|| {
                fails!(
                    ERROR_OUT_OF_HOST_MEMORY,
                    urVirtualMemReserve(rig.context, PAST_THE_HOST, size, &mut null_mut())
                );
            });
            assert_eq!(calls, 1);
        }
        let too_many = (1 << 57) + PAGE;
        fails!(
            ERROR_INVALID_SIZE,
            urVirtualMemReserve(rig.context, null(), too_many, &mut null_mut())
        );
    });
}

#[test]
fn physical_memory_lives_while_it_is_mapped() {
    with_rig(&[], |rig| {
        let (queue, start) = (rig.queue(IN_ORDER), reserve(rig, PAGE));
        let memory = get!(urPhysicalMemCreate(rig.context, rig.gpu.device, PAGE, null()));
        ok!(urVirtualMemMap(rig.context, start, PAGE, memory, 0, READ_WRITE));
        let count = info!(urPhysicalMemGetInfo(memory, ur_physical_mem_info_t::REFERENCE_COUNT));
        assert_eq!(count.value::<u32>(), 1);
        ok!(urPhysicalMemRelease(memory));

        fill(queue, start, PAGE, 5);
        assert_eq!(queue.read::<i32>(start, 1), [5]);
        ok!(urVirtualMemUnmap(rig.context, start, PAGE));
        assert_eq!(soft_gpu::live("physical memory"), 0);
    });
}

#[test]
fn any_multiple_of_the_smallest_granularity_can_be_created() {
    with_rig(&[("SOFT_GPU_PRESET", "pvc-2x2")], |rig| {
        let granularity = |device, size| {
            let name = ur_virtual_mem_granularity_info_t::MINIMUM;
            info!(urVirtualMemGranularityGetInfo(rig.context, device, size, name)).value::<usize>()
        };
        assert_eq!(granularity(rig.gpu.device, 1), PAGE);
        assert_eq!(granularity(null_mut(), 44 * PAGE), 2 << 20);
        let size =
            info!(urPhysicalMemGetInfo(physical(rig, 44 * PAGE), ur_physical_mem_info_t::SIZE));
        assert_eq!(size.value::<usize>(), 44 * PAGE);
    });
}

#[test]
fn bad_ranges_never_reach_the_driver() {
    with_rig(&[], |rig| {
        let (context, start, memory) =
            (rig.context, reserve(rig, 4 * PAGE), physical(rig, 2 * PAGE));
        let page = |index: usize| start.wrapping_byte_add(index * PAGE);
        ok!(urVirtualMemMap(context, start, 2 * PAGE, memory, 0, READ_WRITE));
        for size in [0, PAGE - 1] {
            fails!(
                ERROR_INVALID_SIZE,
                urPhysicalMemCreate(context, rig.gpu.device, size, null(), &mut null_mut())
            );
        }
        let calls = soft_gpu::calls_during(|| {
            fails!(
                ERROR_INVALID_VALUE,
                urVirtualMemMap(context, page(1), PAGE, memory, 0, READ_WRITE)
            );
            fails!(
                ERROR_INVALID_VALUE,
                urVirtualMemMap(context, page(3), 2 * PAGE, memory, 0, READ_WRITE)
            );
            fails!(
                ERROR_INVALID_SIZE,
                urVirtualMemMap(context, page(2), 2 * PAGE, memory, PAGE, READ_WRITE)
            );
            fails!(
                ERROR_INVALID_ENUMERATION,
                urVirtualMemMap(context, page(2), PAGE, memory, 0, 8)
            );
            fails!(ERROR_INVALID_VALUE, urVirtualMemUnmap(context, page(1), PAGE));
            fails!(ERROR_INVALID_SIZE, urVirtualMemUnmap(context, start, usize::MAX));
            fails!(ERROR_INVALID_VALUE, urVirtualMemSetAccess(context, start, 5 * PAGE, READ_ONLY));
            fails!(ERROR_INVALID_VALUE, urVirtualMemFree(context, start, 2 * PAGE));
        });
        assert_eq!(calls, 0);
    });
}

#[test]
fn a_contexts_release_frees_what_it_still_maps() {
    with_rig(&[], |rig| {
        let context = get!(urContextCreate(1, &rig.gpu.device, null()));
        let start = get!(urVirtualMemReserve(context, null(), PAGE));
        let memory = get!(urPhysicalMemCreate(context, rig.gpu.device, PAGE, null()));
        ok!(urVirtualMemMap(context, start, PAGE, memory, 0, READ_WRITE));
        ok!(urPhysicalMemRelease(memory));
        ok!(urContextRelease(context));
        assert_eq!(["reservation", "physical memory"].map(soft_gpu::live), [0, 0]);
    });
}
