//! Command buffers and graphs, from their recording to their release.

use std::ptr::{null, null_mut};

use super::compare;
use crate::command_buffers::support::*;
use crate::common::rig::{Argument::*, *};

#[test]
fn command_buffers() {
    compare(&[], |meter| {
        let (rig, memory) = (meter.rig, meter.rig.device_memory(4));
        let (kernel, arguments) = (rig.kernel(c"add"), [Pointer(memory), Int(1)]);
        for (kind_name, kind) in [("plain", PLAIN), ("ordered", ORDERED), ("updatable", UPDATABLE)]
        {
            for (count, is_launch) in [(1, true), (10, true), (1, false), (10, false)] {
                let record = || {
                    let (commands, mut last) = (Commands::new(rig, kind), Appended::default());
                    for index in 0..count {
                        let before = [last.sync_point];
                        let ties = after(&before[..index.min(1)]);
                        match is_launch {
                            true => last = commands.launch(kernel, 1, &arguments, ties),
                            false => _ = commands.fill(memory, &[7], 4),
                        }
                    }
                    (commands.finalize(), last.command)
                };
                let what = if is_launch { "launches" } else { "fills" };
                let what = format!("{kind_name} buffer of {count} {what}");
                meter.on_each_queue(&format!("life of a {what}"), |queue| {
                    let (commands, _) = record();
                    commands.run(queue);
                    ok!(urCommandBufferReleaseExp(commands.0));
                });
                let (commands, last) = record();
                meter.on_each_queue(&format!("replays of a {what}"), |queue| {
                    (0..10).for_each(|_| commands.submit(queue));
                    queue.finish();
                });
                if kind.is_updatable && is_launch {
                    meter.on_each_queue(&format!("update of a {what}"), |queue| {
                        let change = Update::of(last, &[(1, Int(2))]);
                        commands.update(&[change]);
                        commands.submit(queue);
                        commands.update(&[Update { global: Some(1), local: Some(1), ..change }]);
                        commands.run(queue);
                    });
                }
                ok!(urCommandBufferReleaseExp(commands.0));
            }
        }
    });
}

#[test]
fn graphs() {
    compare(&[], |meter| {
        let memory = meter.rig.device_memory(4);
        let capture = |Queue(queue)| {
            ok!(urQueueBeginGraphCaptureExp(queue));
            ok!(urEnqueueUSMFill(queue, memory, 4, [7].as_ptr().cast(), 4, 0, null(), null_mut()));
            let graph = get!(urQueueEndGraphCaptureExp(queue));
            (graph, get!(urGraphInstantiateGraphExp(graph)))
        };
        let destroy = |(graph, executable)| {
            ok!(urGraphExecutableGraphDestroyExp(executable));
            ok!(urGraphDestroyExp(graph));
        };
        let replay = |Queue(queue), executable| {
            ok!(urEnqueueGraphExp(queue, executable, 0, null(), null_mut()));
        };
        meter.on_each_queue("life of a graph", |queue| {
            let graph = capture(queue);
            replay(queue, graph.1);
            queue.finish();
            destroy(graph);
        });
        let graph = capture(meter.rig.queue(IN_ORDER));
        meter.on_each_queue("replays of a graph", |queue| {
            (0..10).for_each(|_| replay(queue, graph.1));
            queue.finish();
        });
        destroy(graph);
    });
}
