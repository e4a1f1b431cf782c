//! Command buffers, their updates, and graphs.

use std::ptr::{null, null_mut};

use ur_l0_sys::ur::*;

use super::commands::UNUSUAL_KERNELS;
use super::{lacks, queues};
use crate::command_buffers::support::*;
use crate::common::images::{origin, plain_modes, region};
use crate::common::rig::Argument::*;
use crate::common::rig::*;
use crate::common::tree::ask;
use crate::virtual_memory::fill;

const REBINDING: u32 = UR_DEVICE_COMMAND_BUFFER_UPDATE_CAPABILITY_FLAG_KERNEL_ARGUMENTS
    | UR_DEVICE_COMMAND_BUFFER_UPDATE_CAPABILITY_FLAG_KERNEL_HANDLE;

on_real_driver! { command_buffers a_commands_event_is_complete_until_it_is_submitted command_buffer_updates graphs }

fn command_buffers(rig: &Rig) {
    let (kernel, data, buffer) =
        (rig.kernel(c"add"), rig.device_memory(4096), rig.buffer(&[0; 1024]));
    let shared =
        rig.owned(get!(urUSMSharedAlloc(rig.context, rig.gpu.device, null(), null_mut(), 4096)));
    let (mut host, queues) = ([0; 1024], queues(rig));
    let (host, at, size) = (host.as_mut_ptr().cast(), origin([1, 1, 1]), region([5, 3, 2]));
    let earlier = rig.keep(queues[0].launch(kernel, 1, &[Pointer(data), Int(1)], &[]));
    for kind in [PLAIN, ORDERED, UPDATABLE, Kind { is_profiled: true, ..ORDERED }] {
        let commands = rig.commands(kind);
        let first = commands.fill(data, &[1, 2, 3], 120);
        macro_rules! append {
            ($name:ident($($argument:expr),*)) => {
                ok!($name(commands.0, $($argument,)* 1, &first, 0, null(), null_mut(), null_mut(), null_mut()))
            };
        }
        append!(urCommandBufferAppendUSMMemcpyExp(shared, data, 4096));
        append!(urCommandBufferAppendUSMPrefetchExp(shared, 4096, 1));
        append!(urCommandBufferAppendUSMAdviseExp(
            shared,
            4096,
            UR_USM_ADVICE_FLAG_SET_READ_MOSTLY
        ));
        append!(urCommandBufferAppendMemBufferWriteExp(buffer, 0, 64, host));
        append!(urCommandBufferAppendMemBufferFillExp(buffer, host, 8, 0, 64));
        append!(urCommandBufferAppendMemBufferCopyExp(buffer, buffer, 0, 64, 64));
        append!(urCommandBufferAppendMemBufferReadRectExp(
            buffer, at, at, size, 16, 128, 8, 64, host
        ));
        let ties = Ties { waits: &[earlier], signals: true, ..Ties::default() };
        rig.keep(commands.launch(kernel, 64, &[Buffer(buffer), Int(1)], ties).event);
        commands.launch(kernel, 64, &[Pointer(data), Int(1)], after(&[first]));
        commands.finalize();
        for queue in queues[..5].iter().flat_map(|queue| [queue; 2]) {
            rig.keep(get!(urEnqueueCommandBufferExp(queue.0, commands.0, 1, &earlier)));
            queue.finish();
        }
    }
}

fn a_commands_event_is_complete_until_it_is_submitted(rig: &Rig) {
    let arguments = [Pointer(rig.device_memory(4)), Int(1)];
    let (commands, signals) = (rig.commands(PLAIN), Ties { signals: true, ..Ties::default() });
    let event = rig.keep(commands.launch(rig.kernel(c"add"), 1, &arguments, signals).event);
    for queue in &queues(rig)[..5] {
        let after = rig.keep(get!(urEnqueueEventsWait(queue.0, 1, &event)));
        queue.finish();
        assert!(is_complete(event) && is_complete(after));
    }
}

fn command_buffer_updates(rig: &Rig) {
    if super::is_tiger_lake() {
        return eprintln!("skipped: the device has no mutable lists");
    }
    let able = capabilities(rig.gpu.device);
    // DG2 changes neither arguments nor kernels.
    assert_eq!(able | REBINDING, ALL_UPDATES);
    let rebinds = able == ALL_UPDATES;
    let (program, queue) = (rig.built(KERNELS), rig.queue(IN_ORDER));
    let [add, reverse, is_null] =
        [c"add", c"reverse", c"is_null"].map(|name| rig.kernel_of(program, name));
    let unused = rig.kernel_of(rig.built(UNUSUAL_KERNELS), c"unused");
    let (data, buffer) = (rig.device_memory(4096), rig.buffer(&[0; 1024]));
    for is_in_order in [false, true] {
        let commands = rig.commands(Kind { is_in_order, ..UPDATABLE });
        let alternatives = if rebinds { &[reverse, is_null, unused][..] } else { &[] };
        let ties = Ties { alternatives, ..Ties::default() };
        let command = commands.launch(add, 64, &[Pointer(data), Int(1)], ties).command;
        commands.fill(data, &[1], 64);
        let plain =
            commands.launch(reverse, 64, &[Pointer(data), Local(256)], Ties::default()).command;
        if ask(rig.gpu.device, ur_device_info_t::IMAGE_SUPPORT).is_true() {
            let (image, sampler) = (rig.row(&[0; 8]), rig.sampler(plain_modes()));
            let arguments = [Image(image), Image(image), Sampler(sampler), Int(1)];
            commands.launch(rig.image_kernel(c"add"), 8, &arguments, Ties::default());
        }
        commands.finalize().run(queue);
        let swap = |kernel, arguments| Update { kernel, ..Update::of(command, arguments) };
        let all_unused =
            [(0, Pointer(data)), (1, Pointer(data)), (2, Local(64)), (3, Pointer(data))];
        for update in [
            Update::of(command, &[(0, Buffer(buffer)), (1, Int(2))]),
            Update {
                global: Some(256),
                local: Some(16),
                offset: Some(32),
                ..Update::of(command, &[])
            },
            Update { global: Some(999), ..Update::of(plain, &[(1, Local(4096))]) },
            swap(reverse, &[(0, Pointer(data)), (1, Local(1024))]),
            swap(is_null, &[(0, Pointer(data)), (1, Pointer(null_mut()))]),
            swap(unused, &all_unused),
            swap(add, &[]),
        ] {
            if rebinds || update.arguments.is_empty() && update.kernel.is_null() {
                commands.update(&[update]);
                commands.run(queue);
            }
        }
    }
}

fn graphs(rig: &Rig) {
    if lacks(rig, ur_device_info_t::GRAPH_RECORD_AND_REPLAY_SUPPORT_EXP, "graphs") {
        return;
    }
    let (kernel, data, host) =
        (rig.kernel(c"add"), rig.device_memory(4096), rig.host(&[0; 1024]).start());
    let queues = &queues(rig)[..5];
    let launch = |queue: Queue, waits: &[_]| {
        rig.keep(queue.launch(kernel, 64, &[Pointer(data), Int(1)], waits))
    };
    for (&queue, &fork) in queues.iter().zip(queues.iter().cycle().skip(1)) {
        launch(queue, &[]);
        ok!(urQueueBeginGraphCaptureExp(queue.0));
        fill(queue, data, 4096, 7);
        let before = [launch(queue, &[]), launch(queue, &[])];
        let forked = launch(fork, &before);
        ok!(urEnqueueUSMMemcpy(queue.0, false, host, data, 4096, 1, &forked, null_mut()));
        ok!(urEnqueueUSMMemcpy2D(queue.0, false, host, 64, data, 32, 16, 4, 0, null(), null_mut()));
        rig.keep(get!(urEnqueueEventsWaitWithBarrier(queue.0, 0, null())));
        let graph = get!(urQueueEndGraphCaptureExp(queue.0));
        assert!(!get!(urGraphIsEmptyExp(graph)));
        let folder = tempfile::TempDir::new().unwrap();
        let file = folder.path().join("graph.dot");
        ok!(urGraphDumpContentsExp(
            graph,
            std::ffi::CString::new(file.to_str().unwrap()).unwrap().as_ptr()
        ));
        assert!(std::fs::read_to_string(file).unwrap().contains("digraph"));
        let executable = get!(urGraphInstantiateGraphExp(graph));
        for player in queues {
            rig.keep(get!(urEnqueueGraphExp(player.0, executable, 0, null())));
            player.finish();
        }
        ok!(urGraphExecutableGraphDestroyExp(executable));
        ok!(urGraphDestroyExp(graph));
    }
}
