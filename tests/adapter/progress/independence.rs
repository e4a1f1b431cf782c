//! On an out-of-order queue, a blocked command holds up only what depends on it.

use std::ptr::{null, null_mut};

use super::blockers::*;
use super::enqueues::each_command;
use super::{watchdog, without_stalling};
use crate::batches::BATCHED;
use crate::command_buffers::support::PLAIN;
use crate::common::rig::*;
use crate::common::soft_gpu;

on_every_machine! {
    a_marker_passes_an_unrelated_blocked_command each_command_passes_an_unrelated_blocked_command
    a_command_passes_those_that_depend_on_a_blocked_one
    a_command_passes_one_that_waits_for_a_blocked_queue blocked_commands_end_in_any_order
    a_blocking_command_passes_an_unrelated_blocked_command
    a_finish_waits_for_no_command_that_comes_after_it gates_that_have_opened_take_up_no_stream
    an_async_allocation_passes_a_blocked_free a_command_buffer_passes_a_blocked_one
}

/// More than a queue has streams, so that each of them gets a turn.
const ROUNDS: usize = 10;

fn on_each_kind_of_queue(rig: &Rig, check: impl Fn(Queue)) {
    for flags in [OUT_OF_ORDER, OUT_OF_ORDER | BATCHED] {
        println!("with flags {flags:#x}");
        let queue = rig.queue(flags);
        check(queue);
        queue.finish();
    }
}

fn beside_each_blocker(rig: &Rig, check: impl Fn(Queue, &Blocked)) {
    on_each_kind_of_queue(rig, |queue| {
        for blocker in Blocker::without_kernel(rig) {
            println!("beside a {blocker:?}");
            let blocked = blocker.enqueue(rig, queue);
            check(queue, &blocked);
            blocked.end();
        }
    });
}

fn assert_fills_pass(rig: &Rig, queue: Queue) {
    for _ in 0..ROUNDS {
        let flag = rig.host(&[0]);
        without_stalling("an unrelated fill", || wait_and_release(fill(queue, flag.start(), &[])));
        assert_eq!(flag.read(), [1]);
    }
}

fn a_marker_passes_an_unrelated_blocked_command(rig: &Rig) {
    beside_each_blocker(rig, |queue, _| {
        for _ in 0..ROUNDS {
            let flag = rig.host(&[0]);
            let filled = rig.keep(fill(queue, flag.start(), &[]));
            without_stalling("a marker", || {
                wait_and_release(get!(urEnqueueEventsWait(queue.0, 1, &filled)));
            });
            assert_eq!(flag.read(), [1]);
        }
    });
}

fn each_command_passes_an_unrelated_blocked_command(rig: &Rig) {
    beside_each_blocker(rig, |queue, _| {
        for (name, enqueue) in each_command(rig) {
            (0..2).for_each(|_| without_stalling(name, || wait_and_release(enqueue(queue))));
        }
    });
}

fn a_blocking_command_passes_an_unrelated_blocked_command(rig: &Rig) {
    beside_each_blocker(rig, |queue, _| {
        for _ in 0..ROUNDS {
            let (to, from) = (rig.host(&[0]), rig.host(&[1]).start());
            without_stalling("a blocking copy", || {
                ok!(urEnqueueUSMMemcpy(queue.0, true, to.start(), from, 4, 0, null(), null_mut()));
            });
            assert_eq!(to.read(), [1]);
        }
    });
}

fn a_command_passes_those_that_depend_on_a_blocked_one(rig: &Rig) {
    beside_each_blocker(rig, |queue, blocked| {
        let (held, mut last) = (rig.host(&[0]), blocked.event);
        for _ in 0..ROUNDS {
            // A chain, a fan, and a join with a command that isn't blocked.
            let free = rig.keep(fill(queue, rig.device_memory(4), &[]));
            last = rig.keep(fill(queue, held.start(), &[last]));
            fill_unobserved(queue, held.start(), &[blocked.event]);
            fill_unobserved(queue, held.start(), &[free, last]);
            ok!(urEnqueueUSMMemcpy(
                queue.0,
                false,
                held.start(),
                rig.device_memory(4),
                4,
                1,
                &last,
                null_mut()
            ));
        }
        assert_fills_pass(rig, queue);
        assert_eq!(held.read(), [0]);
    });
}

fn a_command_passes_one_that_waits_for_a_blocked_queue(rig: &Rig) {
    on_each_kind_of_queue(rig, |queue| {
        let (other, held) = (rig.queue(IN_ORDER), rig.host(&[0]));
        let blocked = Blocker::Fill.enqueue(rig, other);
        let behind = rig.keep(fill(other, held.start(), &[]));
        fill_unobserved(queue, held.start(), &[behind]);
        assert_fills_pass(rig, queue);
        assert_eq!(held.read(), [0]);
        blocked.end();
    });
}

fn blocked_commands_end_in_any_order(rig: &Rig) {
    on_each_kind_of_queue(rig, |queue| {
        let all = Vec::from_iter((0..2 * ROUNDS).map(|_| Blocker::Fill.enqueue(rig, queue)));
        assert_fills_pass(rig, queue);
        all.into_iter().rev().for_each(Blocked::end);
    });
}

fn a_finish_waits_for_no_command_that_comes_after_it(rig: &Rig) {
    const WAIT: &str = "zeEventHostSynchronize";
    let (queue, gate, data) = (rig.queue(OUT_OF_ORDER), rig.gate(), rig.host(&[0]));
    soft_gpu::pause(true);
    fill_unobserved(queue, rig.device_memory(4), &[]);
    let (waits, start) = (soft_gpu::calls(WAIT), data.start() as usize);
    std::thread::scope(|scope| {
        scope.spawn(|| {
            watchdog::until("the finish's start", || soft_gpu::calls(WAIT) > waits);
            let gate = &gate;
            fill_unobserved(queue, start as _, &[gate.event]);
            soft_gpu::pause(false);
        });
        queue.finish();
    });
    assert_eq!(data.read(), [0]);
    gate.open();
    queue.finish();
}

fn gates_that_have_opened_take_up_no_stream(rig: &Rig) {
    let queue = rig.queue(OUT_OF_ORDER);
    let blocked = [(); 3].map(|()| Blocker::Fill.enqueue(rig, queue));
    for _ in 0..150 {
        let (gate, flag) = (rig.gate(), rig.host(&[0]));
        fill_unobserved(queue, flag.start(), &[gate.event]);
        gate.open();
        await_flag("a command whose gate is open", flag);
    }
    blocked.into_iter().for_each(Blocked::end);
    queue.finish();
}

fn an_async_allocation_passes_a_blocked_free(rig: &Rig) {
    beside_each_blocker(rig, |queue, blocked| {
        let allocate = |waits: &[_]| {
            let (pool, count, mut start) = (null_mut(), waits.len() as u32, null_mut());
            let waits = wait_list(waits);
            let event = get!(urEnqueueUSMDeviceAllocExp(
                queue.0,
                pool,
                64,
                null(),
                count,
                waits,
                &mut start
            ));
            (start, rig.keep(event))
        };
        let free = |start, after| {
            ok!(urEnqueueUSMFreeExp(queue.0, null_mut(), start, 1, &after, null_mut()));
        };
        let (held, _) = allocate(&[]);
        free(held, blocked.event);
        let (other, allocated) = allocate(&[]);
        without_stalling("an allocation of the same size", || wait(allocated));
        // An allocation behind the same gate loses nothing by waiting for the free.
        let (reused, last) = allocate(&[blocked.event]);
        assert_eq!(reused, held);
        free(reused, last);
        free(other, allocated);
    });
}

fn a_command_buffer_passes_a_blocked_one(rig: &Rig) {
    beside_each_blocker(rig, |queue, blocked| {
        let flags = [(); 2].map(|()| rig.host(&[0]));
        let [held, free] = flags.map(|flag| {
            let commands = rig.commands(PLAIN);
            commands.fill(flag.start(), &[1], 4);
            commands.finalize().0
        });
        ok!(urEnqueueCommandBufferExp(queue.0, held, 1, &blocked.event, null_mut()));
        without_stalling("an unrelated command buffer", || {
            wait_and_release(get!(urEnqueueCommandBufferExp(queue.0, free, 0, null())));
        });
        assert_eq!(flags.map(|flag| flag.read()[0]), [0, 1]);
    });
}
