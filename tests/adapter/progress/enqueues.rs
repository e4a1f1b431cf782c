//! Calls that UR doesn't define as waiting return, on a blocked queue and beside one.

use std::ffi::c_void;
use std::ptr::{null, null_mut};

use ur_l0_sys::ur::*;

use super::blockers::*;
use super::starting::QUEUE_KINDS;
use super::{supports, without_stalling};
use crate::command_buffers::support::PLAIN;
use crate::common::rig::*;

on_every_machine! {
    no_command_blocks_on_a_blocked_queue a_command_buffer_runs_again_before_a_later_blocked_command
    queries_of_a_blocked_queue_return blocking_calls_return_beside_a_blocked_queue
    a_wait_returns_before_a_later_blocked_command a_command_may_wait_for_another_contexts_event
    a_command_on_another_contexts_buffer_returns
}

/// A list of commands, by name, that take a queue and give an event. None of them blocks.
pub type Commands = Vec<(&'static str, Box<dyn Fn(Queue) -> ur_event_handle_t>)>;

/// None has a wait list, and none waits for the rest of an out-of-order queue.
pub fn each_command(rig: &Rig) -> Commands {
    let (device, host) = (rig.device_memory(256), rig.host(&[0_u8; 256]).start());
    let (buffer, recorded) = (rig.buffer(&[0_u8; 256]), rig.commands(PLAIN));
    recorded.fill(device, &[1], 4);
    let (recorded, none) = (recorded.finalize().0, null());
    let mut all = Commands::new();
    macro_rules! add {
        ($name:literal, |$queue:ident| $body:expr) => {
            all.push(($name, Box::new(move |Queue($queue)| $body)))
        };
    }
    add!("a fill", |queue| fill(Queue(queue), device, &[]));
    add!("a fill with an odd pattern", |queue| {
        get!(urEnqueueUSMFill(queue, device, 3, [1_u8; 3].as_ptr().cast(), 255, 0, none))
    });
    add!("an upload", |queue| get!(urEnqueueUSMMemcpy(queue, false, device, host, 256, 0, none)));
    add!("a 2D copy", |queue| {
        get!(urEnqueueUSMMemcpy2D(queue, false, host, 16, device, 16, 8, 8, 0, none))
    });
    add!("a prefetch", |queue| get!(urEnqueueUSMPrefetch(queue, host, 256, 0, 0, none)));
    add!("a buffer's read", |queue| {
        get!(urEnqueueMemBufferRead(queue, buffer, false, 0, 256, host, 0, none))
    });
    add!("a map and an unmap", |queue| {
        let (flags, mut mapped) = (UR_MAP_FLAG_READ | UR_MAP_FLAG_WRITE, null_mut());
        let start: *mut c_void =
            get!(urEnqueueMemBufferMap(queue, buffer, false, flags, 0, 256, 0, none, &mut mapped));
        let event = get!(urEnqueueMemUnmap(queue, buffer, start, 1, &mapped));
        ok!(urEventRelease(mapped));
        event
    });
    add!("an async allocation", |queue| {
        let (pool, mut start) = (null_mut(), null_mut());
        let event = get!(urEnqueueUSMDeviceAllocExp(queue, pool, 64, null(), 0, none, &mut start));
        ok!(urEnqueueUSMFreeExp(queue, pool, start, 1, &event, null_mut()));
        event
    });
    add!("a command buffer", |queue| get!(urEnqueueCommandBufferExp(queue, recorded, 0, none)));
    all
}

pub fn no_command_blocks_on_a_blocked_queue(rig: &Rig) {
    if std::env::var("XE_DEVICE_PART").is_ok_and(|part| part == "pvc") {
        return eprintln!(
            "skipped: the driver makes small copies on the CPU, after the list's work"
        );
    }
    for blocker in Blocker::without_kernel(rig) {
        for flags in QUEUE_KINDS {
            let (commands, queue) = (each_command(rig), rig.queue(flags));
            let blocked = blocker.enqueue(rig, queue);
            let what = |name| format!("{name} behind a {blocker:?}, with flags {flags:#x}");
            without_stalling(what("a barrier"), || {
                ok!(urEnqueueEventsWaitWithBarrier(queue.0, 0, null(), null_mut()));
                rig.keep(get!(urEnqueueEventsWait(queue.0, 0, null())));
                rig.keep(get!(urEnqueueTimestampRecordingExp(queue.0, false, 0, null())));
            });
            for (name, enqueue) in &commands {
                let event = rig.keep(without_stalling(what(name), || enqueue(queue)));
                assert!(!is_complete(event), "{name} has passed the barrier");
            }
            blocked.end();
            queue.finish();
        }
    }
}

/// Level Zero can't submit a list that is pending, so a run waits for the one before, and no more.
pub fn a_command_buffer_runs_again_before_a_later_blocked_command(rig: &Rig) {
    let (commands, flag) = (rig.commands(PLAIN), rig.host(&[0]));
    commands.fill(flag.start(), &[1], 4);
    commands.finalize();
    for flags in QUEUE_KINDS {
        let queue = rig.queue(flags);
        commands.submit(queue);
        let blocked = Blocker::Fill.enqueue(rig, queue);
        without_stalling("a further run", || commands.submit(queue));
        blocked.end();
        queue.finish();
    }
    assert_eq!(flag.read(), [1]);
}

pub fn queries_of_a_blocked_queue_return(rig: &Rig) {
    for flags in QUEUE_KINDS {
        let queue = rig.queue(flags | UR_QUEUE_FLAG_PROFILING_ENABLE);
        let blocked = Blocker::Fill.enqueue(rig, queue);
        without_stalling(format_args!("a query, with flags {flags:#x}"), || {
            ok!(urQueueFlush(queue.0));
            assert!(!queue.is_empty() && !is_complete(blocked.event));
            let _: usize = get!(urEventGetNativeHandle(blocked.event));
            let _: usize = get!(urQueueGetNativeHandle(queue.0, null_mut()));
            ok!(urDeviceGetGlobalTimestamps(rig.gpu.device, &mut 0, &mut 0));
            info!(urDeviceGetInfo(rig.gpu.device, ur_device_info_t::GLOBAL_MEM_FREE))
                .value::<u64>();
        });
        blocked.end();
    }
}

fn blocking_calls_return_beside_a_blocked_queue(rig: &Rig) {
    for blocker in Blocker::without_kernel(rig) {
        let (blocked, queue) = (blocker.block_a_queue(rig), rig.queue(IN_ORDER));
        without_stalling(format_args!("a buffer with contents, beside a {blocker:?}"), || {
            let buffer = rig.buffer(&[7]);
            let _: usize = get!(urMemGetNativeHandle(buffer, rig.gpu.device));
            assert_eq!(queue.read_buffer::<i32>(buffer, 1), [7]);
        });
        if supports(rig, ur_device_info_t::IMAGE_SUPPORT) {
            without_stalling(format_args!("an image with contents, beside a {blocker:?}"), || {
                assert_eq!(queue.read_row(rig.row(&[8]), 1), [8]);
            });
        }
        without_stalling(format_args!("a context's copy, beside a {blocker:?}"), || {
            let to = rig.device_memory(4);
            ok!(urUSMContextMemcpyExp(rig.context, to, rig.host(&[9]).start(), 4));
            assert_eq!(queue.read::<i32>(to, 1), [9]);
        });
        blocked.end();
    }
}

pub fn a_wait_returns_before_a_later_blocked_command(rig: &Rig) {
    for flags in QUEUE_KINDS {
        let (gate, queue, flag) = (rig.gate(), rig.queue(flags), rig.host(&[0]));
        let earlier = rig.keep(fill(queue, flag.start(), &[gate.event]));
        let blocked = Blocker::Fill.enqueue(rig, queue);
        gate.open();
        without_stalling(format_args!("a wait, with flags {flags:#x}"), || wait(earlier));
        assert_eq!(flag.read(), [1]);
        blocked.end();
    }
}

fn a_command_may_wait_for_another_contexts_event(rig: &Rig) {
    let other = Rig::new(rig.gpu);
    for flags in QUEUE_KINDS {
        let (queue, flag) = (rig.queue(flags), rig.host(&[0]));
        let blocked = Blocker::Fill.block_a_queue(&other);
        without_stalling("the enqueue", || fill_unobserved(queue, flag.start(), &[blocked.event]));
        assert_eq!(flag.read(), [0]);
        blocked.end();
        queue.finish();
        assert_eq!(flag.read(), [1]);
    }
}

fn a_command_on_another_contexts_buffer_returns(rig: &Rig) {
    let other = Rig::new(rig.gpu);
    let (buffer, queue, seen) = (other.buffer(&[7]), rig.queue(IN_ORDER), rig.host(&[0]));
    let blocked = Blocker::Fill.enqueue(rig, queue);
    let to = seen.start();
    let code = without_stalling("the enqueue", || {
        ur!(urEnqueueMemBufferRead(queue.0, buffer, false, 0, 4, to, 0, null(), null_mut()))
    });
    blocked.end();
    queue.finish();
    // A buffer that may move between devices is refused.
    let is_refused = code == ur_result_t::ERROR_INVALID_MEM_OBJECT && rig.gpu.devices.len() > 1;
    assert!(is_refused || (code, seen.read()) == (ur_result_t::SUCCESS, vec![7]), "{code:?}");
}
