//! Kernels get the sub-groups that a GPU would give them.

use std::ptr::null_mut;

use crate::modules::linked_statically;
use crate::support::*;

const COUNT: &str =
    "kernel void k(global int *out) { out[get_global_id(0)] = sub_group_reduce_add(1); }";

fn reported_size(kernel: Kernel) -> u32 {
    let properties: ze_kernel_properties_t = get!(zeKernelGetProperties(kernel.0));
    properties.maxSubgroupSize
}

/// What each work-item of one group of 64 writes.
pub fn counts(gpu: Gpu, kernel: Kernel) -> Vec<i32> {
    let (list, out) = (gpu.immediate(IN_ORDER), gpu.ints(&[0; 64]));
    ok!(zeKernelSetGroupSize(kernel.0, 64, 1, 1));
    list.launch(kernel.with(0, out.0), 1);
    list.finish();
    out.read()
}

fn requiring(size: u32) -> String {
    format!("__attribute__((intel_reqd_sub_group_size({size}))) {COUNT}")
}

#[test]
fn a_kernel_gets_the_size_that_is_reported_for_it() {
    const IMPORTER: &str =
        "int count(void); kernel void k(global int *out) { out[get_global_id(0)] = count(); }";
    const EXPORTER: &str = "int count(void) { return sub_group_reduce_add(1); }";
    correct(&[], |gpu| {
        let linked = Kernel::of(linked_statically(gpu, &[IMPORTER, EXPORTER]).unwrap(), "k");
        for (kernel, size) in
            [(gpu.kernel(COUNT), 32), (gpu.kernel(&requiring(16)), 16), (linked, 32)]
        {
            assert_eq!((reported_size(kernel), counts(gpu, kernel)), (size, vec![size as i32; 64]));
        }
        assert_eq!(reported_size(gpu.kernel("kernel void k(global int *out) { *out = 1; }")), 32);
    });
}

#[test]
fn sub_groups_span_the_rows_of_a_work_group() {
    const SOURCE: &str = "
        #define ALL(f) (f(0) + 100 * f(1) + 10000 * f(2))
        kernel void other(global int *out) { *out = get_local_id(0); }
        kernel void k(global int *out) {
            out += 9 * get_global_linear_id();
            out[0] = sub_group_reduce_add(1);
            out[1] = get_sub_group_id() * 32 + get_sub_group_local_id();
            out[2] = get_local_linear_id();
            out[3] = ALL(get_local_id); out[4] = ALL(get_global_id); out[5] = ALL(get_group_id);
            out[6] = ALL(get_local_size); out[7] = ALL(get_global_size);
            out[8] = ALL(get_global_offset);
        }";
    correct(&[], |gpu| {
        let (list, kernel) = (gpu.immediate(IN_ORDER), gpu.kernel(SOURCE));
        for (size, offset) in [([8, 8, 1], [0; 3]), ([3, 5, 4], [7, 8, 9]), ([32, 2, 2], [0; 3])] {
            let range = [2 * size[0], 3 * size[1], 2 * size[2]];
            let all = |of: &dyn Fn(usize) -> u32| of(0) + 100 * of(1) + 10000 * of(2);
            let expected = (0..range.iter().product()).flat_map(|index: u32| {
                let id =
                    [index % range[0], index / range[0] % range[1], index / range[0] / range[1]];
                let local = |axis: usize| id[axis] % size[axis];
                let linear = (local(2) * size[1] + local(1)) * size[0] + local(0);
                [
                    (size.iter().product::<u32>() - linear / 32 * 32).min(32),
                    linear,
                    linear,
                    all(&local),
                    all(&|axis| id[axis] + offset[axis]),
                    all(&|axis| id[axis] / size[axis]),
                    all(&|axis| size[axis]),
                    all(&|axis| range[axis]),
                    all(&|axis| offset[axis]),
                ]
            });
            let expected = Vec::from_iter(expected.map(|value| value as i32));
            let out = gpu.ints(&vec![-1; expected.len()]);
            ok!(zeKernelSetGroupSize(kernel.with(0, out.0).0, size[0], size[1], size[2]));
            ok!(zeKernelSetGlobalOffsetExp(kernel.0, offset[0], offset[1], offset[2]));
            let counts = ze_group_count_t { groupCountX: 2, groupCountY: 3, groupCountZ: 2 };
            ok!(zeCommandListAppendLaunchKernel(
                list.0,
                kernel.0,
                &counts,
                NO_EVENT,
                0,
                null_mut()
            ));
            list.finish();
            for (found, expected) in out.read().chunks(9).zip(expected.chunks(9)) {
                assert_eq!(found, expected, "in groups of {size:?}");
            }
        }
    });
}

#[test]
fn sub_groups_span_the_rows_of_a_required_work_group() {
    const SOURCE: &str = "__attribute__((reqd_work_group_size(4, 16, 1)))
        kernel void k(global int *out) { out[get_global_linear_id()] = sub_group_reduce_add(1); }";
    correct(&[], |gpu| {
        let (list, out) = (gpu.immediate(IN_ORDER), gpu.ints(&[0; 128]));
        list.launch(gpu.kernel(SOURCE).with(0, out.0), 2);
        list.finish();
        assert_eq!(out.read(), [32; 128]);
    });
}

#[test]
fn sub_groups_that_cannot_span_rows_are_refused_with_the_reason() {
    const SOURCE: &str = "global int total;
        kernel void k(global int *out) { *out = total += sub_group_reduce_add(1); }";
    let output = correct(&[], |gpu| {
        let (list, kernel) = (gpu.immediate(IN_ORDER), gpu.kernel(SOURCE));
        ok!(zeKernelSetGroupSize(kernel.with(0, gpu.ints(&[0]).0).0, 8, 8, 1));
        assert_eq!(list.try_launch(kernel, 1), Code::ERROR_UNSUPPORTED_FEATURE);
    });
    assert!(output.stderr.contains("in groups of [8, 8, 1]: it uses a global variable"));
}

/// The CPU runtime lacks these functions 32 wide when it compiles for AVX2.
#[test]
fn math_that_mixes_floats_and_integers_works_in_sub_groups_of_32() {
    const SOURCE: &str = "
        #define ALL(x, n) (round(pown(-x, n) + ldexp(x, n) + rootn(x * x, n / n + 1)) + ilogb(x))
        kernel void k(global int *out) {
            int i = get_global_id(0), x = i % 8 + 1, n = i % 3 + 1;
            out[i] = ALL((float)x, n) + 1000 * ALL((double)x, n) + sub_group_reduce_add(1);
        }";
    correct(&[("CL_CONFIG_CPU_TARGET_ARCH", "core-avx2")], |gpu| {
        let expected = (0..64_i32).map(|i| {
            let (x, n) = (i % 8 + 1, i as u32 % 3 + 1);
            1001 * ((-x).pow(n) + (x << n) + x + x.ilog2() as i32) + 32
        });
        assert_eq!(counts(gpu, gpu.kernel(SOURCE)), Vec::from_iter(expected));
    });
}

/// oneMKL's Cholesky factorisation does this.
#[test]
fn a_sub_group_passes_values_through_local_memory_with_no_barrier() {
    const SOURCE: &str = "__attribute__((intel_reqd_sub_group_size(32)))
        kernel void k(global int *out) {
            local int slots[2];
            int id = get_local_id(1) * get_local_size(0) + get_local_id(0), sum = 0, steps = out[id] + 5;
            local int *slot = slots + id / 32;
            for (int step = 1; step <= steps; step++) {
                if (id % 32 == 7) *slot = step;
                sum = 10 * sum + *slot;
            }
            out[id] = sum;
        }";
    correct(&[], |gpu| {
        let (kernel, list, out) = (gpu.kernel(SOURCE), gpu.immediate(IN_ORDER), gpu.ints(&[0; 64]));
        assert_eq!(counts(gpu, kernel), [12345; 64]);
        // Each sub-group spans four rows.
        ok!(zeKernelSetGroupSize(kernel.0, 8, 8, 1));
        list.launch(kernel.with(0, out.0), 1);
        list.finish();
        assert_eq!(out.read(), [12345; 64]);
    });
}

#[test]
fn a_barrier_of_one_sub_group_does_not_wait_for_the_others() {
    const SOURCE: &str = "kernel void k(global int *out) {
            local int values[64];
            int id = get_local_id(0);
            values[id] = id;
            if (get_sub_group_id() == 1) {
                sub_group_barrier(CLK_LOCAL_MEM_FENCE);
                int other = values[id ^ 1];
                sub_group_barrier(CLK_LOCAL_MEM_FENCE);
                values[id] = other;
            }
            barrier(CLK_LOCAL_MEM_FENCE);
            out[id] = values[id ^ 32];
        }";
    correct(&[], |gpu| {
        let expected = (0..64).map(|id| id ^ if id < 32 { 33 } else { 32 });
        assert_eq!(counts(gpu, gpu.kernel(SOURCE)), Vec::from_iter(expected));
    });
}
