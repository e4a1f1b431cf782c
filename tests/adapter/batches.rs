//! Batched queues, whose batches go to an immediate list or to a command queue.

use std::ptr::{null, null_mut};

use ur_l0_sys::ur::*;

use crate::common::rig::{Argument::*, *};
use crate::common::*;

pub const BATCHED: u32 = UR_QUEUE_FLAG_SUBMISSION_BATCHED;

/// The setting that chooses each way, and the call that submits a batch then.
pub const OUTLETS: [((&str, &str), &str); 2] = [
    (("UR_L0_USE_IMMEDIATE_COMMANDLISTS", "-1"), "zeCommandListImmediateAppendCommandListsExp"),
    (("UR_L0_USE_IMMEDIATE_COMMANDLISTS", "0"), "zeCommandQueueExecuteCommandLists"),
];

fn fill(queue: Queue, to: *mut std::ffi::c_void) -> ur_event_handle_t {
    get!(urEnqueueUSMFill(queue.0, to, 1, [1u8].as_ptr().cast(), 1, 0, null()))
}

#[test]
fn the_batch_size_holds_and_an_earlier_batchs_event_submits_no_other() {
    for (outlet, submit) in OUTLETS {
        with_rig(&[outlet, NO_BATCH_TIMER, ("UR_L0_BATCH_SIZE", "10")], |rig| {
            let (to, queue) = (rig.device_memory(1), rig.queue(BATCHED));
            // The first command finds the queue idle, and goes alone.
            rig.keep(fill(queue, to));
            let before = soft_gpu::calls(submit);
            let events: Vec<_> = (0..34).map(|_| rig.keep(fill(queue, to))).collect();
            ok!(urEventWait(30, events.as_ptr()));
            assert_eq!(soft_gpu::calls(submit), before + 3);
            ok!(urEventWait(1, &events[30]));
            assert_eq!(soft_gpu::calls(submit), before + 4);
        });
    }
}

#[test]
fn any_number_of_batches_may_wait_for_the_host() {
    for (outlet, _) in OUTLETS {
        with_rig(&[outlet, ("UR_L0_BATCH_SIZE", "1")], |rig| {
            let (gate, queue) = (rig.gate(), rig.queue(BATCHED));
            (0..270).for_each(|_| ok!(urEnqueueEventsWait(queue.0, 1, &gate.event, null_mut())));
            assert!(!queue.is_empty());
            gate.open();
            queue.finish();
            assert!(queue.is_empty());
        });
    }
}

#[test]
fn asking_for_the_command_queue_keeps_the_order_and_waits_for_nothing() {
    with_rig(&[("SOFT_GPU_SEED", "1"), ("UR_L0_BATCH_SIZE", "2")], |rig| {
        let (gate, queue) = (rig.gate(), rig.queue(BATCHED));
        let (kernel, number) = (rig.kernel(c"shift_in"), rig.host(&[0]));
        let push = |digit, waits: &[_]| {
            rig.keep(queue.launch(kernel, 1, &[Pointer(number.start()), Int(digit)], waits))
        };
        let early = [push(1, &[gate.event]), push(2, &[]), push(3, &[])];
        assert_eq!(soft_gpu::live("command queue"), 0);
        let handles =
            [0; 2].map(|_| -> usize { get!(urQueueGetNativeHandle(queue.0, null_mut())) });
        assert!(handles[0] == handles[1] && soft_gpu::live("command queue") == 1);

        let late = push(4, &[]);
        assert!(!is_complete(late) && !is_complete(early[2]));
        let_work_run();
        assert_eq!(number.read(), [0]);
        gate.open();
        queue.finish();
        assert_eq!(number.read(), [1234]);
        assert!(early.into_iter().all(is_complete));
    });
}

/// The software GPU reports one that Intel's driver would take for complete.
#[test]
fn a_marker_that_opens_a_batch_waits_for_the_earlier_ones() {
    with_rig(&[], |rig| {
        let (gate, queue) = (rig.gate(), rig.queue(BATCHED));
        ok!(urEnqueueEventsWait(queue.0, 1, &gate.event, null_mut()));
        let markers = || {
            ok!(urQueueFlush(queue.0));
            let marker = rig.keep(get!(urEnqueueEventsWait(queue.0, 0, null())));
            ok!(urQueueFlush(queue.0));
            [marker, rig.keep(get!(urEnqueueEventsWaitWithBarrier(queue.0, 0, null())))]
        };
        let before = markers();
        let _: usize = get!(urQueueGetNativeHandle(queue.0, null_mut()));
        let all = [before, markers()].concat();
        assert!(!all.iter().copied().any(is_complete));
        gate.open();
        ok!(urEventWait(4, all.as_ptr()));
    });
}
