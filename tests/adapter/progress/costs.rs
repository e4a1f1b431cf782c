//! No call makes more driver calls as commands, queues, buffers or callbacks pile up.

use std::ffi::c_void;
use std::ptr::{null, null_mut};
use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};

use ur_l0_sys::ur::*;

use super::blockers::*;
use super::objects::{Kind, Object};
use super::starting::{QUEUE_KINDS, switches_of_other_threads};
use super::{MACHINES, MIB, watchdog, without_stalling};
use crate::common::rig::*;
use crate::common::soft_gpu;

on_every_machine! {
    flushed_commands_pile_up_behind_a_blocked_one_without_a_wait
    costs_do_not_grow_with_pending_commands costs_do_not_grow_with_busy_queues
    costs_do_not_grow_with_deferred_releases callbacks_are_polled_by_queue_and_not_one_by_one
}

fn flushed_commands_pile_up_behind_a_blocked_one_without_a_wait(rig: &Rig) {
    let (queue, data) = (rig.queue(IN_ORDER), rig.device_memory(4));
    let blocked = Blocker::Fill.enqueue(rig, queue);
    let hundred = |_| {
        soft_gpu::calls_during(|| {
            for _ in 0..100 {
                fill_unobserved(queue, data, &[]);
                ok!(urQueueFlush(queue.0));
            }
        })
    };
    let calls = without_stalling("600 flushed commands", || [0; 6].map(hundred));
    assert!(calls[5] <= calls[0] + 100, "{calls:?}");
    blocked.end();
    queue.finish();
}

/// Compares the driver calls of everyday UR calls after `add` has run 15 times and 150 times.
/// `busy` is a blocked queue.
#[track_caller]
fn check_costs(rig: &Rig, busy: Queue, mut add: impl FnMut()) {
    const REPEATS: u64 = 6;
    let (idle, data) = (rig.queue(IN_ORDER), rig.device_memory(4));
    let life = |kind, size| Object::new(rig, idle, kind, size).used_on(idle).release();
    let calls: [(&str, &dyn Fn()); 8] = [
        ("an enqueue and a query", &|| assert!(!is_complete(rig.keep(fill(busy, data, &[]))))),
        ("a marker", &|| _ = rig.keep(get!(urEnqueueEventsWait(busy.0, 0, null())))),
        ("a query of the queue", &|| assert!(!busy.is_empty())),
        ("another queue's finish", &|| {
            fill_unobserved(idle, data, &[]);
            idle.finish();
        }),
        ("pooled memory", &|| life(Kind::Device, MIB)),
        ("unpooled memory", &|| life(Kind::Device, 6 * MIB)),
        ("an async allocation", &|| life(Kind::Async, MIB)),
        ("a buffer", &|| life(Kind::Buffer, 6 * MIB)),
    ];
    let [few, many] = [15, 135].map(|count| {
        without_stalling("piling up", || (0..count).for_each(|_| add()));
        calls.map(|(name, call)| {
            let repeat = || (0..REPEATS).for_each(|_| call());
            without_stalling(name, || soft_gpu::calls_during(repeat))
        })
    });
    for (((name, _), few), many) in calls.iter().zip(few).zip(many) {
        // A new list, pool of events or timed submission may fall into either count.
        assert!(many <= few + 8 * REPEATS, "{name}: {few} driver calls become {many}");
    }
}

fn costs_do_not_grow_with_pending_commands(rig: &Rig) {
    for flags in &QUEUE_KINDS[..3] {
        let (queue, data) = (rig.queue(*flags), rig.device_memory(4));
        let blocked = Blocker::Fill.enqueue(rig, queue);
        ok!(urEnqueueEventsWaitWithBarrier(queue.0, 0, null(), null_mut()));
        check_costs(rig, queue, || {
            rig.keep(fill(queue, data, &[]));
            ok!(urQueueFlush(queue.0));
        });
        blocked.end();
        queue.finish();
    }
}

#[test]
fn costs_do_not_grow_under_a_trace_and_statistics() {
    let folder = tempfile::TempDir::new().unwrap();
    let file = folder.path().join("trace.json");
    let traced = [("UR_L0_RS_TRACE", file.to_str().unwrap()), ("UR_L0_RS_STATS", "1")];
    for machine in MACHINES {
        with_rig(&[machine, &traced].concat(), costs_do_not_grow_with_pending_commands);
    }
}

fn costs_do_not_grow_with_busy_queues(rig: &Rig) {
    let (gate, mut queues) = (rig.gate(), vec![rig.queue(IN_ORDER)]);
    fill_unobserved(queues[0], rig.device_memory(4), &[gate.event]);
    check_costs(rig, queues[0], || {
        let queue = *queues.push_mut(rig.queue(IN_ORDER));
        let object = Object::new(rig, queue, Kind::Device, 64);
        ok!(urEventRelease(object.write(queue, &[gate.event])));
        ok!(urQueueFlush(queue.0));
        object.release();
    });
    gate.open();
    queues.into_iter().for_each(Queue::finish);
}

fn costs_do_not_grow_with_deferred_releases(rig: &Rig) {
    let queue = rig.queue(IN_ORDER);
    let blocked = Blocker::Fill.enqueue(rig, queue);
    check_costs(rig, queue, || {
        for kind in [Kind::Device, Kind::Async, Kind::Buffer] {
            let object = Object::new(rig, queue, kind, 256);
            ok!(urEventRelease(object.write(queue, &[])));
            object.release();
        }
    });
    blocked.end();
    queue.finish();
}

fn callbacks_are_polled_by_queue_and_not_one_by_one(rig: &Rig) {
    const COUNT: usize = 500;
    static CALLED: AtomicUsize = AtomicUsize::new(0);
    extern "C" fn count(_: ur_event_handle_t, _: ur_execution_info_t, _: *mut c_void) {
        CALLED.fetch_add(1, SeqCst);
    }
    let call_back = |event| {
        ok!(urEventSetCallback(event, ur_execution_info_t::COMPLETE, Some(count), null_mut()));
        ok!(urEventRelease(event));
    };
    let ([queue, other], data) = ([IN_ORDER; 2].map(|it| rig.queue(it)), rig.device_memory(4));
    let blocked = Blocker::Fill.enqueue(rig, queue);
    without_stalling("setting callbacks", || {
        (0..COUNT).for_each(|_| call_back(fill(queue, data, &[])));
    });

    // The thread sleeps after each round of polls, so its switches bound the rounds.
    let switches = || switches_of_other_threads().iter().map(|it| it.1).sum::<u64>();
    let (switches_before, calls_before) = (switches(), soft_gpu::all_calls());
    for done in 1..=5 {
        call_back(fill(other, data, &[]));
        watchdog::until("another queue's callback", || CALLED.load(SeqCst) == done);
    }
    let calls = soft_gpu::all_calls() - calls_before;
    let rounds = switches().saturating_sub(switches_before) + 10;
    assert!(calls <= 20 * rounds, "{calls} driver calls in {rounds} rounds");

    blocked.end();
    watchdog::until("the callbacks", || CALLED.load(SeqCst) == COUNT + 5);
    queue.finish();
}
