//! Bursts of launches, which a default queue gathers into batches.

use std::ptr::null;

use testkit::xe::{self, Hold, Kind, Recording};

use super::{PROFILED, again, needs_l3_flush};
use crate::common::rig::{Argument::*, *};
use crate::gathering::LEAD;
use crate::progress::blockers::{fill, wait};
use crate::progress::watchdog;

on_real_driver! {
    a_burst_runs_in_order_and_its_events_tell_the_truth a_burst_starts_with_no_further_call
    a_wait_for_a_gathered_launch_waits_for_no_later_one
}

/// Runs `body` in a process where every burst counts as dense.
fn gathering(body: impl FnOnce()) {
    match std::env::var_os(NO_BATCH_TIMER.0) {
        Some(_) => body(),
        None => drop(again(&[NO_BATCH_TIMER])),
    }
}

fn a_burst_runs_in_order_and_its_events_tell_the_truth(rig: &Rig) {
    const COUNT: usize = 120;
    gathering(|| {
        let kernel = rig.kernel(c"add");
        let arguments = [Pointer(rig.host(&[0; 2 * COUNT]).start()), Int(1)];
        xe::delay_at_random(1);
        for flags in [IN_ORDER, OUT_OF_ORDER, PROFILED] {
            let queues = [flags; 2].map(|flags| rig.queue(flags));
            // The second round reuses the first one's lists and events.
            for _ in 0..2 {
                let (recording, mut events) = (Recording::start(), Vec::new());
                for size in 1..=COUNT {
                    let waits = Vec::from_iter(events.last().copied());
                    events.push(queues[size / 61].launch(kernel, size, &arguments, &waits));
                }
                for size in [LEAD + 5, 60, 61 + LEAD + 20, COUNT] {
                    wait(events[size - 1]);
                    let launch = recording.kernel(size);
                    assert!(
                        launch.has_ended() && (launch.is_flushed || !needs_l3_flush()),
                        "{size}"
                    );
                }
                for size in 1..COUNT {
                    let [first, next] = [size, size + 1].map(|size| recording.kernel(size));
                    assert!(first.end <= next.start, "{size}");
                }
                events.into_iter().for_each(|event| ok!(urEventRelease(event)));
                queues.into_iter().for_each(Queue::finish);
            }
        }
    });
}

fn a_burst_starts_with_no_further_call(rig: &Rig) {
    let (kernel, queue) = (rig.kernel(c"add"), rig.queue(IN_ORDER));
    let arguments = [Pointer(rig.host(&[0]).start()), Int(1)];
    let before = xe::count(Kind::Kernel);
    queue.run(kernel, 1, &arguments);
    // Each tile counts a launch.
    let tiles = xe::count(Kind::Kernel) - before;
    for count in [1, 50, 1000, 5000] {
        let goal = xe::count(Kind::Kernel) + count * tiles;
        (0..count).for_each(|_| ok!(urEventRelease(queue.launch(kernel, 1, &arguments, &[]))));
        watchdog::until(format_args!("{count} launches"), || xe::count(Kind::Kernel) == goal);
    }
}

fn a_wait_for_a_gathered_launch_waits_for_no_later_one(rig: &Rig) {
    gathering(|| {
        let (kernel, queue, flag) = (rig.kernel(c"add"), rig.queue(IN_ORDER), rig.host(&[0]));
        let (arguments, hold) = ([Pointer(rig.host(&[0; 5]).start()), Int(1)], Hold::new(5));
        let launch = |size| rig.keep(queue.launch(kernel, size, &arguments, &[]));
        let earlier = Vec::from_iter((0..LEAD + 3).map(|_| launch(1)));
        let (held, later) = (launch(5), launch(1));
        watchdog::step("the wait");
        wait(earlier[LEAD + 2]);
        let filled = rig.keep(fill(queue, flag.start(), &[]));
        let marker = rig.keep(get!(urEnqueueEventsWait(queue.0, 0, null())));
        let_work_run();
        assert!(![held, later, filled, marker].into_iter().any(is_complete));
        assert!(!queue.is_empty() && flag.read() == [0]);
        drop(hold);
        queue.finish();
        assert_eq!(flag.read(), [1]);
    });
}
