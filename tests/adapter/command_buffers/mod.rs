//! Command buffers: their order, their events, and what they keep alive.

mod drivers;
pub mod support;
mod updates;

use std::ffi::c_void;
use std::ptr::{null, null_mut};
use std::sync::atomic::AtomicI32;
use std::sync::atomic::Ordering::SeqCst;

use support::*;
use ur_l0_sys::ur::{ur_result_t as Code, *};
use ur_l0_sys::ze::ze_result_t;

use crate::common::images::plain_modes;
use crate::common::rig::Argument::*;
use crate::common::rig::*;
use crate::common::soft_gpu;

/// A buffer whose every run appends the digits 1, 2 and 3 to a number.
fn digits(rig: &Rig, kind: Kind, number: Shared<i32>) -> Commands {
    let (kernel, commands, mut last) = (rig.kernel(c"shift_in"), rig.commands(kind), Vec::new());
    for digit in 1..=3 {
        let launch =
            commands.launch(kernel, 1, &[Pointer(number.start()), Int(digit)], after(&last));
        last = if kind.is_in_order { Vec::new() } else { vec![launch.sync_point] };
    }
    commands.finalize()
}

#[test]
fn commands_keep_their_order_and_their_place_in_the_queue() {
    on_each_queue(|rig, queue| {
        for kind in [PLAIN, ORDERED] {
            let (number, kernel) = (rig.host(&[0]), rig.kernel(c"shift_in"));
            let commands = digits(rig, kind, number);
            let before = rig.keep(queue.launch(kernel, 1, &[Pointer(number.start()), Int(7)], &[]));
            let ran = rig.keep(get!(urEnqueueCommandBufferExp(queue.0, commands.0, 1, &before)));
            let last =
                rig.keep(queue.launch(kernel, 1, &[Pointer(number.start()), Int(8)], &[ran]));
            ok!(urEventWait(1, &last));
            assert_eq!(number.read(), [71238]);
            let command = info!(urEventGetInfo(ran, ur_event_info_t::COMMAND_TYPE));
            assert_eq!(command.value::<ur_command_t>(), ur_command_t::ENQUEUE_COMMAND_BUFFER_EXP);
        }
    });
}

#[test]
fn the_launch_without_arguments_takes_only_kernels_without_parameters() {
    let output = with_rig(&[], |rig| {
        let commands = rig.commands(PLAIN);
        let append = |kernel| {
            ur!(urCommandBufferAppendKernelLaunchExp(
                commands.0,
                kernel,
                1,
                null(),
                &1,
                null(),
                0,
                null_mut(),
                0,
                null(),
                0,
                null(),
                null_mut(),
                null_mut(),
                null_mut()
            ))
        };
        let program = rig.built(r#"kernel void greet() { printf("greeted\n"); }"#);
        assert_eq!(append(rig.kernel(c"add")), Code::ERROR_INVALID_KERNEL_ARGUMENT_INDEX);
        assert_eq!(append(rig.kernel_of(program, c"greet")), Code::SUCCESS);
        commands.finalize().run(rig.queue(IN_ORDER));
    });
    assert_eq!(output.stdout.matches("greeted").count(), 1, "{output:?}");
}

#[test]
fn submissions_to_several_queues_never_overlap() {
    on_each_submit_mode(|rig| {
        let number = rig.host(&[0]);
        let commands = digits(rig, PLAIN, number);
        let queues = [IN_ORDER, OUT_OF_ORDER, UR_QUEUE_FLAG_SUBMISSION_BATCHED]
            .map(|flags| rig.queue(flags));
        queues.iter().for_each(|queue| commands.submit(*queue));
        queues[2].finish();
        assert_eq!(number.read(), [123_123_123]);
    });
}

#[test]
fn independent_commands_share_a_barrier_and_a_long_fill_keeps_its_steps_apart() {
    with_rig(SUBMIT_MODES[0], |rig| {
        let (kernel, commands) = (rig.kernel(c"add"), rig.commands(PLAIN));
        let (arrays, long) = ([(); 8].map(|()| rig.host(&[5])), rig.host(&[0; 3 << 12]));
        let before = soft_gpu::calls("zeCommandListAppendBarrier");
        let fills = arrays.map(|array| commands.fill(array.start(), &[10], 4));
        for (array, fill) in arrays.iter().zip(fills) {
            commands.launch(kernel, 1, &[Pointer(array.start()), Int(1)], after(&[fill]));
        }
        assert_eq!(soft_gpu::calls("zeCommandListAppendBarrier") - before, 1);
        commands.fill(long.start(), &[1, 2, 3], 4 * long.1);
        commands.finalize().run(rig.queue(IN_ORDER));
        assert_eq!(arrays.map(|array| array.read()[0]), [11; 8]);
        assert!(long.read() == [1, 2, 3].repeat(1 << 12));
    });
}

#[test]
fn a_commands_events_work_on_every_run_and_can_be_replaced() {
    for vars in &SUBMIT_MODES[..2] {
        with_rig(vars, |rig| {
            let gates = [rig.gate(), rig.gate()];
            let (number, kernel) = (rig.host(&[0]), rig.kernel(c"shift_in"));
            let digit = |digit| [Pointer(number.start()), Int(digit)];
            let (commands, queue, other) =
                (rig.commands(UPDATABLE), rig.queue(OUT_OF_ORDER), rig.queue(IN_ORDER));
            let first =
                commands.launch(kernel, 1, &digit(1), Ties { signals: true, ..Ties::default() });
            let ties = Ties { waits: &[gates[0].event], signals: true, ..after(&[0]) };
            let second = commands.launch(kernel, 1, &digit(2), ties);
            let (early, mut late) = (rig.keep(first.event), rig.keep(second.event));
            commands.finalize();
            assert!(is_complete(early) && is_complete(late));

            for (gate, before, expected) in [(gates[0], 1, 123), (gates[1], 1231, 123_123)] {
                commands.submit(queue);
                rig.keep(other.launch(kernel, 1, &digit(3), &[late]));
                ok!(urEventWait(1, &early));
                let_work_run();
                assert_eq!((number.read()[0], is_complete(late)), (before, false));
                gate.open();
                other.finish();
                assert_eq!(number.read(), [expected]);

                ok!(urCommandBufferUpdateWaitEventsExp(second.command, 1, &gates[1].event));
                late = rig.keep(get!(urCommandBufferUpdateSignalEventExp(second.command)));
            }
            fails!(
                ERROR_INVALID_EVENT_WAIT_LIST,
                urCommandBufferUpdateWaitEventsExp(first.command, 1, &late)
            );
        });
    }
}

#[test]
fn a_native_command_runs_between_its_neighbours() {
    struct Work(Commands, Shared<i32>);
    extern "C" fn copy_first_to_second(work: *mut c_void) {
        // SAFETY: the test passes a `Work`.
        let Work(commands, pair) = unsafe { &*work.cast() };
        let list: usize = get!(urCommandBufferGetNativeHandleExp(commands.0));
        let to = pair.0.wrapping_add(1).cast();
        ze!(zeCommandListAppendMemoryCopy(
            list as _,
            to,
            pair.start(),
            4,
            null_mut(),
            0,
            null_mut()
        ));
    }
    on_each_submit_mode(|rig| {
        for kind in [PLAIN, ORDERED] {
            let (pair, commands) = (rig.host(&[0, 0]), rig.commands(kind));
            let (filled, mut work) = (commands.fill(pair.start(), &[4], 4), Work(commands, pair));
            let copied = get!(urCommandBufferAppendNativeCommandExp(
                commands.0,
                Some(copy_first_to_second),
                (&raw mut work).cast(),
                null_mut(),
                1,
                &filled
            ));
            commands.launch(
                rig.kernel(c"add"),
                2,
                &[Pointer(pair.start()), Int(1)],
                after(&[copied]),
            );
            commands.finalize().run(rig.queue(IN_ORDER));
            assert_eq!(pair.read(), [5, 5]);
        }
    });
}

#[test]
fn a_single_commands_times_lie_around_its_work_and_after_its_wait() {
    const SLOW: &str = "kernel void slow(volatile global int *n) { while (n[0] == 0) n[1] = 1; }";
    let times = |event| {
        [ur_profiling_info_t::COMMAND_START, ur_profiling_info_t::COMMAND_END]
            .map(|name| info!(urEventGetProfilingInfo(event, name)).value::<u64>())
    };
    for vars in &SUBMIT_MODES[..2] {
        with_rig(vars, |rig| {
            let now = || {
                let mut time = 0;
                ok!(urDeviceGetGlobalTimestamps(rig.gpu.device, &mut time, null_mut()));
                time
            };
            let commands = rig.commands(Kind { is_profiled: true, ..UPDATABLE });
            let (kernel, flags) = (rig.kernel_of(rig.built(SLOW), c"slow"), rig.host(&[0; 2]));
            // SAFETY: both are in host memory that the rig keeps, and are aligned.
            let [may_end, has_begun] =
                [0, 1].map(|it| unsafe { AtomicI32::from_ptr(flags.0.add(it)) });
            let (gates, queue) = ([rig.gate(), rig.gate()], rig.queue(IN_ORDER));
            let ties = Ties { waits: &[gates[0].event], signals: true, ..Ties::default() };
            let launch = commands.launch(kernel, 1, &[Pointer(flags.start())], ties);
            commands.finalize();
            // Gives the device's times at the end of the wait, and while the kernel runs.
            let run = |gate: usize| {
                [may_end, has_begun].iter().for_each(|flag| flag.store(0, SeqCst));
                commands.submit(queue);
                ok!(urQueueFlush(queue.0));
                let opened = now();
                gates[gate].open();
                while has_begun.load(SeqCst) == 0 {
                    std::thread::yield_now();
                }
                let running = now();
                may_end.store(1, SeqCst);
                queue.finish();
                [opened, running]
            };
            let first = run(0);
            let renewed = get!(urCommandBufferUpdateSignalEventExp(launch.command));
            ok!(urCommandBufferUpdateWaitEventsExp(launch.command, 1, &gates[1].event));
            for (event, [opened, running]) in [(launch.event, first), (renewed, run(1))] {
                let [start, end] = times(rig.keep(event));
                let order = [opened, start, running, end];
                assert!(order.is_sorted(), "{order:?}");
            }
        });
    }
}

#[test]
fn a_profile_spans_the_whole_submission() {
    for vars in &SUBMIT_MODES[..2] {
        with_rig(vars, |rig| {
            let (gate, number) = (rig.gate(), rig.host(&[0]));
            let (commands, queue) = (
                rig.commands(Kind { is_profiled: true, ..PLAIN }),
                rig.queue(UR_QUEUE_FLAG_PROFILING_ENABLE),
            );
            let (kernel, arguments) = (rig.kernel(c"add"), [Pointer(number.start()), Int(1)]);
            let first =
                commands.launch(kernel, 1, &arguments, Ties { signals: true, ..Ties::default() });
            commands.launch(
                kernel,
                1,
                &arguments,
                Ties { waits: &[gate.event], ..Ties::default() },
            );
            let ran = rig.keep(get!(urEnqueueCommandBufferExp(
                queue.0,
                commands.finalize().0,
                0,
                null()
            )));
            ok!(urEventWait(1, &rig.keep(first.event)));
            let_work_run();
            gate.open();
            queue.finish();
            let [start, end] =
                [ur_profiling_info_t::COMMAND_START, ur_profiling_info_t::COMMAND_END]
                    .map(|name| info!(urEventGetProfilingInfo(ran, name)).value::<u64>());
            assert!(end - start > 25_000_000, "from {start} to {end}");
            let first_end =
                info!(urEventGetProfilingInfo(first.event, ur_profiling_info_t::COMMAND_END));
            assert!((start..end).contains(&first_end.value()));
        });
    }
}

#[test]
fn what_a_command_uses_outlives_its_release_and_goes_with_the_buffer() {
    with_rig(SUBMIT_MODES[0], |rig| {
        let (queue, result, commands) =
            (rig.queue(IN_ORDER), rig.host(&[0; 2]), Commands::new(rig, ORDERED));
        let kernel = get!(urKernelCreate(rig.built(KERNELS), c"add".as_ptr()));
        let contents = buffer_properties(rig.host(&[1, 2]).start());
        let buffer =
            get!(urMemBufferCreate(rig.context, UR_MEM_FLAG_ALLOC_COPY_HOST_POINTER, 8, &contents));
        commands.launch(kernel, 2, &[Buffer(buffer), Int(10)], Ties::default());
        ok!(urCommandBufferAppendMemBufferReadExp(
            commands.0,
            buffer,
            0,
            8,
            result.start(),
            0,
            null(),
            0,
            null(),
            null_mut(),
            null_mut(),
            null_mut()
        ));
        let (sampler, row) = (get!(urSamplerCreate(rig.context, &plain_modes())), rig.row(&[0, 0]));
        let arguments = [Image(rig.row(&[3, 4])), Image(row), Sampler(sampler), Int(10)];
        commands.launch(rig.image_kernel(c"add"), 2, &arguments, Ties::default());
        ok!(urKernelRelease(kernel));
        ok!(urMemRelease(buffer));
        ok!(urSamplerRelease(sampler));
        // This would take the buffer's place, had that been freed.
        rig.buffer(&[-1, -1]);

        commands.finalize().submit(queue);
        let kernels = soft_gpu::live("kernel");
        ok!(urCommandBufferReleaseExp(commands.0));
        assert_eq!((queue.read_row(row, 2), result.read()), (vec![13, 14], vec![11, 12]));
        eventually(|| (soft_gpu::live("kernel"), soft_gpu::live("sampler")) == (kernels - 1, 0));
    });
}

#[test]
fn memory_freed_under_a_submission_is_not_reused_until_its_end() {
    on_each_submit_mode(|rig| {
        let (gate, queue, commands) = (rig.gate(), rig.queue(IN_ORDER), rig.commands(PLAIN));
        let freed = get!(urUSMHostAlloc(rig.context, null(), null_mut(), 4));
        commands.fill(freed, &[-1], 4);
        ok!(urEnqueueCommandBufferExp(queue.0, commands.finalize().0, 1, &gate.event, null_mut()));
        ok!(urUSMFree(rig.context, freed));
        let next = rig.host(&[7]);
        gate.open();
        queue.finish();
        assert_eq!(next.read(), [7]);
    });
}

#[test]
fn a_buffer_that_left_for_another_card_comes_back_for_each_run() {
    let vars = [("SOFT_GPU_CARDS", "2"), ("SOFT_GPU_PEERS", "none"), ("SOFT_GPU_SEED", "1")];
    with_rig(&vars, |rig| {
        let (buffer, kernel, commands) =
            (rig.buffer(&[0]), rig.kernel(c"shift_in"), rig.commands(ORDERED));
        let [here, there] = [0, 1].map(|card| rig.queue_on(rig.gpu.devices[card], IN_ORDER));
        let visit = |digit| rig.keep(there.launch(kernel, 1, &[Buffer(buffer), Int(digit)], &[]));
        commands.launch(kernel, 1, &[Buffer(buffer), Int(1)], Ties::default());
        visit(7);
        commands.launch(kernel, 1, &[Buffer(buffer), Int(2)], Ties::default());
        commands.finalize().submit(here);
        visit(8);
        commands.submit(here);
        assert_eq!(there.read_buffer::<i32>(buffer, 1), [712_812]);
        fails!(
            ERROR_INVALID_QUEUE,
            urEnqueueCommandBufferExp(there.0, commands.0, 0, null(), null_mut())
        );
    });
}

#[test]
fn misuse_and_a_failed_submission_leave_the_buffer_usable() {
    with_rig(&[], |rig| {
        let (number, kernel, queue) = (rig.host(&[0]), rig.kernel(c"add"), rig.queue(IN_ORDER));
        let (commands, arguments) = (rig.commands(PLAIN), [Pointer(number.start()), Int(1)]);
        let refusal =
            |arguments, ties| commands.try_launch(kernel, 1, arguments, ties).unwrap_err();
        assert_eq!(
            refusal(&arguments, after(&[0])),
            Code::ERROR_INVALID_COMMAND_BUFFER_SYNC_POINT_EXP
        );
        assert_eq!(
            refusal(&arguments[..1], Ties::default()),
            Code::ERROR_INVALID_KERNEL_ARGUMENT_INDEX
        );
        let own_alternative = [kernel];
        let ties = Ties { alternatives: &own_alternative, ..Ties::default() };
        assert_eq!(refusal(&arguments, ties), Code::ERROR_INVALID_VALUE);
        let submit = || ur!(urEnqueueCommandBufferExp(queue.0, commands.0, 0, null(), null_mut()));
        assert_eq!(submit(), Code::ERROR_INVALID_OPERATION);

        commands.launch(kernel, 1, &arguments, Ties::default());
        commands.finalize();
        assert_eq!(refusal(&arguments, Ties::default()), Code::ERROR_INVALID_OPERATION);
        fails!(ERROR_INVALID_OPERATION, urCommandBufferFinalizeExp(commands.0));
        soft_gpu::inject(drivers::IMMEDIATE_APPEND, 1, ze_result_t::ERROR_OUT_OF_HOST_MEMORY);
        assert_eq!(submit(), Code::ERROR_OUT_OF_HOST_MEMORY);
        commands.run(queue);
        assert_eq!(number.read(), [1]);
    });
}
