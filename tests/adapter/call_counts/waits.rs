//! The ways in which commands wait for each other, and the host for them.

use std::ptr::{null, null_mut};
use std::thread;
use std::time::Duration;

use ur_l0_sys::ur::*;

use super::guards::*;
use super::meter::BURST;
use super::{TO_DEVICE, compare};
use crate::common::rig::*;
use crate::common::soft_gpu;

/// Copies are as cheap with v2 as they can be, so they hide no other call.
struct Copier(usize);

impl Copier {
    fn new(rig: &Rig) -> Self {
        Self(rig.device_memory(8) as usize)
    }

    fn enqueue(
        &self,
        queue: Queue,
        is_blocking: bool,
        waits: &[ur_event_handle_t],
        event: *mut ur_event_handle_t,
    ) {
        let (to, from, count) = (self.0 as _, (self.0 + 4) as _, waits.len() as u32);
        ok!(urEnqueueUSMMemcpy(queue.0, is_blocking, to, from, 4, count, wait_list(waits), event));
    }

    fn event(&self, queue: Queue, waits: &[ur_event_handle_t]) -> ur_event_handle_t {
        let mut event = null_mut();
        self.enqueue(queue, false, waits, &mut event);
        event
    }
}

/// The device starts only after a finish has lost its patience.
fn slowly(work: impl FnOnce()) {
    soft_gpu::pause(true);
    thread::scope(|scope| {
        scope.spawn(|| {
            thread::sleep(Duration::from_millis(250));
            soft_gpu::pause(false);
        });
        work();
    });
}

#[test]
fn waits_of_the_host() {
    compare(&[QUERY_OF_A_BATCH, LISTS_AHEAD, HELD_EVENTS, UNLOCKED_WAIT], |meter| {
        let copier = Copier::new(meter.rig);
        meter.on_each_queue("finish of nothing", Queue::finish);
        meter.on_each_queue("flush of nothing", |queue| ok!(urQueueFlush(queue.0)));
        meter.on_each_queue("finish", |queue| {
            copier.enqueue(queue, false, &[], null_mut());
            queue.finish();
        });
        meter.on_each_queue("long finish", |queue| {
            slowly(|| {
                copier.enqueue(queue, false, &[], null_mut());
                queue.finish();
            });
        });
        meter.on_each_queue("long blocking copy", |queue| {
            slowly(|| copier.enqueue(queue, true, &[], null_mut()));
        });
        meter.on_each_queue("blocking copy with an event", |queue| {
            let mut event = null_mut();
            copier.enqueue(queue, true, &[], &mut event);
            ok!(urEventRelease(event));
        });
        for count in [1, 8] {
            meter.on_each_queue(&format!("waits for {count} events"), |queue| {
                for _ in 0..BURST / count {
                    let events: Vec<_> = (0..count).map(|_| copier.event(queue, &[])).collect();
                    ok!(urEventWait(count as u32, events.as_ptr()));
                    events.into_iter().for_each(|event| ok!(urEventRelease(event)));
                }
            });
        }
        meter.ahead_of_device("status", |queue| {
            let (event, mut status) = (copier.event(queue, &[]), 0u32);
            let (name, to) = (ur_event_info_t::COMMAND_EXECUTION_STATUS, (&raw mut status).cast());
            ok!(urEventGetInfo(event, name, 4, to, null_mut()));
            ok!(urEventRelease(event));
        });
        meter.ahead_of_device("emptiness", |queue| {
            copier.enqueue(queue, false, &[], null_mut());
            let (name, mut is_empty) = (ur_queue_info_t::EMPTY, false);
            ok!(urQueueGetInfo(queue.0, name, 1, (&raw mut is_empty).cast(), null_mut()));
        });
        meter.ahead_of_device("flush", |queue| {
            copier.enqueue(queue, false, &[], null_mut());
            ok!(urQueueFlush(queue.0));
        });
        meter.on_each_queue("long wait for the device", |queue| {
            slowly(|| {
                copier.enqueue(queue, false, &[], null_mut());
                ok!(urQueueFlush(queue.0));
                ok!(urDeviceWaitExp(meter.rig.gpu.device));
            });
        });
        let timed = meter.rig.queue(UR_QUEUE_FLAG_PROFILING_ENABLE);
        meter.warm("profiling times", || {
            let (event, mut time) = (copier.event(timed, &[]), 0u64);
            timed.finish();
            for name in [ur_profiling_info_t::COMMAND_START, ur_profiling_info_t::COMMAND_END] {
                ok!(urEventGetProfilingInfo(event, name, 8, (&raw mut time).cast(), null_mut()));
            }
            ok!(urEventRelease(event));
        });
    });
}

#[test]
fn waits_of_commands() {
    compare(&[HELD_EVENTS], |meter| {
        let (rig, copier) = (meter.rig, Copier::new(meter.rig));
        let other = rig.queue(IN_ORDER);
        let shared = get!(urUSMSharedAlloc(rig.context, rig.gpu.device, null(), null_mut(), 96));
        let shared = rig.owned(shared);
        for (whose, is_own) in [("its own queue", true), ("another queue", false)] {
            let behind = |case: &str, enqueue: &dyn Fn(Queue, &ur_event_handle_t)| {
                meter.ahead_of_device(&format!("{case} behind {whose}"), |queue| {
                    let first = copier.event(if is_own { queue } else { other }, &[]);
                    enqueue(queue, &first);
                    ok!(urEventRelease(first));
                });
            };
            behind("copy", &|queue, first| copier.enqueue(queue, false, &[*first], null_mut()));
            behind("marker", &|queue, first| {
                ok!(urEventRelease(get!(urEnqueueEventsWait(queue.0, 1, first))));
            });
            behind("barrier", &|queue, first| {
                ok!(urEventRelease(get!(urEnqueueEventsWaitWithBarrier(queue.0, 1, first))));
            });
            behind("prefetch", &|queue, first| {
                ok!(urEventRelease(get!(urEnqueueUSMPrefetch(
                    queue.0, shared, 96, TO_DEVICE, 1, first
                ))));
            });
        }
    });
}

#[test]
fn waits_for_a_queue_whose_handle_is_out() {
    compare(&[COMMAND_QUEUE, UNLOCKED_WAIT, BATCH_OF_A_MARK], |meter| {
        let copier = Copier::new(meter.rig);
        let export_and_copy = |queue: Queue| {
            let mut is_immediate = 0i32;
            let mut description = ur_queue_native_desc_t {
                stype: ur_structure_type_t::QUEUE_NATIVE_DESC,
                pNext: null(),
                pNativeData: (&raw mut is_immediate).cast(),
            };
            let _: usize = get!(urQueueGetNativeHandle(queue.0, &mut description));
            copier.enqueue(queue, false, &[], null_mut());
        };
        meter.on_each_queue("native handle and a command", |queue| {
            export_and_copy(queue);
            ok!(urQueueFlush(queue.0));
            let_work_run();
            queue.finish();
        });
        meter.on_each_queue("long finish of a native handle", |queue| {
            slowly(|| {
                export_and_copy(queue);
                queue.finish();
            });
        });
    });
}
