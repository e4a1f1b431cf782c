//! Keeps the work-items of a sub-group in step on the CPU, as they are on a GPU.
//!
//! The CPU runs a sub-group in the lanes of a vector, but first optimises the kernel for one
//! work-item. That may keep local memory in a register, or copy a loop for each side of a condition,
//! so that some lanes run the whole loop before the others start it. oneMKL's Cholesky
//! factorisation then reads local memory that has yet to be written.

use std::collections::HashSet;

use rspirv::spirv::{MemoryAccess, MemorySemantics, Op, Scope, StorageClass, Word};

use super::words::{self, instructions};

const PRIVATE: Word = StorageClass::Function as Word;
const ORDER: Word =
    MemorySemantics::ACQUIRE_RELEASE.bits() | MemorySemantics::WORKGROUP_MEMORY.bits();

/// Starts each block of `functions` with a fence, and makes its conditions depend on a volatile
/// zero, so that the optimiser knows nothing of them. A barrier would do both, but a block may be
/// reached by only some of the work-items.
pub fn keep(module: &[Word], functions: &HashSet<Word>) -> Vec<Word> {
    let mut out = words::header(module);
    let [mut integer, mut boolean, pointer, scope, order, zero] =
        [(); 6].map(|()| words::new_id(&mut out));
    let mut new_types = vec![(Op::TypeInt, vec![integer, 32, 0]), (Op::TypeBool, vec![boolean])];
    let (mut integers, mut booleans) = (HashSet::new(), HashSet::new());
    let (mut is_in_functions, mut is_chosen, mut starts_block) = (false, false, false);
    // The function's volatile variable, and the block's reading of it as a number and as a truth.
    let (mut variable, mut number, mut truth) = (None, 0, 0);
    let mut merge_at = None;
    for instruction in instructions(module) {
        match (instruction.opcode, instruction.operands) {
            (Some(opcode @ Op::TypeInt), &[id, 32, _]) | (Some(opcode @ Op::TypeBool), &[id]) => {
                *(if opcode == Op::TypeInt { &mut integer } else { &mut boolean }) = id;
                new_types.retain(|(new, _)| *new != opcode);
            }
            (Some(Op::Function), [_, id, ..]) => {
                (is_chosen, variable) = (functions.contains(id), None);
                if !std::mem::replace(&mut is_in_functions, true) {
                    new_types
                        .iter()
                        .for_each(|(op, operands)| words::push(&mut out, *op, operands));
                    words::push(&mut out, Op::TypePointer, &[pointer, PRIVATE, integer]);
                    for (id, value) in [(scope, Scope::Subgroup as Word), (order, ORDER), (zero, 0)]
                    {
                        words::push(&mut out, Op::Constant, &[integer, id, value]);
                    }
                }
            }
            (Some(Op::Label), _) => starts_block = is_chosen,
            // These must come first in their block.
            (Some(Op::Phi | Op::Variable | Op::UntypedVariableKHR | Op::Line | Op::NoLine), _) => {}
            _ if std::mem::take(&mut starts_block) => {
                let volatile = MemoryAccess::VOLATILE.bits();
                let variable = *variable.get_or_insert_with(|| {
                    let id = emit(&mut out, Op::Variable, pointer, &[PRIVATE]);
                    words::push(&mut out, Op::Store, &[id, zero, volatile]);
                    id
                });
                words::push(&mut out, Op::MemoryBarrier, &[scope, order]);
                number = emit(&mut out, Op::Load, integer, &[variable, volatile]);
                truth = emit(&mut out, Op::INotEqual, boolean, &[number, zero]);
            }
            _ => {}
        }
        if let &[type_, id, ..] = instruction.operands {
            integers.extend((type_ == integer).then_some(id));
            booleans.extend((type_ == boolean).then_some(id));
        }
        let mut changed = instruction.words.to_vec();
        let condition = match instruction.opcode.filter(|_| is_chosen) {
            Some(Op::BranchConditional | Op::Switch) => changed.get_mut(1),
            Some(Op::Select) => changed.get_mut(3),
            _ => None,
        };
        // A loop's merge instruction must stay right before its branch.
        let merge = out.split_off(merge_at.take().unwrap_or(out.len()));
        match condition {
            Some(id) if booleans.contains(id) => {
                *id = emit(&mut out, Op::LogicalNotEqual, boolean, &[*id, truth]);
            }
            Some(id) if integers.contains(id) => {
                *id = emit(&mut out, Op::IAdd, integer, &[*id, number]);
            }
            _ => {}
        }
        out.extend(merge);
        let is_merge = matches!(
            instruction.opcode,
            Some(Op::LoopMerge | Op::SelectionMerge | Op::LoopControlINTEL)
        );
        merge_at = is_merge.then_some(out.len());
        out.extend(changed);
    }
    out
}

fn emit(module: &mut Vec<Word>, opcode: Op, type_: Word, operands: &[Word]) -> Word {
    let id = words::new_id(module);
    words::push(module, opcode, &[&[type_, id], operands].concat());
    id
}
