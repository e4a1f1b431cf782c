//! A finish beside other threads, and what a queue learns from the program's own waits.

use std::ptr::{null, null_mut};
use std::thread;

use ur_l0_sys::ur::*;
use ur_l0_sys::ze::ze_result_t;

use crate::common::rig::{Argument::*, *};
use crate::common::*;

const SYNCHRONIZE: &str = "zeCommandListHostSynchronize";

fn until_a_list_is_awaited() {
    while soft_gpu::calls(SYNCHRONIZE) == 0 {
        let_work_run();
    }
}

#[test]
fn threads_that_finish_together_make_one_driver_call() {
    with_rig(&[], |rig| {
        let (gate, queue) = (rig.gate(), &rig.queue(IN_ORDER));
        ok!(urEnqueueEventsWait(queue.0, 1, &gate.event, null_mut()));
        thread::scope(|scope| {
            (0..4).for_each(|_| drop(scope.spawn(|| queue.finish())));
            until_a_list_is_awaited();
            let_work_run();
            gate.open();
        });
        assert_eq!([SYNCHRONIZE, "zeCommandListAppendBarrier"].map(soft_gpu::calls), [1, 0]);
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
fn nor_do_they_run_early_if_the_finish_runs_out_of_memory() {
    with_rig(&[("UR_L0_RS_SLEEPING_WAITS", "1")], |rig| {
        let (gate, queue) = (rig.gate(), &rig.queue(IN_ORDER));
        ok!(urEnqueueEventsWait(queue.0, 1, &gate.event, null_mut()));
        thread::scope(|scope| {
            scope.spawn(|| queue.finish());
            until_a_list_is_awaited();
            let later = rig.keep(get!(urEnqueueEventsWait(queue.0, 0, null())));
            let shortage = ze_result_t::ERROR_OUT_OF_HOST_MEMORY;
            (1..100).for_each(|nth| soft_gpu::inject(SYNCHRONIZE, nth, shortage));
            while soft_gpu::calls("zeEventHostSynchronize") == 0 {
                let_work_run();
            }
            soft_gpu::inject(SYNCHRONIZE, 0, shortage);
            assert!(!is_complete(later));
            gate.open();
            ok!(urEventWait(1, &later));
        });
    });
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
