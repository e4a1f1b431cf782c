//! Adapts valid SPIR-V to the CPU's compiler, so that its kernels behave as on the GPU.

use std::collections::HashSet;

use rspirv::spirv::{Capability, ExecutionMode, Op, Word};

use super::words::{self, instructions};
use crate::config::settings;

/// The sub-group size of a kernel that requires none. It is the device's largest, as code that was
/// ported from CUDA takes 32 for granted.
pub fn default_subgroup_size() -> u32 {
    settings().gpu.subgroup_sizes.iter().copied().max().unwrap_or(1)
}

/// Gives the kernels in `needing_size` the default sub-group size, and drops the bounds on group
/// sizes, which the compiler refuses, and which only let a compiler optimise. The error says why
/// the CPU can't execute the module.
pub fn adapt(module: &[Word], needing_size: &HashSet<Word>) -> Result<Vec<Word>, &'static str> {
    const BOUNDS: Word = Capability::KernelAttributesINTEL as Word;
    const BOUND: Word = ExecutionMode::MaxWorkgroupSizeINTEL as Word;
    let (mut out, mut modes) = (words::header(module), Vec::new());
    if !needing_size.is_empty() {
        words::push(&mut out, Op::Capability, &[Capability::SubgroupDispatch as Word]);
    }
    for instruction in instructions(module) {
        if !modes.is_empty() && instruction.opcode != Some(Op::EntryPoint) {
            out.append(&mut modes);
        }
        match (instruction.opcode, instruction.operands) {
            (Some(Op::Capability), [BOUNDS]) | (Some(Op::ExecutionMode), [_, BOUND, ..]) => {
                continue;
            }
            (Some(Op::Capability), &[capability]) => check(capability)?,
            (Some(Op::EntryPoint), &[_, kernel, ..]) if needing_size.contains(&kernel) => {
                let mode = [kernel, ExecutionMode::SubgroupSize as Word, default_subgroup_size()];
                words::push(&mut modes, Op::ExecutionMode, &mode);
            }
            _ => {}
        }
        out.extend(instruction.words);
    }
    Ok(out)
}

fn check(capability: Word) -> Result<(), &'static str> {
    use Capability::*;
    /// What `joint_matrix` compiled to before `CooperativeMatrixKHR`. The grammar lacks it.
    const JOINT_MATRIX_INTEL: Word = 6118;
    let is_matrix = [JOINT_MATRIX_INTEL, CooperativeMatrixKHR as Word].contains(&capability);
    match Capability::from_u32(capability) {
        _ if is_matrix && !has_amx() => Err("joint_matrix needs a real GPU, or a CPU with AMX"),
        Some(AsmINTEL) => Err("inline assembly needs a real GPU"),
        Some(VectorComputeINTEL) => Err("ESIMD needs a real GPU"),
        Some(SubgroupMatrixMultiplyAccumulateINTEL) => Err("DPAS needs a real GPU"),
        Some(Subgroup2DBlockIOINTEL) => Err("2D block loads and stores need a real GPU"),
        _ => Ok(()),
    }
}

fn has_amx() -> bool {
    const AMX_TILE: u32 = 1 << 24;
    std::arch::x86_64::__cpuid_count(7, 0).edx & AMX_TILE != 0
}
