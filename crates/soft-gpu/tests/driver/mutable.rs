//! Mutable command lists.

use std::ptr::{null, null_mut};

use crate::support::*;

const ADD: &str =
    "kernel void k(global int *data, int amount) { data[get_global_id(0)] += amount; }";

/// A closed list with one launch, and that launch's id.
fn recorded(
    gpu: Gpu,
    data: Ints,
    signal: ze_event_handle_t,
    waits: &mut [ze_event_handle_t],
) -> (List, u64) {
    let mutable = ze_mutable_command_list_exp_desc_t {
        stype: Tag::MUTABLE_COMMAND_LIST_EXP_DESC,
        ..Default::default()
    };
    let desc = ze_command_list_desc_t { pNext: link(&mutable), ..Default::default() };
    let list = List(get!(zeCommandListCreate(gpu.context, gpu.device, &desc)));
    let kernel = gpu.kernel(ADD).with(0, data.0).with(1, 1);
    let id = get!(zeCommandListGetNextCommandIdExp(list.0, &Default::default()));
    let count = waits.len() as u32;
    ok!(zeCommandListAppendLaunchKernel(
        list.0,
        kernel.0,
        &groups(1),
        signal,
        count,
        waits.as_mut_ptr()
    ));
    (list.close(), id)
}

fn set_amount(list: List, id: u64, amount: i32) -> Code {
    let argument = ze_mutable_kernel_argument_exp_desc_t {
        stype: Tag::MUTABLE_KERNEL_ARGUMENT_EXP_DESC,
        pNext: null(),
        commandId: id,
        argIndex: 1,
        argSize: 4,
        pArgValue: link(&amount),
    };
    let desc = ze_mutable_commands_exp_desc_t { pNext: link(&argument), ..Default::default() };
    ze!(zeCommandListUpdateMutableCommandsExp(list.0, &desc))
}

#[test]
fn a_launch_takes_new_arguments_and_events() {
    in_both_modes(|gpu| {
        let [old_gate, new_gate, old_end, new_end] = [(); 4].map(|()| gpu.event());
        let data = gpu.ints(&[0]);
        let (list, id) = recorded(gpu, data, old_end, &mut [old_gate]);
        assert_eq!(set_amount(list, id, 5), Code::SUCCESS);
        ok!(zeCommandListUpdateMutableCommandSignalEventExp(list.0, id, new_end));
        ok!(zeCommandListUpdateMutableCommandWaitEventsExp(list.0, id, 1, &mut { new_gate }));
        list.close().execute(gpu.queue());
        assert_eq!(ze!(zeEventHostSynchronize(new_end, 20_000_000)), Code::NOT_READY);
        ok!(zeEventHostSignal(new_gate));
        ok!(zeEventHostSynchronize(new_end, FOREVER));
        assert_eq!((data.read(), ze!(zeEventQueryStatus(old_end))), (vec![5], Code::NOT_READY));
    });
}

#[test]
fn an_update_needs_an_idle_list_a_known_id_and_a_close() {
    breaching(
        &[],
        &["has no command 2", "is not closed", "is updated while it is running"],
        |gpu| {
            let ((list, id), queue) =
                (recorded(gpu, gpu.ints(&[0]), NO_EVENT, &mut []), gpu.queue());
            assert_eq!(set_amount(list, id + 1, 2), Code::ERROR_INVALID_ARGUMENT);
            assert_eq!(set_amount(list, id, 2), Code::SUCCESS);
            assert_eq!(list.try_execute(queue, null_mut()), Code::ERROR_INVALID_ARGUMENT);
            pause(true);
            list.close().execute(queue);
            set_amount(list, id, 3);
            pause(false);
            ok!(zeCommandQueueSynchronize(queue, FOREVER));
        },
    );
}

#[test]
fn dg2_cannot_change_arguments() {
    correct(&[("SOFT_GPU_PRESET", "dg2")], |gpu| {
        let (list, id) = recorded(gpu, gpu.ints(&[0]), NO_EVENT, &mut []);
        assert_eq!(set_amount(list, id, 2), Code::ERROR_INVALID_ARGUMENT);
    });
}
