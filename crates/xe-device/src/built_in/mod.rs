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

/// Returns what kind of kernel it was, and how many bytes it wrote.
pub fn run(launch: &Launch, memory: &AddressSpace) -> Result<(Kind, u64)> {
    let Some(kernel) = catalogue::find(launch.code, memory)? else { return Ok((Kind::Kernel, 0)) };
    if kernel.name.contains("Image") {
        return Ok((Kind::Image, 0));
    }
    let written = Arguments::read(kernel, launch, memory)
        .and_then(|arguments| effects::apply(&kernel.name, &arguments, memory));
    Ok((Kind::BuiltIn, written.with_context(|| format!("in the driver's kernel {}", kernel.name))?))
}
