//! Which frees wait for a kernel that isn't given the memory.

use std::ffi::c_void;

use super::*;

const PLAIN: u32 = 0;
const BLOCKING: u32 = ZE_DRIVER_MEMORY_FREE_POLICY_EXT_FLAG_BLOCKING_FREE;
const DEFERRED: u32 = ZE_DRIVER_MEMORY_FREE_POLICY_EXT_FLAG_DEFER_FREE;

/// Each part, and whether its frees drain engines.
const DRAINING: [(&str, bool); 4] = [("bmg", true), ("pvc", true), ("dg2", false), ("lnl", false)];

fn free(gpu: Gpu, policy: u32, start: *mut c_void) {
    let desc = ze_memory_free_ext_desc_t { freePolicy: policy, ..Default::default() };
    ok!(zeMemFreeExt(gpu.context, &desc, start));
}

fn indirect_kernel(gpu: Gpu) -> Kernel {
    let kernel = gpu.kernel(SET).with(0, gpu.device_memory(4));
    ok!(zeKernelSetIndirectAccess(kernel.0, ZE_KERNEL_INDIRECT_ACCESS_FLAG_DEVICE));
    kernel
}

#[test]
fn a_free_waits_for_kernels_with_indirect_access_unless_it_is_deferred() {
    for (part, drains) in DRAINING {
        correct(&[("SOFT_GPU_PRESET", part)], |gpu| {
            let (list, kernel) = (gpu.immediate(IN_ORDER), indirect_kernel(gpu));
            let check = |older: Option<*mut c_void>, policy, waits| {
                list.finish();
                let gate = Gate::on(gpu, list);
                list.launch(kernel, 1);
                let start = older.unwrap_or_else(|| gpu.device_memory(4));
                gate.holds_up(waits, || free(gpu, policy, start));
            };
            for (policy, for_first, for_second) in
                [(PLAIN, true, drains), (BLOCKING, true, true), (DEFERRED, false, false)]
            {
                check(None, policy, false);
                check(Some(gpu.device_memory(4)), policy, for_first);
                let start = gpu.device_memory(4);
                list.launch(kernel, 1);
                check(Some(start), policy, for_second);
            }
            list.finish();
        });
    }
}

#[test]
fn a_free_of_used_memory_waits_for_its_engine_on_some_parts() {
    for (part, drains) in DRAINING {
        correct(&[("SOFT_GPU_PRESET", part)], |gpu| {
            let [list, other] = [(); 2].map(|()| gpu.immediate(IN_ORDER));
            for policy in [PLAIN, BLOCKING, DEFERRED] {
                let [used, unused] = [(); 2].map(|()| gpu.device_memory(4));
                assert_eq!(list.try_fill(used, &[0], 4, NO_EVENT), Code::SUCCESS);
                list.finish();
                Gate::on(gpu, other).holds_up(false, || free(gpu, policy, unused));
                Gate::on(gpu, other)
                    .holds_up(drains && policy != DEFERRED, || free(gpu, policy, used));
            }
            other.finish();
        });
    }
}

#[test]
fn a_deferred_free_keeps_the_memory_from_others_until_its_users_are_done() {
    const SIZE: usize = 40 << 20;
    correct(&[("SOFT_GPU_MEMORY", "64M")], |gpu| {
        let (list, kernel) = (gpu.immediate(IN_ORDER), indirect_kernel(gpu));
        let (start, gate) = (gpu.device_memory(SIZE), Gate::on(gpu, list));
        list.launch(kernel, 1);
        free(gpu, DEFERRED, start);
        assert_eq!(gpu.try_device_memory(SIZE, false), Err(Code::ERROR_OUT_OF_DEVICE_MEMORY));
        gate.open();
        list.finish();

        let (start, gate) = (gpu.device_memory(SIZE), Gate::on(gpu, list));
        list.launch(kernel, 1);
        free(gpu, DEFERRED, start);
        gate.holds_up(true, || ok!(zeContextDestroy(Gpu::open().context)));
    });
}
