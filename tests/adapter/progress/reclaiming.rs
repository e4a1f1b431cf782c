//! What the program released comes back once its last command is known to be done.

use std::ffi::c_void;
use std::ptr::{null, null_mut};

use ur_l0_sys::ur::*;

use super::blockers::*;
use super::objects::{Kind, Object};
use super::{IDLE_BYTES, MIB, assert_holds_at_most, watchdog, without_stalling};
use crate::common::rig::*;
use crate::common::soft_gpu;

on_every_machine! {
    churn_beside_a_blocked_queue_holds_little churn_beside_a_blocked_kernel_holds_little
    memory_that_is_released_after_its_command_is_known_done_comes_back
    memory_that_is_released_under_its_command_comes_back_once_that_is_known_done
    a_program_that_never_asks_gets_its_memory_back a_released_queues_memory_and_lists_come_back
    a_pending_async_free_holds_up_no_other_queues a_few_survivors_pin_little_memory
    sizes_that_change_leave_no_caches_behind
    memory_under_kernels_of_many_queues_comes_back_with_the_last_of_them
}

/// Those that take memory from the driver.
const KINDS: [Kind; 8] = [
    Kind::Device,
    Kind::Host,
    Kind::Shared,
    Kind::Async,
    Kind::Buffer,
    Kind::Image,
    Kind::BindlessImage,
    Kind::Mapped,
];

/// The ways in which a program learns that a command is done.
#[derive(Clone, Copy, Debug, PartialEq)]
enum News {
    Finish,
    EventWait,
    EventQuery,
    Callback,
    LaterEvent,
    BlockingCommand,
    EmptyQuery,
    DependentEvent,
    DependentFinish,
    DeviceWait,
}

impl News {
    const ALL: [Self; 10] = [
        Self::Finish,
        Self::EventWait,
        Self::EventQuery,
        Self::Callback,
        Self::LaterEvent,
        Self::BlockingCommand,
        Self::EmptyQuery,
        Self::DependentEvent,
        Self::DependentFinish,
        Self::DeviceWait,
    ];

    /// `event` is that of the last command of `queue`.
    fn learn(self, rig: &Rig, [queue, other]: [Queue; 2], event: ur_event_handle_t) {
        extern "C" fn set(_: ur_event_handle_t, _: ur_execution_info_t, flag: *mut c_void) {
            // SAFETY: the test passes an `i32`.
            unsafe { flag.cast::<i32>().write_volatile(1) };
        }
        let flag = rig.host(&[0]);
        watchdog::step(format_args!("{self:?}"));
        match self {
            Self::Finish => queue.finish(),
            Self::EventWait => wait(event),
            Self::EventQuery => watchdog::until("a query", || is_complete(event)),
            Self::Callback => {
                let status = ur_execution_info_t::COMPLETE;
                ok!(urEventSetCallback(event, status, Some(set), flag.start()));
                await_flag("a callback", flag);
            }
            Self::LaterEvent => wait_and_release(fill(queue, flag.start(), &[event])),
            Self::BlockingCommand => {
                let (to, from) = (flag.start(), rig.host(&[0]).start());
                ok!(urEnqueueUSMMemcpy(queue.0, true, to, from, 4, 1, &event, null_mut()));
            }
            Self::EmptyQuery => watchdog::until("a query", || queue.is_empty()),
            Self::DependentEvent => wait_and_release(fill(other, flag.start(), &[event])),
            Self::DependentFinish => {
                fill_unobserved(other, flag.start(), &[event]);
                other.finish();
            }
            Self::DeviceWait => ok!(urDeviceWaitExp(rig.gpu.device)),
        }
    }
}

fn churn(rig: &Rig, blocker: Blocker) {
    let (queue, blocked) = (rig.queue(IN_ORDER), blocker.block_a_queue(rig));
    for kind in Kind::among(rig, &KINDS) {
        for _ in 0..24 {
            without_stalling(format_args!("a {kind:?} beside a {blocker:?}"), || {
                let object = Object::new(rig, queue, kind, 2 * MIB);
                ok!(urEventRelease(object.write(queue, &[])));
                queue.finish();
                object.release();
            });
            assert_holds_at_most(IDLE_BYTES + 2 * MIB, format_args!("{kind:?}, {blocker:?}"));
        }
    }
    blocked.end();
}

fn churn_beside_a_blocked_queue_holds_little(rig: &Rig) {
    churn(rig, Blocker::Fill);
}

fn churn_beside_a_blocked_kernel_holds_little(rig: &Rig) {
    churn(rig, Blocker::Kernel);
}

fn memory_that_is_released_after_its_command_is_known_done_comes_back(rig: &Rig) {
    for flags in [IN_ORDER, OUT_OF_ORDER] {
        let queues = [flags; 2].map(|it| rig.queue(it));
        // An async free is itself a command, which isn't known to be done.
        for kind in Kind::among(rig, &KINDS).into_iter().filter(|kind| *kind != Kind::Async) {
            for news in News::ALL {
                let object = Object::new(rig, queues[0], kind, 32 * MIB);
                let event = object.write(queues[0], &[]);
                news.learn(rig, queues, event);
                ok!(urEventRelease(event));
                object.release();
                assert_holds_at_most(IDLE_BYTES, format_args!("{kind:?}, {news:?}, flags {flags}"));
            }
        }
    }
}

fn memory_that_is_released_under_its_command_comes_back_once_that_is_known_done(rig: &Rig) {
    let mut hoarded = Vec::new();
    for flags in [IN_ORDER, OUT_OF_ORDER] {
        for news in News::ALL {
            let (gate, queues) = (rig.gate(), [flags; 2].map(|it| rig.queue(it)));
            let mut last = gate.event;
            // Each kind alone is more than an idle context holds. USM is pooled, or its free waits.
            for kind in Kind::among(rig, &KINDS).into_iter().filter(|kind| *kind != Kind::Shared) {
                let count = if matches!(kind, Kind::Device | Kind::Host) { 10 } else { 1 };
                for _ in 0..count {
                    watchdog::step(format_args!("the release of a {kind:?} under its command"));
                    let object = Object::new(rig, queues[0], kind, 20 * MIB / count);
                    last = rig.keep(object.write(queues[0], &[last]));
                    object.release();
                }
            }
            let last = rig.keep(get!(urEnqueueEventsWait(queues[0].0, 0, null())));
            assert!(soft_gpu::held_bytes() >= 80 * MIB);
            gate.open();
            news.learn(rig, queues, last);
            let is_back = || soft_gpu::held_bytes() <= IDLE_BYTES;
            if news == News::Callback {
                watchdog::until("the memory's return after a callback", is_back);
            }
            if !is_back() {
                hoarded.push((news, flags, soft_gpu::held_bytes() / MIB));
            }
            queues.into_iter().for_each(Queue::finish);
        }
    }
    assert_eq!(hoarded, [], "the news, the queue's flags and the MiB that are still held");
}

/// It polls a flag, so at most one object is ever in use.
fn a_program_that_never_asks_gets_its_memory_back(rig: &Rig) {
    let queue = rig.queue(IN_ORDER);
    for kind in Kind::among(rig, &KINDS) {
        for _ in 0..30 {
            let (object, flag) = (Object::new(rig, queue, kind, 2 * MIB), rig.host(&[0]));
            ok!(urEventRelease(object.write(queue, &[])));
            object.release();
            fill_unobserved(queue, flag.start(), &[]);
            ok!(urQueueFlush(queue.0));
            await_flag("a fill", flag);
            assert_holds_at_most(IDLE_BYTES + 16 * MIB, format_args!("{kind:?}"));
        }
    }
    queue.finish();
}

fn a_released_queues_memory_and_lists_come_back(rig: &Rig) {
    let round = |_| {
        let (gate, queue) =
            (rig.gate(), Queue(get!(urQueueCreate(rig.context, rig.gpu.device, null()))));
        let buffer = Object::new(rig, queue, Kind::Buffer, 20 * MIB);
        let event = buffer.write(queue, &[gate.event]);
        watchdog::step("the releases");
        buffer.release();
        ok!(urQueueRelease(queue.0));
        gate.open();
        wait_and_release(event);
        // The thread that closes the queue may have been the first to know.
        watchdog::until("the buffer's return", || soft_gpu::held_bytes() <= IDLE_BYTES);
        soft_gpu::live("command list") + soft_gpu::live("command queue")
    };
    let lists = Vec::from_iter((0..30).map(round));
    assert!(lists.iter().all(|count| *count <= 12), "{lists:?}");
}

fn a_pending_async_free_holds_up_no_other_queues(rig: &Rig) {
    let [stuck, allocator, freer] = [IN_ORDER; 3].map(|it| rig.queue(it));
    let blocked = Blocker::Fill.enqueue(rig, stuck);
    Object::new(rig, stuck, Kind::Async, 64).release();
    for _ in 0..40 {
        without_stalling("an allocation that another queue frees", || {
            let (pool, mut start, size) = (null_mut(), null_mut(), 8 * MIB);
            let event = get!(urEnqueueUSMDeviceAllocExp(
                allocator.0,
                pool,
                size,
                null(),
                0,
                null(),
                &mut start
            ));
            ok!(urEnqueueUSMFreeExp(freer.0, pool, start, 1, &event, null_mut()));
            ok!(urEventRelease(event));
            [freer, allocator].into_iter().for_each(Queue::finish);
        });
        assert_holds_at_most(IDLE_BYTES + 8 * MIB, "beside a pending free");
    }
    blocked.end();
}

fn a_few_survivors_pin_little_memory(rig: &Rig) {
    const SIZE: usize = 4096;
    const COUNT: usize = 64 * MIB / SIZE;
    let allocate =
        |_| get!(urUSMDeviceAlloc(rig.context, rig.gpu.device, null(), null_mut(), SIZE));
    let all: Vec<*mut c_void> = (0..COUNT).map(allocate).collect();
    for (index, start) in all.into_iter().enumerate() {
        match index % 101 {
            0 => _ = rig.owned(start),
            _ => ok!(urUSMFree(rig.context, start)),
        }
    }
    // Each survivor pins a page of the device's, at the least.
    assert_holds_at_most(IDLE_BYTES + COUNT / 101 * (64 << 10), "with one in a hundred left");
}

fn sizes_that_change_leave_no_caches_behind(rig: &Rig) {
    // Async allocations have a pool of their own.
    for kinds in [&[Kind::Device, Kind::Host, Kind::Buffer][..], &[Kind::Async]] {
        let rig = &Rig::new(rig.gpu);
        let queue = rig.queue(IN_ORDER);
        for &kind in kinds {
            for size in [MIB / 2, 3 * MIB / 4, MIB, 3 * MIB / 2, 2 * MIB, 3 * MIB, 4 * MIB, 9 * MIB]
            {
                let new = |_| Object::new(rig, queue, kind, size).used_on(queue);
                Vec::from_iter((0..12 * MIB / size).map(new)).into_iter().for_each(Object::release);
                queue.finish();
                assert_holds_at_most(IDLE_BYTES, format_args!("after {size} bytes of {kind:?}"));
            }
        }
    }
}

/// Each allocation is older than the kernels of its own queue and of all later ones.
fn memory_under_kernels_of_many_queues_comes_back_with_the_last_of_them(rig: &Rig) {
    const SIZE: usize = 2 * MIB;
    let (kernel, data) = (rig.kernel(c"add"), rig.device_memory(4));
    let allocate = || get!(urUSMDeviceAlloc(rig.context, rig.gpu.device, null(), null_mut(), SIZE));
    for order in [[0, 1, 2], [2, 1, 0], [1, 2, 0], [2, 0, 1]] {
        let made = [(); 3].map(|()| {
            let (gate, queue, start) = (rig.gate(), rig.queue(IN_ORDER), allocate());
            let arguments = [Argument::Pointer(data), Argument::Int(1)];
            rig.keep(queue.launch(kernel, 1, &arguments, &[gate.event]));
            (gate, queue, start)
        });
        made.iter().for_each(|(_, _, start)| ok!(urUSMFree(rig.context, *start)));
        let (mut is_done, mut taken) = ([false; 3], Vec::<*mut c_void>::new());
        for index in order {
            made[index].0.open();
            made[index].1.finish();
            is_done[index] = true;
            // More than the pool keeps, so that each free chunk is among them.
            taken.extend((0..8).map(|_| allocate()));
            let is_back = made.map(|(_, _, start)| taken.contains(&start));
            let is_unused = [0, 1, 2].map(|first| is_done[first..].iter().all(|it| *it));
            assert_eq!(is_back, is_unused, "after queue {index} of {order:?}");
        }
        taken.into_iter().for_each(|start| ok!(urUSMFree(rig.context, start)));
    }
}
