//! Builds, links and binaries, by Intel's GPU compiler.

use std::ptr::{null, null_mut};

use ur_l0_sys::ur::{ur_result_t as Code, *};

use super::expecting_refusal;
use crate::common::last_error;
use crate::common::rig::Argument::*;
use crate::common::rig::*;
use crate::limits::broken_code;

on_real_driver! { builds_and_queries links globals_and_constants binaries broken_code_is_refused
local_memory large_allocations }

const CALLER: &str = "int callee(void); kernel void caller(global int *out) { *out = callee(); }";
const CALLEE: &str = "int callee(void) { return 42; }";

fn run(rig: &Rig, program: ur_program_handle_t, name: &std::ffi::CStr) {
    let (kernel, data) = (rig.kernel_of(program, name), rig.device_memory(4));
    rig.queue(IN_ORDER).run(kernel, 4, &[Pointer(data)]);
}

fn builds_and_queries(rig: &Rig) {
    let (program, device) = (rig.program(KERNELS), rig.gpu.device);
    for option in [c"-O0", c"-O2", c"-ftarget-compile-fast", c"-foffload-fp32-prec-div"] {
        let option = get!(urPlatformGetBackendOption(rig.gpu.platform, option.as_ptr()));
        ok!(urProgramBuildExp(program, 1, &mut { device }, 0, option));
    }
    let names = info!(urProgramGetInfo(program, ur_program_info_t::KERNEL_NAMES)).text();
    assert!(names.split(';').any(|name| name == "reverse"), "{names}");
    let kernel = rig.kernel_of(program, c"group_size");
    let ask = |name| info!(urKernelGetInfo(kernel, name));
    assert_eq!(ask(ur_kernel_info_t::FUNCTION_NAME).text(), "group_size");
    assert_eq!(ask(ur_kernel_info_t::NUM_ARGS).value::<u32>(), 1);
    assert!(ask(ur_kernel_info_t::ATTRIBUTES).text().contains("reqd_work_group_size(4,1,1)"));
    assert!(ask(ur_kernel_info_t::NUM_REGS).value::<u32>() >= 32);
    let required = ur_kernel_group_info_t::COMPILE_WORK_GROUP_SIZE;
    assert_eq!(info!(urKernelGetGroupInfo(kernel, device, required)).array::<usize>(), [4, 1, 1]);
    let (name, config) = (ur_kernel_exec_info_t::CACHE_CONFIG, ur_kernel_cache_config_t::LARGE_SLM);
    ok!(urKernelSetExecInfo(kernel, name, 4, null(), (&raw const config).cast()));
    expecting_refusal("zeKernelCreate", || {
        fails!(
            ERROR_INVALID_KERNEL_NAME,
            urKernelCreate(program, c"none".as_ptr(), &mut null_mut())
        )
    });
}

fn links(rig: &Rig) {
    let (context, mut device) = (rig.context, rig.gpu.device);
    let inputs = [CALLER, CALLEE].map(|source| rig.program(source));
    inputs.iter().for_each(|input| ok!(urProgramCompile(context, *input, null())));
    let linked = rig.keep_program(get!(urProgramLink(context, 2, inputs.as_ptr(), null())));
    run(rig, linked, c"caller");

    let (caller, callee) = (rig.program(CALLER), rig.program(CALLEE));
    expecting_refusal("zeModuleDynamicLink", || {
        fails!(ERROR_PROGRAM_BUILD_FAILURE, urProgramBuild(context, caller, null()))
    });
    let log = info!(urProgramGetBuildInfo(caller, device, ur_program_build_info_t::LOG)).text();
    assert!(log.contains("callee"), "{log}");
    let open = UR_EXP_PROGRAM_FLAG_ALLOW_UNRESOLVED_SYMBOLS;
    ok!(urProgramBuildExp(caller, 1, &mut device, open, null()));
    ok!(urProgramBuildExp(callee, 1, &mut device, open, c"-library-compilation".as_ptr()));
    ok!(urProgramDynamicLinkExp(context, 2, [caller, callee].as_ptr()));
    run(rig, caller, c"caller");
    let function = get!(urProgramGetFunctionPointer(device, callee, c"callee".as_ptr()));
    assert!(!function.is_null());
}

fn globals_and_constants(rig: &Rig) {
    let program = rig.program(
        "int __attribute__((overloadable)) __spirv_SpecConstant(int id, int default_value);
         char __attribute__((overloadable)) __spirv_SpecConstant(int id, char default_value);
         global int counter[4];
         kernel void count(global int *out) {
             *out = counter[1] += __spirv_SpecConstant(7, 42) + __spirv_SpecConstant(8, (char)1);
         }",
    );
    let mut value = 5;
    let value: *mut std::ffi::c_void = (&raw mut value).cast();
    let constants = [(7, 4), (8, 1)].map(|(id, size)| ur_specialization_constant_info_t {
        id,
        size,
        pValue: value,
    });
    ok!(urProgramSetSpecializationConstants(program, 2, constants.as_ptr()));
    ok!(urProgramBuild(rig.context, program, c"-ze-take-global-address".as_ptr()));
    run(rig, program, c"count");
    let (name, queue, mut size) = (c"counter".as_ptr(), rig.queue(IN_ORDER).0, 0);
    ok!(urProgramGetGlobalVariablePointer(
        rig.gpu.device,
        program,
        name,
        &mut size,
        &mut null_mut()
    ));
    assert_eq!(size, 16);
    for program in [program, rig.built(KERNELS)] {
        let (device, absent) = (rig.gpu.device, c"absent".as_ptr());
        expecting_refusal("zeModuleGetGlobalPointer", || {
            fails!(
                ERROR_INVALID_VALUE,
                urProgramGetGlobalVariablePointer(
                    device,
                    program,
                    absent,
                    &mut size,
                    &mut null_mut()
                )
            )
        });
    }
    rig.keep(get!(urEnqueueDeviceGlobalVariableWrite(
        queue,
        program,
        name,
        false,
        4,
        4,
        value,
        0,
        null()
    )));
    rig.keep(get!(urEnqueueDeviceGlobalVariableRead(
        queue,
        program,
        name,
        true,
        4,
        4,
        value,
        0,
        null()
    )));
}

fn local_memory(rig: &Rig) {
    crate::local_memory::queries_ignore_earlier_launches(rig);
    crate::local_memory::the_sum_is_held_to_the_limit(rig);
}

fn large_allocations(rig: &Rig) {
    let (kernel, queue) = (rig.kernel(c"add"), rig.queue(IN_ORDER));
    queue.run(kernel, 1, &[Pointer(rig.device_memory(4)), Int(1)]);
    let large = crate::large_allocations::shared(rig, 5 << 30);
    queue.run(kernel, 1, &[Pointer(rig.owned(large)), Int(1)]);
}

fn binaries(rig: &Rig) {
    let program = broken_code::from_binary(rig, &broken_code::binary_of(rig, rig.built(KERNELS)));
    assert_eq!(
        ur!(urProgramBuild(rig.context, program, null())),
        Code::SUCCESS,
        "{}",
        last_error()
    );
    run(rig, program, c"group_size");
}

fn broken_code_is_refused(rig: &Rig) {
    let count = expecting_refusal("zeModuleCreate", || broken_code::is_refused(rig));
    eprintln!("counted: {count} broken modules refused");
}
