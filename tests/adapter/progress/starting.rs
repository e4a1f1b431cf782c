//! Enqueued work starts, though the program makes no further call.

use std::ffi::c_void;
use std::fs;
use std::ptr::{null, null_mut};
use std::time::Duration;

use ur_l0_sys::ur::*;

use super::blockers::*;
use super::objects::{Kind, Object};
use super::{MIB, supports, watchdog};
use crate::batches::{BATCHED, OUTLETS};
use crate::command_buffers::support::PLAIN;
use crate::common::rig::*;
use crate::common::soft_gpu;

pub const QUEUE_KINDS: [u32; 4] = [IN_ORDER, OUT_OF_ORDER, BATCHED, BATCHED | OUT_OF_ORDER];

on_every_machine! {
    a_command_runs_while_the_host_polls_memory an_idle_queue_submits_before_the_enqueue_returns
    an_open_batch_behind_a_busy_queue_starts the_open_batches_of_many_queues_start
    a_released_queues_open_batch_starts host_tasks_and_command_buffers_start
    no_thread_wakes_while_nothing_is_pending
}

pub fn a_command_runs_while_the_host_polls_memory(rig: &Rig) {
    for flags in QUEUE_KINDS {
        let queue = rig.queue(flags);
        // After the first, the adapter hasn't been told that the queue is idle.
        for count in [1, 1, 3, 70] {
            let flags_set = Vec::from_iter((0..count).map(|_| rig.host(&[0])));
            flags_set.iter().for_each(|flag| fill_unobserved(queue, flag.start(), &[]));
            for flag in flags_set {
                await_flag(format_args!("{count} fills on a queue with flags {flags:#x}"), flag);
            }
        }
        queue.finish();
    }
}

fn an_idle_queue_submits_before_the_enqueue_returns(rig: &Rig) {
    let (queue, data) = (rig.queue(BATCHED), rig.device_memory(4));
    let [to_list, to_queue] = OUTLETS.map(|(_, call)| move || soft_gpu::calls(call));
    for round in 0..6 {
        let before = to_queue();
        let event = rig.keep(fill(queue, data, &[]));
        // An immediate list takes the command itself, so no later call finds a batch for it.
        assert_eq!(to_queue() - before, soft_gpu::live("command queue").min(1), "{round}");
        match round % 3 {
            0 => queue.finish(),
            1 => wait(event),
            _ => watchdog::until("a query", || is_complete(event)),
        }
    }
    assert_eq!(to_list(), 0);
}

pub fn an_open_batch_behind_a_busy_queue_starts(rig: &Rig) {
    for flags in QUEUE_KINDS {
        let (gate, queue, flag) = (rig.gate(), rig.queue(flags), rig.host(&[0]));
        let first = rig.keep(fill(queue, rig.device_memory(4), &[gate.event]));
        ok!(urQueueFlush(queue.0));
        fill_unobserved(queue, flag.start(), &[first]);
        gate.open();
        await_flag(format_args!("a fill on a queue with flags {flags:#x}"), flag);
        queue.finish();
    }
}

fn the_open_batches_of_many_queues_start(rig: &Rig) {
    let (gate, blocked) = (rig.gate(), Blocker::Fill.block_a_queue(rig));
    let open_a_batch = |_| {
        let (queue, flag) = (rig.queue(BATCHED), rig.host(&[0]));
        fill_unobserved(queue, rig.device_memory(4), &[gate.event]);
        fill_unobserved(queue, flag.start(), &[]);
        (queue, flag)
    };
    let queues = Vec::from_iter((0..40).map(open_a_batch));
    gate.open();
    queues.iter().for_each(|(_, flag)| await_flag("one of the batches", *flag));
    blocked.end();
    queues.iter().for_each(|(queue, _)| queue.finish());
}

pub fn a_released_queues_open_batch_starts(rig: &Rig) {
    for flags in QUEUE_KINDS {
        let (gate, flag) = (rig.gate(), rig.host(&[0]));
        let queue =
            Queue(get!(urQueueCreate(rig.context, rig.gpu.device, &queue_properties(flags))));
        let first = rig.keep(fill(queue, rig.device_memory(4), &[gate.event]));
        let last = rig.keep(fill(queue, flag.start(), &[first]));
        watchdog::step(format_args!("the release of a blocked queue with flags {flags:#x}"));
        ok!(urQueueRelease(queue.0));
        gate.open();
        await_flag("the released queue's last fill", flag);
        wait(last);
    }
}

fn host_tasks_and_command_buffers_start(rig: &Rig) {
    extern "C" fn set(flag: *mut c_void) {
        // SAFETY: the test passes an `i32`.
        unsafe { flag.cast::<i32>().write_volatile(1) };
    }
    for flags in QUEUE_KINDS {
        let (gate, queue) = (rig.gate(), rig.queue(flags));
        let (commands, by_commands, by_task) =
            (rig.commands(PLAIN), rig.host(&[0]), rig.host(&[0]));
        commands.fill(by_commands.start(), &[1], 4);
        fill_unobserved(queue, rig.device_memory(4), &[gate.event]);
        commands.finalize().submit(queue);
        gate.open();
        await_flag("a command buffer", by_commands);
        if supports(rig, ur_device_info_t::ENQUEUE_HOST_TASK_SUPPORT_EXP) {
            let (flag, no_event) = (by_task.start(), null_mut());
            ok!(urEnqueueHostTaskExp(queue.0, Some(set), flag, null(), 0, null(), no_event));
            await_flag("a host task", by_task);
        }
        queue.finish();
    }
}

/// The context switches so far of each thread but the test's own and the software GPU's.
pub fn switches_of_other_threads() -> Vec<(String, u64)> {
    let own = fs::read_link("/proc/thread-self").unwrap();
    let read = |task: fs::DirEntry| {
        let status = fs::read_to_string(task.path().join("status")).ok()?;
        let name = status.lines().next()?.split_once('\t')?.1;
        let is_ours = name != watchdog::THREAD
            && !name.starts_with("soft-gpu")
            && own.file_name() != Some(&task.file_name());
        let counts = status.lines().filter_map(|line| line.split_once("ctxt_switches:\t"));
        is_ours.then(|| (name.into(), counts.map(|it| it.1.parse::<u64>().unwrap()).sum()))
    };
    fs::read_dir("/proc/self/task").unwrap().flatten().filter_map(read).collect()
}

fn no_thread_wakes_while_nothing_is_pending(rig: &Rig) {
    extern "C" fn set(_: ur_event_handle_t, _: ur_execution_info_t, flag: *mut c_void) {
        // SAFETY: the test passes an `i32`.
        unsafe { flag.cast::<i32>().write_volatile(1) };
    }
    // Each of these gives a thread something to do: an open batch, a callback, a deferred free and
    // a released queue. The program never tells the adapter that the work is done.
    let (gate, called, filled) = (rig.gate(), rig.host(&[0]), rig.host(&[0]));
    let queue = rig.queue(BATCHED);
    let buffer = Object::new(rig, queue, Kind::Buffer, MIB);
    let event = rig.keep(buffer.write(queue, &[gate.event]));
    ok!(urEventSetCallback(event, ur_execution_info_t::COMPLETE, Some(set), called.start()));
    buffer.release();
    fill_unobserved(queue, filled.start(), &[]);
    let released = Queue(get!(urQueueCreate(rig.context, rig.gpu.device, null())));
    let last = rig.keep(fill(released, rig.device_memory(4), &[gate.event]));
    gate.open();
    ok!(urQueueRelease(released.0));
    [called, filled].into_iter().for_each(|flag| await_flag("the work", flag));

    watchdog::until("waiting for all threads to sleep", || {
        let before = switches_of_other_threads();
        std::thread::sleep(Duration::from_millis(300));
        switches_of_other_threads() == before
    });
    wait(last);
    queue.finish();
}
