//! Rewrites a kernel to run with each work-group laid out as one row.
//!
//! A GPU fills sub-groups in the order of the local linear id, but the OpenCL CPU runtime starts a
//! new sub-group with each row. The two agree on a single row, from which the rewritten kernel
//! works out the ids and sizes that it would have had. The runtime's own linear mode can't serve:
//! it holds for the whole process, and slows every kernel down.
//!
//! A kernel can also be rewritten to run each work-group as a launch of its own.

use std::collections::HashMap;

use rspirv::spirv::{BuiltIn, Decoration, ExecutionMode, Op, StorageClass, Word};

use super::words::{self, Raw, instructions};

const UNTRACEABLE: &str = "it reads its ids in a way that the software GPU can't follow";

/// The launch that a flattened kernel stands for.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub struct Shape {
    pub group_size: [u32; 3],
    pub offset: [u32; 3],
    /// Whether the real launch is of one work-group, which [`group_offset`] names. Otherwise it has
    /// all of them, and no offset.
    pub is_split: bool,
}

/// The global offset that tells a split kernel its work-group's id, and how many there are.
pub fn group_offset(id: [u32; 3], counts: [u32; 3]) -> [usize; 3] {
    [0, 1, 2].map(|axis| (counts[axis] as usize) << 32 | id[axis] as usize)
}

/// A pointer into a built-in variable that flattening changes.
#[derive(Clone, Copy)]
struct Pointer {
    built_in: BuiltIn,
    pointee: Word,
    bytes: u64,
}

struct Flattener {
    shape: Shape,
    /// The module so far.
    out: Vec<Word>,
    new_decorations: Vec<Word>,
    new_declarations: Vec<Word>,
    /// The ids of types and of new constants, by their opcode and other operands.
    declared: HashMap<(Op, Vec<Word>), Word>,
    variables: HashMap<BuiltIn, Word>,
    pointers: HashMap<Word, Pointer>,
}

/// `module` has one kernel. The error says why that kernel can't be flattened.
pub fn flatten(module: &[Word], shape: Shape) -> Result<Vec<Word>, &'static str> {
    const LOCAL_SIZE: Word = ExecutionMode::LocalSize as Word;
    let mut flat = Flattener {
        shape,
        out: words::header(module),
        new_decorations: Vec::new(),
        new_declarations: Vec::new(),
        declared: HashMap::new(),
        variables: HashMap::new(),
        pointers: HashMap::new(),
    };
    flat.trace_pointers(module).ok_or(UNTRACEABLE)?;
    let (mut decorations_at, mut declarations_at) = (None, None);
    for instruction in instructions(module) {
        match (instruction.opcode, instruction.operands) {
            (Some(Op::ExecutionMode), [_, LOCAL_SIZE, ..]) => continue,
            (Some(Op::Load), &[type_, id, from, ..]) if flat.pointers.contains_key(&from) => {
                flat.replace_load(type_, id, flat.pointers[&from]).ok_or(UNTRACEABLE)?;
                continue;
            }
            (Some(Op::Decorate), _) => _ = decorations_at.get_or_insert(flat.out.len()),
            (Some(Op::Function), _) => _ = declarations_at.get_or_insert(flat.out.len()),
            _ if escaping(instruction).iter().any(|id| flat.pointers.contains_key(id)) => {
                return Err(UNTRACEABLE);
            }
            _ => {}
        }
        flat.out.extend(instruction.words);
    }
    let Flattener { mut out, new_decorations, new_declarations, .. } = flat;
    for (at, new) in [(declarations_at, new_declarations), (decorations_at, new_decorations)] {
        let at = at.unwrap_or_default();
        out.splice(at..at, new);
    }
    Ok(out)
}

/// The operands through which a pointer would go where [`Flattener::trace_pointers`] loses it.
fn escaping(instruction: Raw<'_>) -> &[Word] {
    let range = match instruction.opcode {
        Some(Op::Store | Op::CopyMemory | Op::CopyMemorySized) => 0..2,
        Some(Op::ReturnValue) => 0..1,
        Some(Op::CompositeInsert | Op::ConvertPtrToU) => 2..3,
        Some(Op::SpecConstantOp) => 3..4,
        Some(Op::ExtInst) => 4..instruction.operands.len(),
        Some(Op::Phi | Op::Select | Op::FunctionCall | Op::CompositeConstruct) => {
            2..instruction.operands.len()
        }
        _ => 0..0,
    };
    instruction.operands.get(range).unwrap_or_default()
}

fn is_changed(built_in: BuiltIn, shape: Shape) -> bool {
    use BuiltIn::*;
    matches!(built_in, LocalInvocationId | GlobalInvocationId | GlobalLinearId | GlobalOffset)
        || matches!(built_in, WorkgroupSize | EnqueuedWorkgroupSize | GlobalSize)
        || (shape.is_split && matches!(built_in, WorkgroupId | NumWorkgroups | WorkDim))
}

impl Flattener {
    /// Finds the built-in variables, and the pointers that are made from them with constants.
    fn trace_pointers(&mut self, module: &[Word]) -> Option<()> {
        const BUILT_IN: Word = Decoration::BuiltIn as Word;
        let (mut built_ins, mut pointees) = (HashMap::new(), HashMap::new());
        let (mut sizes, mut integers) = (HashMap::new(), HashMap::new());
        for instruction in instructions(module) {
            let Some(opcode) = instruction.opcode else { continue };
            match (opcode, instruction.operands) {
                (Op::Decorate, &[id, BUILT_IN, which]) => {
                    self.variables.extend(BuiltIn::from_u32(which).map(|built_in| (built_in, id)));
                    let changed = BuiltIn::from_u32(which).filter(|&it| is_changed(it, self.shape));
                    built_ins.extend(changed.map(|built_in| (id, built_in)));
                }
                (Op::TypeInt | Op::TypeVector | Op::TypePointer, &[id, first, second]) => {
                    self.declared.insert((opcode, vec![first, second]), id);
                    match opcode {
                        Op::TypeInt => _ = sizes.insert(id, u64::from(first / 8)),
                        Op::TypePointer => _ = pointees.insert(id, second),
                        _ => {}
                    }
                }
                (Op::Constant, &[_, id, value] | &[_, id, value, 0]) => {
                    integers.insert(id, u64::from(value));
                }
                (Op::ConstantNull, &[_, id]) => _ = integers.insert(id, 0),
                (Op::Variable, &[type_, id, ..]) => {
                    if let Some(built_in) = built_ins.remove(&id) {
                        let pointee = *pointees.get(&type_)?;
                        self.pointers.insert(id, Pointer { built_in, pointee, bytes: 0 });
                    }
                }
                (
                    Op::Bitcast
                    | Op::CopyObject
                    | Op::PtrCastToGeneric
                    | Op::GenericCastToPtr
                    | Op::AccessChain
                    | Op::InBoundsAccessChain
                    | Op::PtrAccessChain
                    | Op::InBoundsPtrAccessChain,
                    [type_, id, base, indices @ ..],
                ) => {
                    let Some(&base) = self.pointers.get(base) else { continue };
                    let indices = indices.iter().map(|index| integers.get(index).copied());
                    let steps = matches!(opcode, Op::PtrAccessChain | Op::InBoundsPtrAccessChain);
                    let bytes = match (steps, &indices.collect::<Option<Vec<_>>>()?[..]) {
                        (_, []) | (true, [0]) => 0,
                        (true, [elements]) => elements * sizes.get(&base.pointee)?,
                        (true, [0, axis]) | (false, [axis]) if base.pointee == self.vector() => {
                            axis * 8
                        }
                        _ => return None,
                    };
                    let (pointee, bytes) = (*pointees.get(type_)?, base.bytes + bytes);
                    self.pointers.insert(*id, Pointer { pointee, bytes, ..base });
                }
                _ => {}
            }
        }
        built_ins.is_empty().then_some(())
    }

    fn replace_load(&mut self, type_: Word, id: Word, from: Pointer) -> Option<()> {
        let (scalar, offset) = (self.scalar(), self.shape.offset);
        let value = match (from.built_in, from.bytes) {
            (BuiltIn::GlobalLinearId, 0) if type_ == scalar => self.global_linear_id(),
            (BuiltIn::GlobalLinearId, _) => return None,
            (built_in, 0) if type_ == self.vector() => self.value_of(built_in, offset),
            (built_in, 0 | 8 | 16) if type_ == scalar => {
                let vector = self.value_of(built_in, offset);
                self.emit(Op::CompositeExtract, scalar, &[vector, from.bytes as Word / 8])
            }
            _ => return None,
        };
        words::push(&mut self.out, Op::CopyObject, &[type_, id, value]);
        Some(())
    }

    fn value_of(&mut self, built_in: BuiltIn, offset: [u32; 3]) -> Word {
        let (size @ [x, y, _], vector) = (self.shape.group_size, self.vector());
        match built_in {
            BuiltIn::LocalInvocationId => {
                let real = self.real(built_in);
                let along_row = self.emit(Op::VectorShuffle, vector, &[real, real, 0, 0, 0]);
                let steps = self.apply(Op::UDiv, along_row, [1, x, x * y]);
                self.apply(Op::UMod, steps, size)
            }
            BuiltIn::GlobalInvocationId => {
                let group = self.value_of(BuiltIn::WorkgroupId, offset);
                let start = self.apply(Op::IMul, group, size);
                let start = self.apply(Op::IAdd, start, offset);
                let local_id = self.value_of(BuiltIn::LocalInvocationId, offset);
                self.emit(Op::IAdd, vector, &[start, local_id])
            }
            BuiltIn::GlobalSize => {
                let counts = self.value_of(BuiltIn::NumWorkgroups, offset);
                self.apply(Op::IMul, counts, size)
            }
            BuiltIn::WorkgroupId if self.shape.is_split => {
                let packed = self.real(BuiltIn::GlobalOffset);
                self.apply(Op::BitwiseAnd, packed, [u32::MAX; 3])
            }
            BuiltIn::NumWorkgroups if self.shape.is_split => {
                let packed = self.real(BuiltIn::GlobalOffset);
                self.apply(Op::ShiftRightLogical, packed, [32; 3])
            }
            BuiltIn::WorkgroupId | BuiltIn::NumWorkgroups => self.real(built_in),
            BuiltIn::GlobalOffset => self.constant(offset),
            _ => self.constant(size),
        }
    }

    fn real(&mut self, built_in: BuiltIn) -> Word {
        let (vector, variable) = (self.vector(), self.variable(built_in));
        self.emit(Op::Load, vector, &[variable])
    }

    fn global_linear_id(&mut self) -> Word {
        let id = self.value_of(BuiltIn::GlobalInvocationId, [0; 3]);
        let (size, scalar) = (self.value_of(BuiltIn::GlobalSize, [0; 3]), self.scalar());
        let last = self.emit(Op::CompositeExtract, scalar, &[id, 2]);
        [1, 0].into_iter().fold(last, |outer, axis| {
            let length = self.emit(Op::CompositeExtract, scalar, &[size, axis]);
            let index = self.emit(Op::CompositeExtract, scalar, &[id, axis]);
            let start = self.emit(Op::IMul, scalar, &[outer, length]);
            self.emit(Op::IAdd, scalar, &[start, index])
        })
    }

    fn apply(&mut self, opcode: Op, left: Word, right: [u32; 3]) -> Word {
        let (vector, right) = (self.vector(), self.constant(right));
        self.emit(opcode, vector, &[left, right])
    }

    fn emit(&mut self, opcode: Op, type_: Word, operands: &[Word]) -> Word {
        let id = words::new_id(&mut self.out);
        words::push(&mut self.out, opcode, &[&[type_, id], operands].concat());
        id
    }

    fn scalar(&mut self) -> Word {
        self.declare(Op::TypeInt, &[], &[64, 0])
    }

    fn vector(&mut self) -> Word {
        let scalar = self.scalar();
        self.declare(Op::TypeVector, &[], &[scalar, 3])
    }

    fn constant(&mut self, values: [u32; 3]) -> Word {
        let (scalar, vector) = (self.scalar(), self.vector());
        let parts = values.map(|value| self.declare(Op::Constant, &[scalar], &[value, 0]));
        self.declare(Op::ConstantComposite, &[vector], &parts)
    }

    fn variable(&mut self, built_in: BuiltIn) -> Word {
        if let Some(&variable) = self.variables.get(&built_in) {
            return variable;
        }
        let (input, vector) = (StorageClass::Input as Word, self.vector());
        let pointer = self.declare(Op::TypePointer, &[], &[input, vector]);
        let id = words::new_id(&mut self.out);
        words::push(&mut self.new_declarations, Op::Variable, &[pointer, id, input]);
        let decoration = [id, Decoration::BuiltIn as Word, built_in as Word];
        words::push(&mut self.new_decorations, Op::Decorate, &decoration);
        self.variables.insert(built_in, id);
        id
    }

    /// The id of a type or a constant, which is added if the module lacks it.
    fn declare(&mut self, opcode: Op, type_: &[Word], operands: &[Word]) -> Word {
        *self.declared.entry((opcode, [type_, operands].concat())).or_insert_with(|| {
            let id = words::new_id(&mut self.out);
            words::push(&mut self.new_declarations, opcode, &[type_, &[id], operands].concat());
            id
        })
    }
}
