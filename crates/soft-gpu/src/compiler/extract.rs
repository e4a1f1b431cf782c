//! Cuts a SPIR-V module down to some of its kernels, so that the compiler is spared the others.

use std::collections::HashSet;

use rspirv::spirv::{Op, Word};

use super::uses::Uses;
use super::words::{self, instructions};

/// The module with only the functions and variables in `roots`, those that they use, and the entry
/// points among `roots`. Debug information is left out, as it names every function.
pub fn extract(module: &[Word], uses: &Uses, roots: &HashSet<Word>) -> Vec<Word> {
    let needed = uses.reachable(roots.iter().copied());
    let is_kept = |id: Word| uses.definition_of(id).is_none_or(|it| needed.contains(&it));
    let (mut out, mut other_kernels) = (words::header(module), HashSet::new());
    let mut in_other_function = false;
    for instruction in instructions(module) {
        let Some(opcode) = instruction.opcode.filter(|_| !in_other_function) else {
            if !in_other_function {
                out.extend(instruction.words);
            }
            in_other_function &= instruction.opcode != Some(Op::FunctionEnd);
            continue;
        };
        let keeps = match (opcode, instruction.operands) {
            (Op::EntryPoint, [_, function, ..]) if !roots.contains(function) => {
                other_kernels.insert(*function);
                false
            }
            (Op::EntryPoint | Op::GroupDecorate, operands) => {
                let fixed = match opcode {
                    Op::EntryPoint => 2 + words::string_length(&operands[2..]),
                    _ => 1,
                };
                let (fixed, ids) = operands.split_at(fixed);
                let ids = ids.iter().filter(|&&id| is_kept(id));
                words::push(&mut out, opcode, &Vec::from_iter(fixed.iter().chain(ids).copied()));
                false
            }
            (Op::ExecutionMode | Op::ExecutionModeId, [function, ..]) => {
                is_kept(*function) && !other_kernels.contains(function)
            }
            (Op::Name | Op::Decorate | Op::DecorateId | Op::DecorateString, [target, ..]) => {
                is_kept(*target)
            }
            (Op::ExtInstImport, [set, ..]) | (Op::ExtInst, [_, _, set, ..]) => {
                !uses.descriptive_sets.contains(set)
            }
            (Op::Function, [_, id, ..]) => {
                in_other_function = !is_kept(*id);
                !in_other_function
            }
            (
                Op::Variable
                | Op::UntypedVariableKHR
                | Op::ConstantComposite
                | Op::SpecConstantComposite
                | Op::SpecConstantOp
                | Op::ConstantFunctionPointerINTEL,
                [_, id, ..],
            ) => is_kept(*id),
            _ => true,
        };
        if keeps {
            out.extend(instruction.words);
        }
    }
    out
}
