//! One SPIR-V module with its interface, and the parts of it that go to the compiler.

use std::collections::HashSet;

use rspirv::spirv::Word;

use super::extract::extract;
use super::flatten::{Shape, flatten};
use super::interface::{Interface, Signature};
use super::source::Source;
use super::{cpu, math, words};
use crate::error::{Result, error};

pub struct Unit {
    pub source: Source,
    pub interface: Interface,
}

impl Unit {
    /// What to compile when this unit is linked with the others of `program`.
    pub fn in_program(&self, program: &[&Self]) -> Result<Source> {
        let module = words::from_bytes(&self.source.spirv);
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
        if has_32_wide {
            module = math::call_on_pairs(&module, &self.interface.uses.descriptive_sets);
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
