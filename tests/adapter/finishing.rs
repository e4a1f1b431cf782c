//! A finish beside other threads, and what a queue learns from the program's own waits.

use std::ptr::{null, null_mut};
use std::thread;

use ur_l0_sys::ur::*;

use crate::common::rig::{Argument::*, *};
use crate::common::*;

const SYNCHRONIZE: &str = "zeCommandListHostSynchronize";
const BARRIER: &str = "zeCommandListAppendBarrier";
const AWAIT_EVENT: &str = "zeEventHostSynchronize";

fn until_a_list_is_awaited() {
    while soft_gpu::calls(SYNCHRONIZE) == 0 {
        let_work_run();
    }
}

#[test]
fn threads_may_finish_together() {
    on_each_queue(|rig, queue| {
        let gate = rig.gate();
        let last = rig.keep(get!(urEnqueueEventsWait(queue.0, 1, &gate.event))) as usize;
        let finish = || {
            queue.finish();
            assert!(is_complete(last as _));
        };
        thread::scope(|scope| {
            (0..4).for_each(|_| drop(scope.spawn(finish)));
            let_work_run();
            gate.open();
        });
    });
}

#[test]
fn a_finish_takes_one_driver_call_or_if_it_lasts_four() {
    with_rig(&[], |rig| {
        let (gate, queue) = (rig.gate(), &rig.queue(IN_ORDER));
        let counts = || [SYNCHRONIZE, BARRIER, AWAIT_EVENT].map(soft_gpu::calls);
        ok!(urEventWait(1, &rig.keep(get!(urEnqueueEventsWait(queue.0, 0, null())))));
        assert_eq!(soft_gpu::calls_during(|| queue.finish()), 1);

        ok!(urEnqueueEventsWait(queue.0, 1, &gate.event, null_mut()));
        let before = counts();
        thread::scope(|scope| {
            scope.spawn(|| queue.finish());
            while soft_gpu::calls(AWAIT_EVENT) == before[2] {
                let_work_run();
            }
            gate.open();
        });
        assert_eq!(counts(), [before[0] + 2, before[1] + 1, before[2] + 1]);
    });
}

#[test]
fn commands_beside_a_finish_keep_their_order_and_do_not_hold_it_up() {
    for flags in [IN_ORDER, UR_QUEUE_FLAG_SUBMISSION_BATCHED] {
        with_rig(&[("SOFT_GPU_SEED", "1")], |rig| {
            let (gates, queue) = ([rig.gate(), rig.gate()], &rig.queue(flags));
            let (kernel, number) = (rig.kernel(c"shift_in"), rig.host(&[0]));
            let push = |digit, waits: &[_]| {
                let event = queue.launch(kernel, 1, &[Pointer(number.start()), Int(digit)], waits);
                ok!(urQueueFlush(queue.0));
                rig.keep(event)
            };
            push(1, &[gates[0].event]);
            thread::scope(|scope| {
                scope.spawn(|| queue.finish());
                until_a_list_is_awaited();
                let second = push(2, &[]);
                push(3, &[gates[1].event]);
                let_work_run();
                assert!(!is_complete(second) && !queue.is_empty());
                gates[0].open();
                ok!(urEventWait(1, &second));
            });
            assert_eq!(number.read(), [12]);
            gates[1].open();
            queue.finish();
            assert_eq!(number.read(), [123]);
        });
    }
}

#[test]
fn the_wait_for_an_event_says_nothing_of_later_commands_or_other_lanes() {
    on_each_queue(|rig, queue| {
        let (gate, doomed) = (rig.gate(), rig.device_memory(4));
        let fill = |to, waits: &[_]| {
            let (one, count) = ([1].as_ptr().cast(), waits.len() as u32);
            rig.keep(get!(urEnqueueUSMFill(queue.0, to, 4, one, 4, count, wait_list(waits))))
        };
        let first = fill(doomed, &[]);
        ok!(urQueueFlush(queue.0));
        let freed = get!(urUSMDeviceAlloc(rig.context, rig.gpu.device, null(), null_mut(), 4));
        fill(freed, &[gate.event]);
        ok!(urEventWait(1, &first));
        ok!(urUSMFree(rig.context, freed));
        assert!(rig.device_memory(4) != freed && !queue.is_empty());
        gate.open();
    });
}

/// The driver prints kernels' output then.
#[test]
fn a_finish_synchronises_the_list_even_if_its_work_is_known_to_be_done() {
    with_rig(&[], |rig| {
        let queue = rig.queue(IN_ORDER);
        ok!(urEventWait(1, &rig.keep(get!(urEnqueueEventsWait(queue.0, 0, null())))));
        assert_eq!(soft_gpu::calls_during(|| assert!(queue.is_empty())), 0);
        (0..2).for_each(|_| queue.finish());
        assert_eq!(soft_gpu::calls(SYNCHRONIZE), 1);
    });
}
