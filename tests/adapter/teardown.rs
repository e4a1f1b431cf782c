//! The last release, the end of the process, and forks.

use std::ptr::{null, null_mut};

use ur_l0_sys::ur::ur_result_t;

use crate::common::rig::{Argument::*, *};
use crate::common::*;

#[test]
fn the_last_release_frees_what_is_left_and_the_adapter_starts_again() {
    on_each_submit_mode(|outer| {
        let gpu = outer.gpu;
        let rig = Rig::new(gpu);
        let (kernel, sum, queue) = (rig.kernel(c"add"), rig.host(&[0]), rig.queue(OUT_OF_ORDER));
        rig.keep(queue.launch(kernel, 1, &[Pointer(sum.start()), Int(1)], &[]));
        ok!(urAdapterRelease(gpu.adapter));
        assert_eq!(soft_gpu::all_live(), 0);

        assert_eq!(list!(urAdapterGet()), [gpu.adapter]);
        fails!(ERROR_UNINITIALIZED, urQueueFinish(queue.0));
        assert_eq!(soft_gpu::calls_during(|| drop(rig)), 0);
        let rig = Rig::new(gpu);
        let sum = rig.host(&[0]);
        rig.queue(IN_ORDER).run(rig.kernel(c"add"), 1, &[Pointer(sum.start()), Int(2)]);
        assert_eq!(sum.read(), [2]);
    });
}

#[test]
fn the_last_release_does_not_hang_on_work_that_cannot_end() {
    with_rig(&[], |rig| {
        let (gate, queue) = (rig.gate(), rig.queue(IN_ORDER));
        ok!(urEnqueueEventsWait(queue.0, 1, &gate.event, null_mut()));
        ok!(urAdapterRelease(rig.gpu.adapter));
        gate.open();
        queue.finish();
    });
}

#[test]
fn the_last_release_leaves_the_borrowed_handle_of_a_leaked_queue_alone() {
    on_each_submit_mode(|rig| {
        let (context, device) = (rig.context, rig.gpu.device);
        let owner = get!(urQueueCreate(context, device, null()));
        let native = get!(urQueueGetNativeHandle(owner, null_mut()));
        get!(urQueueCreateWithNativeHandle(native, context, device, null()));
        ok!(urQueueRelease(owner));
        ok!(urAdapterRelease(rig.gpu.adapter));
        assert_eq!((soft_gpu::breaches(), soft_gpu::all_live()), (0, 0));
    });
}

#[test]
fn a_forked_child_is_told_why_it_cannot_go_on_and_the_parent_is_unharmed() {
    let output = with_rig(&[("UR_L0_RS_EXPLAIN", "1")], |rig| {
        let (queue, from) = (rig.queue(IN_ORDER), rig.host(&[5]));
        // SAFETY: the child only calls the adapter.
        let (child, mut status) = (unsafe { libc::fork() }, -1);
        if child == 0 {
            let code = ur!(urEnqueueEventsWait(queue.0, 0, null(), null_mut()));
            let is_told =
                code == ur_result_t::ERROR_UNINITIALIZED && last_error().contains("forked");
            let can_release = ur!(urQueueRelease(queue.0)) == ur_result_t::SUCCESS;
            // SAFETY: it leaves without running the parent's exit handlers.
            unsafe { libc::_exit(if is_told && can_release { 0 } else { 1 }) };
        }
        // SAFETY: there is room for the status.
        unsafe { libc::waitpid(child, &mut status, 0) };
        assert_eq!((status, queue.read::<i32>(from.start(), 1)), (0, vec![5]));
    });
    let line = "ur-l0-rs: urEnqueueEventsWait: Level Zero can't be used in a process forked";
    assert!(output.stderr.starts_with(line), "{output:?}");
}

#[test]
fn usm_that_the_program_never_frees_is_reported_if_the_user_asks() {
    for (value, count) in [("On", 1), ("0", 0)] {
        let output = with_rig(&[("UR_L0_RS_REPORT_LEAKS", value)], |rig| {
            let allocate = |context, size| get!(urUSMHostAlloc(context, null(), null_mut(), size));
            let released = get!(urContextCreate(1, &rig.gpu.device, null()));
            allocate(released, 70);
            ok!(urContextRelease(released));

            let [_, _, freed] = [1000, 8 << 20, 5].map(|size| allocate(rig.context, size));
            ok!(urUSMFree(rig.context, freed));
            // A buffer's memory is the adapter's own.
            let buffer = Buffer(rig.buffer(&[0]));
            rig.queue(IN_ORDER).run(rig.kernel(c"add"), 1, &[buffer, Int(1)]);
            ok!(urAdapterRelease(rig.gpu.adapter));
        });
        assert_eq!(output.stderr.matches("leak").count(), 2 * count, "{}", output.stderr);
        for bytes in [70, 1000 + (8 << 20)] {
            assert_eq!(output.stderr.matches(&format!("freed {bytes} bytes")).count(), count);
        }
    }
}
