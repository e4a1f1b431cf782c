//! Finds the functions of a SPIR-V module that may wait for another work-group.
//!
//! Such a function has a loop with an atomic or volatile read of global memory.

use std::collections::{HashMap, HashSet};

use rspirv::dr::{Instruction, Operand};
use rspirv::spirv::{MemoryAccess, Op, Word};

use super::uses::Uses;

#[derive(Default)]
pub struct Polling {
    function: Word,
    /// The current function's reads and calls so far, each as an id of `reads` or of a function.
    steps: Vec<Word>,
    /// How many steps lie before each label of the current function.
    labels: HashMap<Word, usize>,
    /// The steps that each function has in loops.
    looped: HashMap<Word, HashSet<Word>>,
    /// The function of each result that may be another work-group's signal.
    reads: HashMap<Word, Word>,
    /// The reads that are used, which a mere count isn't, and their functions.
    used: HashSet<Word>,
    constants: HashSet<Word>,
}

impl Polling {
    /// Takes the module's instructions in their order.
    pub fn learn(&mut self, instruction: &Instruction, is_global: impl Fn(Word) -> bool) {
        let id = instruction.result_id.unwrap_or_default();
        let named = || instruction.operands.iter().filter_map(Operand::id_ref_any);
        for (&read, &function) in named().filter_map(|id| self.reads.get_key_value(&id)) {
            self.used.extend([read, function]);
        }
        let is_read = match (instruction.class.opcode, &instruction.operands[..]) {
            (Op::Load, [_, Operand::MemoryAccess(access), ..]) => {
                access.contains(MemoryAccess::VOLATILE)
            }
            // A loop that compares with the value that it last found only retries an update.
            (
                Op::AtomicCompareExchange | Op::AtomicCompareExchangeWeak,
                [.., Operand::IdRef(new), Operand::IdRef(expected)],
            ) => new == expected || self.constants.contains(expected),
            _ => instruction.class.opname.starts_with("Atomic") && id != 0,
        };
        match instruction.class.opcode {
            _ if is_read && named().next().is_some_and(is_global) => {
                self.reads.insert(id, self.function);
                self.steps.push(id);
            }
            Op::Constant | Op::ConstantNull => _ = self.constants.insert(id),
            Op::Function => (self.function, self.steps, self.labels) = (id, vec![], HashMap::new()),
            Op::FunctionCall => self.steps.extend(named().next()),
            Op::Label => _ = self.labels.insert(id, self.steps.len()),
            // Each block of a loop lies between a branch backwards and its target.
            Op::Branch | Op::BranchConditional | Op::Switch => {
                if let Some(&start) = named().filter_map(|id| self.labels.get(&id)).min() {
                    self.looped.entry(self.function).or_default().extend(&self.steps[start..]);
                }
            }
            _ => {}
        }
    }

    /// Whether `kernel` polls, or a function that it calls.
    pub fn is_in(&self, kernel: Word, uses: &Uses) -> bool {
        let functions = uses.reachable([kernel]);
        let looped = functions.iter().filter_map(|function| self.looped.get(function)).flatten();
        !uses.reachable(looped.copied()).is_disjoint(&self.used)
    }
}
