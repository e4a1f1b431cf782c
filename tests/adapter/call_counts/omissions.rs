//! Shows for each guard that v2 doesn't do the same work. That for a change of rights needs Intel's
//! driver, and is in `real_driver`.

use std::ffi::c_void;
use std::ptr::{null, null_mut};
use std::sync::atomic::{AtomicBool, Ordering::SeqCst};
use std::thread;
use std::time::{Duration, Instant};

use ur_l0_sys::ur::*;
use ur_l0_sys::ze::{ze_device_mem_alloc_desc_t, ze_structure_type_t};

use super::on_both;
use crate::common::rig::{Argument::*, *};
use crate::common::soft_gpu;
use crate::sensors::{SHARED_CARD, free_mebibytes};

#[track_caller]
fn only_ours(is_right: impl Fn(&Rig) -> bool) {
    only_ours_with(&[], is_right);
}

#[track_caller]
fn only_ours_with(vars: &[(&str, &str)], is_right: impl Fn(&Rig) -> bool) {
    let verdicts = on_both(vars, |rig| println!("is right: {}", is_right(rig)));
    assert!(verdicts[0].contains("is right: true"), "ours is wrong");
    assert!(verdicts[1].contains("is right: false"), "v2 is right");
}

/// Gives up after far longer than our adapter needs.
fn comes_true(mut condition: impl FnMut() -> bool) -> bool {
    let start = Instant::now();
    while start.elapsed() < Duration::from_secs(3) {
        if condition() {
            return true;
        }
        let_work_run();
    }
    false
}

fn copy(Queue(queue): Queue, to: *mut c_void, from: *mut c_void) -> ur_event_handle_t {
    get!(urEnqueueUSMMemcpy(queue, false, to, from, 4, 0, null()))
}

#[test]
fn memory_that_is_freed_under_a_copy_keeps_its_contents() {
    only_ours(|rig| {
        let (queue, to) = (rig.queue(IN_ORDER), rig.host(&[0]));
        let from: *mut c_void = get!(urUSMHostAlloc(rig.context, null(), null_mut(), 4));
        // SAFETY: the allocation has this size.
        unsafe { from.cast::<i32>().write(1) };
        soft_gpu::pause(true);
        rig.keep(copy(queue, to.start(), from));
        ok!(urUSMFree(rig.context, from));
        rig.host(&[2]);
        soft_gpu::pause(false);
        queue.finish();
        to.read() == [1]
    });
}

#[test]
fn a_timed_event_is_not_handed_out_again_while_its_command_is_pending() {
    only_ours(|rig| {
        let (queue, data) = (rig.queue(UR_QUEUE_FLAG_PROFILING_ENABLE), rig.host(&[0, 0]));
        soft_gpu::pause(true);
        let [first, second] = [0; 2].map(|_| -> usize {
            let event = copy(queue, data.start(), data.0.wrapping_add(1).cast());
            let native = get!(urEventGetNativeHandle(event));
            ok!(urEventRelease(event));
            native
        });
        soft_gpu::pause(false);
        queue.finish();
        first != second
    });
}

#[test]
fn a_fill_has_read_its_pattern_when_it_returns() {
    only_ours(|rig| {
        let (queue, to, pattern) =
            (rig.queue(IN_ORDER), rig.host(&[0u8; 3]), rig.host(&[1u8, 2, 3]));
        soft_gpu::pause(true);
        ok!(urEnqueueUSMFill(queue.0, to.start(), 3, pattern.start(), 3, 0, null(), null_mut()));
        // SAFETY: the allocation has this size.
        unsafe { pattern.0.write_bytes(0, 3) };
        soft_gpu::pause(false);
        queue.finish();
        to.read() == [1, 2, 3]
    });
}

#[test]
fn a_map_for_writing_keeps_what_is_not_written() {
    only_ours(|rig| {
        let (Queue(queue), buffer) =
            (rig.queue(IN_ORDER), get!(urMemBufferCreate(rig.context, 0, 8, null())));
        rig.defer(move || ok!(urMemRelease(buffer)));
        let (write, none, no_event) = (UR_MAP_FLAG_WRITE, null(), null_mut());
        let pattern = [0x1234_5678].as_ptr().cast();
        ok!(urEnqueueMemBufferFill(queue, buffer, pattern, 4, 0, 8, 0, none, no_event));
        let mapped: *mut c_void =
            get!(urEnqueueMemBufferMap(queue, buffer, true, write, 0, 8, 0, none, no_event));
        // SAFETY: the map is complete.
        unsafe { mapped.cast::<i32>().add(1).write(7) };
        ok!(urEnqueueMemUnmap(queue, buffer, mapped, 0, none, no_event));
        Queue(queue).read_buffer::<i32>(buffer, 2) == [0x1234_5678, 7]
    });
}

#[test]
fn an_argument_that_is_too_short_is_refused() {
    only_ours(|rig| {
        let (queue, kernel) = (rig.queue(IN_ORDER), rig.kernel(c"add"));
        let values = [Pointer(rig.device_memory(4)), Int(1)];
        let mut arguments = c_arguments(&values);
        arguments[1].size = 1;
        let launch = Launch { kernel, arguments: &arguments, global: 1, ..Launch::default() };
        let code = queue.try_launch(launch, null_mut());
        queue.finish();
        code != ur_result_t::SUCCESS
    });
}

#[test]
fn asking_after_a_batched_command_comes_to_an_end() {
    only_ours(|rig| {
        let (queue, data) = (rig.queue(UR_QUEUE_FLAG_SUBMISSION_BATCHED), rig.host(&[0, 7]));
        let event = rig.keep(copy(queue, data.start(), data.0.wrapping_add(1).cast()));
        let has_run = comes_true(|| is_complete(event) && data.read()[0] == 7);
        queue.finish();
        has_run
    });
}

#[test]
fn a_batched_command_starts_while_the_host_polls_memory() {
    only_ours(|rig| {
        let (queue, data) = (rig.queue(UR_QUEUE_FLAG_SUBMISSION_BATCHED), rig.host(&[0, 7]));
        rig.keep(copy(queue, data.start(), data.0.wrapping_add(1).cast()));
        let has_run = comes_true(|| data.read()[0] == 7);
        queue.finish();
        has_run
    });
}

#[test]
fn a_finish_lets_another_thread_use_the_queue() {
    only_ours(|rig| {
        let (queue, data) = (rig.queue(IN_ORDER), rig.host(&[0, 7]));
        let (queue, data, has_returned) = (&queue, &data, AtomicBool::new(false));
        let enqueue =
            || ok!(urEventRelease(copy(*queue, data.start(), data.0.wrapping_add(1).cast())));
        soft_gpu::pause(true);
        enqueue();
        thread::scope(|scope| {
            scope.spawn(|| queue.finish());
            assert!(comes_true(|| soft_gpu::calls("zeCommandListHostSynchronize") > 0));
            scope.spawn(|| {
                enqueue();
                has_returned.store(true, SeqCst);
            });
            let is_usable = comes_true(|| has_returned.load(SeqCst));
            soft_gpu::pause(false);
            is_usable
        })
    });
}

#[test]
fn a_rectangle_far_into_foreign_memory_is_not_left_to_the_driver() {
    only_ours_with(&[("SOFT_GPU_PRESET", "pvc")], |rig| {
        let (queue, to, mut from) = (rig.queue(IN_ORDER), rig.host(&[0; 4]).start(), null_mut());
        let stype = ze_structure_type_t::DEVICE_MEM_ALLOC_DESC;
        let description = ze_device_mem_alloc_desc_t { stype, ..Default::default() };
        let (context, device) = (rig.native_context(), rig.native_device());
        ze!(zeMemAllocDevice(context, &description, 6 << 30, 0, device, &mut from));
        let far = from.wrapping_byte_add(5 << 30);
        ok!(urEnqueueUSMMemcpy2D(queue.0, true, to, 8, far, 16, 4, 2, 0, null(), null_mut()));
        ze!(zeMemFree(context, from));
        soft_gpu::breaches() == 0
    });
}

#[test]
fn a_batched_queue_has_a_command_queue_for_the_program() {
    only_ours(|rig| {
        let (queue, mut is_immediate) = (rig.queue(UR_QUEUE_FLAG_SUBMISSION_BATCHED), -1i32);
        let mut description = ur_queue_native_desc_t {
            stype: ur_structure_type_t::QUEUE_NATIVE_DESC,
            pNext: null(),
            pNativeData: (&raw mut is_immediate).cast(),
        };
        let _: usize = get!(urQueueGetNativeHandle(queue.0, &mut description));
        is_immediate == 0 && soft_gpu::live("command queue") == 1
    });
}

#[test]
fn free_memory_is_not_what_another_process_holds() {
    only_ours_with(&SHARED_CARD, |rig| free_mebibytes(rig.gpu) == 16);
}
