//! SPIR-V and native binaries that are cut short, or are garbage.

use std::ptr::{null, null_mut};

use ur_l0_sys::ur::{ur_result_t as Code, *};

use crate::common::rig::{Rig, with_rig};
use crate::common::{last_error, soft_gpu};

/// A cut between its functions leaves whole instructions, and a whole kernel.
const SOURCE: &str = "
    int twice(int value);
    kernel void first(global int *data) { *data = twice(*data); }
    __attribute__((noinline)) int twice(int value) { return 2 * value; }";
const HEADER_BYTES: usize = 20;

#[test]
fn it_gets_an_error_and_the_context_stays_usable() {
    with_rig(&[], |rig| assert!(is_refused(rig) > 500));
}

#[test]
fn random_instructions_do_not_reach_the_compiler() {
    with_rig(&[], |rig| {
        let header = &testkit::spirv(SOURCE)[..HEADER_BYTES];
        for seed in 1..=100 {
            let code = build_spirv(rig, &[header, &instructions(seed)].concat());
            assert_eq!(code, Code::ERROR_PROGRAM_BUILD_FAILURE);
        }
        assert_eq!(soft_gpu::calls("zeModuleCreate"), 0);
    });
}

#[test]
fn the_validation_layer_can_log_a_failed_build() {
    let vars = [
        ("ZE_ENABLE_VALIDATION_LAYER", "1"),
        ("ZEL_ENABLE_LOADER_LOGGING", "1"),
        ("ZEL_LOADER_LOG_CONSOLE", "1"),
        ("ZEL_LOADER_LOGGING_LEVEL", "trace"),
    ];
    let output = with_rig(&vars, |rig| {
        let program = from_binary(rig, b"no binary");
        assert_ne!(ur!(urProgramBuild(rig.context, program, null())), Code::SUCCESS);
    });
    assert!(output.stderr.contains(") in zeModuleCreate("), "{}", output.stderr);
}

/// Returns how many were tried.
pub fn is_refused(rig: &Rig) -> usize {
    let (spirv, binary) = (testkit::spirv(SOURCE), binary_of(rig, rig.built(SOURCE)));
    let mut count = 0;
    let mut check = |what: &str, build: &dyn Fn() -> Code| {
        // If the compiler crashes, the last of these says on what.
        eprintln!("{what}");
        let code = build();
        let codes = [Code::ERROR_INVALID_BINARY, Code::ERROR_PROGRAM_BUILD_FAILURE];
        assert!(codes.contains(&code), "{what} gives {code:?}: {}", last_error());
        count += 1;
    };
    for (what, code) in spoiled(&spirv, 1) {
        check(&format!("SPIR-V {what}"), &|| build_spirv(rig, &code));
    }
    for seed in 1..=100 {
        let code = [&spirv[..HEADER_BYTES], &instructions(seed)].concat();
        check(&format!("SPIR-V of random instructions, seed {seed}"), &|| build_spirv(rig, &code));
    }
    // A driver may take SPIR-V where a binary is due, and pass it to the compiler.
    for (what, code) in spoiled(&binary, binary.len() / 100).chain(spoiled(&spirv, 4)) {
        let program = from_binary(rig, &code);
        check(&format!("a binary {what}"), &|| ur!(urProgramBuild(rig.context, program, null())));
    }
    assert_eq!(build_spirv(rig, &spirv), Code::SUCCESS);
    count
}

fn spoiled(code: &[u8], step: usize) -> impl Iterator<Item = (String, Vec<u8>)> {
    let cuts = (step..code.len()).step_by(step);
    let cuts = cuts.map(|length| (format!("cut to {length} bytes"), code[..length].to_vec()));
    let garbage =
        [0, 4, HEADER_BYTES].into_iter().flat_map(|kept| (1..=10).map(move |seed| (kept, seed)));
    cuts.chain(garbage.map(|(kept, seed)| {
        let rest = noise(seed).flat_map(u32::to_le_bytes).take(code.len() - kept);
        (
            format!("of garbage after {kept} bytes, seed {seed}"),
            code[..kept].iter().copied().chain(rest).collect(),
        )
    }))
}

fn noise(seed: u64) -> impl Iterator<Item = u32> {
    let next = |state: &u64| Some(state.wrapping_mul(6364136223846793005).wrapping_add(1));
    std::iter::successors(Some(seed), next).skip(2).map(|state| (state >> 32) as u32)
}

/// Each has a length that fits, so that only their sense is wrong.
fn instructions(seed: u64) -> Vec<u8> {
    let mut noise = noise(seed);
    let mut words = Vec::new();
    for _ in 0..20 {
        let first = noise.next().unwrap();
        let length = 1 + (first >> 16) % 6;
        words.push((length << 16) | (first % 400));
        words.extend(noise.by_ref().take(length as usize - 1).map(|word| word % 50));
    }
    words.into_iter().flat_map(u32::to_le_bytes).collect()
}

fn build_spirv(rig: &Rig, code: &[u8]) -> Code {
    let (start, mut program) = (code.as_ptr().cast(), null_mut());
    match ur!(urProgramCreateWithIL(rig.context, start, code.len(), null(), &mut program)) {
        Code::SUCCESS => ur!(urProgramBuild(rig.context, rig.keep_program(program), null())),
        refusal => refusal,
    }
}

/// That of the first device.
pub fn binary_of(rig: &Rig, program: ur_program_handle_t) -> Vec<u8> {
    let sizes = info!(urProgramGetInfo(program, ur_program_info_t::BINARY_SIZES)).array::<usize>();
    let (mut binary, mut places) = (vec![0_u8; sizes[0]], vec![null_mut(); rig.gpu.devices.len()]);
    places[0] = binary.as_mut_ptr();
    let (size, places) = (size_of_val(&*places), places.as_mut_ptr().cast());
    ok!(urProgramGetInfo(program, ur_program_info_t::BINARIES, size, places, null_mut()));
    binary
}

/// For the first device, and not yet built.
pub fn from_binary(rig: &Rig, binary: &[u8]) -> ur_program_handle_t {
    let (mut device, mut size, mut start) = (rig.gpu.device, binary.len(), binary.as_ptr());
    rig.keep_program(get!(urProgramCreateWithBinary(
        rig.context,
        1,
        &mut device,
        &mut size,
        &mut start,
        null()
    )))
}
