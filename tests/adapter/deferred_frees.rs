//! Pooled memory that is freed while queues are at work.

use std::collections::BTreeSet;
use std::ffi::c_void;
use std::ptr::{null, null_mut};

use ur_l0_sys::ur::*;

use crate::common::rig::*;
use crate::common::*;

const MIB: usize = 1 << 20;

/// Fills new memory behind `waits`, and frees it at once.
fn use_and_free(rig: &Rig, queue: Queue, size: usize, waits: &[ur_event_handle_t]) -> *mut c_void {
    let start = get!(urUSMDeviceAlloc(rig.context, rig.gpu.device, null(), null_mut(), size));
    let (one, count) = ([1u8].as_ptr().cast(), waits.len() as u32);
    ok!(urEnqueueUSMFill(queue.0, start, 1, one, 1, count, wait_list(waits), null_mut()));
    ok!(urUSMFree(rig.context, start));
    start
}

#[test]
fn no_amount_of_it_is_reused_under_its_commands_or_makes_the_host_wait_for_good() {
    on_each_queue(|rig, queue| {
        let gate = rig.gate();
        for (size, count) in [(1000, 800), (2 * MIB, 30)] {
            let used = (0..count).map(|_| use_and_free(rig, queue, size, &[gate.event]));
            assert_eq!(used.collect::<BTreeSet<_>>().len(), count);
        }
        gate.open();
    });
}

#[test]
fn a_queue_that_never_runs_dry_gets_it_back_and_the_heap_stops_growing() {
    with_rig(&[], |rig| {
        let queue = rig.queue(IN_ORDER);
        // Each round frees 16 MiB, and lets the work of the one before run.
        let mut gate = rig.gate();
        let mut round = |size| {
            let (before, next) = (soft_gpu::calls("zeMemAllocDevice"), rig.gate());
            let done = rig.keep(get!(urEnqueueEventsWait(queue.0, 0, null())));
            std::mem::replace(&mut gate, next).open();
            ok!(urEventWait(1, &done));
            (0..16 * MIB / size).for_each(|_| _ = use_and_free(rig, queue, size, &[next.event]));
            soft_gpu::calls("zeMemAllocDevice") - before
        };
        // The reserve of one size makes way for that of the next.
        for size in [MIB, 2 * MIB, 4 * MIB, MIB / 2, MIB] {
            let grown: Vec<_> = (0..8).map(|_| round(size)).collect();
            assert_eq!(grown[4..], [0; 4], "{size}: {grown:?}");
        }
        gate.open();
    });
}

#[test]
fn a_host_that_is_far_ahead_of_a_blocked_queue_waits_only_once() {
    with_rig(&[], |rig| {
        let (gate, queue) = (rig.gate(), rig.queue(IN_ORDER));
        let waits_of_a_round = |_| {
            let before = soft_gpu::calls("zeEventHostSynchronize");
            (0..4).for_each(|_| _ = use_and_free(rig, queue, 4 * MIB, &[gate.event]));
            soft_gpu::calls("zeEventHostSynchronize") - before
        };
        let waits = [0; 4].map(waits_of_a_round);
        gate.open();
        assert!(matches!(waits, [_, 0, 0, 0]), "{waits:?}");
    });
}

/// Frees this many chunks under a pending command, and then has the heap reclaim them.
fn leave_empty_slabs(rig: &Rig, queue: Queue, count: usize) {
    let gate = rig.gate();
    (0..count).for_each(|_| _ = use_and_free(rig, queue, MIB, &[gate.event]));
    gate.open();
    queue.finish();
    // Finds no free chunk of its size.
    rig.device_memory(8);
}

#[test]
fn a_capacity_that_the_user_gives_holds() {
    for (limits, capacity) in [("", None), (";;device:,2", Some(2))] {
        with_rig(&[("UR_L0_USM_ALLOCATOR", limits)], |rig| {
            leave_empty_slabs(rig, rig.queue(IN_ORDER), 30);
            // One slab is that of the last allocation.
            let (made, kept) = (soft_gpu::calls("zeMemAllocDevice"), soft_gpu::live("allocation"));
            assert_eq!([made - 1, kept - 1], [30, capacity.unwrap_or(16)], "{limits}");
        });
    }
}

#[test]
fn empty_slabs_of_one_size_make_way_for_those_of_another() {
    with_rig(&[], |rig| {
        leave_empty_slabs(rig, rig.queue(IN_ORDER), 60);
        let round = |_| {
            let allocate = |size| -> *mut c_void {
                get!(urUSMDeviceAlloc(rig.context, rig.gpu.device, null(), null_mut(), size))
            };
            soft_gpu::calls_during(|| {
                let all = [[2 * MIB; 2], [4 * MIB; 2]].concat().into_iter().map(allocate);
                Vec::from_iter(all).into_iter().for_each(|it| ok!(urUSMFree(rig.context, it)));
            })
        };
        assert_eq!([0; 4].map(round)[2..], [0; 2]);
    });
}

#[test]
fn it_comes_back_though_the_queue_is_never_known_to_be_idle() {
    with_rig(&[], |rig| {
        let (gate, queue) = (rig.gate(), rig.queue(IN_ORDER));
        let _: usize = get!(urQueueGetNativeHandle(queue.0, null_mut()));
        let freed = [0; 4].map(|_| use_and_free(rig, queue, 4 * MIB, &[gate.event]));
        gate.open();
        queue.finish();
        assert!(freed.contains(&rig.device_memory(4 * MIB)));
    });
}

#[test]
fn a_finish_beside_a_busy_queue_gives_the_slabs_back() {
    with_rig(&[("UR_L0_USM_ALLOCATOR", ";;device:,0")], |rig| {
        let (gates, [queue, other]) =
            ([rig.gate(), rig.gate()], [IN_ORDER; 2].map(|it| rig.queue(it)));
        (0..4).for_each(|_| _ = use_and_free(rig, queue, 4 * MIB, &[gates[0].event]));
        ok!(urEnqueueEventsWait(other.0, 1, &gates[1].event, null_mut()));
        gates[0].open();
        queue.finish();
        assert_eq!(soft_gpu::live("allocation"), 0);
        gates[1].open();
    });
}

#[test]
fn maps_that_no_finish_follows_do_not_pile_up() {
    with_rig(&[], |rig| {
        let (Queue(queue), buffer) = (rig.queue(IN_ORDER), rig.buffer(&vec![0u8; 8 * MIB]));
        let (flags, none, before) = (UR_MAP_FLAG_WRITE, null(), soft_gpu::live("allocation"));
        let cycle = |_| {
            let (size, no_event) = (8 * MIB, null_mut());
            let mapped: *mut c_void =
                get!(urEnqueueMemBufferMap(queue, buffer, true, flags, 0, size, 0, none, no_event));
            ok!(urEnqueueMemUnmap(queue, buffer, mapped, 0, none, no_event));
            soft_gpu::live("allocation") - before
        };
        let most = (0..40).map(cycle).max();
        assert!(most <= Some(8), "{most:?}");
    });
}
