//! The driver's own kernels. They are recognised by their code, and their work is done on the CPU.

mod arguments;
mod catalogue;
mod effects;

use std::ops::Range;

use anyhow::{Context, Result};
use arguments::Arguments;

use crate::kernel::AddressSpace;
use crate::operation::Kind;

pub struct Launch {
    pub code: u64,
    /// The start of the kernel's payload, which the walker holds.
    pub inline_data: Vec<u8>,
    /// The address of the rest.
    pub indirect_data: u64,
    /// The work-groups that this tile runs.
    pub groups: [Range<u64>; 3],
}

/// What a launch of one of the driver's kernels does to memory.
pub struct Work {
    name: &'static str,
    arguments: Arguments,
}

/// What kind of kernel is launched, and its work unless it is skipped.
pub fn recognise(launch: &Launch, memory: &AddressSpace) -> Result<(Kind, Option<Work>)> {
    match catalogue::find(launch.code, memory)? {
        None => Ok((Kind::Kernel, None)),
        Some(kernel) if kernel.name.contains("Image") => Ok((Kind::Image, None)),
        Some(kernel) => {
            let name = &kernel.name;
            let arguments =
                Arguments::read(kernel, launch, memory).with_context(|| inside(name))?;
            Ok((Kind::BuiltIn, Some(Work { name, arguments })))
        }
    }
}

impl Work {
    /// Returns how many bytes it wrote.
    pub fn run(&self, memory: &AddressSpace) -> Result<u64> {
        effects::apply(self.name, &self.arguments, memory).with_context(|| inside(self.name))
    }
}

fn inside(name: &str) -> String {
    format!("in the driver's kernel {name}")
}
