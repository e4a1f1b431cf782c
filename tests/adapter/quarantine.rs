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
fn a_host_that_is_far_ahead_waits_once_for_each_lot() {
    with_rig(&[("UR_L0_RS_SLEEPING_WAITS", "1")], |rig| {
        let (gate, queue) = (rig.gate(), rig.queue(IN_ORDER));
        let polls_of_a_lot = |_| {
            let before = soft_gpu::calls("zeEventHostSynchronize");
            (0..4).for_each(|_| _ = use_and_free(rig, queue, 4 * MIB, &[gate.event]));
            soft_gpu::calls("zeEventHostSynchronize") - before
        };
        // A wait that sleeps polls again and again.
        let polls = [0; 4].map(polls_of_a_lot);
        gate.open();
        assert!(matches!(polls, [0, (2..), 1, 1]), "{polls:?}");
    });
}
