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
fn each_change_waits_for_the_commands_before_it_and_keeps_the_contents() {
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
            fails!(ERROR_INVALID_VALUE, urVirtualMemSetAccess(context, start, PAGE, READ_ONLY));
            fails!(ERROR_INVALID_VALUE, urVirtualMemSetAccess(context, page(2), PAGE, READ_ONLY));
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
