//! Giving unused memory back to the driver doesn't wait for kernels.

use std::ptr::{null, null_mut};

use super::*;

#[test]
fn allocating_and_freeing_return_beside_a_kernel_with_indirect_access() {
    const SIZE: usize = 300 << 20;
    for preset in ["bmg", "dg2"] {
        with_rig(&[("SOFT_GPU_PRESET", preset)], |rig| {
            let ([first, second], data) = ([rig.gate(), rig.gate()], rig.host(&[0]));
            let (kernel, [busy, other]) =
                (rig.kernel(c"add"), [IN_ORDER; 2].map(|it| rig.queue(it)));
            let indirect = ur_kernel_exec_info_t::USM_INDIRECT_ACCESS;
            ok!(urKernelSetExecInfo(kernel, indirect, 1, null(), [true].as_ptr().cast()));
            let launch_behind = |gate: Gate| {
                let arguments = [Argument::Pointer(data.start()), Argument::Int(1)];
                rig.keep(busy.launch(kernel, 1, &arguments, &[gate.event]))
            };
            let allocate = |size| {
                get!(urUSMDeviceAlloc(rig.context, rig.gpu.device, null(), null_mut(), size))
            };

            let slabs = [SIZE; 4].map(allocate);
            let earlier = launch_behind(first);
            let open_both = || [&first, &second].into_iter().for_each(Gate::open);
            testkit::check_waits(false, open_both, || {
                slabs.into_iter().for_each(|start| ok!(urUSMFree(rig.context, start)));
                launch_behind(second);
                first.open();
                ok!(urEventWait(1, &earlier));
                // The first slabs are now unused, and these calls may give them back.
                for size in [2 * SIZE, 3 * SIZE] {
                    let_work_run();
                    ok!(urUSMFree(rig.context, allocate(size)));
                    other.finish();
                }
            });
            busy.finish();
            assert_eq!(data.read(), [2]);
        });
    }
}

#[test]
fn an_allocation_waits_for_memory_that_the_driver_holds_for_a_kernel() {
    const SIZE: usize = 12 << 20;
    with_rig(&[("SOFT_GPU_MEMORY", "64M")], |rig| {
        let (gate, data, queue) = (rig.gate(), rig.host(&[0]), rig.queue(IN_ORDER));
        let (kernel, indirect) = (rig.kernel(c"add"), ur_kernel_exec_info_t::USM_INDIRECT_ACCESS);
        ok!(urKernelSetExecInfo(kernel, indirect, 1, null(), [true].as_ptr().cast()));
        let allocate =
            |size| get!(urUSMDeviceAlloc(rig.context, rig.gpu.device, null(), null_mut(), size));
        // The pool keeps this slab, which is older than the kernel.
        (0..2).for_each(|_| ok!(urUSMFree(rig.context, allocate(SIZE))));
        let arguments = [Argument::Pointer(data.start()), Argument::Int(1)];
        rig.keep(queue.launch(kernel, 1, &arguments, &[gate.event]));

        let frees = soft_gpu::calls("zeMemFreeExt");
        std::thread::scope(|scope| {
            scope.spawn(|| {
                while soft_gpu::calls("zeMemFreeExt") == frees {
                    let_work_run();
                }
                let_work_run();
                gate.open();
            });
            ok!(urUSMFree(rig.context, allocate(5 * SIZE)));
        });
        queue.finish();
    });
}
