//! Ranges, local memory and the sizes of arguments.

use std::ptr::null_mut;

use ur_l0_sys::ur::{ur_result_t as Code, *};

use super::{HUGE, WIDE, assert_refused};
use crate::command_buffers::support::{ALL_UPDATES, PLAIN, Ties, UPDATABLE, Update, capabilities};
use crate::common::last_error;
use crate::common::rig::Argument::*;
use crate::common::rig::*;

pub fn launches(rig: &Rig) {
    const LAUNCH: &str = "urEnqueueKernelLaunchWithArgsExp";
    let (queue, kernel, data) =
        (rig.queue(IN_ORDER), rig.kernel(c"reverse"), rig.device_memory(256));
    let (values, int) = ([Pointer(data), Local(256)], [Int(0)]);
    let sound = Launch {
        kernel,
        arguments: &c_arguments(&values),
        global: 64,
        local: Some(64),
        ..Launch::default()
    };
    let commands = rig.commands(PLAIN);
    let can_update = capabilities(rig.gpu.device) == ALL_UPDATES;
    let updatable = can_update.then(|| {
        let commands = rig.commands(UPDATABLE);
        let command = commands.launch(kernel, 64, &values, Ties::default()).command;
        (commands.finalize(), command)
    });
    // The first launch takes another way to the driver than the later ones.
    for _ in 0..2 {
        for large in HUGE.into_iter().chain([WIDE, u32::MAX as usize]) {
            let too_much = [Pointer(data), Local(large)];
            let mut launches = vec![Launch { local: Some(large), global: large, ..sound }];
            let arguments = c_arguments(&too_much);
            launches.push(Launch { arguments: &arguments, ..sound });
            if large > u32::MAX as usize {
                launches.push(Launch { offset: Some(large), ..sound });
                launches.push(Launch { local: Some(1), global: large, ..sound });
            }
            for launch in launches {
                assert_refused(queue.try_launch(launch, null_mut()), LAUNCH);
                if let Some((commands, command)) = updatable {
                    let (Launch { offset, local, global, .. }, size) =
                        (launch, launch.arguments[1].size);
                    let arguments = &[(1, Local(size))];
                    let update = Update {
                        command,
                        arguments,
                        offset,
                        local,
                        global: Some(global),
                        ..Update::default()
                    };
                    assert_refused(
                        commands.try_update(&[update]),
                        "urCommandBufferUpdateKernelLaunchExp",
                    );
                }
            }
            let mut arguments = c_arguments(&values);
            arguments[0] = ur_exp_kernel_arg_properties_t { size: large, ..c_arguments(&int)[0] };
            assert_refused(
                queue.try_launch(Launch { arguments: &arguments, ..sound }, null_mut()),
                LAUNCH,
            );
            let code = commands.try_launch(kernel, 64, &too_much, Ties::default()).unwrap_err();
            assert_refused(code, "urCommandBufferAppendKernelLaunchWithArgsExp");
            refused!(urKernelSuggestMaxCooperativeGroupCount(
                kernel,
                rig.gpu.device,
                1,
                &large,
                0,
                &mut 0
            ));
        }
        assert_eq!(queue.try_launch(sound, null_mut()), Code::SUCCESS, "{}", last_error());
    }
    queue.finish();
}
