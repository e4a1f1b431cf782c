//! The commands that copy, fill and place memory.

use std::ffi::c_void;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use ur_l0_sys::ze::*;

use super::append::{Signal, events};
use crate::abi::argument::{Address, Array, Handles};
use crate::abi::chain::Chain;
use crate::config::settings;
use crate::engine::{Command, Rows, Work};
use crate::error::{Result, error};
use crate::object::context::Context;
use crate::object::device::Device;
use crate::object::event::Event;
use crate::object::list::{Events, List};
use crate::object::memory::{self, Kind};
use crate::object::virtual_memory;
use crate::report::{breach, refusal};

/// The bytes of the copies that were appended for a copy engine.
pub static COPY_ENGINE_BYTES: AtomicU64 = AtomicU64::new(0);

pub fn copy(
    list: Arc<List>,
    destination: Address,
    source: Address,
    size: usize,
    signal: Signal,
    wait_count: u32,
    waits: Handles<Event>,
) -> Result {
    let (destination, source) =
        (Rows::single(destination.non_null()?), Rows::single(source.non_null()?));
    append_copy(&list, destination, source, [size, 1, 1], events(signal, wait_count, waits)?)
}

pub fn copy_with_parameters(
    list: Arc<List>,
    destination: Address,
    source: Address,
    size: usize,
    _: Chain,
    signal: Signal,
    wait_count: u32,
    waits: Handles<Event>,
) -> Result {
    copy(list, destination, source, size, signal, wait_count, waits)
}

pub fn copy_from_context(
    list: Arc<List>,
    destination: Address,
    _: Arc<Context>,
    source: Address,
    size: usize,
    signal: Signal,
    wait_count: u32,
    waits: Handles<Event>,
) -> Result {
    copy(list, destination, source, size, signal, wait_count, waits)
}

pub fn copy_region(
    list: Arc<List>,
    destination: Address,
    to: &ze_copy_region_t,
    destination_pitch: u32,
    destination_slice_pitch: u32,
    source: Address,
    from: &ze_copy_region_t,
    source_pitch: u32,
    source_slice_pitch: u32,
    signal: Signal,
    wait_count: u32,
    waits: Handles<Event>,
) -> Result {
    // A depth of zero means two dimensions.
    let extent = |region: &ze_copy_region_t| {
        [region.width, region.height, region.depth.max(1)].map(|n| n as usize)
    };
    if extent(to) != extent(from) {
        return Err(refusal!(
            ERROR_INVALID_ARGUMENT,
            "the regions differ: {:?} and {:?}",
            extent(to),
            extent(from)
        ));
    }
    let destination = rows(destination, to, destination_pitch, destination_slice_pitch)?;
    let source = rows(source, from, source_pitch, source_slice_pitch)?;
    for side in [&destination, &source] {
        check_32_bits(&list, side, extent(from));
    }
    append_copy(&list, destination, source, extent(from), events(signal, wait_count, waits)?)
}

/// Intel's driver takes such a region, and copies other bytes.
fn check_32_bits(list: &List, side: &Rows, [width, height, depth]: [usize; 3]) {
    let span = offset(side, [width, height.saturating_sub(1), depth - 1]);
    let may_offload = !list.target.group.computes()
        || list.schedule.is_some_and(|it| it.flags & ZE_COMMAND_QUEUE_FLAG_COPY_OFFLOAD_HINT != 0);
    let distance = memory::find(side.start).map_or(0, |allocation| side.start - allocation.start);
    if span > u32::MAX as usize {
        breach!("a region spans {span} bytes, which passes 32 bits");
    } else if may_offload && distance > u32::MAX as usize {
        breach!("a copy engine may get a region {distance} bytes into its allocation");
    }
}

fn rows(
    base: Address,
    region: &ze_copy_region_t,
    row_pitch: u32,
    slice_pitch: u32,
) -> Result<Rows> {
    let slice_pitch = if region.depth == 0 { 0 } else { slice_pitch as usize };
    let rows = Rows { start: base.non_null()?, row_pitch: row_pitch as usize, slice_pitch };
    let origin = [region.originX, region.originY, region.originZ].map(|index| index as usize);
    Ok(Rows { start: rows.start.saturating_add(offset(&rows, origin)), ..rows })
}

/// Saturates, as a range that ends so high is refused later.
fn offset(rows: &Rows, [x, y, z]: [usize; 3]) -> usize {
    x.saturating_add(y * rows.row_pitch).saturating_add(z * rows.slice_pitch)
}

/// Intel's driver doesn't offload a copy within a card's own memory.
fn goes_to_copy_engine(list: &List, sides: [usize; 2]) -> bool {
    let is_own =
        |kind: &Kind| matches!(kind, Kind::Device(it) if it.card == list.target.device.card);
    let is_within_card = || {
        !settings().gpu.is_integrated()
            && sides.into_iter().all(|side| memory::find(side).is_some_and(|it| is_own(&it.kind)))
    };
    !list.target.group.computes() || (list.offloads_copies() && !is_within_card())
}

fn append_copy(
    list: &List,
    destination: Rows,
    source: Rows,
    extent: [usize; 3],
    events: Events,
) -> Result {
    let mut command = Command::default();
    if !extent.contains(&0) {
        let [width, height, depth] = extent;
        let size = |side| offset(side, [width, height - 1, depth - 1]);
        for side in [&destination, &source] {
            list.touch(&mut command, side.start, size(side))?;
        }
        virtual_memory::check_writable(destination.start, size(&destination))?;
        if goes_to_copy_engine(list, [destination.start, source.start]) {
            COPY_ENGINE_BYTES.fetch_add(width.saturating_mul(height * depth) as u64, Relaxed);
        }
        command.work = Work::Copy { destination, source, extent };
    }
    list.append(command, events)
}

pub fn fill(
    list: Arc<List>,
    destination: Address,
    pattern: Array<c_void>,
    pattern_size: usize,
    size: usize,
    signal: Signal,
    wait_count: u32,
    waits: Handles<Event>,
) -> Result {
    let limit = list.target.group.max_fill_pattern;
    if !pattern_size.is_power_of_two() {
        return Err(refusal!(
            ERROR_INVALID_SIZE,
            "a pattern of {pattern_size} bytes is not a power of two"
        ));
    }
    if pattern_size > limit {
        return Err(refusal!(
            ERROR_INVALID_SIZE,
            "a pattern of {pattern_size} bytes passes the engine's {limit}"
        ));
    }
    if pattern_size > 1 && size > u32::MAX as usize {
        breach!("Intel's driver would cut a fill of {size} bytes with this pattern short");
    }
    let (destination, mut command) = (destination.non_null()?, Command::default());
    list.touch(&mut command, destination, size)?;
    virtual_memory::check_writable(destination, size)?;
    command.work =
        Work::Fill { destination, size, pattern: pattern.bytes().read(pattern_size)?.to_vec() };
    list.append(command, events(signal, wait_count, waits)?)
}

pub fn fill_with_parameters(
    list: Arc<List>,
    destination: Address,
    pattern: Array<c_void>,
    pattern_size: usize,
    size: usize,
    _: Chain,
    signal: Signal,
    wait_count: u32,
    waits: Handles<Event>,
) -> Result {
    fill(list, destination, pattern, pattern_size, size, signal, wait_count, waits)
}

/// All memory is the host's, so a hint is checked and has nothing to move.
pub fn prefetch(list: Arc<List>, start: Address, _size: usize) -> Result {
    let start = start.non_null()?;
    if memory::find(start).is_none() {
        return Err(error!(ERROR_INVALID_ARGUMENT, "{start:#x} is in no allocation"));
    }
    append_hint(&list)
}

/// Intel's driver takes any advice, and drops what makes no sense when the list runs.
pub fn advise(
    list: Arc<List>,
    _: Arc<Device>,
    start: Address,
    _size: usize,
    advice: ze_memory_advice_t,
) -> Result {
    let start = start.non_null()?;
    if advice.0 > ze_memory_advice_t::CLEAR_SYSTEM_MEMORY_PREFERRED_LOCATION.0 {
        breach!("{} is no memory advice", advice.0);
    } else if memory::find(start).is_none() {
        breach!("advice is given for {start:#x}, which is in no allocation");
    }
    append_hint(&list)
}

fn append_hint(list: &List) -> Result {
    list.append(Command { work: Work::Join, ..Default::default() }, Events::default())
}
