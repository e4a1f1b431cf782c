//! What a SPIR-V module shows to the outside: kernels, symbols and specialization constants.

use std::collections::{BTreeSet, HashMap};
use std::ffi::CString;

use rspirv::dr::{Instruction, Operand};
use rspirv::spirv::{
    AccessQualifier, BuiltIn, Decoration, Dim, ExecutionMode, ExecutionModel, LinkageType, Op,
    StorageClass, Word,
};
use ur_l0_sys::ze::ze_image_type_t;

use super::cpu::default_subgroup_size;
use super::layout::Layouts;
use super::spirv;
use super::uses::Uses;
use crate::error::{Result, error};

#[derive(Default)]
pub struct Interface {
    pub kernels: Vec<Signature>,
    pub imports: BTreeSet<String>,
    pub exports: BTreeSet<String>,
    /// The exports that are writable variables.
    pub exported_variables: Vec<CString>,
    /// The size of each specialization constant, by its id.
    pub constant_sizes: HashMap<u32, usize>,
    /// The linker's name for each variable that the host knows by another.
    pub host_names: HashMap<String, CString>,
    /// Whether a function that can be called from outside the module uses sub-groups.
    pub(super) exports_use_subgroups: bool,
    /// The functions and variables that can be reached from outside, but for the kernels.
    pub(super) entrances: Vec<Word>,
    /// The variables whose address the host may ask for.
    pub(super) variables: Vec<Word>,
    pub(super) uses: Uses,
}

#[derive(Clone, Default)]
pub struct Signature {
    pub(super) function: Word,
    pub name: CString,
    pub parameters: Vec<Parameter>,
    pub required_group_size: Option<[u32; 3]>,
    pub required_subgroup_size: Option<u32>,
    /// Whether the kernel may change global memory atomically.
    pub has_atomics: bool,
    /// Whether the kernel needs no import, function pointer or variable that kernels share, and so
    /// can be compiled apart from its module.
    pub is_self_contained: bool,
    pub(super) has_device_barrier: bool,
    /// Whether its work-groups may wait for one another.
    pub(super) polls: bool,
    uses_subgroups: bool,
    has_local_memory_but_no_barrier: bool,
    calls_unknown_code: bool,
}

impl Signature {
    pub fn subgroup_size(&self) -> u32 {
        self.required_subgroup_size.unwrap_or_else(default_subgroup_size)
    }

    /// Whether the kernel's results may depend on the size of its sub-groups.
    pub fn sees_subgroups(&self, exports_use_subgroups: bool) -> bool {
        self.uses_subgroups
            || self.may_need_lockstep()
            || (self.calls_unknown_code && exports_use_subgroups)
    }

    /// Whether the kernel seems to pass values within a sub-group through local memory with no
    /// barrier, which works on a GPU as the work-items execute each instruction together.
    pub(super) fn may_need_lockstep(&self) -> bool {
        self.has_local_memory_but_no_barrier
            && (self.uses_subgroups || self.required_subgroup_size.is_some())
    }
}

#[derive(Clone)]
pub enum Parameter {
    /// `pointers` are offsets within the value.
    Value {
        size: usize,
        pointers: Vec<usize>,
    },
    Pointer,
    Local,
    Image {
        type_: ze_image_type_t,
        is_written: bool,
    },
    Sampler,
    /// A pipe, an event or the like.
    Opaque,
}

impl Interface {
    pub fn read(bytes: &[u8]) -> Result<Self> {
        let (declarations, atomics, polling, mut uses) =
            spirv::declarations(bytes).map_err(|cause| {
                error!(ERROR_MODULE_BUILD_FAILURE, "error: the module is not valid SPIR-V: {cause}")
            })?;
        let index = Index::new(&declarations);
        let mut interface = Self::default();
        for (&id, decorations) in &index.decorations {
            interface.note_symbol(id, decorations, &index);
        }
        for declaration in &declarations {
            index.classify(declaration, &mut uses);
        }
        let kernels =
            declarations.iter().filter_map(|declaration| match &declaration.operands[..] {
                [
                    Operand::ExecutionModel(ExecutionModel::Kernel),
                    Operand::IdRef(function),
                    Operand::LiteralString(name),
                    ..,
                ] => Some(Signature {
                    has_atomics: atomics.are_used_by(*function),
                    polls: polling.is_in(*function, &uses),
                    ..index.signature(*function, name, &uses)
                }),
                _ => None,
            });
        interface.kernels = kernels.collect();
        interface.entrances = index.entrances(&interface.kernels);
        let exported = uses.reachable(interface.entrances.iter().chain(&uses.shared).copied());
        interface.exports_use_subgroups = !exported.is_disjoint(&uses.subgroups);
        interface.variables =
            declarations.iter().filter_map(|it| index.global_variable(it)).collect();
        interface.uses = uses;
        Ok(interface)
    }

    fn note_symbol(&mut self, id: Word, decorations: &[&[Operand]], index: &Index) {
        use Operand::{LiteralBit32, LiteralString};
        let Some(definition) = index.definitions.get(&id) else { return };
        let (mut linkage, mut host_name) = (None, None);
        for decoration in decorations {
            match decoration {
                [Operand::Decoration(Decoration::BuiltIn), ..] => return,
                [Operand::Decoration(Decoration::SpecId), LiteralBit32(constant)] => {
                    let layout = definition.result_type.and_then(|id| index.layouts.of(id));
                    self.constant_sizes.extend(layout.map(|layout| (*constant, layout.size)));
                }
                [_, LiteralString(name), Operand::LinkageType(kind)] => {
                    linkage = Some((name, *kind))
                }
                [Operand::Decoration(Decoration::HostAccessINTEL), _, LiteralString(name)] => {
                    host_name = Some(name.clone());
                }
                _ => {}
            }
        }
        let Some((name, kind)) = linkage else { return };
        self.host_names.extend(host_name.map(|host_name| (host_name, c_string(name))));
        if kind == LinkageType::Import {
            self.imports.insert(name.clone());
            return;
        }
        self.exports.insert(name.clone());
        let is_global = definition.operands.first()
            == Some(&Operand::StorageClass(StorageClass::CrossWorkgroup));
        let is_constant =
            |decoration: &&[Operand]| *decoration == [Operand::Decoration(Decoration::Constant)];
        if is_global && !decorations.iter().any(is_constant) {
            self.exported_variables.push(c_string(name));
        }
    }
}

/// A module's declarations, by id.
#[derive(Default)]
struct Index<'a> {
    definitions: HashMap<Word, &'a Instruction>,
    /// Each is the kind of decoration, and its operands.
    decorations: HashMap<Word, Vec<&'a [Operand]>>,
    execution_modes: HashMap<Word, Vec<&'a [Operand]>>,
    parameter_types: HashMap<Word, Vec<Word>>,
    layouts: Layouts,
}

impl<'a> Index<'a> {
    fn new(declarations: &'a [Instruction]) -> Self {
        let mut index = Self::default();
        let mut function = 0;
        for declaration in declarations {
            index.definitions.extend(declaration.result_id.map(|id| (id, declaration)));
            match (declaration.class.opcode, &declaration.operands[..]) {
                (Op::Decorate, [Operand::IdRef(target), decoration @ ..]) => {
                    index.decorate(*target, decoration)
                }
                (Op::GroupDecorate, [Operand::IdRef(group), targets @ ..]) => {
                    for decoration in index.decorations.get(group).cloned().unwrap_or_default() {
                        let targets = targets.iter().filter_map(Operand::id_ref_any);
                        targets.for_each(|target| index.decorate(target, decoration));
                    }
                }
                (Op::ExecutionMode, [Operand::IdRef(kernel), mode @ ..]) => {
                    index.execution_modes.entry(*kernel).or_default().push(mode);
                }
                (Op::Function, _) => function = declaration.result_id.unwrap_or_default(),
                (Op::FunctionParameter, _) => {
                    index
                        .parameter_types
                        .entry(function)
                        .or_default()
                        .extend(declaration.result_type);
                }
                _ => index.layouts.learn(declaration),
            }
        }
        index
    }

    fn decorate(&mut self, target: Word, decoration: &'a [Operand]) {
        if decoration == [Operand::Decoration(Decoration::CPacked)] {
            self.layouts.packed.insert(target);
        }
        self.decorations.entry(target).or_default().push(decoration);
    }

    fn has(&self, id: Word, kind: Decoration) -> bool {
        self.decoration(id, kind).is_some()
    }

    /// The operands of the decoration, after its kind.
    fn decoration(&self, id: Word, kind: Decoration) -> Option<&'a [Operand]> {
        let mut decorations = self.decorations.get(&id)?.iter();
        decorations.find_map(|operands| operands.strip_prefix(&[Operand::Decoration(kind)]))
    }

    fn linkage(&self, id: Word) -> Option<(&'a str, LinkageType)> {
        match self.decoration(id, Decoration::LinkageAttributes)? {
            [Operand::LiteralString(name), Operand::LinkageType(kind)] => Some((name, *kind)),
            _ => None,
        }
    }

    /// Tells `uses` what the decorations say of a function or a variable.
    fn classify(&self, declaration: &Instruction, uses: &mut Uses) {
        use StorageClass::{CrossWorkgroup, Function, Workgroup};
        let Some(id) = declaration.result_id else { return };
        if let Some([Operand::BuiltIn(built_in)]) = self.decoration(id, Decoration::BuiltIn) {
            uses.subgroups.extend(describes_subgroups(*built_in).then_some(id));
            return;
        }
        match (declaration.class.opcode, declaration.operands.first(), self.linkage(id)) {
            (Op::Function, _, Some((name, LinkageType::Import))) => {
                let is_built_in = name.contains("sub_group") || name.contains("Subgroup");
                uses.subgroups.extend(is_built_in.then_some(id));
                uses.unknown_code.insert(id);
            }
            (_, Some(Operand::StorageClass(Workgroup)), _) => _ = uses.local_variables.insert(id),
            (_, Some(Operand::StorageClass(Function)), _) => {}
            (Op::Variable | Op::UntypedVariableKHR, class, linkage) => {
                let is_writable = class == Some(&Operand::StorageClass(CrossWorkgroup))
                    && !self.has(id, Decoration::Constant);
                let is_symbol = linkage.is_some_and(|(_, kind)| kind != LinkageType::LinkOnceODR);
                if is_writable || is_symbol || self.has(id, Decoration::HostAccessINTEL) {
                    uses.shared.insert(id);
                }
            }
            _ => {}
        }
    }

    fn global_variable(&self, declaration: &Instruction) -> Option<Word> {
        use StorageClass::{CrossWorkgroup, UniformConstant};
        let is_global = matches!(
            (declaration.class.opcode, declaration.operands.first()),
            (
                Op::Variable | Op::UntypedVariableKHR,
                Some(Operand::StorageClass(CrossWorkgroup | UniformConstant))
            )
        );
        declaration.result_id.filter(|&id| is_global && !self.has(id, Decoration::BuiltIn))
    }

    /// An entry point may be a wrapper around a function that is exported under the kernel's name.
    fn entrances(&self, kernels: &[Signature]) -> Vec<Word> {
        let names: BTreeSet<_> = kernels.iter().map(|kernel| kernel.name.as_bytes()).collect();
        let is_entrance = |&id: &Word| match self.linkage(id) {
            Some((name, kind)) => kind != LinkageType::Import && !names.contains(name.as_bytes()),
            None => self.has(id, Decoration::ReferencedIndirectlyINTEL),
        };
        self.decorations.keys().copied().filter(is_entrance).collect()
    }

    fn signature(&self, function: Word, name: &str, uses: &Uses) -> Signature {
        use Operand::LiteralBit32;
        let types = self.parameter_types.get(&function).into_iter().flatten();
        let parameters: Vec<_> = types.map(|&id| self.parameter(id)).collect();
        let used = uses.reachable([function]);
        let has_local_memory = !used.is_disjoint(&uses.local_variables)
            || parameters.iter().any(|parameter| matches!(parameter, Parameter::Local));
        let calls_unknown_code = !used.is_disjoint(&uses.unknown_code);
        let mut signature = Signature {
            function,
            name: c_string(name),
            parameters,
            is_self_contained: !calls_unknown_code && used.is_disjoint(&uses.shared),
            has_device_barrier: !used.is_disjoint(&uses.device_barriers),
            uses_subgroups: !used.is_disjoint(&uses.subgroups),
            has_local_memory_but_no_barrier: has_local_memory && used.is_disjoint(&uses.barriers),
            calls_unknown_code,
            ..Default::default()
        };
        for mode in self.execution_modes.get(&function).into_iter().flatten() {
            match **mode {
                [
                    Operand::ExecutionMode(ExecutionMode::LocalSize),
                    LiteralBit32(x),
                    LiteralBit32(y),
                    LiteralBit32(z),
                ] => {
                    signature.required_group_size = Some([x, y, z]);
                }
                [Operand::ExecutionMode(ExecutionMode::SubgroupSize), LiteralBit32(size)] => {
                    signature.required_subgroup_size = Some(size);
                }
                _ => {}
            }
        }
        signature
    }

    fn parameter(&self, type_id: Word) -> Parameter {
        let value = |id| match self.layouts.of(id) {
            Some(layout) => {
                Parameter::Value { size: layout.size, pointers: layout.pointers.clone() }
            }
            None => Parameter::Opaque,
        };
        let definition = self.definitions.get(&type_id);
        if definition.is_some_and(|definition| definition.class.opcode == Op::TypeSampler) {
            return Parameter::Sampler;
        }
        match definition.map(|definition| &definition.operands[..]) {
            Some([_, Operand::Dim(shape), _, Operand::LiteralBit32(arrayed), .., access]) => {
                image(*shape, *arrayed != 0, access)
            }
            // A structure is passed by value as a pointer to a private copy.
            Some([Operand::StorageClass(StorageClass::Function), Operand::IdRef(pointee)]) => {
                value(*pointee)
            }
            Some([Operand::StorageClass(StorageClass::Function)]) => Parameter::Opaque,
            Some([Operand::StorageClass(StorageClass::Workgroup), ..]) => Parameter::Local,
            Some([Operand::StorageClass(_), ..]) => Parameter::Pointer,
            _ => value(type_id),
        }
    }
}

fn describes_subgroups(built_in: BuiltIn) -> bool {
    use BuiltIn::*;
    matches!(built_in, SubgroupSize | SubgroupMaxSize | SubgroupId | SubgroupLocalInvocationId)
        || matches!(built_in, NumSubgroups | NumEnqueuedSubgroups | SubgroupEqMask)
        || matches!(built_in, SubgroupGeMask | SubgroupGtMask | SubgroupLeMask | SubgroupLtMask)
}

fn image(shape: Dim, is_array: bool, access: &Operand) -> Parameter {
    let type_ = match (shape, is_array) {
        (Dim::Dim1D, false) => ze_image_type_t::_1D,
        (Dim::Dim1D, true) => ze_image_type_t::_1DARRAY,
        (Dim::Dim2D, false) => ze_image_type_t::_2D,
        (Dim::Dim2D, true) => ze_image_type_t::_2DARRAY,
        (Dim::Dim3D, false) => ze_image_type_t::_3D,
        _ => return Parameter::Opaque,
    };
    let is_written = *access != Operand::AccessQualifier(AccessQualifier::ReadOnly);
    Parameter::Image { type_, is_written }
}

/// SPIR-V's strings end at their first NUL, so this never fails.
fn c_string(name: &str) -> CString {
    CString::new(name).unwrap_or_default()
}
