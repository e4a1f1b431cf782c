//! Allocation in a queue's order, and the limits and statistics of pools.

use std::ffi::c_void;
use std::ptr::{null, null_mut};

use ur_l0_sys::ur::{ur_usm_pool_info_t as Info, *};

use crate::common::rig::{Argument::*, *};
use crate::common::*;

const MIB: usize = 1 << 20;

fn allocate(queue: Queue, pool: ur_usm_pool_handle_t, size: usize) -> *mut c_void {
    let mut start = null_mut();
    ok!(urEnqueueUSMDeviceAllocExp(queue.0, pool, size, null(), 0, null(), &mut start, null_mut()));
    start
}

fn free(queue: Queue, start: *mut c_void) {
    ok!(urEnqueueUSMFreeExp(queue.0, null_mut(), start, 0, null(), null_mut()));
}

fn new_pool(rig: &Rig) -> ur_usm_pool_handle_t {
    get!(urUSMPoolCreateExp(rig.context, rig.gpu.device, &mut Default::default()))
}

fn figure(pool: ur_usm_pool_handle_t, name: Info) -> usize {
    let mut value = usize::MAX;
    ok!(urUSMPoolGetInfoExp(pool, name, (&raw mut value).cast(), null_mut()));
    value
}

fn set(pool: ur_usm_pool_handle_t, name: Info, mut value: usize) {
    ok!(urUSMPoolSetInfoExp(pool, name, (&raw mut value).cast(), 8));
}

#[test]
fn a_queue_reuses_what_it_freed_behind_the_free_and_no_other_queue_does() {
    on_each_queue(|rig, queue| {
        for size in [100, 9 * MIB] {
            let (kernel, gate, result) = (rig.kernel(c"add"), rig.gate(), rig.host(&[0]));
            let first = allocate(queue, null_mut(), size);
            let filled =
                get!(urEnqueueUSMFill(queue.0, first, 4, [5].as_ptr().cast(), 4, 1, &gate.event));
            ok!(urEnqueueUSMMemcpy(
                queue.0,
                false,
                result.start(),
                first,
                4,
                1,
                &rig.keep(filled),
                null_mut()
            ));
            free(queue, first);
            fails!(
                ERROR_INVALID_MEM_OBJECT,
                urEnqueueUSMFreeExp(queue.0, null_mut(), first, 0, null(), null_mut())
            );

            let other = rig.queue(IN_ORDER);
            assert_ne!(rig.owned(allocate(other, null_mut(), size)), first);
            other.finish();
            let (mut second, mut ready) = (null_mut(), null_mut());
            ok!(urEnqueueUSMDeviceAllocExp(
                queue.0,
                null_mut(),
                size,
                null(),
                1,
                &gate.event,
                &mut second,
                &mut ready
            ));
            assert_eq!(rig.owned(second), first);
            rig.keep(queue.launch(kernel, 1, &[Pointer(second), Int(1)], &[rig.keep(ready)]));
            gate.open();
            assert_eq!((queue.read::<i32>(second, 1), result.read()), (vec![6], vec![5]));
        }
    });
}

#[test]
fn a_pool_counts_its_memory_and_is_trimmed() {
    with_rig(&[], |rig| {
        let (pool, queue) = (new_pool(rig), rig.queue(IN_ORDER));
        let names = [
            Info::USED_CURRENT_EXP,
            Info::USED_HIGH_EXP,
            Info::RESERVED_CURRENT_EXP,
            Info::RESERVED_HIGH_EXP,
        ];
        let figures = || names.map(|name| figure(pool, name) / MIB);
        let blocks = [0; 3].map(|_| allocate(queue, pool, MIB));
        assert_eq!(figures(), [3, 3, 3, 3]);
        blocks.into_iter().for_each(|block| free(queue, block));
        queue.finish();
        assert_eq!(figures(), [0, 3, 3, 3]);
        ok!(urUSMPoolTrimToExp(rig.context, rig.gpu.device, pool, MIB));
        set(pool, Info::USED_HIGH_EXP, 0);
        assert_eq!((figures(), soft_gpu::live("allocation")), ([0, 0, 1, 3], 1));
        ok!(urUSMPoolDestroyExp(rig.context, rig.gpu.device, pool));
        assert_eq!(soft_gpu::live("allocation"), 0);
    });
}

#[test]
fn a_pools_threshold_and_maximum_size_hold() {
    with_rig(&[], |rig| {
        let (pool, queue) = (new_pool(rig), rig.queue(IN_ORDER));
        for (threshold, kept) in [(0, 0), (100 * MIB, 16 * MIB)] {
            set(pool, Info::RELEASE_THRESHOLD_EXP, threshold);
            free(queue, allocate(queue, pool, 16 * MIB));
            queue.finish();
            assert_eq!(figure(pool, Info::RESERVED_CURRENT_EXP), kept);
        }
        set(pool, Info::MAXIMUM_SIZE_EXP, 1000);
        rig.owned(allocate(queue, pool, 600));
        fails!(
            ERROR_OUT_OF_DEVICE_MEMORY,
            urUSMDeviceAlloc(rig.context, rig.gpu.device, null(), pool, 600, &mut null_mut())
        );
        ok!(urUSMPoolDestroyExp(rig.context, rig.gpu.device, pool));
    });
}

#[test]
fn a_devices_pool_is_replaced_until_that_is_destroyed() {
    with_rig(&[], |rig| {
        let (context, device, queue) = (rig.context, rig.gpu.device, rig.queue(IN_ORDER));
        let (default, pool) =
            (get!(urUSMPoolGetDefaultDevicePoolExp(context, device)), new_pool(rig));
        ok!(urUSMPoolSetDevicePoolExp(context, device, pool));
        rig.owned(allocate(queue, null_mut(), 10));
        assert_eq!([pool, default].map(|pool| figure(pool, Info::USED_CURRENT_EXP)), [10, 0]);
        ok!(urUSMPoolDestroyExp(context, device, pool));
        fails!(ERROR_INVALID_VALUE, urUSMPoolDestroyExp(context, device, default));
        assert_eq!(default, get!(urUSMPoolGetDevicePoolExp(context, device)));
    });
}

#[test]
fn a_finish_releases_freed_memory_though_the_native_handle_was_taken() {
    with_rig(&[], |rig| {
        let queue = rig.queue(IN_ORDER);
        ok!(urQueueGetNativeHandle(queue.0, null_mut(), &mut 0));
        free(queue, allocate(queue, null_mut(), 16 * MIB));
        queue.finish();
        assert_eq!(soft_gpu::live("allocation"), 0);
    });
}

#[test]
fn a_free_comes_after_what_the_program_has_appended_to_the_queues_list() {
    with_rig(&[], |rig| {
        let (queue, other, gate) = (rig.queue(IN_ORDER), rig.queue(IN_ORDER), rig.gate());
        let start = allocate(queue, null_mut(), 64);
        let list: usize = get!(urQueueGetNativeHandle(queue.0, null_mut()));
        let (one, mut wait) = ([1_u8].as_ptr().cast(), gate.native);
        ze!(zeCommandListAppendMemoryFill(list as _, start, one, 1, 64, null_mut(), 1, &mut wait));
        free(queue, start);
        let next = allocate(other, null_mut(), 64);
        gate.open();
        assert_ne!(next, start);
        free(other, next);
        [queue, other].into_iter().for_each(Queue::finish);
    });
}

#[test]
fn a_raised_threshold_holds_for_sizes_that_the_pool_has_seen() {
    with_rig(&[], |rig| {
        let (pool, queue) = (new_pool(rig), rig.queue(IN_ORDER));
        let blocks = [0; 8].map(|_| allocate(queue, pool, MIB));
        set(pool, Info::RELEASE_THRESHOLD_EXP, 100 * MIB);
        blocks.into_iter().for_each(|block| free(queue, block));
        queue.finish();
        assert_eq!(figure(pool, Info::RESERVED_CURRENT_EXP), 8 * MIB);
        ok!(urUSMPoolDestroyExp(rig.context, rig.gpu.device, pool));
    });
}

#[test]
fn the_limits_of_a_sycl_memory_pool_are_its_maximum_size_and_threshold() {
    with_rig(&[], |rig| {
        let limits = ur_usm_pool_limits_desc_t {
            stype: ur_structure_type_t::USM_POOL_LIMITS_DESC,
            pNext: null(),
            maxPoolableSize: 50 * MIB,
            minDriverAllocSize: 20 * MIB,
        };
        let mut description = ur_usm_pool_desc_t {
            pNext: (&raw const limits).cast(),
            flags: UR_USM_POOL_FLAG_USE_NATIVE_MEMORY_POOL_EXP,
            ..Default::default()
        };
        let pool = get!(urUSMPoolCreateExp(rig.context, rig.gpu.device, &mut description));
        rig.owned(allocate(rig.queue(IN_ORDER), pool, 10));
        let names =
            [Info::MAXIMUM_SIZE_EXP, Info::RELEASE_THRESHOLD_EXP, Info::RESERVED_CURRENT_EXP];
        assert_eq!(names.map(|name| figure(pool, name)), [50 * MIB, 20 * MIB, 64 << 10]);
        ok!(urUSMPoolDestroyExp(rig.context, rig.gpu.device, pool));
    });
}

#[test]
fn other_queues_get_freed_memory_once_its_queue_is_past_the_free() {
    on_each_queue(|rig, queue| {
        let (gate, other) = (rig.gate(), rig.queue(IN_ORDER));
        let first = allocate(queue, null_mut(), MIB);
        let filled =
            get!(urEnqueueUSMFill(queue.0, first, 4, [5].as_ptr().cast(), 4, 1, &gate.event));
        free(queue, first);
        assert_ne!(rig.owned(allocate(other, null_mut(), MIB)), first);
        gate.open();
        ok!(urEventWait(1, &rig.keep(filled)));
        ok!(urQueueFlush(queue.0));
        let comes_back = || {
            let_work_run();
            rig.owned(allocate(other, null_mut(), MIB)) == first
        };
        assert!((0..100).any(|_| comes_back()));
    });
}

#[test]
fn all_that_a_queue_is_past_comes_back_though_it_never_runs_dry() {
    with_rig(&[], |rig| {
        let (queue, other, gates) =
            (rig.queue(IN_ORDER), rig.queue(IN_ORDER), [rig.gate(), rig.gate()]);
        let behind = |gate: &Gate| rig.keep(get!(urEnqueueEventsWait(queue.0, 1, &gate.event)));
        behind(&gates[0]);
        [0; 8]
            .map(|_| allocate(other, null_mut(), 9 * MIB))
            .into_iter()
            .for_each(|it| free(queue, it));
        rig.owned(allocate(other, null_mut(), 9 * MIB));
        let past = rig.keep(get!(urEnqueueEventsWait(queue.0, 0, null())));
        behind(&gates[1]);
        gates[0].open();
        ok!(urEventWait(1, &past));
        rig.owned(allocate(other, null_mut(), 9 * MIB));
        let live = soft_gpu::live("allocation");
        gates[1].open();
        assert_eq!(live, 2);
    });
}

#[test]
fn threads_cant_pass_a_pools_maximum_size_together() {
    with_rig(&[], |rig| {
        let (context, device) = (rig.context as usize, rig.gpu.device as usize);
        for _ in 0..50 {
            let (pool, start) = (new_pool(rig) as usize, std::sync::Barrier::new(4));
            set(pool as _, Info::MAXIMUM_SIZE_EXP, 40 * MIB);
            let allocate = || {
                let mut memory = null_mut();
                start.wait();
                ur!(urUSMDeviceAlloc(
                    context as _,
                    device as _,
                    null(),
                    pool as _,
                    32 * MIB,
                    &mut memory
                ));
                memory as usize
            };
            let given = std::thread::scope(|scope| {
                [(); 4].map(|()| scope.spawn(allocate)).map(|thread| thread.join().unwrap())
            });
            assert_eq!(figure(pool as _, Info::USED_HIGH_EXP), 32 * MIB);
            ok!(urUSMFree(rig.context, given.into_iter().max().unwrap() as _));
            ok!(urUSMPoolRelease(pool as _));
        }
    });
}

#[test]
fn a_pool_that_outlives_its_context_names_none() {
    on_gpu(&[], |gpu| {
        let rig = Rig::new(gpu);
        let pool = new_pool(&rig);
        assert_eq!(figure(pool, Info::CONTEXT), rig.context as usize);
        drop(rig);
        assert_eq!(figure(pool, Info::CONTEXT), 0);
        ok!(urUSMPoolRelease(pool));
    });
}
