//! Works around the OpenCL CPU runtime of oneAPI 2025.1, whose 32-wide shuffle down shuffles up.

use std::collections::HashSet;

use rspirv::spirv::{BuiltIn, Capability, Decoration, Op, StorageClass, Word};

use super::words::{self, instructions};

const BUILT_IN: Word = Decoration::BuiltIn as Word;
const LANE: Word = BuiltIn::SubgroupLocalInvocationId as Word;
const INPUT: Word = StorageClass::Input as Word;
/// Keeps a lane past the end, whose value is undefined, within the widest sub-group.
const LANE_MASK: Word = 31;

/// Replaces each shuffle down with a shuffle that names its lane.
pub fn name_lanes(module: Vec<Word>) -> Vec<Word> {
    let find = |wanted: fn(Op, &[Word]) -> bool| {
        let found =
            instructions(&module).find(|it| it.opcode.is_some_and(|op| wanted(op, it.operands)));
        found.and_then(|it| it.operands.first().copied())
    };
    let (Some(_), Some(integer)) = (
        find(|op, _| op == Op::GroupNonUniformShuffleDown),
        find(|op, operands| matches!((op, operands), (Op::TypeInt, [_, 32, _]))),
    ) else {
        return module;
    };
    let mut out = words::header(&module);
    let (mut decorations, mut declarations) = (Vec::new(), Vec::new());
    let mask = words::new_id(&mut out);
    words::push(&mut declarations, Op::Constant, &[integer, mask, LANE_MASK]);
    let lane = find(|op, operands| matches!((op, operands), (Op::Decorate, [_, BUILT_IN, LANE])));
    let lane = lane.unwrap_or_else(|| {
        let [pointer, lane] = [(); 2].map(|()| words::new_id(&mut out));
        words::push(&mut decorations, Op::Decorate, &[lane, BUILT_IN, LANE]);
        words::push(&mut declarations, Op::TypePointer, &[pointer, INPUT, integer]);
        words::push(&mut declarations, Op::Variable, &[pointer, lane, INPUT]);
        lane
    });

    words::push(&mut out, Op::Capability, &[Capability::GroupNonUniformShuffle as Word]);
    let mut integers = HashSet::new();
    for instruction in instructions(&module) {
        match (instruction.opcode, instruction.operands) {
            (Some(opcode), _) if opcode.is_type() => out.append(&mut decorations),
            (Some(Op::Function), _) => out.append(&mut declarations),
            _ => {}
        }
        if let &[type_, id, ..] = instruction.operands {
            integers.extend((type_ == integer).then_some(id));
        }
        match (instruction.opcode, instruction.operands) {
            (Some(Op::GroupNonUniformShuffleDown), &[type_, id, scope, value, delta])
                if integers.contains(&delta) =>
            {
                let [own, sum, source] = [(); 3].map(|()| words::new_id(&mut out));
                words::push(&mut out, Op::Load, &[integer, own, lane]);
                words::push(&mut out, Op::IAdd, &[integer, sum, own, delta]);
                words::push(&mut out, Op::BitwiseAnd, &[integer, source, sum, mask]);
                words::push(
                    &mut out,
                    Op::GroupNonUniformShuffle,
                    &[type_, id, scope, value, source],
                );
            }
            _ => out.extend(instruction.words),
        }
    }
    out
}
