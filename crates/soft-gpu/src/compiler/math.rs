//! Works around the math functions that the OpenCL CPU runtime can't vectorise 32 wide.
//!
//! On a CPU without AVX-512, it lacks the masked 32-wide forms of the scalar functions that mix
//! floats and integers. It does build their forms for vectors of two, which give the same results.

use std::collections::hash_map::Entry;
use std::collections::{HashMap, HashSet};

use rspirv::spirv::{Op, OpenclStd100Op as Math, Word};

use super::words::{self, instructions};

const LACKING: [Word; 4] =
    [Math::ilogb as Word, Math::ldexp as Word, Math::pown as Word, Math::rootn as Word];

/// Replaces each scalar call of those functions with a call on a pair of equal values.
/// `other_sets` are the module's extended instruction sets other than OpenCL's.
pub fn call_on_pairs(module: &[Word], other_sets: &HashSet<Word>) -> Vec<Word> {
    let mut out = words::header(module);
    // The types of the scalar values, and the type of a pair of each scalar type.
    let (mut scalars, mut types, mut pairs) = (HashSet::new(), HashMap::new(), HashMap::new());
    let (mut new_types, mut new_types_at) = (Vec::new(), None);
    for instruction in instructions(module) {
        match (instruction.opcode, instruction.operands) {
            (Some(Op::TypeFloat), &[id, 32 | 64]) | (Some(Op::TypeInt), &[id, 32, _]) => {
                scalars.insert(id);
            }
            (Some(Op::TypeVector), &[id, scalar, 2]) => _ = pairs.insert(scalar, id),
            (Some(Op::Function), _) => _ = new_types_at.get_or_insert(out.len()),
            (_, &[type_, id, ..]) if scalars.contains(&type_) => _ = types.insert(id, type_),
            _ => {}
        }
        let (type_, id, set, function, arguments) = match (instruction.opcode, instruction.operands)
        {
            (Some(Op::ExtInst), &[type_, id, set, function, ref arguments @ ..])
                if LACKING.contains(&function)
                    && !other_sets.contains(&set)
                    && arguments.iter().all(|argument| types.contains_key(argument)) =>
            {
                (type_, id, set, function, arguments)
            }
            _ => {
                out.extend(instruction.words);
                continue;
            }
        };
        let mut emit_pair = |opcode, scalar, operands: &[Word]| {
            let pair = match pairs.entry(scalar) {
                Entry::Occupied(known) => *known.get(),
                Entry::Vacant(unknown) => {
                    let pair = *unknown.insert(words::new_id(&mut out));
                    words::push(&mut new_types, Op::TypeVector, &[pair, scalar, 2]);
                    pair
                }
            };
            let result = words::new_id(&mut out);
            words::push(&mut out, opcode, &[&[pair, result], operands].concat());
            result
        };
        let mut call = vec![set, function];
        for argument in arguments {
            let empty = emit_pair(Op::Undef, types[argument], &[]);
            call.push([0, 1].into_iter().fold(empty, |pair, index| {
                emit_pair(Op::CompositeInsert, types[argument], &[*argument, pair, index])
            }));
        }
        let results = emit_pair(Op::ExtInst, type_, &call);
        words::push(&mut out, Op::CompositeExtract, &[type_, id, results, 0]);
    }
    let at = new_types_at.unwrap_or_default();
    out.splice(at..at, new_types);
    out
}
