//! One SPIR-V module with its interface, and the parts of it that go to the compiler.

use std::collections::HashSet;

use rspirv::spirv::Word;

use super::extract::extract;
use super::flatten::{Shape, flatten};
use super::interface::{Interface, Signature};
use super::source::Source;
use super::{cpu, words};
use crate::error::{Result, error};

pub struct Unit {
    pub source: Source,
    pub interface: Interface,
}

impl Unit {
    /// What to compile when this unit is linked with the others of `program`.
    pub fn in_program(&self, program: &[&Self]) -> Result<Source> {
        self.for_cpu(&words::from_bytes(&self.source.spirv), exports_use_subgroups(program))
    }

    /// What to compile for a self-contained kernel by itself, flattened if there is a `shape`.
    pub fn alone(&self, kernel: &Signature, shape: Option<Shape>) -> Result<Source> {
        let whole = words::from_bytes(&self.source.spirv);
        let mut module = extract(&whole, &self.interface.uses, &HashSet::from([kernel.function]));
        if let Some(shape) = shape {
            module = flatten(&module, shape)
                .map_err(|why| error!(ERROR_UNSUPPORTED_FEATURE, "{why}"))?;
        }
        self.for_cpu(&module, false)
    }

    fn for_cpu(&self, module: &[Word], exports_use_subgroups: bool) -> Result<Source> {
        // The compiler chooses for the other kernels, which can't tell.
        let needing_size = self.interface.kernels.iter().filter(|kernel| {
            kernel.required_subgroup_size.is_none() && kernel.sees_subgroups(exports_use_subgroups)
        });
        let module = cpu::adapt(module, &needing_size.map(|kernel| kernel.function).collect())
            .map_err(|why| error!(ERROR_MODULE_BUILD_FAILURE, "{why}"))?;
        let Source { options, constants, .. } = &self.source;
        let spirv = words::to_bytes(&module);
        Ok(Source { spirv, options: options.clone(), constants: constants.clone() })
    }
}

/// Whether a kernel of `program` may come to use sub-groups through an import or a pointer.
pub fn exports_use_subgroups(program: &[&Unit]) -> bool {
    program.iter().any(|unit| unit.interface.exports_use_subgroups)
}
