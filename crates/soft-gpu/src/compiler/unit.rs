//! One SPIR-V module with its interface, and the parts of it that go to the compiler.

use std::collections::HashSet;

use rspirv::spirv::Word;

use super::extract::extract;
use super::flatten::{Shape, flatten};
use super::interface::{Interface, Signature};
use super::source::Source;
use super::{cpu, lockstep, math, shuffle, words};
use crate::error::{Result, error};

/// Up to both limits, a module is compiled whole: each build has a fixed cost, and a program tends
/// to use most kernels of a small module.
const MOST_KERNELS_OF_SMALL_MODULE: usize = 32;
const MOST_BYTES_OF_SMALL_MODULE: usize = 128 << 10;

pub struct Unit {
    pub source: Source,
    pub interface: Interface,
}

impl Unit {
    /// Whether `kernel` is compiled by itself when it is first created, and not with its module.
    pub fn is_on_demand(&self, kernel: &Signature) -> bool {
        let kernels = self.interface.kernels.len();
        let is_large = kernels > MOST_KERNELS_OF_SMALL_MODULE
            || self.source.spirv.len() > MOST_BYTES_OF_SMALL_MODULE;
        kernel.is_self_contained && is_large && kernels > 1
    }

    /// What to compile when this unit is linked with the others of `program`: its variables, its
    /// exports, and the kernels that aren't compiled on demand.
    pub fn in_program(&self, program: &[&Self]) -> Result<Source> {
        let Interface { kernels, entrances, variables, uses, .. } = &self.interface;
        let is_imported = |kernel: &Signature| {
            let name = kernel.name.to_string_lossy();
            program.iter().any(|unit| unit.interface.imports.contains(&*name))
        };
        let staying = kernels.iter().filter(|&it| !self.is_on_demand(it) || is_imported(it));
        let mut roots: HashSet<Word> = staying.map(|kernel| kernel.function).collect();
        let mut module = words::from_bytes(&self.source.spirv);
        if kernels.iter().any(|kernel| !roots.contains(&kernel.function)) {
            roots.extend(entrances.iter().chain(variables));
            module = extract(&module, uses, &roots);
        }
        let in_exports = exports_use_subgroups(program);
        let mut all = program.iter().flat_map(|unit| &unit.interface.kernels);
        self.for_cpu(&module, in_exports, all.any(|kernel| is_32_wide(kernel, in_exports)))
    }

    /// What to compile for a self-contained kernel by itself, flattened if there is a `shape`.
    pub fn alone(&self, kernel: &Signature, shape: Option<Shape>) -> Result<Source> {
        let whole = words::from_bytes(&self.source.spirv);
        let mut module = extract(&whole, &self.interface.uses, &HashSet::from([kernel.function]));
        if let Some(shape) = shape {
            module = flatten(&module, shape)
                .map_err(|why| error!(ERROR_UNSUPPORTED_FEATURE, "{why}"))?;
        }
        self.for_cpu(&module, false, is_32_wide(kernel, false))
    }

    fn for_cpu(
        &self,
        module: &[Word],
        exports_use_subgroups: bool,
        has_32_wide: bool,
    ) -> Result<Source> {
        // The compiler chooses for the other kernels, which can't tell.
        let needing_size = self.interface.kernels.iter().filter(|kernel| {
            kernel.required_subgroup_size.is_none() && kernel.sees_subgroups(exports_use_subgroups)
        });
        let mut module = cpu::adapt(module, &needing_size.map(|kernel| kernel.function).collect())
            .map_err(|why| error!(ERROR_MODULE_BUILD_FAILURE, "{why}"))?;
        let Interface { kernels, uses, .. } = &self.interface;
        let in_lockstep = kernels.iter().filter(|kernel| kernel.may_need_lockstep());
        let in_lockstep = uses.reachable(in_lockstep.map(|kernel| kernel.function));
        if !in_lockstep.is_empty() {
            module = lockstep::keep(&module, &in_lockstep);
        }
        if has_32_wide {
            module = shuffle::name_lanes(math::call_on_pairs(&module, &uses.descriptive_sets));
        }
        let Source { options, constants, .. } = &self.source;
        let spirv = words::to_bytes(&module);
        Ok(Source { spirv, options: options.clone(), constants: constants.clone() })
    }
}

fn is_32_wide(kernel: &Signature, exports_use_subgroups: bool) -> bool {
    let is_fixed =
        kernel.required_subgroup_size.is_some() || kernel.sees_subgroups(exports_use_subgroups);
    is_fixed && kernel.subgroup_size() == 32
}

/// Whether a kernel of `program` may come to use sub-groups through an import or a pointer.
pub fn exports_use_subgroups(program: &[&Unit]) -> bool {
    program.iter().any(|unit| unit.interface.exports_use_subgroups)
}
