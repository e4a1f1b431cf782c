//! Wait lists that the adapter shortens, and waits that sleep.

use std::ptr::{null, null_mut};

use ur_l0_sys::ur::*;

use crate::common::rig::{Argument::*, *};
use crate::common::*;

fn marker(queue: ur_queue_handle_t, waits: &[ur_event_handle_t]) -> ur_event_handle_t {
    get!(urEnqueueEventsWait(queue, waits.len() as u32, wait_list(waits)))
}

fn assert_held_back(rig: &Rig, gate: Gate, waits: &[ur_event_handle_t]) {
    let end = rig.keep(marker(rig.queue(IN_ORDER).0, waits));
    is_complete(end);
    let_work_run();
    let was_complete = is_complete(end);
    gate.open();
    ok!(urEventWait(1, &end));
    assert!(!was_complete);
}

#[test]
fn the_latest_event_of_a_queue_counts_wherever_it_stands_in_the_list() {
    on_each_submit_mode(|rig| {
        for position in 0..=3 {
            let (gate, queue) = (rig.gate(), rig.queue(IN_ORDER));
            let mut waits: Vec<_> = (0..3).map(|_| rig.keep(marker(queue.0, &[]))).collect();
            waits.insert(position, rig.keep(marker(queue.0, &[gate.event])));
            assert_held_back(rig, gate, &waits);
        }
    });
}

/// More queues than the adapter tells apart, one of them with an open batch.
#[test]
fn a_warm_launch_waits_for_each_of_many_queues() {
    const QUEUES: usize = 11;
    on_each_submit_mode(|rig| {
        let (kernel, data, waiter) = (rig.kernel(c"add"), rig.host(&[0]), rig.queue(IN_ORDER));
        let arguments = [Pointer(data.start()), Int(1)];
        waiter.run(kernel, 1, &arguments);
        let flags = |index| if index == 0 { crate::batches::BATCHED } else { IN_ORDER };
        let queues: [_; QUEUES] = std::array::from_fn(|index| rig.queue(flags(index)));
        for late in 0..QUEUES {
            let (gate, among) = (rig.gate(), &queues[late.min(1)..]);
            let mut waits = vec![rig.keep(marker(queues[late].0, &[]))];
            ok!(urEnqueueEventsWait(queues[late].0, 1, &gate.event, null_mut()));
            waits.extend(among.iter().map(|queue| rig.keep(marker(queue.0, &[]))));
            waits.rotate_left(late / 2);
            assert_held_back(rig, gate, &[rig.keep(waiter.launch(kernel, 1, &arguments, &waits))]);
        }
        assert_eq!(data.read(), [1 + QUEUES as i32]);
    });
}

#[test]
fn a_later_event_of_another_stream_does_not_stand_in() {
    with_rig(&[], |rig| {
        let (gate, queue) = (rig.gate(), rig.queue(OUT_OF_ORDER));
        let (kernel, data) = (rig.kernel(c"add"), rig.host(&[0]));
        let launch = |waits: &[_]| {
            rig.keep(queue.launch(kernel, 1, &[Pointer(data.start()), Int(1)], waits))
        };
        let (gated, first) = (launch(&[gate.event]), launch(&[]));
        assert_held_back(rig, gate, &[gated, launch(&[launch(&[first])])]);
    });
}

#[test]
#[cfg_attr(sanitized, ignore = "a sanitizer holds freed memory back")]
fn nor_does_that_of_a_released_queue_at_the_same_address() {
    with_rig(&[], |rig| {
        let gate = rig.gate();
        let create = || get!(urQueueCreate(rig.context, rig.gpu.device, null()));
        let reuse = |_| {
            let old = create();
            (0..10).for_each(|_| ok!(urEventRelease(marker(old, &[]))));
            let stale = rig.keep(marker(old, &[]));
            ok!(urQueueRelease(old));
            Some((rig.queue(IN_ORDER).0, stale)).filter(|(new, _)| *new == old)
        };
        let (new, stale) = (0..50).find_map(reuse).expect("no address was reused");
        assert_held_back(rig, gate, &[stale, rig.keep(marker(new, &[gate.event]))]);
    });
}

#[test]
fn a_sleeping_wait_asks_again_and_again_and_a_plain_one_once() {
    const WAIT: &str = "zeEventHostSynchronize";
    for (setting, asks) in [(" On ", 20), ("0", 1)] {
        with_rig(&[("UR_L0_RS_SLEEPING_WAITS", setting)], |rig| {
            let (gate, queue, data) = (rig.gate(), rig.queue(IN_ORDER), rig.host(&[0, 7]));
            let (to, from) = (data.start(), data.0.wrapping_add(1).cast());
            ok!(urEnqueueUSMMemcpy(queue.0, false, to, from, 4, 1, &gate.event, null_mut()));
            let gate = &gate;
            std::thread::scope(|scope| {
                scope.spawn(move || {
                    while soft_gpu::calls(WAIT) < asks {
                        let_work_run();
                    }
                    let_work_run();
                    gate.open();
                });
                queue.finish();
            });
            assert_eq!((data.read()[0], soft_gpu::calls(WAIT) > 1), (7, asks > 1));
        });
    }
}
