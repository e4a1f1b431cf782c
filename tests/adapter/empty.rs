//! Commands of no bytes and launches of no items: they do nothing, and keep their place in the order.

use std::ffi::c_void;
use std::ptr::{null, null_mut};

use ur_l0_sys::ur::*;

use crate::command_buffers::support::*;
use crate::common::images::{origin, region};
use crate::common::rig::{Argument::*, *};

const NOWHERE: *mut c_void = null_mut();
const PATTERN: *const c_void = [1_u8, 2, 3].as_ptr().cast();
const EMPTY_REGIONS: [[u64; 3]; 3] = [[0, 1, 1], [4, 0, 1], [4, 1, 0]];

/// Enqueues each empty command that a graph can capture after the one before, and gives their events.
fn enqueue_all(
    rig: &Rig,
    Queue(queue): Queue,
    [buffer, image]: [ur_mem_handle_t; 2],
    first: ur_event_handle_t,
) -> Vec<ur_event_handle_t> {
    let (mut events, zero) = (vec![first], origin([0; 3]));
    macro_rules! next {
        ($name:ident($($argument:expr),*)) => {
            events.push(rig.keep(get!($name(queue, $($argument,)* 1, events.last().unwrap()))))
        };
    }
    next!(urEnqueueUSMMemcpy(false, NOWHERE, NOWHERE, 0));
    next!(urEnqueueUSMFill(NOWHERE, 3, PATTERN, 0));
    next!(urEnqueueUSMPrefetch(NOWHERE, 0, UR_USM_MIGRATION_FLAG_HOST_TO_DEVICE));
    for (width, height) in [(0, 2), (2, 0)] {
        next!(urEnqueueUSMMemcpy2D(false, NOWHERE, width, NOWHERE, width, width, height));
        next!(urEnqueueUSMFill2D(NOWHERE, 4, 3, PATTERN, width, height));
    }
    next!(urEnqueueMemBufferRead(buffer, false, 4, 0, NOWHERE));
    next!(urEnqueueMemBufferWrite(buffer, false, 4, 0, NOWHERE));
    next!(urEnqueueMemBufferCopy(buffer, buffer, 0, 4, 0));
    next!(urEnqueueMemBufferFill(buffer, PATTERN, 3, 0, 0));
    for size in EMPTY_REGIONS.map(region) {
        next!(urEnqueueMemBufferReadRect(buffer, false, zero, zero, size, 0, 0, 0, 0, NOWHERE));
        next!(urEnqueueMemBufferWriteRect(buffer, false, zero, zero, size, 0, 0, 0, 0, NOWHERE));
        next!(urEnqueueMemBufferCopyRect(buffer, buffer, zero, zero, size, 8, 0, 8, 0));
        next!(urEnqueueMemImageRead(image, false, zero, size, 0, 0, NOWHERE));
        next!(urEnqueueMemImageWrite(image, false, zero, size, 0, 0, NOWHERE));
        next!(urEnqueueMemImageCopy(image, image, zero, zero, size));
    }
    events
}

#[test]
fn a_queues_empty_commands_complete_after_what_they_wait_for() {
    on_each_queue(|rig, queue| {
        let (gate, buffer, image) = (rig.gate(), rig.buffer(&[7]), rig.row(&[1, 2, 3, 4]));
        let mut events = enqueue_all(rig, queue, [buffer, image], gate.event);
        let (mut start, last) = (PATTERN.cast_mut(), events[events.len() - 1]);
        let allocated =
            get!(urEnqueueUSMDeviceAllocExp(queue.0, null_mut(), 0, null(), 1, &last, &mut start));
        assert_eq!(start, NOWHERE);
        let freed = get!(urEnqueueUSMFreeExp(queue.0, null_mut(), start, 1, &allocated));
        let mut mapped = null_mut();
        ok!(urEnqueueMemBufferMap(
            queue.0,
            buffer,
            false,
            3,
            4,
            0,
            1,
            &freed,
            &mut mapped,
            &mut start
        ));
        let unmapped = get!(urEnqueueMemUnmap(queue.0, buffer, start, 1, &mapped));
        events.extend([allocated, freed, mapped, unmapped].map(|event| rig.keep(event)));

        ok!(urQueueFlush(queue.0));
        let_work_run();
        assert_eq!(events.iter().position(|event| is_complete(*event)), None);
        gate.open();
        ok!(urEventWait(events.len() as u32, events.as_ptr()));
        ok!(urEventWait(1, &rig.keep(get!(urEnqueueUSMAdvise(queue.0, NOWHERE, 0, 1)))));
        assert_eq!(queue.read_buffer::<i32>(buffer, 1), [7]);
    });
}

#[test]
fn a_captured_graph_keeps_its_order_across_empty_commands() {
    with_rig(&[("SOFT_GPU_API_VERSION", "1.17"), ("SOFT_GPU_SEED", "1")], |rig| {
        let (queue, kernel, data) =
            (rig.queue(OUT_OF_ORDER), rig.kernel(c"shift_in"), rig.host(&[0]));
        let objects = [rig.buffer(&[7]), rig.row(&[1, 2, 3, 4])];
        let digit = |digit, waits: &[_]| {
            rig.keep(queue.launch(kernel, 1, &[Pointer(data.start()), Int(digit)], waits))
        };
        ok!(urQueueBeginGraphCaptureExp(queue.0));
        let events = enqueue_all(rig, queue, objects, digit(1, &[]));
        digit(2, &events[events.len() - 1..]);
        let graph = get!(urQueueEndGraphCaptureExp(queue.0));
        let executable = get!(urGraphInstantiateGraphExp(graph));
        ok!(urEnqueueGraphExp(queue.0, executable, 0, null(), null_mut()));
        queue.finish();
        assert_eq!(data.read(), [12]);
        ok!(urGraphExecutableGraphDestroyExp(executable));
        ok!(urGraphDestroyExp(graph));
    });
}

#[test]
fn a_command_buffer_keeps_its_order_across_empty_commands() {
    on_each_submit_mode(|rig| {
        let (kernel, data, buffer) = (rig.kernel(c"shift_in"), rig.host(&[0]), rig.buffer(&[7]));
        let (commands, queue, zero) = (rig.commands(PLAIN), rig.queue(IN_ORDER), origin([0; 3]));
        let digit = |digit, points: &[u32]| {
            commands.launch(kernel, 1, &[Pointer(data.start()), Int(digit)], after(points))
        };
        let mut last = digit(1, &[]).sync_point;
        macro_rules! next {
            ($name:ident($($argument:expr),*)) => {{
                let before = last;
                ok!($name(
                    commands.0, $($argument,)* 1, &before, 0, null(), &mut last, null_mut(), null_mut()
                ));
                assert_ne!(last, before);
            }};
        }
        next!(urCommandBufferAppendUSMMemcpyExp(NOWHERE, NOWHERE, 0));
        next!(urCommandBufferAppendUSMFillExp(NOWHERE, PATTERN, 3, 0));
        next!(urCommandBufferAppendUSMPrefetchExp(NOWHERE, 0, 1));
        next!(urCommandBufferAppendUSMAdviseExp(NOWHERE, 0, 1));
        next!(urCommandBufferAppendMemBufferReadExp(buffer, 0, 0, NOWHERE));
        next!(urCommandBufferAppendMemBufferWriteExp(buffer, 0, 0, NOWHERE));
        next!(urCommandBufferAppendMemBufferCopyExp(buffer, buffer, 0, 0, 0));
        next!(urCommandBufferAppendMemBufferFillExp(buffer, PATTERN, 3, 0, 0));
        for size in EMPTY_REGIONS.map(region) {
            next!(urCommandBufferAppendMemBufferReadRectExp(
                buffer, zero, zero, size, 0, 0, 0, 0, NOWHERE
            ));
            next!(urCommandBufferAppendMemBufferWriteRectExp(
                buffer, zero, zero, size, 0, 0, 0, 0, NOWHERE
            ));
            next!(urCommandBufferAppendMemBufferCopyRectExp(
                buffer, buffer, zero, zero, size, 0, 0, 0, 0
            ));
        }
        digit(2, &[last]);
        commands.finalize().run(queue);
        assert_eq!((data.read(), queue.read_buffer::<i32>(buffer, 1)), (vec![12], vec![7]));
    });
}

#[test]
fn an_update_gives_an_empty_launch_a_size_and_takes_it_away() {
    with_rig(SUBMIT_MODES[0], |rig| {
        let (data, size, queue) = (rig.host(&[0; 4]), rig.host(&[0]), rig.queue(IN_ORDER));
        let (add, fixed) = (rig.kernel(c"add"), rig.kernel(c"group_size"));
        let commands = rig.commands(UPDATABLE);
        let launches = [
            commands.launch(add, 0, &[Pointer(data.start()), Int(1)], after(&[])),
            commands.launch(fixed, 0, &[Pointer(size.start())], after(&[])),
        ];
        commands.finalize().run(queue);
        assert_eq!((data.read(), size.read()), (vec![0; 4], vec![0]));
        for global in [Some(4), Some(0)] {
            commands.update(&launches.map(|it| Update { global, ..Update::of(it.command, &[]) }));
            commands.run(queue);
            assert_eq!((data.read(), size.read()), (vec![1; 4], vec![4]));
        }
    });
}

#[test]
fn an_empty_list_may_have_an_address_and_an_empty_copy_may_lack_one() {
    with_rig(&[], |rig| {
        let (queue, commands, data) =
            (rig.queue(IN_ORDER), rig.commands(PLAIN), rig.host(&[0_u8; 3]));
        let (none, to) = (null_mut(), data.start());
        ok!(urCommandBufferAppendUSMFillExp(
            commands.0,
            to,
            PATTERN,
            3,
            3,
            0,
            &9,
            0,
            &none,
            null_mut(),
            null_mut(),
            null_mut()
        ));
        ok!(urEnqueueCommandBufferExp(queue.0, commands.finalize().0, 0, &none, null_mut()));
        ok!(urEnqueueUSMMemcpy(queue.0, false, NOWHERE, NOWHERE, 0, 0, &none, null_mut()));
        ok!(urUSMContextMemcpyExp(rig.context, NOWHERE, NOWHERE, 0));
        queue.finish();
        assert_eq!(data.read(), [1, 2, 3]);
        fails!(
            ERROR_INVALID_NULL_POINTER,
            urEnqueueUSMMemcpy(queue.0, false, to, NOWHERE, 1, 0, null(), null_mut())
        );
    });
}
