//! How SPIR-V's types lie in memory, by the rules of OpenCL C.

use std::collections::{HashMap, HashSet};

use rspirv::dr::{Instruction, Operand};
use rspirv::spirv::{Op, Word};

const POINTER_SIZE: usize = 8;
/// No argument is larger, so the pointers in a larger array are of no interest.
const LARGEST_ARGUMENT: usize = 4096;

#[derive(Clone)]
pub struct Layout {
    pub size: usize,
    alignment: usize,
    /// The offsets of the pointers within.
    pub pointers: Vec<usize>,
}

/// The types seen so far that have a size.
#[derive(Default)]
pub struct Layouts {
    types: HashMap<Word, Layout>,
    integers: HashMap<Word, u64>,
    pub packed: HashSet<Word>,
}

impl Layouts {
    pub fn of(&self, id: Word) -> Option<&Layout> {
        self.types.get(&id)
    }

    /// Takes each declaration in the module's order, in which a type follows its parts.
    pub fn learn(&mut self, instruction: &Instruction) {
        use Operand::{IdRef, LiteralBit32, LiteralBit64};
        match (instruction.class.opcode, instruction.result_id, &instruction.operands[..]) {
            (Op::Constant, Some(id), &[LiteralBit32(value)]) => {
                _ = self.integers.insert(id, value.into())
            }
            (Op::Constant, Some(id), &[LiteralBit64(value)]) => _ = self.integers.insert(id, value),
            (Op::TypeForwardPointer, _, &[IdRef(id), ..]) => _ = self.types.insert(id, pointer()),
            (_, Some(id), _) => {
                self.types.extend(self.measure(id, instruction).map(|layout| (id, layout)))
            }
            _ => {}
        }
    }

    fn measure(&self, id: Word, instruction: &Instruction) -> Option<Layout> {
        use Operand::{IdRef, LiteralBit32};
        match (instruction.class.opcode, &instruction.operands[..]) {
            (Op::TypeBool, _) => Some(scalar(1)),
            (Op::TypeInt | Op::TypeFloat, &[LiteralBit32(bits), ..]) => {
                Some(scalar(bits.div_ceil(8) as usize))
            }
            (Op::TypePointer | Op::TypeUntypedPointerKHR, _) => Some(pointer()),
            (Op::TypeVector, &[IdRef(element), LiteralBit32(count)]) => {
                self.of(element)?.size.checked_mul((count as usize).next_power_of_two()).map(scalar)
            }
            (Op::TypeArray, &[IdRef(element), IdRef(length)]) => {
                array(self.of(element)?, *self.integers.get(&length)? as usize)
            }
            (Op::TypeStruct, members) => self.structure(members, self.packed.contains(&id)),
            _ => None,
        }
    }

    fn structure(&self, members: &[Operand], packed: bool) -> Option<Layout> {
        let mut whole = Layout { size: 0, alignment: 1, pointers: Vec::new() };
        for member in members {
            let member = self.of(member.id_ref_any()?)?;
            let alignment = if packed { 1 } else { member.alignment };
            let offset = whole.size.checked_next_multiple_of(alignment)?;
            whole.size = offset.checked_add(member.size)?;
            whole.alignment = whole.alignment.max(alignment);
            if whole.size <= LARGEST_ARGUMENT {
                whole.pointers.extend(member.pointers.iter().map(|pointer| offset + pointer));
            }
        }
        whole.size = whole.size.checked_next_multiple_of(whole.alignment)?;
        Some(whole)
    }
}

fn scalar(size: usize) -> Layout {
    Layout { size, alignment: size.max(1), pointers: Vec::new() }
}

fn pointer() -> Layout {
    Layout { pointers: vec![0], ..scalar(POINTER_SIZE) }
}

fn array(element: &Layout, length: usize) -> Option<Layout> {
    let size = element.size.checked_mul(length)?;
    let searched =
        if size <= LARGEST_ARGUMENT && !element.pointers.is_empty() { length } else { 0 };
    let starts = (0..searched).map(|index| index * element.size);
    let pointers =
        starts.flat_map(|start| element.pointers.iter().map(move |offset| start + offset));
    Some(Layout { size, alignment: element.alignment, pointers: pointers.collect() })
}
