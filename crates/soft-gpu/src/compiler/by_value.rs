//! Gives structures that are passed by value their types back.
//!
//! The OpenCL C compiler of oneAPI 2025 passes one as an untyped pointer, and the CPU runtime then
//! copies only its first byte.

use std::collections::{HashMap, HashSet};

use rspirv::spirv::{Decoration, FunctionParameterAttribute, Op, StorageClass, Word};

use super::words::{self, instructions};

const ATTRIBUTE: Word = Decoration::FuncParamAttr as Word;
const BY_VALUE: Word = FunctionParameterAttribute::ByVal as Word;

/// None if a call passes a structure whose type can't be found.
pub fn restore_types(module: &[Word]) -> Option<Vec<Word>> {
    let (mut untyped, mut by_value) = (HashSet::new(), HashSet::new());
    let (mut named, mut kernels, mut strings) = (HashMap::new(), Vec::new(), Vec::new());
    let (mut parameters, mut function) = (HashMap::<Word, Vec<Word>>::new(), 0);
    // The type that each variable or parameter points to.
    let (mut pointees, mut calls) = (HashMap::new(), Vec::new());
    for instruction in instructions(module) {
        match (instruction.opcode, instruction.operands) {
            (Some(Op::EntryPoint), [_, id, name @ ..]) => kernels.push((*id, text(name))),
            (Some(Op::String), [_, string @ ..]) => strings.push(text(string)),
            (Some(Op::Name), [id, name @ ..]) => _ = named.insert(text(name), *id),
            (Some(Op::Decorate), &[id, ATTRIBUTE, BY_VALUE]) => _ = by_value.insert(id),
            (Some(Op::TypeUntypedPointerKHR), &[id, _]) => _ = untyped.insert(id),
            (Some(Op::Function), &[_, id, ..]) => function = id,
            (Some(Op::FunctionParameter), &[type_, id]) => {
                parameters.entry(function).or_default().push(id);
                if !untyped.contains(&type_) {
                    by_value.remove(&id);
                }
            }
            (Some(Op::UntypedVariableKHR), &[_, id, _, type_, ..]) => {
                _ = pointees.insert(id, type_)
            }
            (Some(Op::FunctionCall), [_, _, callee, given @ ..]) => calls.push((callee, given)),
            _ => {}
        }
    }
    let parameters_of = |function| parameters.get(function).into_iter().flatten().copied();

    // The module lists each kernel's types as the source spells them.
    for (kernel, name) in &kernels {
        let start = format!("kernel_arg_type.{name}.");
        let types = strings.iter().find_map(|it| it.strip_prefix(&start)).unwrap_or_default();
        for (parameter, type_) in parameters_of(kernel).zip(types.split(',')) {
            let type_ = type_.rsplit(' ').next().unwrap_or_default();
            let mut found =
                ["struct", "union"].iter().flat_map(|it| named.get(&format!("{it}.{type_}")));
            pointees.extend(found.next().map(|&found| (parameter, found)));
        }
    }
    let passed = calls.iter().flat_map(|&(callee, given)| parameters_of(callee).zip(given));
    let passed = Vec::from_iter(passed.filter(|(parameter, _)| by_value.contains(parameter)));
    while let Some(found) = passed.iter().find_map(|&(parameter, given)| {
        Some((parameter, *pointees.get(given).filter(|_| !pointees.contains_key(&parameter))?))
    }) {
        pointees.extend([found]);
    }
    // A kernel's own parameter with no type is refused when it is set.
    let is_lost = |&(parameter, given): &(Word, &Word)| {
        !pointees.contains_key(&parameter) && !by_value.contains(given)
    };
    if passed.iter().any(is_lost) {
        return None;
    }

    let mut out = words::header(module);
    let (mut pointers, mut new_types, mut new_types_at) = (HashMap::new(), Vec::new(), None);
    for instruction in instructions(module) {
        match (instruction.opcode, instruction.operands) {
            (Some(Op::Function), _) => _ = new_types_at.get_or_insert(out.len()),
            (Some(Op::FunctionParameter), &[_, id])
                if let Some(&pointee) = pointees.get(&id).filter(|_| by_value.contains(&id)) =>
            {
                let pointer = *pointers.entry(pointee).or_insert_with(|| {
                    let (pointer, class) =
                        (words::new_id(&mut out), StorageClass::Function as Word);
                    words::push(&mut new_types, Op::TypePointer, &[pointer, class, pointee]);
                    pointer
                });
                words::push(&mut out, Op::FunctionParameter, &[pointer, id]);
                continue;
            }
            _ => {}
        }
        out.extend(instruction.words);
    }
    let at = new_types_at.unwrap_or_default();
    out.splice(at..at, new_types);
    Some(out)
}

fn text(operands: &[Word]) -> String {
    let bytes = words::to_bytes(operands);
    String::from_utf8_lossy(bytes.split(|&byte| byte == 0).next().unwrap_or_default()).into()
}
