//! Kernels really run, with each kind of argument and launch.

use std::ffi::c_void;
use std::ptr::{null, null_mut};

use crate::support::*;

const INDICES: &str = "kernel void k(global int *out) {
    out[get_global_linear_id()] = get_global_id(0) + 100 * get_global_id(1);
}";

#[test]
fn every_kind_of_argument_arrives() {
    #[repr(C)]
    struct Mixed(i8, i64, [i16; 3], *mut c_void);
    const SOURCE: &str = "
        typedef struct { char a; long b; short c[3]; global int *p; } Mixed;
        kernel void k(global int *out, char c, Mixed m, int3 v, float f, global int *none) {
            out[0] = c; out[1] = m.a + m.b + m.c[2]; out[2] = *m.p; out[3] = v.z;
            out[4] = f * 2; out[5] = none == 0;
        }";
    in_both_modes(|gpu| {
        let (list, out, kernel) = (gpu.immediate(IN_ORDER), gpu.ints(&[0; 6]), gpu.kernel(SOURCE));
        kernel.with(0, out.0).with(1, -3_i8).with(2, Mixed(1, 20, [0, 0, 300], gpu.ints(&[44]).0));
        kernel.with(3, [1, 2, 3, 0]).with(4, 2.5_f32);
        ok!(zeKernelSetArgumentValue(kernel.0, 5, 8, null()));
        ok!(zeKernelSetIndirectAccess(kernel.0, ZE_KERNEL_INDIRECT_ACCESS_FLAG_HOST));
        list.launch(kernel, 1);
        // The launch has its own copy.
        kernel.with(1, 9_i8);
        list.finish();
        assert_eq!(out.read(), [-3, 321, 44, 3, 5, 1]);
        assert_eq!(
            ze!(zeKernelSetArgumentValue(kernel.0, 6, 8, null())),
            Code::ERROR_INVALID_KERNEL_ARGUMENT_INDEX
        );
    });
}

#[test]
fn launch_with_arguments_takes_local_sizes_by_pointer() {
    const REVERSE: &str = "kernel void k(global int *data, local int *scratch, int add) {
        scratch[get_local_id(0)] = data[get_global_id(0)];
        barrier(CLK_LOCAL_MEM_FENCE);
        data[get_global_id(0)] = scratch[get_local_size(0) - 1 - get_local_id(0)] + add;
    }";
    in_both_modes(|gpu| {
        let (list, data, kernel) =
            (gpu.immediate(IN_ORDER), gpu.ints(&[1, 2, 3, 4, 5, 6]), gpu.kernel(REVERSE));
        let launch = |local_size: usize| {
            let size = ze_group_size_t { groupSizeX: 3, groupSizeY: 1, groupSizeZ: 1 };
            let mut values: [*const c_void; 3] = [link(&data.0), link(&local_size), link(&10_i32)];
            let values = values.as_mut_ptr().cast();
            ze!(zeCommandListAppendLaunchKernelWithArguments(
                list.0,
                kernel.0,
                groups(2),
                size,
                values,
                null(),
                NO_EVENT,
                0,
                null_mut()
            ))
        };
        assert_eq!(launch(1 << 20), Code::ERROR_OUT_OF_DEVICE_MEMORY);
        assert_eq!(launch(12), Code::SUCCESS);
        list.finish();
        assert_eq!(data.read(), [13, 12, 11, 16, 15, 14]);
    });
}

#[test]
fn a_global_offset_lasts_from_launch_to_launch() {
    correct(&[], |gpu| {
        let (list, kernel) = (gpu.immediate(IN_ORDER), gpu.kernel(INDICES));
        ok!(zeKernelSetGroupSize(kernel.0, 1, 2, 1));
        ok!(zeKernelSetGlobalOffsetExp(kernel.0, 5, 3, 0));
        for _ in 0..2 {
            let out = gpu.ints(&[0; 4]);
            list.launch(kernel.with(0, out.0), 2);
            list.finish();
            assert_eq!(out.read(), [305, 306, 405, 406]);
        }
    });
}

#[test]
fn an_indirect_launch_reads_its_counts_when_it_starts() {
    in_both_modes(|gpu| {
        let (list, out, counts) = (gpu.immediate(IN_ORDER), gpu.ints(&[-1; 4]), gpu.ints(&[1; 3]));
        list.copy(counts, gpu.ints(&[3, 1, 1]));
        let kernel = gpu.kernel(INDICES).with(0, out.0);
        ok!(zeCommandListAppendLaunchKernelIndirect(
            list.0,
            kernel.0,
            counts.0.cast(),
            NO_EVENT,
            0,
            null_mut()
        ));
        list.finish();
        assert_eq!(out.read(), [0, 1, 2, -1]);
    });
}

#[test]
fn a_cooperative_launch_takes_as_many_groups_as_are_suggested() {
    correct(&[], |gpu| {
        let (list, out) = (gpu.immediate(IN_ORDER), gpu.ints(&[-1; 4]));
        let kernel = gpu.kernel(INDICES).with(0, out.0);
        ok!(zeKernelSetGroupSize(kernel.0, 2, 1, 1));
        let most = get!(zeKernelSuggestMaxCooperativeGroupCount(kernel.0));
        ok!(zeCommandListAppendLaunchCooperativeKernel(
            list.0,
            kernel.0,
            &groups(most),
            NO_EVENT,
            0,
            null_mut()
        ));
        let cooperative = ze_command_list_append_launch_kernel_param_cooperative_desc_t {
            stype: Tag::COMMAND_LIST_APPEND_PARAM_COOPERATIVE_DESC,
            pNext: null(),
            isCooperative: 1,
        };
        let too_many = ze!(zeCommandListAppendLaunchKernelWithParameters(
            list.0,
            kernel.0,
            &groups(most + 1),
            link(&cooperative),
            NO_EVENT,
            0,
            null_mut()
        ));
        assert_eq!(too_many, Code::ERROR_INVALID_ARGUMENT);
        list.finish();
        assert_eq!(out.read(), [0, 1, -1, -1]);
    });
}

#[test]
fn a_barrier_across_work_groups_is_refused_for_more_than_one() {
    const SOURCE: &str = "
        void __attribute__((overloadable)) __spirv_ControlBarrier(int scope, int memory, int order);
        kernel void k(global int *out) { __spirv_ControlBarrier(1, 1, 0x210); *out = 7; }";
    let output = correct(&[], |gpu| {
        let kernel = gpu.kernel(SOURCE);
        assert_eq!(gpu.result_of(kernel), 7);
        assert_eq!(gpu.immediate(IN_ORDER).try_launch(kernel, 2), Code::ERROR_UNSUPPORTED_FEATURE);
    });
    assert!(output.stderr.contains("barrier across work-groups can have one, not [2, 1, 1]"));
}

#[test]
fn work_groups_may_wait_for_one_another() {
    const SOURCE: &str = "
        int look(global atomic_int *count) { return atomic_load(count); }
        kernel void k(global int *count, global int *out, local int *given) {
            local int own[6];
            int id = get_global_linear_id(), all = get_global_size(0) * get_global_size(1) / 6;
            int lane = get_local_linear_id();
            own[lane] = id;
            given[lane] = get_global_id(0) + 100 * get_group_id(1) + 10000 * get_num_groups(0);
            if (lane == 0) {
                atomic_inc(count);
                while (WAITING);
            }
            barrier(CLK_LOCAL_MEM_FENCE);
            out[own[5 - lane]] = given[5 - lane];
        }";
    // More than the CPU runtime has threads.
    let rows = std::thread::available_parallelism().unwrap().get().min(200) as u32 + 1;
    correct(&[], |gpu| {
        for waiting in [
            "look((global atomic_int *)count) < all",
            "*(volatile global int *)count < all",
            "atomic_add(count, 0) < all",
            "atomic_cmpxchg(count, all, all) < all",
        ] {
            let expected = (0..24 * rows as i32).map(|id| 7 + id % 12 + 100 * (id / 24) + 40000);
            let (list, out) = (gpu.immediate(IN_ORDER), gpu.ints(&vec![0; expected.len()]));
            let kernel = gpu.kernel(&SOURCE.replace("WAITING", waiting));
            kernel.with(0, gpu.ints(&[0]).0).with(1, out.0);
            ok!(zeKernelSetArgumentValue(kernel.0, 2, 24, std::ptr::null()));
            ok!(zeKernelSetGroupSize(kernel.0, 3, 2, 1));
            ok!(zeKernelSetGlobalOffsetExp(kernel.0, 7, 0, 0));
            let counts = ze_group_count_t { groupCountY: rows, ..groups(4) };
            let none = std::ptr::null_mut();
            ok!(zeCommandListAppendLaunchKernel(list.0, kernel.0, &counts, NO_EVENT, 0, none));
            list.finish();
            assert_eq!(out.read(), Vec::from_iter(expected), "{waiting}");
        }
    });
}

#[test]
fn a_suggested_group_divides_the_range_and_fits_the_device() {
    correct(&[("SOFT_GPU_PRESET", "tgllp")], |gpu| {
        let kernel = gpu.kernel(INDICES);
        let suggest = |[x, y, z]: [u32; 3]| {
            let [mut a, mut b, mut c] = [0; 3];
            ok!(zeKernelSuggestGroupSize(kernel.0, x, y, z, &mut a, &mut b, &mut c));
            [a, b, c]
        };
        assert_eq!(suggest([1000, 1, 1]), [500, 1, 1]);
        assert_eq!(suggest([521, 64, 12]), [1, 64, 6]);
        assert_eq!(suggest([0, 8, 0]), [1, 8, 1]);
        assert_eq!(
            ze!(zeKernelSetGroupSize(kernel.0, 513, 1, 1)),
            Code::ERROR_INVALID_GROUP_SIZE_DIMENSION
        );
    });
}

#[test]
fn a_kernels_properties_come_from_its_code() {
    const SOURCE: &str = "__attribute__((reqd_work_group_size(32, 2, 1)))
        kernel void k(global int *out) {
            local int shared[256];
            shared[get_local_linear_id()] = get_max_sub_group_size();
            barrier(CLK_LOCAL_MEM_FENCE);
            *out = shared[63 - get_local_linear_id()];
        }";
    correct(&[], |gpu| {
        let kernel = gpu.kernel(SOURCE);
        let properties: ze_kernel_properties_t = get!(zeKernelGetProperties(kernel.0));
        assert_eq!(
            (
                properties.numKernelArgs,
                properties.requiredGroupSizeX,
                properties.requiredGroupSizeY
            ),
            (1, 32, 2)
        );
        assert_eq!(properties.localMemSize, 1024);
        assert_eq!(properties.maxSubgroupSize as i32, gpu.result_of(kernel));
        assert_eq!(text(&all!(zeKernelGetName(kernel.0))), "k");
        let mut attributes = [0; 64];
        ok!(zeKernelGetSourceAttributes(kernel.0, &mut 64, &mut attributes.as_mut_ptr()));
        assert_eq!(text(&attributes), "reqd_work_group_size(32,2,1)");
        assert_eq!(
            ze!(zeKernelSetGroupSize(kernel.0, 1, 1, 1)),
            Code::ERROR_INVALID_GROUP_SIZE_DIMENSION
        );
    });
}
