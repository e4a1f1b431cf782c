//! Which functions and variables of a SPIR-V module use which others, and what for.

use std::collections::{HashMap, HashSet};

use rspirv::dr::{Instruction, Operand};
use rspirv::spirv::{Op, Scope, Word};

/// A definition here is one that a kernel may do without: a function, a variable outside
/// functions, or a constant that holds the address of either.
#[derive(Default)]
pub struct Uses {
    /// The definitions that each definition names.
    references: HashMap<Word, Vec<Word>>,
    /// The function that each id within a function belongs to.
    owners: HashMap<Word, Word>,
    integers: HashMap<Word, u32>,
    current_function: Option<Word>,
    /// The extended instruction sets that only describe the code, as debug information does.
    pub descriptive_sets: HashSet<Word>,
    /// The definitions whose behaviour depends on the sub-group size.
    pub subgroups: HashSet<Word>,
    /// The variables in local memory.
    pub local_variables: HashSet<Word>,
    /// The functions with a barrier.
    pub barriers: HashSet<Word>,
    /// The functions with a barrier across work-groups.
    pub device_barriers: HashSet<Word>,
    /// Imported functions, and the functions that call through a pointer.
    pub unknown_code: HashSet<Word>,
    /// The definitions that must exist once for all kernels, such as writable variables.
    pub shared: HashSet<Word>,
}

impl Uses {
    /// Takes the module's instructions in their order.
    pub fn learn(&mut self, instruction: &Instruction) {
        let (opcode, id) = (instruction.class.opcode, instruction.result_id.unwrap_or_default());
        let named = instruction.operands.iter().filter_map(Operand::id_ref_any);
        match (opcode, &instruction.operands[..], self.current_function) {
            (Op::Function, ..) => {
                self.current_function = Some(id);
                self.references.insert(id, Vec::new());
            }
            (Op::FunctionEnd, ..) => self.current_function = None,
            (Op::ExtInstImport, [Operand::LiteralString(name)], _) if name != "OpenCL.std" => {
                self.descriptive_sets.insert(id);
            }
            (Op::ExtInst, [Operand::IdRef(set), ..], _) if self.descriptive_sets.contains(set) => {}
            (_, _, Some(function)) => {
                self.owners.extend(instruction.result_id.map(|id| (id, function)));
                self.references.entry(function).or_default().extend(named);
                self.learn_in_function(instruction, function);
            }
            (Op::Constant, &[Operand::LiteralBit32(value)], _) => {
                self.integers.insert(id, value);
            }
            (Op::Variable | Op::UntypedVariableKHR, ..) => {
                self.references.insert(id, named.collect());
            }
            (Op::ConstantFunctionPointerINTEL, ..) => {
                self.references.insert(id, named.collect());
                self.shared.insert(id);
            }
            _ if id != 0 && named.clone().any(|named| self.references.contains_key(&named)) => {
                self.references.insert(id, named.collect());
            }
            _ => {}
        }
    }

    fn learn_in_function(&mut self, instruction: &Instruction, function: Word) {
        let opcode = instruction.class.opcode;
        // The scope of execution, which is None if it is computed.
        let scope = match instruction.operands.first() {
            Some(Operand::IdScope(scope)) if opcode != Op::MemoryBarrier => {
                Some(self.integers.get(scope).copied().and_then(Scope::from_u32))
            }
            _ => None,
        };
        if matches!(scope, Some(None | Some(Scope::Subgroup)))
            || instruction.class.opname.starts_with("Subgroup")
        {
            self.subgroups.insert(function);
        }
        if opcode == Op::ControlBarrier {
            self.barriers.insert(function);
            let is_wide = matches!(scope, Some(Some(Scope::Device | Scope::CrossDevice)));
            self.device_barriers.extend(is_wide.then_some(function));
        }
        if opcode == Op::FunctionPointerCallINTEL {
            self.unknown_code.insert(function);
        }
    }

    /// Takes an instruction of `function` that the grammar lacks, after all that it has. Any of the
    /// operands may be an id, and either of the first two the result.
    pub fn learn_unknown(&mut self, function: Word, operands: &[Word], defined: &HashSet<Word>) {
        let results = operands.iter().take(2).filter(|id| !defined.contains(id));
        self.owners.extend(results.map(|&id| (id, function)));
        self.references.entry(function).or_default().extend(operands);
        self.subgroups.insert(function);
    }

    /// `roots`, and the definitions that they use, directly or not.
    pub fn reachable(&self, roots: impl IntoIterator<Item = Word>) -> HashSet<Word> {
        let mut unvisited = Vec::from_iter(roots);
        let mut seen = HashSet::from_iter(unvisited.iter().copied());
        while let Some(id) = unvisited.pop() {
            let named = self.references.get(&id).into_iter().flatten();
            unvisited.extend(named.filter(|&&named| seen.insert(named)));
        }
        seen
    }

    /// Forgets the references to what is no definition. To be called after the last instruction.
    pub fn finish(&mut self) {
        let definitions: HashSet<Word> = self.references.keys().copied().collect();
        for named in self.references.values_mut() {
            named.retain(|id| definitions.contains(id));
        }
    }

    /// The definition that `id` is, or is a part of.
    pub fn definition_of(&self, id: Word) -> Option<Word> {
        self.owners.get(&id).copied().or_else(|| self.references.contains_key(&id).then_some(id))
    }
}
