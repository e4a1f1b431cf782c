//! Reads and writes SPIR-V as words, which keeps the instructions that `rspirv` doesn't know.

use rspirv::spirv::{Op, Word};

pub const HEADER_WORDS: usize = 5;
/// The word of the header that is above every id.
const BOUND: usize = 3;

#[derive(Clone, Copy)]
pub struct Raw<'a> {
    /// None if the grammar lacks the opcode.
    pub opcode: Option<Op>,
    /// With the result's type and id, if the instruction has them.
    pub operands: &'a [Word],
    pub words: &'a [Word],
}

pub fn from_bytes(bytes: &[u8]) -> Vec<Word> {
    bytes.as_chunks().0.iter().copied().map(Word::from_le_bytes).collect()
}

pub fn to_bytes(words: &[Word]) -> Vec<u8> {
    words.iter().map(|word| word.to_le_bytes()).collect::<Vec<_>>().into_flattened()
}

/// The instructions of a module whose lengths have been checked.
pub fn instructions(module: &[Word]) -> impl Iterator<Item = Raw<'_>> {
    let mut rest = &module[HEADER_WORDS..];
    std::iter::from_fn(move || {
        let first = *rest.first()?;
        let words = rest.split_off(..first as usize >> 16)?;
        Some(Raw { opcode: Op::from_u32(first & 0xffff), operands: &words[1..], words })
    })
}

pub fn header(module: &[Word]) -> Vec<Word> {
    module[..HEADER_WORDS].to_vec()
}

pub fn push(module: &mut Vec<Word>, opcode: Op, operands: &[Word]) {
    module.push((operands.len() as Word + 1) << 16 | opcode as Word);
    module.extend(operands);
}

/// Takes an unused id from a module's header.
pub fn new_id(module: &mut [Word]) -> Word {
    module[BOUND] += 1;
    module[BOUND] - 1
}

/// The number of words of the string that `operands` start with.
pub fn string_length(operands: &[Word]) -> usize {
    operands.iter().position(|word| word >> 24 == 0).map_or(operands.len(), |last| last + 1)
}
