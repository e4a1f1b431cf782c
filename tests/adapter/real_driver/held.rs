//! What an adapter must do while a kernel is still running.

use std::ptr::{null, null_mut};
use std::time::Duration;

use testkit::xe::{Hold, Recording};
use ur_l0_sys::ur::*;

use super::{BATCHED, PROFILED, is_lunar_or_panther_lake, is_tiger_lake, needs_l3_flush};
use crate::common::rig::*;

on_real_driver! {
    a_wait_for_an_earlier_event_returns a_query_of_a_pending_event_returns
    a_complete_kernels_writes_are_flushed a_complete_reusable_event_follows_a_flush
    a_transfer_overlaps_a_kernel a_transfer_comes_after_its_own_queues_kernel
    a_reusable_event_waits_for_nothing_later nothing_passes_a_running_kernel
}

/// A call that takes this long has blocked. The driver gives up its longest spin after 5 s.
pub const MUST_RETURN: Duration = Duration::from_secs(3);

/// Returns a function that launches a kernel with so many work-items, and submits it.
fn launcher(rig: &Rig) -> impl Fn(Queue, usize) -> ur_event_handle_t {
    let (kernel, data) = (rig.kernel(c"add"), rig.host(&[0; 64]).start());
    move |queue, work_items| {
        let arguments = [Argument::Pointer(data), Argument::Int(1)];
        let event = rig.keep(queue.launch(kernel, work_items, &arguments, &[]));
        ok!(urQueueFlush(queue.0));
        event
    }
}

const KINDS: [(&str, u32); 3] =
    [("in order", IN_ORDER), ("out of order", OUT_OF_ORDER), ("profiled", PROFILED)];

/// Fails with the kinds of queue for which `is_right` is false.
fn check_each_kind(fault: &str, is_right: impl Fn(u32) -> bool) {
    let wrong =
        Vec::from_iter(KINDS.iter().filter(|(_, flags)| !is_right(*flags)).map(|kind| kind.0));
    assert!(wrong.is_empty(), "{fault}: {wrong:?}");
}

fn a_wait_for_an_earlier_event_returns(rig: &Rig) {
    let launch = launcher(rig);
    check_each_kind("urEventWait waits for a later kernel", |flags| {
        let queue = rig.queue(flags);
        [queue, rig.queue(flags)].into_iter().all(|later| {
            let (recording, hold) = (Recording::start(), Hold::new(5));
            let event = launch(queue, 3);
            recording.kernel(3);
            launch(later, 5);
            recording.kernel(5);
            let ((), returned) = hold.during(MUST_RETURN, || ok!(urEventWait(1, &event)));
            later.finish();
            returned
        })
    });
}

/// On a device of two tiles, a small kernel runs on only one of them.
fn nothing_passes_a_running_kernel(rig: &Rig) {
    let launch = launcher(rig);
    check_each_kind("a command passes a kernel", |flags| {
        [(2, flags), (3, flags), (3, flags | BATCHED)].into_iter().all(|(size, flags)| {
            let (queue, recording, hold) = (rig.queue(flags), Recording::start(), Hold::new(size));
            launch(queue, size);
            let barrier = rig.keep(get!(urEnqueueEventsWaitWithBarrier(queue.0, 0, null())));
            launch(queue, 5);
            recording.kernel(size);
            let_work_run();
            let is_early = hold.during(MUST_RETURN, || is_complete(barrier)).0;
            queue.finish();
            !is_early && recording.kernel(size).end < recording.kernel(5).start
        })
    });
}

fn a_query_of_a_pending_event_returns(rig: &Rig) {
    let launch = launcher(rig);
    check_each_kind("urEventGetInfo waits for the kernel", |flags| {
        let (queue, recording, hold) = (rig.queue(flags), Recording::start(), Hold::new(3));
        let event = launch(queue, 3);
        recording.kernel(3);
        let outcome = hold.during(MUST_RETURN, || is_complete(event));
        queue.finish();
        outcome == (false, true)
    });
}

fn a_complete_kernels_writes_are_flushed(rig: &Rig) {
    if !needs_l3_flush() {
        return eprintln!("skipped: the host sees the device's L3");
    }
    let launch = launcher(rig);
    check_each_kind("an event is complete before L3 is flushed", |flags| {
        // The later kernel keeps the driver from stopping its ring, which would flush.
        let (queue, recording) = (rig.queue(flags), Recording::start());
        let (first, later) = (Hold::new(3), Hold::new(5));
        let event = launch(queue, 3);
        launch(queue, 5);
        drop(first);
        let (is_flushed, _) = later.during(MUST_RETURN, || {
            while !is_complete(event) {
                std::thread::sleep(Duration::from_millis(1));
            }
            recording.kernel(3).is_flushed
        });
        queue.finish();
        is_flushed
    });
}

fn a_complete_reusable_event_follows_a_flush(rig: &Rig) {
    if !needs_l3_flush() {
        return eprintln!("skipped: the host sees the device's L3");
    }
    let launch = launcher(rig);
    let description =
        ur_exp_event_desc_t { stype: ur_structure_type_t::EXP_EVENT_DESC, ..Default::default() };
    check_each_kind("a reusable event is complete before L3 is flushed", |flags| {
        let mut event = rig.keep(get!(urEventCreateExp(rig.context, rig.gpu.device, &description)));
        let (queue, recording) = (rig.queue(flags), Recording::start());
        let (first, later) = (Hold::new(3), Hold::new(5));
        // Without an event, the kernel has no flush of its own.
        let values = [Argument::Pointer(rig.host(&[0; 3]).start()), Argument::Int(1)];
        let arguments = c_arguments(&values);
        let plain = Launch {
            kernel: rig.kernel(c"add"),
            arguments: &arguments,
            global: 3,
            ..Launch::default()
        };
        assert_eq!(queue.try_launch(plain, null_mut()), ur_result_t::SUCCESS);
        ok!(urEnqueueEventsWaitWithBarrierExt(queue.0, null(), 0, null(), &mut event));
        launch(queue, 5);
        drop(first);
        let (is_flushed, _) = later.during(MUST_RETURN, || {
            while !is_complete(event) {
                std::thread::sleep(Duration::from_millis(1));
            }
            recording.kernel(3).is_flushed
        });
        queue.finish();
        is_flushed
    });
}

fn a_transfer_overlaps_a_kernel(rig: &Rig) {
    const SIZE: usize = 8 << 20;
    if is_tiger_lake() {
        return eprintln!("skipped: the device has no copy engine");
    }
    if is_lunar_or_panther_lake() {
        return eprintln!("skipped: the driver copies with kernels there, under Intel's v2 too");
    }
    let (launch, to, from) = (launcher(rig), rig.device_memory(SIZE), rig.host(&vec![1_u8; SIZE]));
    check_each_kind("a copy waits for an unrelated kernel", |flags| {
        let busy = rig.queue(flags);
        // Only a queue with several streams can overlap its own commands.
        let has_streams = flags == OUT_OF_ORDER;
        [rig.queue(flags)].into_iter().chain(has_streams.then_some(busy)).all(|queue| {
            let (recording, hold) = (Recording::start(), Hold::new(3));
            launch(busy, 3);
            recording.kernel(3);
            let copy = get!(urEnqueueUSMMemcpy(queue.0, false, to, from.start(), SIZE, 0, null()));
            let copy = rig.keep(copy);
            let ((), returned) = hold.during(MUST_RETURN, || ok!(urEventWait(1, &copy)));
            busy.finish();
            returned
        })
    });
}

fn a_transfer_comes_after_its_own_queues_kernel(rig: &Rig) {
    let (launch, from) = (launcher(rig), rig.device_memory(1 << 20));
    let (queue, to) = (rig.queue(IN_ORDER), rig.host(&vec![0_u8; 1 << 20]));
    for byte in 1..4_u8 {
        ok!(urEnqueueUSMFill(
            queue.0,
            from,
            1,
            (&raw const byte).cast(),
            to.1,
            0,
            null(),
            null_mut()
        ));
        let (recording, hold) = (Recording::start(), Hold::new(3));
        launch(queue, 3);
        let copy = get!(urEnqueueUSMMemcpy(queue.0, false, to.start(), from, to.1, 0, null()));
        recording.kernel(3);
        let_work_run();
        assert!(!is_complete(rig.keep(copy)) && to.read().iter().all(|it| *it == byte - 1));
        drop(hold);
        ok!(urEventWait(1, &copy));
        assert!(to.read().iter().all(|it| *it == byte));
    }
}

fn a_reusable_event_waits_for_nothing_later(rig: &Rig) {
    let spans_tiles = std::env::var_os("ZE_FLAT_DEVICE_HIERARCHY").is_some();
    if rig.gpu.devices.len() > 1 && spans_tiles {
        return eprintln!(
            "skipped: it does wait across tiles and cards, where v1 has no such events"
        );
    }
    let launch = launcher(rig);
    for event_flags in [0, UR_EXP_EVENT_FLAG_ENABLE_PROFILING] {
        let stype = ur_structure_type_t::EXP_EVENT_DESC;
        let description = ur_exp_event_desc_t { stype, flags: event_flags, ..Default::default() };
        check_each_kind("a call on a reusable event waits for a kernel", |flags| {
            if spans_tiles && flags == PROFILED {
                eprintln!("skipped in part: it does wait across tiles on a profiled queue");
                return true;
            }
            let event = get!(urEventCreateExp(rig.context, rig.gpu.device, &description));
            let (mut event, queue) = (rig.keep(event), rig.queue(flags));
            let (recording, first, later) = (Recording::start(), Hold::new(3), Hold::new(5));
            launch(queue, 3);
            ok!(urEnqueueEventsWaitWithBarrierExt(queue.0, null(), 0, null(), &mut event));
            launch(queue, 5);
            recording.kernel(3);
            let query = first.during(MUST_RETURN, || is_complete(event));
            recording.kernel(5);
            let ((), returned) = later.during(MUST_RETURN, || ok!(urEventWait(1, &event)));
            queue.finish();
            query == (false, true) && returned
        });
    }
}
