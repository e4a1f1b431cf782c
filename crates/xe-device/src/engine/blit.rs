//! The copy engine's copies and fills.

use std::time::Instant;

use anyhow::{Context, Result, bail, ensure};

use super::{Command, Flow, Streamer};
use crate::operation::Kind;

const XY_BLOCK_COPY_BLT: u32 = 0x41;
const XY_FAST_COLOR_BLT: u32 = 0x44;
const MEM_COPY: u32 = 0x5a;
const MEM_SET: u32 = 0x5b;

/// The bytes in a pixel, for each colour depth.
const PIXEL_SIZES: [u64; 6] = [1, 2, 4, 8, 12, 16];

struct Blit {
    /// In bytes.
    width: u64,
    height: u64,
    to: Rows,
    from: Source,
}

struct Rows {
    start: u64,
    pitch: u64,
}

enum Source {
    Memory(Rows),
    Pattern(Vec<u8>),
}

impl Streamer<'_> {
    pub(super) fn blit(&mut self, command: &Command) -> Result<Flow> {
        let due = self.queue.blit_due.take().unwrap_or_else(|| self.history.next_due());
        if Instant::now() < due {
            self.queue.blit_due = Some(due);
            return Ok(Flow::Wait);
        }
        let blit = match command.bits(0, 22..=28) {
            MEM_COPY => Some(mem_copy(command)?),
            MEM_SET => Some(mem_set(command)?),
            XY_BLOCK_COPY_BLT => block_copy(command)?,
            XY_FAST_COLOR_BLT => color_fill(command)?,
            _ => bail!("unknown command"),
        };
        self.had_effect = true;
        let kind = if blit.is_some() { Kind::Blit } else { Kind::Image };
        let entry = self.history.start(self.queue.origin, kind, 0);
        let mut written = 0;
        if let Some(Blit { width, height, to, from }) = blit {
            for row in 0..height {
                let start = to.start + row * to.pitch;
                match &from {
                    Source::Memory(from) => {
                        self.memory.copy(start, from.start + row * from.pitch, width)?
                    }
                    Source::Pattern(pattern) => self.memory.fill(start, width, pattern)?,
                }
            }
            written = width * height;
        }
        self.history.end(entry, written);
        Ok(Flow::Next)
    }
}

/// Sizes and pitches are stored less one.
fn pitch(command: &Command, dword: usize) -> u64 {
    u64::from(command.bits(dword, 0..=17)) + 1
}

/// The width and height of `MEM_COPY` or `MEM_SET`.
fn extent(command: &Command) -> Result<(u64, u64)> {
    let height = match command.bits(0, 17..=20) {
        0 => 1,
        1 => pitch(command, 2),
        _ => bail!("unknown mode"),
    };
    Ok((u64::from(command.bits(1, 0..=23)) + 1, height))
}

fn mem_copy(command: &Command) -> Result<Blit> {
    command.expect_dwords(10)?;
    let (width, height) = extent(command)?;
    let from = Source::Memory(Rows { start: command.qword(5), pitch: pitch(command, 3) });
    Ok(Blit { width, height, to: Rows { start: command.qword(7), pitch: pitch(command, 4) }, from })
}

fn mem_set(command: &Command) -> Result<Blit> {
    command.expect_dwords(7)?;
    let (width, height) = extent(command)?;
    let from = Source::Pattern(vec![command.bits(6, 24..=31) as u8]);
    Ok(Blit { width, height, to: Rows { start: command.qword(4), pitch: pitch(command, 3) }, from })
}

/// Which dwords of an `XY_` command describe one of its surfaces.
struct Surface {
    pitch: usize,
    corner: usize,
    /// The dword after the address has further offsets.
    address: usize,
    layer: usize,
}

impl Surface {
    /// None for a surface that only an image has: a tiled one, or a later layer.
    fn rows(&self, command: &Command) -> Result<Option<Rows>> {
        let is_image = command.bits(self.pitch, 30..=31) != 0
            || command.bits(self.address + 2, 0..=29) != 0
            || command.bits(self.layer, 21..=31) != 0;
        let ([x, y], pitch) = (corner(command, self.corner), pitch(command, self.pitch));
        let start = command.qword(self.address) + y * pitch + x * pixel_size(command)?;
        Ok((!is_image).then_some(Rows { start, pitch }))
    }
}

fn corner(command: &Command, dword: usize) -> [u64; 2] {
    [0..=15, 16..=31].map(|bits| command.bits(dword, bits).into())
}

fn pixel_size(command: &Command) -> Result<u64> {
    PIXEL_SIZES.get(command.bits(0, 19..=21) as usize).copied().context("unknown colour depth")
}

fn rectangle(command: &Command, layer: usize, from: Option<Source>) -> Result<Option<Blit>> {
    let ([left, top], [right, bottom]) = (corner(command, 2), corner(command, 3));
    ensure!(left <= right && top <= bottom, "the rectangle is inside out");
    ensure!(command.bits(0, 12..=13) == 0, "unknown mode");
    let (width, height) = ((right - left) * pixel_size(command)?, bottom - top);
    let to = Surface { pitch: 1, corner: 2, address: 4, layer }.rows(command)?;
    Ok(to.zip(from).map(|(to, from)| Blit { width, height, to, from }))
}

fn block_copy(command: &Command) -> Result<Option<Blit>> {
    command.expect_dwords(22)?;
    let from = Surface { pitch: 8, corner: 7, address: 9, layer: 21 }.rows(command)?;
    rectangle(command, 18, from.map(Source::Memory))
}

fn color_fill(command: &Command) -> Result<Option<Blit>> {
    command.expect_dwords(16)?;
    let color = command.bytes(7)[..pixel_size(command)? as usize].to_vec();
    rectangle(command, 15, Some(Source::Pattern(color)))
}
