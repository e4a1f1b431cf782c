//! An event of the driver's remembers the last immediate list that signalled it.

use super::*;

#[test]
fn a_recycled_event_of_a_batch_is_waited_for() {
    with_rig(&[], |rig| {
        let (gate, data) = (rig.gate(), rig.host(&[0]));
        let (launch, immediate) = (launcher(rig, data), rig.queue(IN_ORDER));
        let batched = rig.queue(UR_QUEUE_FLAG_SUBMISSION_BATCHED);
        let spent = Vec::from_iter((0..8).map(|_| launch(immediate, 0, &[])));
        immediate.finish();
        spent.into_iter().for_each(|event| ok!(urEventRelease(event)));

        let event = rig.keep(launch(batched, 1, &[gate.event]));
        rig.keep(launch(immediate, 2, &[event]));
        let_work_run();
        gate.open();
        [immediate, batched].into_iter().for_each(Queue::finish);
        assert_eq!(data.read(), [12]);
    });
}

/// Runs a kernel on each of `count` new queues, releases those, and then uses the events, as the
/// program's and once more as recycled ones.
fn use_events_of_released_queues(count: usize, before_release: impl Fn(Queue)) {
    for preset in ["bmg", "dg2"] {
        with_rig(&[("SOFT_GPU_PRESET", preset)], |rig| {
            let (launch, properties) = (launcher(rig, rig.host(&[0])), queue_properties(IN_ORDER));
            for waits in [true, false] {
                let create =
                    |_| Queue(get!(urQueueCreate(rig.context, rig.gpu.device, &properties)));
                let queues = Vec::from_iter((0..count).map(create));
                let events = Vec::from_iter(queues.iter().map(|&queue| launch(queue, 0, &[])));
                for queue in queues {
                    before_release(queue);
                    queue.finish();
                    ok!(urQueueRelease(queue.0));
                }
                for event in events {
                    if waits {
                        ok!(urEventWait(1, &event));
                    }
                    ok!(urEventRelease(event));
                }
            }
            let queue = rig.queue(IN_ORDER);
            let recycled = Vec::from_iter((0..2 * count).map(|_| rig.keep(launch(queue, 0, &[]))));
            queue.finish();
            assert!(recycled.into_iter().all(is_complete));
            assert_eq!(soft_gpu::breaches(), 0);
        });
    }
}

#[test]
fn events_outlive_more_queues_than_a_context_keeps_lists_for() {
    use_events_of_released_queues(40, |_| {});
}

#[test]
fn events_outlive_a_queue_whose_list_was_exposed() {
    use_events_of_released_queues(1, |queue| {
        let _: usize = get!(urQueueGetNativeHandle(queue.0, std::ptr::null_mut()));
    });
}
