//! The CommandBufferExp table: commands on USM and buffers.

use ur_l0_sys::ur::*;

use super::enqueue_buffer::{Rectangles, copy_sides};
use super::enqueue_usm::check_pattern;
use crate::abi::Address;
use crate::base::error::{Result, require_known_flags};
use crate::graph::command_buffer::{CommandBuffer, Node};
use crate::memory::Buffer;

pub fn command_buffer_append_usm_memcpy_exp(
    commands: &CommandBuffer,
    to: Option<Address>,
    from: Option<Address>,
    size: usize,
    node: Node,
) -> Result {
    let (to, from) = (Address::of_range(to, size)?, Address::of_range(from, size)?);
    [to, from].into_iter().try_for_each(|side| commands.require_reachable(side))?;
    commands.append(ur_command_t::USM_MEMCPY, &[], node, |recorder| recorder.copy(to, from, size))
}

pub fn command_buffer_append_usm_fill_exp(
    commands: &CommandBuffer,
    to: Option<Address>,
    pattern: &[u8],
    size: usize,
    node: Node,
) -> Result {
    let to = Address::of_range(to, size)?;
    check_pattern(pattern, size)?;
    commands.require_reachable(to)?;
    commands.append(ur_command_t::USM_FILL, &[], node, |recorder| recorder.fill(to, pattern, size))
}

pub fn command_buffer_append_usm_prefetch_exp(
    commands: &CommandBuffer,
    start: Option<Address>,
    size: usize,
    flags: ur_usm_migration_flags_t,
    node: Node,
) -> Result {
    require_known_flags(flags, UR_USM_MIGRATION_FLAGS_MASK)?;
    let start = Address::of_range(start, size)?;
    commands.append(ur_command_t::USM_PREFETCH, &[], node, |recorder| match flags {
        // UR allows ignoring this hint, and Level Zero migrates to the host only on a fault.
        UR_USM_MIGRATION_FLAG_DEVICE_TO_HOST => Ok(()),
        _ => recorder.prefetch(start, size),
    })
}

pub fn command_buffer_append_usm_advise_exp(
    commands: &CommandBuffer,
    start: Option<Address>,
    size: usize,
    advice: ur_usm_advice_flags_t,
    node: Node,
) -> Result {
    let start = Address::of_range(start, size)?;
    commands.append(ur_command_t::USM_ADVISE, &[], node, |recorder| {
        recorder.advise(start, size, advice)
    })
}

pub fn command_buffer_append_mem_buffer_read_exp(
    commands: &CommandBuffer,
    buffer: &Buffer,
    offset: usize,
    size: usize,
    to: Option<Address>,
    node: Node,
) -> Result {
    let to = Address::of_range(to, size)?;
    buffer.check_range(offset, size)?;
    commands.append(ur_command_t::MEM_BUFFER_READ, &[buffer], node, |recorder| {
        recorder.copy(to, buffer.address() + offset, size)
    })
}

pub fn command_buffer_append_mem_buffer_write_exp(
    commands: &CommandBuffer,
    buffer: &Buffer,
    offset: usize,
    size: usize,
    from: Option<Address>,
    node: Node,
) -> Result {
    let from = Address::of_range(from, size)?;
    buffer.check_range(offset, size)?;
    commands.append(ur_command_t::MEM_BUFFER_WRITE, &[buffer], node, |recorder| {
        recorder.copy(buffer.address() + offset, from, size)
    })
}

pub fn command_buffer_append_mem_buffer_copy_exp(
    commands: &CommandBuffer,
    from: &Buffer,
    to: &Buffer,
    from_offset: usize,
    to_offset: usize,
    size: usize,
    node: Node,
) -> Result {
    from.check_range(from_offset, size)?;
    to.check_range(to_offset, size)?;
    commands.append(ur_command_t::MEM_BUFFER_COPY, &[from, to], node, |recorder| {
        recorder.copy(to.address() + to_offset, from.address() + from_offset, size)
    })
}

pub fn command_buffer_append_mem_buffer_fill_exp(
    commands: &CommandBuffer,
    buffer: &Buffer,
    pattern: &[u8],
    offset: usize,
    size: usize,
    node: Node,
) -> Result {
    check_pattern(pattern, size)?;
    buffer.check_range(offset, size)?;
    commands.append(ur_command_t::MEM_BUFFER_FILL, &[buffer], node, |recorder| {
        recorder.fill(buffer.address() + offset, pattern, size)
    })
}

pub fn command_buffer_append_mem_buffer_read_rect_exp(
    commands: &CommandBuffer,
    buffer: &Buffer,
    rectangles: Rectangles,
    host: Option<Address>,
    node: Node,
) -> Result {
    let (from, to, extent) = copy_sides(rectangles, buffer)?;
    let to = to.at(host)?;
    commands.append(ur_command_t::MEM_BUFFER_READ_RECT, &[buffer], node, |recorder| {
        recorder.copy_rectangle(to, from.within(buffer.address()), extent)
    })
}

pub fn command_buffer_append_mem_buffer_write_rect_exp(
    commands: &CommandBuffer,
    buffer: &Buffer,
    rectangles: Rectangles,
    host: Option<Address>,
    node: Node,
) -> Result {
    let (to, from, extent) = copy_sides(rectangles, buffer)?;
    let from = from.at(host)?;
    commands.append(ur_command_t::MEM_BUFFER_WRITE_RECT, &[buffer], node, |recorder| {
        recorder.copy_rectangle(to.within(buffer.address()), from, extent)
    })
}

pub fn command_buffer_append_mem_buffer_copy_rect_exp(
    commands: &CommandBuffer,
    source: &Buffer,
    target: &Buffer,
    rectangles: Rectangles,
    node: Node,
) -> Result {
    let (from, to, extent) = copy_sides(rectangles, source)?;
    target.check_range(to.start.0, to.span)?;
    commands.append(ur_command_t::MEM_BUFFER_COPY_RECT, &[source, target], node, |recorder| {
        recorder.copy_rectangle(to.within(target.address()), from.within(source.address()), extent)
    })
}
