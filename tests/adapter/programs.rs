//! Building, linking and reloading programs.

use std::ffi::c_void;
use std::ptr::{null, null_mut};

use ur_l0_sys::ur::{ur_program_build_info_t as Build, ur_program_info_t as Info, *};

use crate::common::rig::{Argument::*, *};
use crate::common::*;
use crate::limits::broken_code::binary_of;

const CALLER: &str = "int answer(void); kernel void ask(global int *out) { *out = answer(); }";
const CALLEE: &str = "int answer(void) { return 42; }";
const CONSTANT: &str = "
    int __attribute__((overloadable)) __spirv_SpecConstant(int id, int default_value);
    kernel void ask(global int *out) { *out = __spirv_SpecConstant(7, 1); }";

fn ask(rig: &Rig, program: ur_program_handle_t) -> i32 {
    let out = rig.host(&[0]);
    rig.queue(IN_ORDER).run(rig.kernel_of(program, c"ask"), 1, &[Pointer(out.start())]);
    out.read()[0]
}

fn compiled(rig: &Rig, source: &str) -> ur_program_handle_t {
    let program = rig.program(source);
    ok!(urProgramCompile(rig.context, program, null()));
    program
}

fn log(rig: &Rig, program: ur_program_handle_t) -> String {
    info!(urProgramGetBuildInfo(program, rig.gpu.device, Build::LOG)).text()
}

fn set_constant<T>(program: ur_program_handle_t, id: u32, value: T) -> ur_result_t {
    let constant = ur_specialization_constant_info_t {
        id,
        size: size_of::<T>(),
        pValue: (&raw const value).cast(),
    };
    ur!(urProgramSetSpecializationConstants(program, 1, &constant))
}

#[test]
fn a_program_tells_its_state_options_and_kernels() {
    with_rig(&[], |rig| {
        let program = rig.program(KERNELS);
        let built = |name| info!(urProgramGetBuildInfo(program, rig.gpu.device, name));
        assert_eq!(
            built(Build::STATUS).value::<ur_program_build_status_t>(),
            ur_program_build_status_t::NONE
        );
        fails!(
            ERROR_INVALID_PROGRAM_EXECUTABLE,
            urKernelCreate(program, c"add".as_ptr(), &mut null_mut())
        );
        ok!(urProgramBuild(rig.context, program, c"-ze-opt-disable".as_ptr()));
        assert_eq!(
            built(Build::BINARY_TYPE).value::<ur_program_binary_type_t>(),
            ur_program_binary_type_t::EXECUTABLE
        );
        assert_eq!(built(Build::OPTIONS).text(), "-ze-opt-disable");
        assert_eq!(
            info!(urProgramGetInfo(program, Info::IL)).array::<u8>(),
            testkit::spirv(KERNELS)
        );
        assert_eq!(info!(urProgramGetInfo(program, Info::NUM_KERNELS)).value::<usize>(), 5);
        assert!(
            info!(urProgramGetInfo(program, Info::KERNEL_NAMES))
                .text()
                .split(';')
                .any(|name| name == "reverse")
        );
        fails!(
            ERROR_INVALID_KERNEL_NAME,
            urKernelCreate(program, c"nothing".as_ptr(), &mut null_mut())
        );
    });
}

#[test]
fn compiled_programs_link_and_a_missing_symbol_is_in_the_log() {
    with_rig(&[], |rig| {
        let inputs = [compiled(rig, CALLER), compiled(rig, CALLEE)];
        let linked = rig.keep_program(get!(urProgramLink(rig.context, 2, inputs.as_ptr(), null())));
        assert_eq!(ask(rig, linked), 42);

        let mut failed = null_mut();
        fails!(
            ERROR_PROGRAM_LINK_FAILURE,
            urProgramLink(rig.context, 1, inputs.as_ptr(), null(), &mut failed)
        );
        assert!(log(rig, rig.keep_program(failed)).contains("answer"));
        let alone = rig.program(CALLER);
        fails!(ERROR_PROGRAM_BUILD_FAILURE, urProgramBuild(rig.context, alone, null()));
        assert!(log(rig, alone).contains("answer"));
        fails!(
            ERROR_INVALID_OPERATION,
            urProgramLink(rig.context, 1, &rig.program(CALLEE), null(), &mut failed)
        );
        assert!(failed.is_null());
    });
}

#[test]
fn each_option_of_a_link_reaches_the_compiler_once_and_apart_from_the_others() {
    for (compiling, linking, expected) in [
        ([c"", c""], c"-g", "-g"),
        ([c"-g", c"-g"], c"", "-g"),
        ([c"-w", c"-ze-opt-disable"], c"-g", "-w -ze-opt-disable -g"),
    ] {
        with_rig(&[], |rig| {
            let inputs = [CALLER, CALLEE].map(|source| rig.program(source));
            for (input, options) in inputs.iter().zip(compiling) {
                ok!(urProgramCompile(rig.context, *input, options.as_ptr()));
            }
            let linked = get!(urProgramLink(rig.context, 2, inputs.as_ptr(), linking.as_ptr()));
            // The software GPU's binaries hold the options, after their length.
            let field = [&(expected.len() as u64).to_le_bytes(), expected.as_bytes()].concat();
            let binary = binary_of(rig, rig.keep_program(linked));
            assert_eq!(binary.windows(field.len()).filter(|part| *part == field).count(), 2);
        });
    }
}

#[test]
fn a_native_handle_and_a_globals_address_outlast_a_rebuild() {
    with_rig(&[], |rig| {
        let source = "global int one = 7; kernel void ask(global int *out) { *out = one++; }";
        let (first, second) = (rig.built(source), rig.built(source));
        let module: usize = get!(urProgramGetNativeHandle(first));
        let (device, name) = (rig.gpu.device, c"one".as_ptr());
        let start = get!(urProgramGetGlobalVariablePointer(device, second, name, &mut 0));
        for program in [first, second] {
            ok!(urProgramBuild(rig.context, program, c"-g".as_ptr()));
        }
        assert_eq!(soft_gpu::live("module"), 4);
        ze!(zeModuleGetNativeBinary(module as _, &mut 0, null_mut()));
        assert_eq!(rig.queue(IN_ORDER).read::<i32>(start, 1), [7]);
    });
}

#[test]
fn a_program_compiled_and_linked_for_one_device_is_built_only_there() {
    with_rig(&[("SOFT_GPU_CARDS", "2")], |rig| {
        let (mut device, inputs) = (rig.gpu.device, [CALLER, CALLEE].map(|code| rig.program(code)));
        for input in inputs {
            ok!(urProgramCompileExp(input, 1, &mut device, 0, null()));
        }
        let linked =
            get!(urProgramLinkExp(rig.context, 1, &mut device, 0, 2, inputs.as_ptr(), null()));
        assert_eq!(ask(rig, rig.keep_program(linked)), 42);
        let devices = info!(urProgramGetInfo(linked, Info::DEVICES));
        assert_eq!(devices.array::<ur_device_handle_t>(), [device]);
    });
}

#[test]
fn a_dynamically_linked_callee_outlives_its_release() {
    with_rig(&[], |rig| {
        let code = testkit::spirv(CALLEE);
        let callee =
            get!(urProgramCreateWithIL(rig.context, code.as_ptr().cast(), code.len(), null()));
        let (programs, mut device) = ([rig.program(CALLER), callee], rig.gpu.device);
        for program in programs {
            ok!(urProgramBuildExp(
                program,
                1,
                &mut device,
                UR_EXP_PROGRAM_FLAG_ALLOW_UNRESOLVED_SYMBOLS,
                null()
            ));
        }
        ok!(urProgramDynamicLinkExp(rig.context, 2, programs.as_ptr()));
        ok!(urProgramRelease(callee));
        assert_eq!(ask(rig, programs[0]), 42);
    });
}

#[test]
fn specialization_constants_apply_to_the_next_build_or_compilation() {
    with_rig(&[], |rig| {
        let program = rig.built(CONSTANT);
        assert_eq!(set_constant(program, 7, 5i32), ur_result_t::SUCCESS);
        assert_eq!(set_constant(program, 8, 6i32), ur_result_t::ERROR_INVALID_SPEC_ID);
        assert_eq!(set_constant(program, 7, 6i16), ur_result_t::ERROR_INVALID_VALUE);
        assert_eq!(ask(rig, program), 1);
        ok!(urProgramBuild(rig.context, program, null()));
        assert_eq!(ask(rig, program), 5);

        ok!(urProgramCompile(rig.context, program, null()));
        assert_eq!(set_constant(program, 7, 9i32), ur_result_t::SUCCESS);
        assert_eq!(
            ask(rig, rig.keep_program(get!(urProgramLink(rig.context, 1, &program, null())))),
            5
        );
    });
}

#[test]
fn the_binaries_of_two_devices_are_read_back_and_reloaded() {
    with_rig(&[("SOFT_GPU_CARDS", "2")], |rig| {
        let (program, mut devices) = (rig.built(KERNELS), rig.gpu.devices.clone());
        let mut sizes = info!(urProgramGetInfo(program, Info::BINARY_SIZES)).array::<usize>();
        let mut binaries: Vec<_> = sizes.iter().map(|size| vec![0u8; *size]).collect();
        let mut starts: Vec<_> = binaries.iter_mut().map(Vec::as_mut_ptr).collect();
        ok!(urProgramGetInfo(program, Info::BINARIES, 16, starts.as_mut_ptr().cast(), null_mut()));

        let (lengths, starts) = (sizes.as_mut_ptr(), starts.as_mut_ptr().cast());
        let reloaded = rig.keep_program(get!(urProgramCreateWithBinary(
            rig.context,
            2,
            devices.as_mut_ptr(),
            lengths,
            starts,
            null()
        )));
        drop(binaries);
        fails!(
            ERROR_INVALID_OPERATION,
            urProgramLink(rig.context, 1, &reloaded, null(), &mut null_mut())
        );
        ok!(urProgramBuild(rig.context, reloaded, null()));
        let (kernel, sum) = (rig.kernel_of(reloaded, c"add"), rig.host(&[0]));
        for device in devices {
            rig.queue_on(device, IN_ORDER).run(kernel, 1, &[Pointer(sum.start()), Int(4)]);
        }
        assert_eq!(sum.read(), [8]);
    });
}

#[test]
fn broken_code_gets_an_error_and_never_reaches_the_compiler() {
    with_rig(&[], |rig| {
        let (code, out) = (testkit::spirv(KERNELS), &mut null_mut());
        fails!(
            ERROR_INVALID_BINARY,
            urProgramCreateWithIL(rig.context, [7u8; 64].as_ptr().cast(), 64, null(), out)
        );
        fails!(
            ERROR_INVALID_SIZE,
            urProgramCreateWithIL(rig.context, code.as_ptr().cast(), 0, null(), out)
        );
        for length in [20, 21, code.len() / 3, code.len() / 2, code.len() - 4] {
            let program = rig.keep_program(get!(urProgramCreateWithIL(
                rig.context,
                code.as_ptr().cast(),
                length,
                null()
            )));
            fails!(ERROR_PROGRAM_BUILD_FAILURE, urProgramBuild(rig.context, program, null()));
            assert!(log(rig, program).contains("cut short"));
        }
        assert_eq!(soft_gpu::calls("zeModuleCreate"), 0);

        let (mut device, mut garbage) = (rig.gpu.device, [7u8; 64].as_ptr());
        let program = rig.keep_program(get!(urProgramCreateWithBinary(
            rig.context,
            1,
            &mut device,
            &mut 64,
            &mut garbage,
            null()
        )));
        fails!(ERROR_INVALID_BINARY, urProgramBuild(rig.context, program, null()));
    });
}

#[test]
fn a_device_global_is_written_and_read_by_name() {
    with_rig(&[("SOFT_GPU_SEED", "1")], |rig| {
        let program = rig.built("global int pair[2]; kernel void ask(global int *out) { *out = pair[0] = pair[1] + 1; }");
        let (queue, name, value) = (rig.queue(IN_ORDER), c"pair".as_ptr(), rig.host(&[41]));
        ok!(urEnqueueDeviceGlobalVariableWrite(
            queue.0,
            program,
            name,
            true,
            4,
            4,
            value.start(),
            0,
            null(),
            null_mut()
        ));
        assert_eq!(ask(rig, program), 42);
        ok!(urEnqueueDeviceGlobalVariableRead(
            queue.0,
            program,
            name,
            true,
            4,
            0,
            value.start(),
            0,
            null(),
            null_mut()
        ));
        assert_eq!(value.read(), [42]);
        fails!(
            ERROR_INVALID_VALUE,
            urEnqueueDeviceGlobalVariableRead(
                queue.0,
                program,
                name,
                true,
                4,
                8,
                value.start(),
                0,
                null(),
                null_mut()
            )
        );

        let mut size = 0;
        let start: *mut c_void =
            get!(urProgramGetGlobalVariablePointer(rig.gpu.device, program, name, &mut size));
        assert_eq!((size, queue.read::<i32>(start, 2)), (8, vec![42, 41]));
    });
}
