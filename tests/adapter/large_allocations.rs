//! Allocations above `maxMemAllocSize`, and the kernels that must address them.
//!
//! On `dg2`, the software GPU reports a breach when a kernel with 32-bit offsets is given one.

use std::ffi::c_void;
use std::ptr::{null, null_mut};

use ur_l0_sys::ur::{ur_result_t as Code, *};

use crate::command_buffers::support::{PLAIN, Ties};
use crate::common::rig::{Argument::*, *};
use crate::common::*;
use crate::limits::broken_code::{binary_of, from_binary};
use crate::virtual_memory;

const ARC: [(&str, &str); 2] = [("SOFT_GPU_PRESET", "dg2"), ("SOFT_GPU_MEMORY", "16G")];
const LARGE: usize = 5 << 30;
const REMEDY: &str = "UR_L0_ENABLE_RELAXED_ALLOCATION_LIMITS=1";

pub fn shared(rig: &Rig, size: usize) -> *mut c_void {
    get!(urUSMSharedAlloc(rig.context, rig.gpu.device, null(), null_mut(), size))
}

/// The last `int` of a new large allocation, which is zero.
fn far_end(rig: &Rig) -> Shared<i32> {
    let last = rig.owned(shared(rig, LARGE)).wrapping_byte_add(LARGE - 4).cast::<i32>();
    // SAFETY: it is within the allocation.
    unsafe { last.write(0) };
    Shared(last, 1)
}

fn try_add(queue: Queue, kernel: ur_kernel_handle_t, to: Shared<i32>) -> Code {
    let values = [Pointer(to.start()), Int(1)];
    let launch =
        Launch { kernel, arguments: &c_arguments(&values), global: 1, ..Launch::default() };
    let code = queue.try_launch(launch, null_mut());
    queue.finish();
    code
}

#[test]
fn a_warm_kernel_is_rebuilt_once_and_a_later_program_is_built_fit() {
    with_rig(&ARC, |rig| {
        let (program, queue, small) = (rig.built(KERNELS), rig.queue(IN_ORDER), rig.host(&[0]));
        let [add, shift_in] = [c"add", c"shift_in"].map(|name| rig.kernel_of(program, name));
        (0..3).for_each(|_| assert_eq!(try_add(queue, add, small), Code::SUCCESS));
        let last = far_end(rig);
        for kernel in [add, add, shift_in, rig.kernel(c"add")] {
            assert_eq!(try_add(queue, kernel, last), Code::SUCCESS, "{}", last_error());
        }
        assert_eq!((last.read(), soft_gpu::calls("zeModuleCreate")), (vec![22], 3));
    });
}

#[test]
fn a_rebuilt_kernel_keeps_its_constants_its_links_and_its_indirect_access() {
    let no_residency = ("UR_L0_USM_RESIDENT", "0x0");
    with_rig(&[ARC[0], ARC[1], no_residency], |rig| {
        let inputs = [
            "int answer(void); typedef struct { global int *to; } Box;
             kernel void store(Box box) { *box.to = answer(); }",
            "int __attribute__((overloadable)) __spirv_SpecConstant(int id, int default_value);
             int answer(void) { return __spirv_SpecConstant(7, 1); }",
        ]
        .map(|source| rig.program(source));
        let (value, on) = (42, true);
        let value = (&raw const value).cast();
        let constant = ur_specialization_constant_info_t { id: 7, size: 4, pValue: value };
        ok!(urProgramSetSpecializationConstants(inputs[1], 1, &constant));
        inputs.iter().for_each(|input| ok!(urProgramCompile(rig.context, *input, null())));
        let linked = rig.keep_program(get!(urProgramLink(rig.context, 2, inputs.as_ptr(), null())));
        let (kernel, name) =
            (rig.kernel_of(linked, c"store"), ur_kernel_exec_info_t::USM_INDIRECT_ACCESS);
        ok!(urKernelSetExecInfo(kernel, name, 1, null(), (&raw const on).cast()));

        let last = far_end(rig);
        rig.queue(IN_ORDER).run(kernel, 1, &[Pointer(last.start())]);
        assert_eq!((last.read(), soft_gpu::calls("zeKernelSetIndirectAccess")), (vec![42], 2));
    });
}

#[test]
fn what_cannot_be_rebuilt_is_refused_with_the_remedy_while_the_allocation_lives() {
    with_rig(&ARC, |rig| {
        let counting =
            "global int calls; kernel void add(global int *to, int n) { *to = ++calls; }";
        let with_global = rig.kernel_of(rig.built(counting), c"add");
        let native = from_binary(rig, &binary_of(rig, rig.built(KERNELS)));
        ok!(urProgramBuild(rig.context, native, null()));
        let (queue, small, recorded) = (rig.queue(IN_ORDER), rig.host(&[0]), rig.commands(PLAIN));
        recorded.launch(rig.kernel(c"add"), 1, &[Pointer(small.start()), Int(1)], Ties::default());
        recorded.finalize();
        let native = rig.kernel_of(native, c"add");
        let attempts: [&dyn Fn() -> Code; 3] =
            [&|| try_add(queue, with_global, small), &|| try_add(queue, native, small), &|| {
                ur!(urEnqueueCommandBufferExp(queue.0, recorded.0, 0, null(), null_mut()))
            }];
        attempts.iter().for_each(|attempt| assert_eq!(attempt(), Code::SUCCESS));
        queue.finish();

        let large = shared(rig, LARGE);
        for attempt in attempts {
            assert_eq!(attempt(), Code::ERROR_INVALID_OPERATION);
            assert!(last_error().contains(REMEDY), "{}", last_error());
        }
        ok!(urUSMFree(rig.context, large));
        attempts.iter().for_each(|attempt| assert_eq!(attempt(), Code::SUCCESS));
        queue.finish();
        assert_eq!(small.read(), [4]);
    });
}

#[test]
fn a_binary_built_with_the_option_and_a_later_recording_run() {
    with_rig(&ARC, |rig| {
        let (program, early) = (rig.program(KERNELS), rig.kernel(c"add"));
        let option = c"-ze-opt-greater-than-4GB-buffer-required";
        ok!(urProgramBuild(rig.context, program, option.as_ptr()));
        let native = from_binary(rig, &binary_of(rig, program));
        ok!(urProgramBuild(rig.context, native, null()));
        let (last, queue, commands) = (far_end(rig), rig.queue(IN_ORDER), rig.commands(PLAIN));
        assert_eq!(try_add(queue, rig.kernel_of(native, c"add"), last), Code::SUCCESS);
        commands.launch(early, 1, &[Pointer(last.start()), Int(2)], Ties::default());
        commands.finalize().run(queue);
        assert_eq!(last.read(), [3]);
    });
}

#[test]
fn device_memory_and_buffers_pass_the_limit_where_every_kernel_is_stateless() {
    for (preset, is_allowed) in [("bmg", true), ("pvc", true), ("dg2", false)] {
        let vars = [
            ("SOFT_GPU_PRESET", preset),
            ("SOFT_GPU_MEMORY", "1G"),
            ("SOFT_GPU_MAX_ALLOCATION", "8M"),
        ];
        with_rig(&vars, |rig| {
            let (context, device, size) = (rig.context, rig.gpu.device, 9 << 20);
            let (kernel, queue, mut start) = (rig.kernel(c"add"), rig.queue(IN_ORDER), null_mut());
            queue.run(kernel, 1, &[Pointer(rig.owned(shared(rig, size))), Int(1)]);
            let code = ur!(urUSMDeviceAlloc(context, device, null(), null_mut(), size, &mut start));
            if is_allowed {
                assert_eq!(code, Code::SUCCESS);
                queue.run(kernel, 1, &[Pointer(rig.owned(start)), Int(1)]);
                queue.run(kernel, 1, &[Buffer(rig.buffer(&vec![0u8; size])), Int(1)]);
            } else {
                assert_eq!(code, Code::ERROR_INVALID_USM_SIZE);
                assert!(last_error().contains(REMEDY));
            }
            assert_eq!(soft_gpu::calls("zeModuleCreate"), 1);

            // No setting helps past the device's memory.
            let code =
                ur!(urUSMDeviceAlloc(context, device, null(), null_mut(), 2 << 30, &mut start));
            assert_eq!(code, Code::ERROR_INVALID_USM_SIZE);
            assert!(last_error().ends_with("more than the device has"), "{}", last_error());
        });
    }
}

#[test]
fn large_memory_from_outside_the_heap_counts_while_it_lives() {
    with_rig(&ARC, |rig| {
        let counting =
            "global int calls; kernel void add(global int *to, int n) { *to = ++calls; }";
        let (kernel, queue) = (rig.kernel_of(rig.built(counting), c"add"), rig.queue(IN_ORDER));
        let (context, device, small) = (rig.context, rig.gpu.device, rig.host(&[0]));
        let is_refused = || try_add(queue, kernel, small) == Code::ERROR_INVALID_OPERATION;

        const HALF: usize = LARGE / 2;
        let start = virtual_memory::reserve(rig, 4 * HALF);
        let map = |part: usize| {
            let (at, rights) =
                (start.wrapping_byte_add(part * HALF), UR_VIRTUAL_MEM_ACCESS_FLAG_READ_WRITE);
            ok!(urVirtualMemMap(context, at, HALF, virtual_memory::physical(rig, HALF), 0, rights));
        };
        [0, 3].into_iter().for_each(map);
        assert!(!is_refused());
        map(1);
        assert!(is_refused());
        ok!(urVirtualMemUnmap(context, start, HALF));
        assert!(!is_refused());

        let file = external::memory_file(&[]);
        file.set_len(LARGE as u64).unwrap();
        let memory = external::import_memory(rig, &file);
        let mapped = get!(urBindlessImagesMapExternalLinearMemoryExp(
            context,
            device,
            0,
            LARGE as u64,
            memory
        ));
        assert!(is_refused());
        ok!(urBindlessImagesFreeMappedLinearMemoryExp(context, device, mapped));
        assert!(!is_refused());
        ok!(urBindlessImagesReleaseExternalMemoryExp(context, device, memory));
    });
}
