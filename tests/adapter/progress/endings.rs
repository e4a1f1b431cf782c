//! Forks and exits, while a batch is open or a released queue is busy.

use std::ptr::null;
use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};

use ur_l0_sys::ur::*;

use super::blockers::*;
use super::watchdog;
use crate::batches::BATCHED;
use crate::common::rig::*;

on_every_machine! {
    with &[("SOFT_GPU_LEAKS", "off")] =>
    the_process_exits_with_an_open_batch the_process_exits_with_a_released_queue_that_is_blocked
    an_exit_handler_finishes_an_open_batch forks_leave_open_batches_to_the_parent
    batches_start_after_the_adapter_has_started_again
}

/// Leaves a fill of the flag in an open batch, behind the gate.
fn open_a_batch(rig: &Rig, queue: Queue) -> (Gate, Shared<i32>) {
    let (gate, flag) = (rig.gate(), rig.host(&[0]));
    fill_unobserved(queue, rig.device_memory(4), &[gate.event]);
    fill_unobserved(queue, flag.start(), &[]);
    (gate, flag)
}

/// The harness fails the test on any other status, and on a call to the driver after its end.
fn exit() -> ! {
    watchdog::step("the exit");
    std::process::exit(0)
}

fn the_process_exits_with_an_open_batch(rig: &Rig) {
    let gates = [(); 20].map(|()| open_a_batch(rig, rig.queue(BATCHED)).0);
    gates[..10].iter().for_each(Gate::open);
    exit();
}

fn the_process_exits_with_a_released_queue_that_is_blocked(rig: &Rig) {
    let queue = Queue(get!(urQueueCreate(rig.context, rig.gpu.device, null())));
    let (_, flag) = open_a_batch(rig, queue);
    watchdog::step("the queue's release");
    ok!(urQueueRelease(queue.0));
    assert_eq!(flag.read(), [0]);
    exit();
}

/// The handler is older than the batch, so it runs after any that the batch makes the adapter add.
fn an_exit_handler_finishes_an_open_batch(rig: &Rig) {
    static HANDLES: [AtomicUsize; 2] = [const { AtomicUsize::new(0) }; 2];
    extern "C" fn finish() {
        let [queue, flags] = HANDLES.each_ref().map(|it| it.load(SeqCst));
        let (queue, flags) = (Queue(queue as _), Shared(flags as *mut i32, 2));
        fill_unobserved(queue, flags.start().wrapping_byte_add(4), &[]);
        queue.finish();
        assert_eq!(flags.read(), [1, 1]);
    }
    // SAFETY: the handler is a plain function.
    unsafe { libc::atexit(finish) };
    let (queue, flags) = (rig.queue(BATCHED), rig.host(&[0, 0]));
    HANDLES[0].store(queue.0 as usize, SeqCst);
    HANDLES[1].store(flags.0 as usize, SeqCst);
    let (gate, _) = open_a_batch(rig, queue);
    fill_unobserved(queue, flags.start(), &[]);
    gate.open();
    exit();
}

fn forks_leave_open_batches_to_the_parent(rig: &Rig) {
    let queue = rig.queue(BATCHED);
    for _ in 0..5 {
        let released = Queue(get!(urQueueCreate(rig.context, rig.gpu.device, null())));
        let batches = [released, queue].map(|queue| open_a_batch(rig, queue));
        let last = rig.keep(get!(urEnqueueEventsWait(released.0, 0, null())));
        watchdog::step("a queue's release, and a fork");
        ok!(urQueueRelease(released.0));
        // SAFETY: the child only calls the adapter, and exits.
        let (child, mut status) = (unsafe { libc::fork() }, -1);
        if child == 0 {
            // SAFETY: the child has no watchdog, and this takes only a number.
            unsafe { libc::alarm(20) };
            let is_refused = ur!(urQueueFinish(queue.0)) == ur_result_t::ERROR_UNINITIALIZED;
            let can_release = ur!(urQueueRelease(queue.0)) == ur_result_t::SUCCESS;
            // SAFETY: the exit handlers are what is tested.
            unsafe { libc::exit(if is_refused && can_release { 0 } else { 1 }) };
        }
        // SAFETY: there is room for the status.
        unsafe { libc::waitpid(child, &mut status, 0) };
        assert_eq!(status, 0);
        for (gate, flag) in batches {
            gate.open();
            await_flag("the parent's batch", flag);
        }
        wait(last);
    }
    queue.finish();
}

fn batches_start_after_the_adapter_has_started_again(outer: &Rig) {
    for _ in 0..3 {
        let rig = Rig::new(outer.gpu);
        let queue = rig.queue(BATCHED);
        let (gate, flag) = open_a_batch(&rig, queue);
        gate.open();
        await_flag("a batch", flag);
        open_a_batch(&rig, queue).0.open();
        watchdog::step("the adapter's last release");
        ok!(urAdapterRelease(outer.gpu.adapter));
        assert_eq!(list!(urAdapterGet()), [outer.gpu.adapter]);
        // Its gates went with their context.
        std::mem::forget(rig);
    }
}
