//! Updates of recorded launches.

use ur_l0_sys::ur::ur_result_t as Code;
use ur_l0_sys::ze::ze_result_t;

use super::support::*;
use crate::common::images::plain_modes;
use crate::common::rig::Argument::*;
use crate::common::rig::*;
use crate::common::soft_gpu;

/// Changes each part of a launch in turn, the first time while it is running.
pub fn update_everything(rig: &Rig) {
    let (add, reverse) = (rig.kernel(c"add"), rig.kernel(c"reverse"));
    let (first, second) = (rig.host(&[0; 4]), rig.host(&[1, 2, 3, 4]));
    let (commands, queue) = (rig.commands(UPDATABLE), rig.queue(IN_ORDER));
    let ties = Ties { alternatives: &[reverse], ..Ties::default() };
    let command = commands.launch(add, 4, &[Pointer(first.start()), Int(1)], ties).command;
    commands.finalize().submit(queue);
    let after = |update| {
        commands.update(&[Update { command, ..update }]);
        commands.run(queue);
        second.read()
    };
    let none = Update::default();
    let moved = [(0, Pointer(second.start())), (1, Int(10))];
    assert_eq!(after(Update { arguments: &moved, ..none }), [11, 12, 13, 14]);
    assert_eq!(first.read(), [1; 4]);
    assert_eq!(after(Update { global: Some(2), ..none }), [21, 22, 13, 14]);
    assert_eq!(after(Update { offset: Some(1), ..none }), [21, 32, 23, 14]);
    let arguments = &[(0, Pointer(second.start())), (1, Local(8))];
    let whole = Update { offset: Some(0), global: Some(4), local: Some(2), ..none };
    assert_eq!(after(Update { kernel: reverse, arguments, ..whole }), [32, 21, 14, 23]);
    let wider = [(1, Local(16))];
    assert_eq!(after(Update { local: Some(4), arguments: &wider, ..none }), [23, 14, 21, 32]);
    // A kernel that comes back has the arguments that it last had.
    let amount = [(1, Int(100))];
    assert_eq!(after(Update { kernel: add, arguments: &amount, ..none }), [123, 114, 121, 132]);
}

#[test]
fn arguments_sizes_offsets_and_the_kernel_can_change() {
    for vars in [SUBMIT_MODES[0], SUBMIT_MODES[2], &[("SOFT_GPU_PRESET", "pvc-2x2")]] {
        with_rig(vars, update_everything);
    }
}

#[test]
fn an_update_of_several_commands_applies_whole_or_not_at_all() {
    with_rig(&[], |rig| {
        let (add, reverse, other) =
            (rig.kernel(c"add"), rig.kernel(c"reverse"), rig.kernel(c"shift_in"));
        let (data, commands, queue) =
            (rig.host(&[0; 2]), rig.commands(UPDATABLE), rig.queue(IN_ORDER));
        let launch = |amount, ties: Ties| {
            commands.launch(add, 2, &[Pointer(data.start()), Int(amount)], ties)
        };
        // The event puts the two in separate lists.
        let first = launch(1, Ties { signals: true, alternatives: &[other], ..Ties::default() });
        let second = launch(10, Ties { alternatives: &[reverse], ..after(&[0]) }).command;
        rig.keep(first.event);
        commands.finalize();
        let runs = std::cell::Cell::new(0);
        let refused = |bad: Update, code| {
            let arguments = [(0, Pointer(data.start())), (1, Int(5))];
            let good =
                Update { kernel: other, global: Some(1), ..Update::of(first.command, &arguments) };
            assert_eq!(commands.try_update(&[good, Update { command: second, ..bad }]), code);
            commands.run(queue);
            runs.set(runs.get() + 1);
            assert_eq!(data.read(), [11 * runs.get(); 2], "{code:?}");
        };
        let none = Update::default();
        refused(
            Update { arguments: &[(2, Int(0))], ..none },
            Code::ERROR_INVALID_KERNEL_ARGUMENT_INDEX,
        );
        refused(
            Update { arguments: &[(1, Local(4))], ..none },
            Code::ERROR_INVALID_KERNEL_ARGUMENT_SIZE,
        );
        refused(Update { local: Some(3), ..none }, Code::ERROR_INVALID_WORK_GROUP_SIZE);
        refused(Update { kernel: other, ..none }, Code::ERROR_INVALID_VALUE);
        refused(Update { kernel: reverse, ..none }, Code::ERROR_INVALID_KERNEL_ARGS);
        let too_much = [(0, Pointer(data.start())), (1, Local(1 << 30))];
        refused(
            Update { kernel: reverse, arguments: &too_much, ..none },
            Code::ERROR_OUT_OF_RESOURCES,
        );
        // These pass the adapter's checks, and fail in the driver with the first list changed.
        for (function, nth) in [
            ("zeCommandListUpdateMutableCommandKernelsExp", 1),
            ("zeCommandListUpdateMutableCommandsExp", 1),
            ("zeCommandListUpdateMutableCommandsExp", 2),
            ("zeCommandListClose", 2),
        ] {
            soft_gpu::inject(function, nth, ze_result_t::ERROR_OUT_OF_HOST_MEMORY);
            refused(Update { arguments: &[(1, Int(7))], ..none }, Code::ERROR_OUT_OF_HOST_MEMORY);
        }

        // If taking it back fails too, the buffer never runs half changed.
        (1..=2).for_each(|nth| {
            soft_gpu::inject("zeCommandListClose", nth, ze_result_t::ERROR_UNKNOWN)
        });
        assert_eq!(commands.try_update(&[Update::of(second, &[(1, Int(7))])]), Code::ERROR_UNKNOWN);
        fails!(
            ERROR_INVALID_COMMAND_BUFFER_EXP,
            urEnqueueCommandBufferExp(
                queue.0,
                commands.0,
                0,
                std::ptr::null(),
                std::ptr::null_mut()
            )
        );
    });
}

#[test]
fn a_replaced_buffer_is_let_go() {
    with_rig(&[("UR_L0_DISABLE_USM_ALLOCATOR", "1")], |rig| {
        let (commands, queue, new) =
            (rig.commands(UPDATABLE), rig.queue(IN_ORDER), rig.buffer(&[1]));
        let old = get!(urMemBufferCreate(rig.context, 0, 4, std::ptr::null()));
        let launch =
            commands.launch(rig.kernel(c"add"), 1, &[Buffer(old), Int(2)], Ties::default());
        ok!(urMemRelease(old));
        let before = soft_gpu::live("allocation");
        commands.finalize().update(&[Update::of(launch.command, &[(0, Buffer(new))])]);
        assert_eq!(soft_gpu::live("allocation"), before - 1);
        commands.submit(queue);
        assert_eq!(queue.read_buffer::<i32>(new, 1), [3]);
    });
}

#[test]
fn a_launch_with_images_can_change_all_but_them() {
    with_rig(&[], |rig| {
        let (commands, queue) = (rig.commands(UPDATABLE), rig.queue(IN_ORDER));
        let (from, to) = (rig.row(&[1, 2]), rig.row(&[0, 0]));
        let arguments = [Image(from), Image(to), Sampler(rig.sampler(plain_modes())), Int(10)];
        let command =
            commands.launch(rig.image_kernel(c"add"), 2, &arguments, Ties::default()).command;
        let code = commands.finalize().try_update(&[Update::of(command, &[(0, Image(to))])]);
        assert_eq!(code, Code::ERROR_UNSUPPORTED_FEATURE);
        commands.update(&[Update::of(command, &[(3, Int(20))])]);
        commands.run(queue);
        assert_eq!(queue.read_row(to, 2), [21, 22]);
    });
}

#[test]
fn a_device_promises_exactly_what_it_can_update() {
    for (preset, expected) in [("bmg", ALL_UPDATES), ("dg2", 0b10_1110), ("tgllp", EVENT_UPDATES)] {
        with_rig(&[("SOFT_GPU_PRESET", preset)], |rig| {
            assert_eq!(capabilities(rig.gpu.device), expected);
            let (kernel, data, commands) =
                (rig.kernel(c"add"), rig.host(&[0; 3]), rig.commands(UPDATABLE));
            let command = commands
                .launch(kernel, 1, &[Pointer(data.start()), Int(1)], Ties::default())
                .command;
            let none = Update::of(command, &[]);
            commands.finalize();
            // In the order of the capabilities' bits.
            for (bit, update) in (0..).zip([
                Update { arguments: &[(1, Int(5))], ..none },
                Update { local: Some(1), ..none },
                Update { global: Some(2), ..none },
                Update { offset: Some(1), ..none },
                Update { kernel, ..none },
            ]) {
                let code = if expected >> bit & 1 == 1 {
                    Code::SUCCESS
                } else {
                    Code::ERROR_UNSUPPORTED_FEATURE
                };
                assert_eq!(commands.try_update(&[update]), code, "bit {bit}");
            }
            commands.run(rig.queue(IN_ORDER));
            let result = match preset {
                "bmg" => [0, 5, 5],
                "dg2" => [0, 1, 1],
                _ => [1, 0, 0],
            };
            assert_eq!(data.read(), result);
        });
    }
}

#[test]
fn a_value_that_is_too_short_is_refused() {
    with_rig(&[], |rig| {
        let program = rig.built("kernel void put(global long *to, long value) { *to = value; }");
        let (data, commands) = (rig.host(&[0u64]), rig.commands(UPDATABLE));
        let arguments = [Pointer(data.start()), Pointer(data.start())];
        let command =
            commands.launch(rig.kernel_of(program, c"put"), 1, &arguments, Ties::default()).command;
        let code = commands.finalize().try_update(&[Update::of(command, &[(1, Int(7))])]);
        assert_eq!(code, Code::ERROR_INVALID_KERNEL_ARGUMENT_SIZE);
        commands.run(rig.queue(IN_ORDER));
        assert_eq!(data.read(), [data.start() as u64]);
    });
}
