//! The little that the adapter reads from SPIR-V: whether it is whole, whether it can be built
//! twice, and its constants' sizes.

use std::collections::{HashMap, HashSet};

const MAGIC: u32 = 0x0723_0203;
const HEADER_BYTES: usize = 20;

const OP_EXTENSION: u32 = 10;
const OP_EXT_INST_IMPORT: u32 = 11;
const OP_MEMORY_MODEL: u32 = 14;
const OP_ENTRY_POINT: u32 = 15;
const OP_CAPABILITY: u32 = 17;
const OP_TYPE_BOOL: u32 = 20;
const OP_TYPE_INT: u32 = 21;
const OP_TYPE_FLOAT: u32 = 22;
const OP_SPEC_CONSTANT_TRUE: u32 = 48;
const OP_SPEC_CONSTANT: u32 = 50;
const OP_FUNCTION: u32 = 54;
const OP_FUNCTION_END: u32 = 56;
const OP_FUNCTION_CALL: u32 = 57;
const OP_VARIABLE: u32 = 59;
const OP_DECORATE: u32 = 71;
const FIRST_VENDOR_OP: u32 = 4096;
const OP_CONSTANT_FUNCTION_POINTER: u32 = 5600;
const DECORATION_SPEC_ID: u32 = 1;
const DECORATION_BUILT_IN: u32 = 11;
const DECORATION_CONSTANT: u32 = 22;
const STORAGE_CROSS_WORKGROUP: u32 = 5;

struct Instruction<'a> {
    opcode: u32,
    operands: &'a [[u8; 4]],
}

impl Instruction<'_> {
    fn operand(&self, index: usize) -> Option<u32> {
        self.operands.get(index).copied().map(u32::from_le_bytes)
    }
}

pub fn has_header(code: &[u8]) -> bool {
    code.len() >= HEADER_BYTES && code.starts_with(&MAGIC.to_le_bytes())
}

/// Ends with `None` if an instruction passes the end of the code.
fn instructions(code: &[u8]) -> impl Iterator<Item = Option<Instruction<'_>>> {
    let mut words = code[HEADER_BYTES..].as_chunks::<4>().0;
    std::iter::from_fn(move || {
        // Containers may pad the code with zeros.
        words.iter().find(|word| **word != [0; 4])?;
        let first = u32::from_le_bytes(words[0]);
        let split =
            words.split_at_checked(first as usize >> 16).filter(|(taken, _)| !taken.is_empty());
        words = split.map_or(&[], |(_, rest)| rest);
        Some(split.map(|(taken, _)| Instruction { opcode: first & 0xffff, operands: &taken[1..] }))
    })
}

/// Whether the code has a preamble and goes on past it, ends with an instruction, and has all of
/// each function that it starts, calls or names as an entry point.
pub fn is_whole(code: &[u8]) -> bool {
    let (mut wanted, mut defined) = (Vec::new(), HashSet::new());
    let (mut has_model, mut has_body, mut is_in_function) = (false, false, false);
    for instruction in instructions(code) {
        let Some(instruction) = instruction else { return false };
        has_body = has_model;
        match instruction.opcode {
            OP_MEMORY_MODEL => has_model = true,
            OP_CAPABILITY | OP_EXTENSION | OP_EXT_INST_IMPORT | FIRST_VENDOR_OP.. => {}
            _ if !has_model => return false,
            OP_ENTRY_POINT => wanted.push(instruction.operand(1)),
            OP_FUNCTION_CALL => wanted.push(instruction.operand(2)),
            OP_FUNCTION => {
                is_in_function = true;
                defined.insert(instruction.operand(1));
            }
            OP_FUNCTION_END => is_in_function = false,
            _ => {}
        }
    }
    // Containers may pad the code with zeros, but a word that is cut through is no padding.
    let ends_cleanly = code.as_chunks::<4>().1.iter().all(|byte| *byte == 0);
    has_body && ends_cleanly && !is_in_function && wanted.iter().all(|id| defined.contains(id))
}

/// Whether two modules of this code could be told apart: by a variable that kernels may change, or
/// by a function's address.
pub fn has_identity(code: &[u8]) -> bool {
    // Decorations precede the variables.
    let mut read_only = HashSet::new();
    instructions(code).flatten().any(|found| match (found.opcode, found.operand(1)) {
        (OP_DECORATE, Some(DECORATION_BUILT_IN | DECORATION_CONSTANT)) => {
            read_only.insert(found.operand(0));
            false
        }
        (OP_VARIABLE, name) => {
            found.operand(2) == Some(STORAGE_CROSS_WORKGROUP) && !read_only.contains(&name)
        }
        (opcode, _) => opcode == OP_CONSTANT_FUNCTION_POINTER,
    })
}

/// The size in bytes of each specialization constant, by its id.
pub fn constant_sizes(code: &[u8]) -> HashMap<u32, usize> {
    let (mut ids, mut type_sizes, mut sizes) = (HashMap::new(), HashMap::new(), HashMap::new());
    let declarations = instructions(code).flatten().take_while(|found| found.opcode != OP_FUNCTION);
    for found in declarations {
        match (found.opcode, found.operand(0), found.operand(1), found.operand(2)) {
            (OP_DECORATE, Some(target), Some(DECORATION_SPEC_ID), Some(id)) => {
                ids.insert(target, id);
            }
            (OP_TYPE_BOOL, Some(name), ..) => {
                type_sizes.insert(name, 1);
            }
            (OP_TYPE_INT | OP_TYPE_FLOAT, Some(name), Some(bits), _) => {
                type_sizes.insert(name, bits as usize / 8);
            }
            (OP_SPEC_CONSTANT_TRUE..=OP_SPEC_CONSTANT, Some(of_type), Some(name), _) => {
                sizes.extend(ids.get(&name).copied().zip(type_sizes.get(&of_type).copied()));
            }
            _ => {}
        }
    }
    sizes
}
