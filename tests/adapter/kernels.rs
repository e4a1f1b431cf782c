//! Kernels, their arguments and their ranges.

use std::ptr::{null, null_mut};

use ur_l0_sys::ur::*;
use ur_l0_sys::ze::*;

use crate::common::rig::{Argument::*, *};
use crate::common::*;

#[test]
fn local_memory_and_null_pointers_work_cold_and_warm() {
    on_each_submit_mode(|rig| {
        let (reverse, is_null, queue) =
            (rig.kernel(c"reverse"), rig.kernel(c"is_null"), rig.queue(IN_ORDER));
        for (group, expected) in [(2, [2, 1, 4, 3]), (4, [4, 3, 2, 1])] {
            let data = rig.host(&[1, 2, 3, 4]);
            let values = [Pointer(data.start()), Local(group * 4)];
            let launch = Launch {
                kernel: reverse,
                arguments: &c_arguments(&values),
                global: 4,
                local: Some(group),
                ..Launch::default()
            };
            assert_eq!(queue.try_launch(launch, null_mut()), ur_result_t::SUCCESS);
            queue.finish();
            assert_eq!(data.read(), expected);
        }
        let out = rig.host(&[7]);
        for (maybe, expected) in
            [(Pointer(null_mut()), 1), (Pointer(out.start()), 0), (Buffer(null_mut()), 1)]
        {
            queue.run(is_null, 1, &[Pointer(out.start()), maybe]);
            assert_eq!(out.read(), [expected]);
        }
    });
}

#[test]
fn a_global_offset_does_not_outlast_its_launch() {
    on_each_submit_mode(|rig| {
        let (kernel, data, queue) = (rig.kernel(c"add"), rig.host(&[0; 4]), rig.queue(IN_ORDER));
        let values = [Pointer(data.start()), Int(1)];
        for offset in [Some(3), None, Some(1), Some(1), Some(0)] {
            let launch = Launch {
                kernel,
                arguments: &c_arguments(&values),
                global: 1,
                offset,
                ..Launch::default()
            };
            assert_eq!(queue.try_launch(launch, null_mut()), ur_result_t::SUCCESS);
        }
        queue.finish();
        assert_eq!(data.read(), [2, 2, 0, 1]);
    });
}

#[test]
fn three_dimensions_are_covered_once() {
    with_rig(&[], |rig| {
        let source = "kernel void mark(global int *out) { out[get_global_linear_id()] += 1 + get_global_id(2); }";
        let (kernel, out, queue) =
            (rig.kernel_of(rig.built(source), c"mark"), rig.host(&[0; 24]), rig.queue(IN_ORDER));
        let values = [Pointer(out.start())];
        let (arguments, global) = (c_arguments(&values), [4usize, 3, 2]);
        for local in [[2usize, 3, 1].as_ptr(), null()] {
            ok!(urEnqueueKernelLaunchWithArgsExp(
                queue.0,
                kernel,
                3,
                null(),
                global.as_ptr(),
                local,
                1,
                arguments.as_ptr(),
                null(),
                0,
                null(),
                null_mut()
            ));
        }
        queue.finish();
        assert_eq!(out.read(), [[2; 12], [4; 12]].concat());
    });
}

#[test]
fn a_required_group_size_is_reported_used_and_enforced() {
    with_rig(&[], |rig| {
        let (kernel, out, queue) = (rig.kernel(c"group_size"), rig.host(&[0]), rig.queue(IN_ORDER));
        let required = info!(urKernelGetGroupInfo(
            kernel,
            rig.gpu.device,
            ur_kernel_group_info_t::COMPILE_WORK_GROUP_SIZE
        ));
        assert_eq!(required.array::<usize>(), [4, 1, 1]);
        assert_eq!(
            info!(urKernelGetInfo(kernel, ur_kernel_info_t::FUNCTION_NAME)).text(),
            "group_size"
        );
        let values = [Pointer(out.start())];
        queue.run(kernel, 64, &values);
        assert_eq!(out.read(), [4]);
        let launch = Launch {
            kernel,
            arguments: &c_arguments(&values),
            global: 64,
            local: Some(8),
            ..Launch::default()
        };
        assert_eq!(
            queue.try_launch(launch, null_mut()),
            ur_result_t::ERROR_INVALID_WORK_GROUP_SIZE
        );
    });
}

#[test]
fn a_required_sub_group_size_is_no_required_number_of_sub_groups() {
    use ur_kernel_sub_group_info_t as Name;
    with_rig(&[], |rig| {
        let source = "__attribute__((intel_reqd_sub_group_size(16))) kernel void wide() {}";
        let kernel = rig.kernel_of(rig.built(source), c"wide");
        let ask =
            |name| info!(urKernelGetSubGroupInfo(kernel, rig.gpu.device, name)).value::<u32>();
        let names =
            [Name::SUB_GROUP_SIZE_INTEL, Name::MAX_SUB_GROUP_SIZE, Name::COMPILE_NUM_SUB_GROUPS];
        assert_eq!(names.map(ask), [16, 16, 0]);
    });
}

#[test]
fn the_group_size_suggested_for_arguments_is_the_one_that_a_launch_uses() {
    with_rig(&[], |rig| {
        let source = "kernel void size(global int *out) { *out = get_local_size(0); }";
        let (kernel, queue) = (rig.kernel_of(rig.built(source), c"size"), rig.queue(IN_ORDER));
        let used = rig.host(&[0]);
        let arguments = [Pointer(used.start())];
        let suggested: usize = get!(urKernelGetSuggestedLocalWorkSizeWithArgs(
            kernel,
            queue.0,
            1,
            &0,
            &6000,
            1,
            c_arguments(&arguments).as_ptr()
        ));
        queue.run(kernel, 6000, &arguments);
        assert_eq!(used.read(), [suggested as i32]);
    });
}

/// The sanitizer layers ask so.
#[test]
fn a_group_size_is_suggested_without_an_offset_and_for_an_empty_range() {
    with_rig(&[], |rig| {
        let (kernel, queue) = (rig.kernel(c"add"), rig.queue(IN_ORDER).0);
        let plain: usize = get!(urKernelGetSuggestedLocalWorkSize(kernel, queue, 1, null(), &48));
        let with_arguments: usize = get!(urKernelGetSuggestedLocalWorkSizeWithArgs(
            kernel,
            queue,
            1,
            null(),
            &48,
            0,
            null()
        ));
        assert_eq!([plain, with_arguments], [48; 2]);
        let empty: usize = get!(urKernelGetSuggestedLocalWorkSize(kernel, queue, 1, null(), &0));
        assert_eq!(empty, 1);
    });
}

#[test]
fn a_range_past_32_bits_gets_a_group_size_that_divides_it() {
    with_rig(&[], |rig| {
        let (kernel, queue, global) = (rig.kernel(c"add"), rig.queue(IN_ORDER), 3usize.pow(21));
        let local: usize = get!(urKernelGetSuggestedLocalWorkSize(kernel, queue.0, 1, &0, &global));
        assert_eq!(local, 729);
    });
}

#[test]
fn bad_launches_are_refused_cold_and_warm_and_the_kernel_stays_usable() {
    use ur_result_t as Code;
    on_each_submit_mode(|rig| {
        let (kernel, data, queue) = (rig.kernel(c"add"), rig.host(&[0; 4]), rig.queue(IN_ORDER));
        let values = [Pointer(data.start()), Int(1)];
        let [pointer, amount] = c_arguments(&values)[..] else { unreachable!() };
        let good = Launch { kernel, arguments: &[pointer, amount], global: 4, ..Launch::default() };
        let with = |change: fn(&mut ur_exp_kernel_arg_properties_t)| {
            let mut arguments = [pointer, amount];
            change(&mut arguments[1]);
            arguments
        };
        let cases = [
            (Launch { local: Some(0), ..good }, Code::ERROR_INVALID_WORK_GROUP_SIZE),
            (Launch { local: Some(3), ..good }, Code::ERROR_INVALID_WORK_GROUP_SIZE),
            (
                Launch { global: 1 << 20, local: Some(1 << 20), ..good },
                Code::ERROR_INVALID_WORK_GROUP_SIZE,
            ),
            (
                Launch { global: 1 << 40, local: Some(1), ..good },
                Code::ERROR_INVALID_WORK_GROUP_SIZE,
            ),
            (Launch { offset: Some(1 << 32), ..good }, Code::ERROR_INVALID_VALUE),
            (Launch { arguments: &[pointer], ..good }, Code::ERROR_INVALID_KERNEL_ARGS),
            (Launch { arguments: &[pointer, pointer], ..good }, Code::ERROR_INVALID_KERNEL_ARGS),
            (
                Launch { arguments: &with(|it| it.index = 2), ..good },
                Code::ERROR_INVALID_KERNEL_ARGUMENT_INDEX,
            ),
            (
                Launch { arguments: &with(|it| it.size = 0), ..good },
                Code::ERROR_INVALID_KERNEL_ARGUMENT_SIZE,
            ),
            (
                Launch { arguments: &with(|it| it.size = 2), ..good },
                Code::ERROR_INVALID_KERNEL_ARGUMENT_SIZE,
            ),
            (
                Launch { arguments: &with(|it| it.type_.0 = 77), ..good },
                Code::ERROR_INVALID_ENUMERATION,
            ),
            (
                Launch { arguments: &with(|it| it.value.value = null()), ..good },
                Code::ERROR_INVALID_NULL_POINTER,
            ),
        ];
        for working in [good, Launch { arguments: &[amount, pointer], ..good }] {
            for (index, (launch, code)) in cases.iter().enumerate() {
                assert_eq!(queue.try_launch(*launch, null_mut()), *code, "case {index}");
            }
            assert_eq!(queue.try_launch(working, null_mut()), Code::SUCCESS);
        }
        queue.finish();
        assert_eq!(data.read(), [2; 4]);
    });
}

#[test]
fn a_kernel_and_its_program_may_be_released_while_it_is_pending() {
    on_each_queue(|rig, queue| {
        let (code, gate, sum) = (testkit::spirv(KERNELS), rig.gate(), rig.host(&[0]));
        let program =
            get!(urProgramCreateWithIL(rig.context, code.as_ptr().cast(), code.len(), null()));
        ok!(urProgramBuild(rig.context, program, null()));
        let kernel = get!(urKernelCreate(program, c"add".as_ptr()));
        ok!(urEventRelease(queue.launch(
            kernel,
            1,
            &[Pointer(sum.start()), Int(3)],
            &[gate.event]
        )));
        ok!(urProgramRelease(program));
        ok!(urKernelRelease(kernel));
        gate.open();
        queue.finish();
        assert_eq!((sum.read(), soft_gpu::live("module")), (vec![3], 0));
    });
}

#[test]
fn tiles_and_slices_run_their_cards_kernel() {
    with_rig(&tree::two_cards("COMPOSITE"), |rig| {
        let (kernel, sum) = (rig.kernel(c"add"), rig.buffer(&[0]));
        let devices = tree::whole_tree(&rig.gpu.devices);
        assert_eq!(devices.len(), 2 + 4 + 16);
        for device in devices {
            rig.queue_on(device, IN_ORDER).run(kernel, 1, &[Buffer(sum), Int(1)]);
        }
        assert_eq!(rig.queue(IN_ORDER).read_buffer::<i32>(sum, 1), [22]);
        assert_eq!(soft_gpu::live("kernel"), 2);
    });
}

#[test]
fn indirect_access_is_set_on_every_device() {
    with_rig(&[("SOFT_GPU_CARDS", "2")], |rig| {
        let (kernel, yes) = (rig.kernel(c"add"), true);
        ok!(urKernelSetExecInfo(
            kernel,
            ur_kernel_exec_info_t::USM_INDIRECT_ACCESS,
            1,
            null(),
            (&raw const yes).cast()
        ));
        assert_eq!(soft_gpu::calls("zeKernelSetIndirectAccess"), 2);
    });
}

#[test]
fn a_cooperative_launch_fits_the_suggested_count() {
    with_rig(&[("SOFT_GPU_PRESET", "pvc")], |rig| {
        let (kernel, queue) = (rig.kernel(c"add"), rig.queue(IN_ORDER));
        let count = |local_bytes| -> u32 {
            get!(urKernelSuggestMaxCooperativeGroupCount(
                kernel,
                rig.gpu.device,
                1,
                &1,
                local_bytes
            ))
        };
        assert_eq!(count(usize::MAX), 0);
        let groups = count(0) as usize;
        let data = rig.host(&vec![0; groups]);
        let values = [Pointer(data.start()), Int(1)];
        let properties = ur_kernel_launch_ext_properties_t {
            flags: UR_KERNEL_LAUNCH_FLAG_COOPERATIVE,
            ..Default::default()
        };
        ok!(urEnqueueKernelLaunchWithArgsExp(
            queue.0,
            kernel,
            1,
            null(),
            &groups,
            &1,
            2,
            c_arguments(&values).as_ptr(),
            &properties,
            0,
            null(),
            null_mut()
        ));
        queue.finish();
        assert_eq!(
            (data.read(), soft_gpu::calls("zeCommandListAppendLaunchCooperativeKernel")),
            (vec![1; groups], 1)
        );
    });
}

/// Makes a module and its kernel with Level Zero, and hands both over.
fn handed_over(
    rig: &Rig,
) -> (ze_module_handle_t, ze_kernel_handle_t, ur_program_handle_t, ur_kernel_handle_t) {
    let code = testkit::spirv(KERNELS);
    let (mut module, mut native) = (null_mut(), null_mut());
    let description = ze_module_desc_t {
        stype: ze_structure_type_t::MODULE_DESC,
        inputSize: code.len(),
        pInputModule: code.as_ptr(),
        ..Default::default()
    };
    ze!(zeModuleCreate(
        rig.native_context(),
        rig.native_device(),
        &description,
        &mut module,
        null_mut()
    ));
    let description = ze_kernel_desc_t {
        stype: ze_structure_type_t::KERNEL_DESC,
        pKernelName: c"add".as_ptr(),
        ..Default::default()
    };
    ze!(zeKernelCreate(module, &description, &mut native));

    let owned = ur_program_native_properties_t { isNativeHandleOwned: true, ..Default::default() };
    let program = get!(urProgramCreateWithNativeHandle(module as usize, rig.context, &owned));
    ok!(urProgramBuild(rig.context, program, null()));
    let owned = ur_kernel_native_properties_t { isNativeHandleOwned: true, ..Default::default() };
    let kernel =
        get!(urKernelCreateWithNativeHandle(native as usize, rig.context, program, &owned));
    (module, native, program, kernel)
}

#[test]
fn the_last_release_spares_an_adopted_module_since_xla_destroys_it_too() {
    with_rig(&[], |rig| {
        let (module, native, _, kernel) = handed_over(rig);
        rig.queue(IN_ORDER).run(kernel, 1, &[Pointer(rig.host(&[1]).start()), Int(2)]);
        ok!(urAdapterRelease(rig.gpu.adapter));
        assert_eq!((soft_gpu::live("kernel"), soft_gpu::live("module")), (1, 1));
        ze!(zeKernelDestroy(native));
        ze!(zeModuleDestroy(module));
    });
}

#[test]
fn a_native_module_and_kernel_are_adopted_as_onednn_does_it() {
    with_rig(&[], |rig| {
        let (_, _, program, kernel) = handed_over(rig);
        ok!(urProgramRelease(program));
        let sum = rig.host(&[1]);
        rig.queue(IN_ORDER).run(kernel, 1, &[Pointer(sum.start()), Int(2)]);
        ok!(urKernelRelease(kernel));
        assert_eq!(
            (sum.read(), soft_gpu::live("kernel"), soft_gpu::live("module")),
            (vec![3], 0, 0)
        );
    });
}

#[test]
fn an_empty_range_runs_nothing_but_keeps_its_place_in_the_order() {
    on_each_queue(|rig, queue| {
        let (gate, data) = (rig.gate(), rig.host(&[0]));
        let arguments = [Pointer(data.start()), Int(1)];
        let event = rig.keep(queue.launch(rig.kernel(c"add"), 0, &arguments, &[gate.event]));
        assert!(!is_complete(event));
        gate.open();
        ok!(urEventWait(1, &event));
        assert_eq!(data.read(), [0]);
    });
}

#[test]
fn a_kernels_own_native_handle_leads_back_to_it() {
    with_rig(&[], |rig| {
        let kernel = rig.kernel(c"add");
        let native = get!(urKernelGetNativeHandle(kernel));
        assert_eq!(
            kernel,
            get!(urKernelCreateWithNativeHandle(native, rig.context, null_mut(), null()))
        );
        ok!(urKernelRelease(kernel));
        assert_eq!(info!(urKernelGetInfo(kernel, ur_kernel_info_t::NUM_REGS)).value::<u32>(), 128);
    });
}
