//! The program's own code, which the adapter calls: callbacks, host tasks and native commands.

use std::ffi::c_void;
use std::ptr::{null, null_mut};
use std::sync::atomic::{AtomicU32, Ordering::SeqCst};

use ur_l0_sys::ur::*;

use crate::common::rig::{Argument::*, *};
use crate::common::*;

fn counter<'a>(data: *mut c_void) -> &'a AtomicU32 {
    // SAFETY: each test passes a counter that outlives its callbacks.
    unsafe { AtomicU32::from_ptr(data.cast()) }
}

extern "C" fn shift_in_seven(data: *mut c_void) {
    counter(data).store(counter(data).load(SeqCst) * 10 + 7, SeqCst);
}

#[test]
fn an_event_callback_runs_once_after_its_command_and_may_use_the_adapter() {
    extern "C" fn count(event: ur_event_handle_t, status: ur_execution_info_t, data: *mut c_void) {
        let is_early = status == ur_execution_info_t::SUBMITTED;
        counter(data)
            .fetch_add(if is_early { 1 } else { 10 * u32::from(is_complete(event)) }, SeqCst);
    }
    on_each_queue(|rig, queue| {
        let (gate, calls) = (rig.gate(), AtomicU32::new(0));
        let event = get!(urEnqueueEventsWait(queue.0, 1, &gate.event));
        for status in [
            ur_execution_info_t::SUBMITTED,
            ur_execution_info_t::RUNNING,
            ur_execution_info_t::COMPLETE,
        ] {
            ok!(urEventSetCallback(event, status, Some(count), calls.as_ptr().cast()));
        }
        fails!(
            ERROR_UNSUPPORTED_ENUMERATION,
            urEventSetCallback(event, ur_execution_info_t::QUEUED, Some(count), null_mut())
        );
        fails!(
            ERROR_INVALID_NULL_POINTER,
            urEventSetCallback(event, ur_execution_info_t::COMPLETE, None, null_mut())
        );
        ok!(urEventRelease(event));
        let_work_run();
        assert_eq!(calls.load(SeqCst), 1);
        gate.open();
        while calls.load(SeqCst) < 21 {
            std::thread::yield_now();
        }
        let_work_run();
        assert_eq!(calls.load(SeqCst), 21);
    });
}

#[test]
fn a_host_task_runs_between_its_neighbours() {
    on_each_queue(|rig, queue| {
        let (kernel, number) = (rig.kernel(c"shift_in"), rig.host(&[0]));
        let first = rig.keep(queue.launch(kernel, 1, &[Pointer(number.start()), Int(1)], &[]));
        let task = get!(urEnqueueHostTaskExp(
            queue.0,
            Some(shift_in_seven),
            number.start(),
            null(),
            1,
            &first
        ));
        rig.keep(queue.launch(kernel, 1, &[Pointer(number.start()), Int(2)], &[rig.keep(task)]));
        queue.finish();
        assert_eq!(number.read(), [172]);
    });
    with_rig(&[("SOFT_GPU_MISSING", "zeCommandListAppendHostFunction")], |rig| {
        let claim = ur_device_info_t::ENQUEUE_HOST_TASK_SUPPORT_EXP;
        assert!(!info!(urDeviceGetInfo(rig.gpu.device, claim)).is_true());
        let queue = rig.queue(IN_ORDER);
        fails!(
            ERROR_UNSUPPORTED_FEATURE,
            urEnqueueHostTaskExp(
                queue.0,
                Some(shift_in_seven),
                null_mut(),
                null(),
                0,
                null(),
                null_mut()
            )
        );
    });
}

#[test]
fn native_work_comes_after_the_wait_list_and_before_the_event() {
    extern "C" fn copy_second_over_first(queue: ur_queue_handle_t, pair: *mut c_void) {
        let list: usize = get!(urQueueGetNativeHandle(queue, null_mut()));
        ze!(zeCommandListAppendMemoryCopy(
            list as _,
            pair,
            pair.wrapping_byte_add(4),
            4,
            null_mut(),
            0,
            null_mut()
        ));
    }
    for vars in [SUBMIT_MODES[0], SUBMIT_MODES[3]] {
        with_rig(vars, |rig| {
            for flags in [IN_ORDER, OUT_OF_ORDER] {
                let (kernel, gate, pair, queue) =
                    (rig.kernel(c"add"), rig.gate(), rig.host(&[0, 5]), rig.queue(flags));
                let added = rig.keep(queue.launch(
                    kernel,
                    2,
                    &[Pointer(pair.start()), Int(1)],
                    &[gate.event],
                ));
                let native = Some(copy_second_over_first as _);
                let copied = get!(urEnqueueNativeCommandExp(
                    queue.0,
                    native,
                    pair.start(),
                    0,
                    null(),
                    null(),
                    1,
                    &added
                ));
                gate.open();
                ok!(urEventWait(1, &rig.keep(copied)));
                assert_eq!(pair.read(), [6, 6]);
            }
        });
    }
}

#[test]
fn a_contexts_deleter_runs_when_its_last_user_is_gone() {
    on_gpu(&[], |gpu| {
        let (context, calls) = (get!(urContextCreate(1, &gpu.device, null())), AtomicU32::new(0));
        let queue = get!(urQueueCreate(context, gpu.device, null()));
        ok!(urContextSetExtendedDeleter(context, Some(shift_in_seven), calls.as_ptr().cast()));
        ok!(urContextRelease(context));
        assert_eq!(calls.load(SeqCst), 0);
        ok!(urQueueRelease(queue));
        assert_eq!(calls.load(SeqCst), 7);
    });
}
