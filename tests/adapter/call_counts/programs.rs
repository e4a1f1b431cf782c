//! Building programs, and making and asking about their kernels.

use std::ptr::null;

use ur_l0_sys::ur::*;

use super::compare;
use super::guards::*;
use crate::common::header;
use crate::common::rig::{Argument::*, *};

#[test]
fn programs_and_kernels() {
    compare(&[FIRST_LAUNCH], |meter| {
        let (rig, context, mut device) = (meter.rig, meter.rig.context, meter.rig.gpu.device);
        let code = testkit::spirv(KERNELS);
        let create =
            || get!(urProgramCreateWithIL(context, code.as_ptr().cast(), code.len(), null()));
        meter.warm("build", || {
            let program = create();
            ok!(urProgramBuild(context, program, null()));
            ok!(urProgramRelease(program));
        });
        meter.warm("compile and link", || {
            let part = create();
            ok!(urProgramCompile(context, part, null()));
            ok!(urProgramRelease(get!(urProgramLink(context, 1, &part, null()))));
            ok!(urProgramRelease(part));
        });
        let program = rig.built(KERNELS);
        let mut size: usize =
            info!(urProgramGetInfo(program, ur_program_info_t::BINARY_SIZES)).value();
        let mut binary = vec![0u8; size];
        let mut start = binary.as_mut_ptr();
        let starts = &raw mut start;
        meter.warm("saving a binary", || {
            info!(urProgramGetInfo(program, ur_program_info_t::BINARY_SIZES));
            ok!(urProgramGetInfo(program, ur_program_info_t::BINARIES, 8, starts.cast(), &mut 0));
        });
        // v2 leaves the size undefined when it asks the driver, and so may have got nothing.
        let module: usize = get!(urProgramGetNativeHandle(program));
        ze!(zeModuleGetNativeBinary(module as _, &mut size, start));
        meter.warm("loading a binary", || {
            let (device, starts) = (&raw mut device, starts.cast());
            let loaded =
                get!(urProgramCreateWithBinary(context, 1, device, &mut size, starts, null()));
            ok!(urProgramBuild(context, loaded, null()));
            ok!(urProgramRelease(loaded));
        });
        for name in [ur_program_info_t::NUM_KERNELS, ur_program_info_t::KERNEL_NAMES] {
            meter.warm(&format!("{name:?}"), || _ = info!(urProgramGetInfo(program, name)));
        }

        let (queue, memory) = (rig.queue(IN_ORDER), rig.device_memory(4 << 10));
        for launches in 0..3 {
            meter.warm(&format!("kernel of {launches} launches"), || {
                let kernel = get!(urKernelCreate(program, c"add".as_ptr()));
                let (name, on) = (ur_kernel_exec_info_t::USM_INDIRECT_ACCESS, true);
                ok!(urKernelSetExecInfo(kernel, name, 1, null(), (&raw const on).cast()));
                (0..launches).for_each(|_| queue.run(kernel, 1, &[Pointer(memory), Int(1)]));
                ok!(urKernelRelease(kernel));
            });
        }
        let (kernel, reverse) = (rig.kernel(c"add"), rig.kernel(c"reverse"));
        meter.warm("launches of changing sizes", || {
            (1..20).for_each(|size| queue.run(kernel, size, &[Pointer(memory), Int(1)]));
        });
        meter.warm("launches with changing local memory", || {
            (1..20).for_each(|size| queue.run(reverse, 1, &[Pointer(memory), Local(4 * size)]));
        });
        let mut answer = [0u8; 4096];
        let (room, to) = (answer.len(), answer.as_mut_ptr().cast());
        for query in header::queries("kernel") {
            let name = ur_kernel_info_t(query.value);
            meter.warm(&query.name, || _ = ur!(urKernelGetInfo(kernel, name, room, to, &mut 0)));
        }
        for query in header::queries("kernel_group") {
            let name = ur_kernel_group_info_t(query.value);
            meter.warm(&query.name, || {
                _ = ur!(urKernelGetGroupInfo(kernel, device, name, room, to, &mut 0));
            });
        }
        for query in header::queries("kernel_sub_group") {
            let name = ur_kernel_sub_group_info_t(query.value);
            meter.warm(&query.name, || {
                _ = ur!(urKernelGetSubGroupInfo(kernel, device, name, room, to, &mut 0));
            });
        }
        meter.warm("suggested size", || {
            let _: usize = get!(urKernelGetSuggestedLocalWorkSize(kernel, queue.0, 1, &0, &64));
        });
        meter.warm("cooperative groups", || {
            let _: u32 = get!(urKernelSuggestMaxCooperativeGroupCount(kernel, device, 1, &8, 0));
        });
    });
}
