//! What each built-in kernel does to memory. Each function returns how many bytes it wrote.

use std::ops::Range;

use anyhow::{Result, bail, ensure};

use super::arguments::Arguments;
use crate::kernel::AddressSpace;

pub fn apply(name: &str, arguments: &Arguments, memory: &AddressSpace) -> Result<u64> {
    if arguments.ids.iter().any(Range::is_empty) {
        return Ok(0);
    }
    let (pointer, integer) = (|index| arguments.pointer(index), |index| arguments.integer(index));
    let ids = arguments.ids[0].clone();
    // In both, each work-item has one element of `size` bytes.
    let copy = |to: u64, from: u64, size: u64, elements: u64| {
        let (skipped, bytes) =
            (ids.start * size, ids.end.min(elements).saturating_sub(ids.start) * size);
        memory.copy(to + skipped, from + skipped, bytes).map(|()| bytes)
    };
    let fill = |size: u64, mut pattern: Vec<u8>| {
        ensure!(!pattern.is_empty(), "the pattern is empty");
        let (skipped, bytes) = (ids.start * size, (ids.end - ids.start) * size);
        let phase = skipped as usize % pattern.len();
        pattern.rotate_left(phase);
        memory.fill(pointer(0)? + integer(1)? + skipped, bytes, &pattern).map(|()| bytes)
    };
    // These kernels pick the pattern's element with a mask, whatever the pattern's length.
    let masked_pattern = |size: u64| -> Result<Vec<u8>> {
        let (start, count) = (pointer(2)?, integer(3)?);
        ensure!(count > 0, "the pattern is empty");
        let indices = (0..count.next_power_of_two().min(ids.end)).map(|id| id & (count - 1));
        let elements = indices.map(|index| memory.read_bytes(start + index * size, size as usize));
        Ok(elements.collect::<Result<Vec<_>>>()?.concat())
    };
    match name {
        "copyBufferToBufferBytesSingle" => copy(pointer(0)?, pointer(1)?, 1, u64::MAX),
        "CopyBufferToBufferSideRegion" => {
            copy(pointer(0)? + integer(3)?, pointer(1)? + integer(4)?, 1, integer(2)?)
        }
        "CopyBufferToBufferMiddleRegion" => {
            copy(pointer(0)? + integer(3)?, pointer(1)? + integer(4)?, 16, integer(2)?)
        }
        "CopyBufferRectBytes2d" => copy_region(arguments, memory, Side::flat),
        "CopyBufferRectBytes3d" => copy_region(arguments, memory, Side::deep),
        "FillBufferImmediate" => fill(16, (integer(2)? as u32).to_le_bytes().into()),
        "FillBufferImmediateLeftOver" => fill(1, vec![integer(2)? as u8]),
        "FillBufferSSHOffset" => {
            fill(1, memory.read_bytes(pointer(2)? + integer(3)?, arguments.group_width as usize)?)
        }
        "FillBufferMiddle" => fill(4, masked_pattern(4)?),
        "FillBufferRightLeftover" => fill(1, masked_pattern(1)?),
        "QueryKernelTimestamps" => query_timestamps(arguments, memory, None, integer(2)? != 0),
        "QueryKernelTimestampsWithOffsets" => {
            query_timestamps(arguments, memory, Some(pointer(2)?), integer(3)? != 0)
        }
        _ => bail!("its effect is unknown"),
    }
}

/// The source (0) or the destination (1) of a region's copy.
struct Side {
    start: u64,
    origin: [u64; 3],
    pitches: [u64; 2],
    /// Where the kernel's offsets wrap.
    mask: u64,
}

impl Side {
    fn flat(arguments: &Arguments, side: usize) -> Result<Self> {
        let ([x, y], mask) = (arguments.vector(2 + side)?, arguments.element_mask::<2>(2 + side)?);
        let pitches = [arguments.integer(4 + side)?, 0];
        Ok(Self { start: arguments.pointer(side)?, origin: [x, y, 0], pitches, mask })
    }

    fn deep(arguments: &Arguments, side: usize) -> Result<Self> {
        let ([x, y, z, _], mask) =
            (arguments.vector(2 + side)?, arguments.element_mask::<4>(2 + side)?);
        let pitches = arguments.vector(4 + side)?;
        Ok(Self { start: arguments.pointer(side)?, origin: [x, y, z], pitches, mask })
    }

    fn address(&self, id: [u64; 3]) -> u64 {
        let [x, y, z] = [0, 1, 2].map(|axis| id[axis] + self.origin[axis]);
        self.start + ((x + y * self.pitches[0] + z * self.pitches[1]) & self.mask)
    }
}

fn copy_region(
    arguments: &Arguments,
    memory: &AddressSpace,
    side: fn(&Arguments, usize) -> Result<Side>,
) -> Result<u64> {
    let (from, to) = (side(arguments, 0)?, side(arguments, 1)?);
    let [columns, rows, slices] = &arguments.ids;
    let (width, mut written) = (columns.end - columns.start, 0);
    for z in slices.clone() {
        for y in rows.clone() {
            let first = [columns.start, y, z];
            memory.copy(to.address(first), from.address(first), width)?;
            written += width;
        }
    }
    Ok(written)
}

/// Each event is three qwords: the address of its packets, their number, and the dwords in a
/// timestamp. A packet has the context's start, the global start, and their ends.
fn query_timestamps(
    arguments: &Arguments,
    memory: &AddressSpace,
    offsets: Option<u64>,
    is_global_only: bool,
) -> Result<u64> {
    let (events, results, mut written) = (arguments.pointer(0)?, arguments.pointer(1)?, 0);
    for id in arguments.ids[0].clone() {
        let field = |index: u64| memory.load(events + 8 * (3 * id + index), 8);
        let (packets, count, size) = (field(0)?, field(1)?.max(1), 4 * field(2)?);
        ensure!(size == 4 || size == 8, "a timestamp has {size} bytes");
        let over_packets = |index: u64, first: u64, pick: fn(u64, u64) -> u64| {
            (0..count).try_fold(first, |best, packet| {
                memory
                    .load(packets + size * (4 * packet + index), size as usize)
                    .map(|ticks| pick(best, ticks))
            })
        };
        let span = |start| {
            anyhow::Ok([
                over_packets(start, u64::MAX, u64::min)?,
                over_packets(start + 2, 0, u64::max)?,
            ])
        };
        let result = [span(1)?, span(is_global_only.into())?];
        let offset = match offsets {
            Some(offsets) => memory.load(offsets + 8 * id, 8)? & !7,
            None => 32 * id,
        };
        let bytes: Vec<_> =
            result.as_flattened().iter().flat_map(|ticks| ticks.to_le_bytes()).collect();
        memory.write(results + offset, &bytes)?;
        written += bytes.len() as u64;
    }
    Ok(written)
}
