//! Local memory: its limit, and the queries that an earlier launch's could sway.

use std::ptr::{null, null_mut};

use ur_l0_sys::ur::{ur_result_t as Code, *};

use crate::command_buffers::support::{PLAIN, Ties, UPDATABLE, Update};
use crate::common::rig::{Argument::*, *};
use crate::common::*;
use crate::native_kernels::adopted;

const SOURCE: &str = "
    kernel void two(global int *out, local int *a, local int *b) {
        local int own[128];
        size_t i = get_local_id(0);
        own[i] = a[i] = b[i] = out[i];
        barrier(CLK_LOCAL_MEM_FENCE);
        out[i] = own[out[1]] + a[out[2]] + b[out[3]];
    }";

fn limit(rig: &Rig) -> usize {
    info!(urDeviceGetInfo(rig.gpu.device, ur_device_info_t::LOCAL_MEM_SIZE)).value::<u64>() as usize
}

fn own(rig: &Rig, kernel: ur_kernel_handle_t) -> usize {
    let name = ur_kernel_group_info_t::LOCAL_MEM_SIZE;
    info!(urKernelGetGroupInfo(kernel, rig.gpu.device, name)).value()
}

fn try_two(rig: &Rig, queue: Queue, kernel: ur_kernel_handle_t, [a, b]: [usize; 2]) -> Code {
    let values = [Pointer(rig.host(&[0; 4]).start()), Local(a), Local(b)];
    let arguments = &c_arguments(&values);
    let launch = Launch { kernel, arguments, global: 1, local: Some(1), ..Launch::default() };
    let code = queue.try_launch(launch, null_mut());
    queue.finish();
    code
}

/// Fits by its sum, but not once the driver has rounded it.
fn just_too_much(rig: &Rig, kernel: ur_kernel_handle_t) -> [usize; 2] {
    [limit(rig) - own(rig, kernel) - 5, 5]
}

pub fn the_sum_is_held_to_the_limit(rig: &Rig) {
    let (kernel, queue) = (rig.kernel_of(rig.built(SOURCE), c"two"), rig.queue(IN_ORDER));
    let (limit, own) = (limit(rig), own(rig, kernel));
    assert!(own >= 512);
    for _ in ["cold", "warm"] {
        for sizes in [[limit / 4 * 3; 2], [limit / 2; 2], [1 << 32, 4]] {
            assert_eq!(try_two(rig, queue, kernel, sizes), Code::ERROR_OUT_OF_RESOURCES);
            let (message, needed) = (last_error(), own + sizes[0] + sizes[1]);
            assert!(message.contains(&format!("needs {needed} bytes")), "{message}");
            assert!(message.contains(&format!("has {limit};")), "{message}");
        }
        for sizes in [[limit - 2048, 1024], [limit - 1024 - 8, 4]] {
            assert_eq!(try_two(rig, queue, kernel, sizes), Code::SUCCESS, "{}", last_error());
        }
    }
}

#[test]
fn a_launch_is_held_to_the_sum_of_its_local_memory() {
    on_each_submit_mode(the_sum_is_held_to_the_limit);
}

#[test]
fn the_drivers_rounding_counts_in_launches_recordings_and_updates() {
    with_rig(&[], |rig| {
        let (kernel, queue) = (rig.kernel_of(rig.built(SOURCE), c"two"), rig.queue(IN_ORDER));
        let (out, updatable) = (rig.host(&[0; 4]).start(), rig.commands(UPDATABLE));
        let command =
            updatable.launch(kernel, 1, &[Pointer(out), Local(4), Local(4)], Ties::default());
        updatable.finalize();
        for [a, b] in [just_too_much(rig, kernel), [limit(rig) / 4 * 3; 2]] {
            assert_eq!(try_two(rig, queue, kernel, [a, b]), Code::ERROR_OUT_OF_RESOURCES);
            for kind in [PLAIN, UPDATABLE] {
                let values = [Pointer(out), Local(a), Local(b)];
                let refusal = rig.commands(kind).try_launch(kernel, 1, &values, Ties::default());
                assert_eq!(refusal.err(), Some(Code::ERROR_OUT_OF_RESOURCES));
            }
            let sizes = [(1, Local(a)), (2, Local(b))];
            let code = updatable.try_update(&[Update::of(command.command, &sizes)]);
            assert_eq!(code, Code::ERROR_OUT_OF_RESOURCES);
        }
        updatable.run(queue);
    });
}

pub fn queries_ignore_earlier_launches(rig: &Rig) {
    let (program, queue, device) = (rig.built(SOURCE), rig.queue(IN_ORDER), rig.gpu.device);
    let answers = |kernel| -> (usize, u32, usize) {
        (
            own(rig, kernel),
            get!(urKernelSuggestMaxCooperativeGroupCount(kernel, device, 1, &32, 0)),
            get!(urKernelGetSuggestedLocalWorkSize(kernel, queue.0, 1, &0, &(96 << 10))),
        )
    };
    let expected = answers(rig.kernel_of(program, c"two"));
    assert!(expected.1 > 0);
    let of_new_kernel = just_too_much(rig, rig.kernel_of(program, c"two"));
    for sizes in [[limit(rig) - 2048, 4], of_new_kernel] {
        for kernel in [rig.kernel_of(program, c"two"), adopted(rig, SOURCE, c"two").1] {
            try_two(rig, queue, kernel, sizes);
            assert_eq!(answers(kernel), expected);
        }
    }
}

#[test]
fn no_query_sees_the_local_arguments_of_an_earlier_launch() {
    on_each_submit_mode(queries_ignore_earlier_launches);
}

#[test]
fn local_arguments_that_were_set_natively_are_not_the_kernels_own() {
    with_rig(&[], |rig| {
        let (program, queue) = (rig.built(SOURCE), rig.queue(IN_ORDER));
        let (native, kernel) = adopted(rig, SOURCE, c"two");
        let (expected, most) = (own(rig, kernel), limit(rig) / 4 * 3);
        ze!(zeKernelSetArgumentValue(native, 1, most, null()));
        let again = get!(urKernelCreateWithNativeHandle(native as _, rig.context, program, null()));
        assert_eq!(own(rig, again), expected);
        assert_eq!(try_two(rig, queue, again, [most, 4]), Code::SUCCESS);
        ok!(urKernelRelease(again));
    });
}
