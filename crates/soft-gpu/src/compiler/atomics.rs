//! Finds the functions of a SPIR-V module that may change global memory atomically.

use std::collections::{HashMap, HashSet};

use rspirv::dr::{Instruction, Operand};
use rspirv::spirv::{Op, StorageClass, Word};

#[derive(Default)]
pub struct Atomics {
    /// The types of pointers that may reach global memory, and the values of those types.
    global_pointers: HashSet<Word>,
    current_function: Word,
    callees: HashMap<Word, Vec<Word>>,
    direct_users: HashSet<Word>,
}

impl Atomics {
    /// Takes the module's instructions in their order.
    pub fn learn(&mut self, instruction: &Instruction) {
        use StorageClass::{CrossWorkgroup, Generic};
        if instruction.result_type.is_some_and(|id| self.global_pointers.contains(&id)) {
            self.global_pointers.extend(instruction.result_id);
        }
        match (instruction.class.opcode, instruction.operands.first()) {
            (
                Op::TypePointer | Op::TypeUntypedPointerKHR,
                Some(Operand::StorageClass(CrossWorkgroup | Generic)),
            ) => {
                self.global_pointers.extend(instruction.result_id);
            }
            (Op::Function, _) => self.current_function = instruction.result_id.unwrap_or_default(),
            (Op::FunctionCall, Some(&Operand::IdRef(callee))) => {
                self.callees.entry(self.current_function).or_default().push(callee);
            }
            (Op::AtomicLoad | Op::AtomicStore, _) => {}
            (_, Some(Operand::IdRef(pointer)))
                if instruction.class.opname.starts_with("Atomic")
                    && self.global_pointers.contains(pointer) =>
            {
                self.direct_users.insert(self.current_function);
            }
            _ => {}
        }
    }

    /// Whether `value` is a pointer that may reach global memory.
    pub fn is_global(&self, value: Word) -> bool {
        self.global_pointers.contains(&value)
    }

    /// Whether `function` has such an instruction, or calls a function of this module that does.
    pub fn are_used_by(&self, function: Word) -> bool {
        let (mut seen, mut unvisited) = (HashSet::from([function]), vec![function]);
        while let Some(function) = unvisited.pop() {
            unvisited.extend(
                self.callees.get(&function).into_iter().flatten().filter(|&&it| seen.insert(it)),
            );
        }
        !seen.is_disjoint(&self.direct_users)
    }
}
