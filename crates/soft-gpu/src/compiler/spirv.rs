//! Parses SPIR-V, and refuses what is damaged before the compiler, which may abort, sees it.

use std::collections::HashSet;
use std::panic::catch_unwind;

use rspirv::binary::{Consumer, ParseAction, parse_words};
use rspirv::dr::{Instruction, ModuleHeader, Operand};
use rspirv::spirv::{Capability, Decoration, ExecutionMode, MAGIC_NUMBER, Op, Word};

use super::atomics::Atomics;
use super::polling::Polling;
use super::uses::Uses;
use super::words::{self, HEADER_WORDS, instructions};

/// Vendors number their opcodes and enumerants from here, and Intel's compilers use some that the
/// public grammar lacks.
const FIRST_VENDOR_NUMBER: Word = 4096;

/// A module's instructions, without the bodies of its functions, and what those bodies use.
pub fn declarations(bytes: &[u8]) -> Result<(Vec<Instruction>, Atomics, Polling, Uses), String> {
    let words = words::from_bytes(bytes);
    if words.first() != Some(&MAGIC_NUMBER) {
        return Err("it doesn't start with SPIR-V's magic number".into());
    }
    if !bytes.len().is_multiple_of(4) || words.len() <= HEADER_WORDS {
        return Err("it is cut short".into());
    }
    let (known, skipped_operands) = without_unknown_extensions(&words)?;
    let parsed = catch_unwind(|| {
        let mut reader = Reader::default();
        parse_words(&known, &mut reader).map(|()| reader).map_err(|cause| cause.to_string())
    });
    let mut reader = parsed.unwrap_or_else(|_| Err("it is malformed".into()))?;

    let has = |opcode| reader.declarations.iter().any(|declared| declared.class.opcode == opcode);
    if reader.in_function || !has(Op::MemoryModel) {
        return Err("it is cut short".into());
    }
    let mut undefined = reader.used.difference(&reader.defined);
    if let Some(id) = undefined.find(|id| !skipped_operands.contains(id)) {
        return Err(format!("it uses %{id}, which it never defines"));
    }
    if !skipped_operands.is_empty() {
        reader.learn_unknown_opcodes(&words);
    }
    reader.uses.finish();
    Ok((reader.declarations, reader.atomics, reader.polling, reader.uses))
}

/// Also gives the operands of the instructions left out, among which are the ids they define.
fn without_unknown_extensions(words: &[Word]) -> Result<(Vec<Word>, HashSet<Word>), String> {
    let (header, mut rest) = words.split_at(HEADER_WORDS);
    let (mut known, mut skipped_operands) = (header.to_vec(), HashSet::new());
    while let Some(&first) = rest.first() {
        let split =
            rest.split_at_checked(first as usize >> 16).filter(|(head, _)| !head.is_empty());
        let (instruction, later) = split.ok_or("an instruction has an impossible length")?;
        if is_unknown_extension(first & 0xffff, &instruction[1..]) {
            skipped_operands.extend(&instruction[1..]);
        } else {
            known.extend(instruction);
        }
        rest = later;
    }
    Ok((known, skipped_operands))
}

fn is_unknown_extension(opcode: Word, operands: &[Word]) -> bool {
    let (number, known) = match (Op::from_u32(opcode), operands) {
        (None, _) => (opcode, false),
        (Some(Op::Capability), &[number]) => (number, Capability::from_u32(number).is_some()),
        (Some(Op::ExecutionMode), &[_, number, ..]) => {
            (number, ExecutionMode::from_u32(number).is_some())
        }
        (Some(Op::Decorate | Op::DecorateId), &[_, number, ..])
        | (Some(Op::MemberDecorate), &[_, _, number, ..]) => {
            (number, Decoration::from_u32(number).is_some())
        }
        _ => return false,
    };
    !known && number >= FIRST_VENDOR_NUMBER
}

#[derive(Default)]
struct Reader {
    declarations: Vec<Instruction>,
    defined: HashSet<Word>,
    used: HashSet<Word>,
    in_function: bool,
    atomics: Atomics,
    polling: Polling,
    uses: Uses,
}

impl Reader {
    fn learn_unknown_opcodes(&mut self, module: &[Word]) {
        let mut current_function = None;
        for instruction in instructions(module) {
            match (instruction.opcode, instruction.operands, current_function) {
                (Some(Op::Function), &[_, id, ..], _) => current_function = Some(id),
                (None, operands, Some(function)) => {
                    self.uses.learn_unknown(function, operands, &self.defined);
                }
                _ => {}
            }
        }
    }
}

impl Consumer for Reader {
    fn initialize(&mut self) -> ParseAction {
        ParseAction::Continue
    }

    fn finalize(&mut self) -> ParseAction {
        ParseAction::Continue
    }

    fn consume_header(&mut self, _: ModuleHeader) -> ParseAction {
        ParseAction::Continue
    }

    fn consume_instruction(&mut self, instruction: Instruction) -> ParseAction {
        let opcode = instruction.class.opcode;
        self.atomics.learn(&instruction);
        self.polling.learn(&instruction, |value| self.atomics.is_global(value));
        self.uses.learn(&instruction);
        self.defined.extend(instruction.result_id);
        self.used.extend(instruction.result_type);
        // The grammar calls all their operands ids, though some are literals.
        if !matches!(opcode, Op::ExtInst | Op::SpecConstantOp) {
            self.used.extend(instruction.operands.iter().filter_map(Operand::id_ref_any));
        }
        if !self.in_function || opcode == Op::FunctionParameter {
            self.declarations.push(instruction);
        }
        self.in_function =
            opcode == Op::Function || (self.in_function && opcode != Op::FunctionEnd);
        ParseAction::Continue
    }
}
