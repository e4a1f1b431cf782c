//! The Enqueue table: commands on buffers.

use ur_l0_sys::ur::*;

use super::enqueue_usm::check_pattern;
use crate::abi::Address;
use crate::base::error::{Result, require_known_flags};
use crate::command::{Extent, PitchedPtr, Recorder};
use crate::memory::Buffer;
use crate::queue::{Dependencies, Queue, operands};

/// Enqueues a command whose `record` finds the buffers where the queue's device can reach them.
fn enqueue(
    queue: &Queue,
    command: ur_command_t,
    buffers: &[&Buffer],
    deps: Dependencies,
    record: impl FnOnce(&mut Recorder) -> Result,
) -> Result {
    operands::with_buffers(queue, buffers.iter().copied(), |guard| {
        queue.enqueue(command, deps, operands::then_release(guard, record))
    })
}

/// Enqueues a plain copy. `ends` gives its target and source, once the buffers are in reach.
fn copy(
    queue: &Queue,
    command: ur_command_t,
    buffers: &[&Buffer],
    (deps, size): (Dependencies, usize),
    ends: impl FnOnce() -> (Address, Address),
) -> Result {
    operands::with_buffers(queue, buffers.iter().copied(), |guard| {
        let (to, from) = ends();
        let record = operands::then_release(guard, |recorder| recorder.copy(to, from, size));
        queue.enqueue_as(queue.role_of_copy(to, from, size)?, command, deps, record)
    })
}

pub fn enqueue_mem_buffer_read(
    queue: &Queue,
    buffer: &Buffer,
    blocking: bool,
    offset: usize,
    size: usize,
    to: Option<Address>,
    deps: Dependencies,
) -> Result {
    let to = Address::of_range(to, size)?;
    buffer.check_range(offset, size)?;
    copy(queue, ur_command_t::MEM_BUFFER_READ, &[buffer], (deps.blocking(blocking), size), || {
        (to, buffer.address() + offset)
    })
}

pub fn enqueue_mem_buffer_write(
    queue: &Queue,
    buffer: &Buffer,
    blocking: bool,
    offset: usize,
    size: usize,
    from: Option<Address>,
    deps: Dependencies,
) -> Result {
    let from = Address::of_range(from, size)?;
    buffer.check_range(offset, size)?;
    copy(queue, ur_command_t::MEM_BUFFER_WRITE, &[buffer], (deps.blocking(blocking), size), || {
        (buffer.address() + offset, from)
    })
}

pub fn enqueue_mem_buffer_copy(
    queue: &Queue,
    from: &Buffer,
    to: &Buffer,
    from_offset: usize,
    to_offset: usize,
    size: usize,
    deps: Dependencies,
) -> Result {
    from.check_range(from_offset, size)?;
    to.check_range(to_offset, size)?;
    copy(queue, ur_command_t::MEM_BUFFER_COPY, &[from, to], (deps, size), || {
        (to.address() + to_offset, from.address() + from_offset)
    })
}

pub fn enqueue_mem_buffer_fill(
    queue: &Queue,
    buffer: &Buffer,
    pattern: &[u8],
    offset: usize,
    size: usize,
    deps: Dependencies,
) -> Result {
    check_pattern(pattern, size)?;
    buffer.check_range(offset, size)?;
    enqueue(queue, ur_command_t::MEM_BUFFER_FILL, &[buffer], deps, |recorder| {
        recorder.fill(buffer.address() + offset, pattern, size)
    })
}

/// The seven arguments that describe a rectangular copy: the origin of each side, the region, and
/// the row pitch and slice pitch of each side. The first side is always a buffer.
pub type Rectangles =
    (ur_rect_offset_t, ur_rect_offset_t, ur_rect_region_t, usize, usize, usize, usize);

/// The two sides of a rectangular copy. Checks that the first lies within `buffer`.
pub(super) fn copy_sides(
    rectangles: Rectangles,
    buffer: &Buffer,
) -> Result<(PitchedPtr, PitchedPtr, Extent)> {
    let (origin, other_origin, region, row, slice, other_row, other_slice) = rectangles;
    let extent = Extent::new(region)?;
    let first = PitchedPtr::new(origin, extent, row, slice)?;
    buffer.check_range(first.start.0, first.span)?;
    Ok((first, PitchedPtr::new(other_origin, extent, other_row, other_slice)?, extent))
}

pub fn enqueue_mem_buffer_read_rect(
    queue: &Queue,
    buffer: &Buffer,
    blocking: bool,
    rectangles: Rectangles,
    host: Option<Address>,
    deps: Dependencies,
) -> Result {
    let (from, to, extent) = copy_sides(rectangles, buffer)?;
    let to = to.at(host)?;
    let deps = deps.blocking(blocking);
    enqueue(queue, ur_command_t::MEM_BUFFER_READ_RECT, &[buffer], deps, |recorder| {
        recorder.copy_rectangle(to, from.within(buffer.address()), extent)
    })
}

pub fn enqueue_mem_buffer_write_rect(
    queue: &Queue,
    buffer: &Buffer,
    blocking: bool,
    rectangles: Rectangles,
    host: Option<Address>,
    deps: Dependencies,
) -> Result {
    let (to, from, extent) = copy_sides(rectangles, buffer)?;
    let from = from.at(host)?;
    let deps = deps.blocking(blocking);
    enqueue(queue, ur_command_t::MEM_BUFFER_WRITE_RECT, &[buffer], deps, |recorder| {
        recorder.copy_rectangle(to.within(buffer.address()), from, extent)
    })
}

pub fn enqueue_mem_buffer_copy_rect(
    queue: &Queue,
    source: &Buffer,
    target: &Buffer,
    rectangles: Rectangles,
    deps: Dependencies,
) -> Result {
    let (from, to, extent) = copy_sides(rectangles, source)?;
    target.check_range(to.start.0, to.span)?;
    enqueue(queue, ur_command_t::MEM_BUFFER_COPY_RECT, &[source, target], deps, |recorder| {
        recorder.copy_rectangle(to.within(target.address()), from.within(source.address()), extent)
    })
}

pub fn enqueue_mem_buffer_map(
    queue: &Queue,
    buffer: &Buffer,
    blocking: bool,
    flags: ur_map_flags_t,
    offset: usize,
    size: usize,
    deps: Dependencies,
) -> Result<Address> {
    require_known_flags(flags, UR_MAP_FLAGS_MASK)?;
    buffer.check_range(offset, size)?;
    operands::with_buffers(queue, [buffer].into_iter(), |guard| {
        let mapping = buffer.new_mapping(flags, offset, size)?;
        let (host, size) = (mapping.host, mapping.bytes_to_host());
        let record = operands::then_release(guard, |recorder| {
            recorder.copy(host, buffer.mapped_address(&mapping), size)
        });
        queue.enqueue(ur_command_t::MEM_BUFFER_MAP, deps.blocking(blocking), record)?;
        buffer.add_mapping(mapping);
        Ok(host)
    })
}

pub fn enqueue_mem_unmap(
    queue: &Queue,
    buffer: &Buffer,
    host: Address,
    deps: Dependencies,
) -> Result {
    let mapping = buffer.take_mapping(host)?;
    let outcome = enqueue(queue, ur_command_t::MEM_UNMAP, &[buffer], deps, |recorder| {
        recorder.copy(buffer.mapped_address(&mapping), host, mapping.bytes_back())
    });
    match outcome {
        Ok(()) => mapping.close(),
        Err(_) => buffer.add_mapping(mapping),
    }
    outcome
}
