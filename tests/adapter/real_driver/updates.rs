//! After an update, the device is given what a direct launch would give it.

use std::ptr::null_mut;

use testkit::xe::{self, Dispatch, Recording};
use ur_l0_sys::ur::*;

use super::is_tiger_lake;
use crate::command_buffers::support::*;
use crate::common::rig::Argument::*;
use crate::common::rig::*;

on_real_driver! {
    sizes_and_offsets_reach_the_device arguments_and_kernels_reach_the_device
    threads_record_with_the_same_alternatives
}

/// The work-items and the dispatch of each kernel that `run` starts. Each tile of a device may start
/// its share of one.
fn launches(run: impl FnOnce()) -> Vec<(u64, Dispatch)> {
    let recording = Recording::start();
    run();
    let mut all = recording.operations();
    all.retain(|it| it.kind == xe::Kind::Kernel && it.tile == 0 && it.work_items > 0);
    all.iter().map(|it| (it.work_items, it.dispatch)).collect()
}

/// Runs the command buffer, whose one kernel must be started as `wanted` is. The payloads' padding
/// may differ, so they are compared where `wanted` has one of its own values.
#[track_caller]
fn check(queue: Queue, commands: Commands, wanted: Launch, arguments: &[Argument]) {
    let [(work_items, expected)] = launches(|| {
        let launch = Launch { arguments: &c_arguments(arguments), ..wanted };
        assert_eq!(queue.try_launch(launch, null_mut()), ur_result_t::SUCCESS);
        queue.finish();
    })[..] else {
        panic!("a direct launch is one kernel");
    };
    let [(found_items, found)] = launches(|| commands.run(queue))[..] else {
        panic!("the command buffer has one kernel");
    };
    let shape = |it: Dispatch| (it.code, it.group_size, it.local_memory);
    assert_eq!((found_items, shape(found)), (work_items, shape(expected)));
    let values = arguments.iter().filter_map(|argument| match argument {
        Pointer(pointer) => Some(*pointer as u32),
        Int(int) => Some(*int as u32),
        _ => None,
    });
    for value in values.chain(wanted.offset.map(|offset| offset as u32)) {
        let place = expected.payload.iter().position(|dword| *dword == value);
        assert_eq!(
            place.map(|place| found.payload[place]),
            Some(value),
            "{expected:x?} {found:x?}"
        );
    }
}

fn sizes_and_offsets_reach_the_device(rig: &Rig) {
    if is_tiger_lake() {
        return eprintln!("skipped: the device has no mutable lists");
    }
    let (kernel, queue) = (rig.kernel(c"add"), rig.queue(IN_ORDER));
    let arguments = [Pointer(rig.device_memory(1 << 16).wrapping_byte_add(4)), Int(0x1234)];
    for (is_in_order, first) in [(false, 64), (true, 64), (true, 0)] {
        let commands = rig.commands(Kind { is_in_order, ..UPDATABLE });
        let command = commands.launch(kernel, first, &arguments, Ties::default()).command;
        commands.finalize();
        // The driver makes the local ids of an odd group itself, and leaves the others to the device.
        for (global, local, offset) in
            [(256, 16, 0x321), (256, 64, 0x321), (999, 9, 0x123), (0, 9, 0x123), (4096, 256, 0x456)]
        {
            let (local, offset) = (Some(local), Some(offset));
            commands.update(&[Update {
                global: Some(global),
                local,
                offset,
                ..Update::of(command, &[])
            }]);
            if global == 0 {
                assert!(launches(|| commands.run(queue)).is_empty());
            } else {
                check(
                    queue,
                    commands,
                    Launch { kernel, global, local, offset, ..Launch::default() },
                    &arguments,
                );
            }
        }
    }
}

fn arguments_and_kernels_reach_the_device(rig: &Rig) {
    if is_tiger_lake() || capabilities(rig.gpu.device) != ALL_UPDATES {
        return eprintln!("skipped: the device can't update arguments");
    }
    let (program, queue) = (rig.built(KERNELS), rig.queue(IN_ORDER));
    let [add, reverse] = [c"add", c"reverse"].map(|name| rig.kernel_of(program, name));
    // A pointer's low half must stand out from the payload's zeros.
    let [one, two, host] =
        [rig.device_memory(4096), rig.device_memory(1 << 22), rig.host(&[0; 1024]).start()]
            .map(|start| start.wrapping_byte_add(4));
    for is_in_order in [false, true] {
        let commands = rig.commands(Kind { is_in_order, ..UPDATABLE });
        let ties = Ties { alternatives: &[reverse], ..Ties::default() };
        let command = commands.launch(add, 64, &[Pointer(one), Int(0x111)], ties).command;
        commands.finalize();
        let (global, local, offset) = (128, Some(32), Some(0x321));
        commands.update(&[Update {
            global: Some(global),
            local,
            offset,
            ..Update::of(command, &[])
        }]);
        for (kernel, given, all) in [
            (add, &[(0, Pointer(two))][..], [Pointer(two), Int(0x111)]),
            (add, &[(1, Int(0x222))], [Pointer(two), Int(0x222)]),
            (reverse, &[(0, Pointer(host)), (1, Local(1024))], [Pointer(host), Local(1024)]),
            (reverse, &[(1, Local(20_000))], [Pointer(host), Local(20_000)]),
            (add, &[], [Pointer(two), Int(0x222)]),
            (reverse, &[(0, Pointer(one))], [Pointer(one), Local(20_000)]),
            (add, &[(0, Pointer(one)), (1, Int(0x333))], [Pointer(one), Int(0x333)]),
        ] {
            commands.update(&[Update { kernel, ..Update::of(command, given) }]);
            check(
                queue,
                commands,
                Launch { kernel, global, local, offset, ..Launch::default() },
                &all,
            );
        }
    }
}

/// The driver changes each alternative kernel too while it records a launch.
fn threads_record_with_the_same_alternatives(rig: &Rig) {
    const LAUNCHES: usize = 3000;
    if is_tiger_lake() || capabilities(rig.gpu.device) != ALL_UPDATES {
        return eprintln!("skipped: the device can't update kernels");
    }
    let (program, queue) = (rig.built(KERNELS), rig.queue(IN_ORDER));
    // Addresses can pass between threads.
    let kernels = [c"add", c"shift_in"].map(|name| rig.kernel_of(program, name) as usize);
    let buffers = [(); 2].map(|()| rig.commands(UPDATABLE).0 as usize);
    let data = rig.device_memory(4096) as usize;
    let record = |index: usize| {
        let (commands, other) = (Commands(buffers[index] as _, UPDATABLE), kernels[1 - index] as _);
        let (ties, arguments) =
            (Ties { alternatives: &[other], ..Ties::default() }, [Pointer(data as _), Int(1)]);
        let launch = |_| commands.launch(kernels[index] as _, 1, &arguments, ties).command;
        let launches = Vec::from_iter((0..LAUNCHES).map(launch));
        commands.finalize();
        let arguments = [(0, Pointer(data as _)), (1, Int(0x4440 + index as i32))];
        let switch = |command| Update { kernel: other, ..Update::of(command, &arguments) };
        commands.update(&Vec::from_iter(launches.into_iter().map(switch)));
    };
    std::thread::scope(|scope| {
        scope.spawn(|| record(0));
        record(1);
    });
    for (value, buffer) in (0x4440..).zip(buffers) {
        let all = launches(|| Commands(buffer as _, UPDATABLE).run(queue));
        assert_eq!(all.iter().filter(|(_, it)| it.payload.contains(&value)).count(), LAUNCHES);
    }
}
