//! Fills with a pattern of any size. Engines take only short patterns whose size is a power of two.

use super::{Extent, PitchedPtr, Recorder};
use crate::abi::Address;
use crate::base::error::Result;

/// Intel's driver counts the elements of a fill in 32 bits, unless the pattern is one byte.
const LONGEST_FILL: usize = 1 << 31;
/// An odd-sized pattern is repeated to at least this many bytes, so that the first fills can be
/// longer and save some copies.
const FIRST_STEP: usize = 64;

impl Recorder<'_> {
    /// The pattern is empty only if `size` is zero.
    pub fn fill(&mut self, to: Address, pattern: &[u8], size: usize) -> Result {
        if size == 0 {
            return Ok(());
        }
        let pattern = shortest_form(pattern);
        if self.longest_piece(pattern) == pattern && size.is_multiple_of(pattern.len()) {
            return self.fill_directly(to, pattern, size);
        }
        // Write the first copy of the pattern with short fills, then double the filled part with
        // copies. A copy from the host's own memory won't do for the start: the driver would do it
        // at once, and wait for all earlier commands first.
        let length = size.min(pattern.len().next_power_of_two().max(FIRST_STEP));
        let (start, mut done): (Vec<u8>, _) =
            (pattern.iter().cycle().take(length).copied().collect(), 0);
        while done < size {
            let phase = done % pattern.len();
            let piece = (done < pattern.len()).then(|| self.longest_piece(&start[done..]));
            let count = piece.map_or((done - phase).min(size - done), <[u8]>::len);
            let step = |this: &mut Self| match piece {
                Some(piece) => this
                    .append_step(&[to], |list, events| list.fill(to + done, piece, count, events)),
                None => this.copy(to + done, to + phase, count),
            };
            if done + count < size { self.without_signal(step) } else { self.retry_on_oom(step) }?;
            done += count;
        }
        Ok(())
    }

    fn fill_directly(&mut self, mut to: Address, pattern: &[u8], mut size: usize) -> Result {
        while size > LONGEST_FILL && pattern.len() > 1 {
            self.without_signal(|this| this.fill_directly(to, pattern, LONGEST_FILL))?;
            (to, size) = (to + LONGEST_FILL, size - LONGEST_FILL);
        }
        self.append_step(&[to], |list, events| list.fill(to, pattern, size, events))
    }

    /// The longest prefix of `bytes` that the engine takes as a fill pattern.
    fn longest_piece<'a>(&self, bytes: &'a [u8]) -> &'a [u8] {
        let limit = self.device.properties.compute_group.max_fill_pattern.max(1);
        &bytes[..1 << bytes.len().min(limit).ilog2()]
    }

    /// A 2D fill. The pattern continues from the end of one row into the start of the next.
    pub fn fill_rows(&mut self, to: PitchedPtr, pattern: &[u8], extent: Extent) -> Result {
        if extent.is_empty() {
            return Ok(());
        }
        let (pattern, Extent { width, height, .. }) = (shortest_form(pattern), extent);
        if to.row_pitch == width {
            return self.fill(to.start, pattern, width * height);
        }
        to.check_limits(extent)?;
        // Fill rows one by one until a row starts with the pattern's first byte again, then copy
        // them.
        let (mut done, mut rotated) = (0, pattern.to_vec());
        while done < height && (done == 0 || rotated != pattern) {
            self.without_signal(|this| this.fill(to.start + done * to.row_pitch, &rotated, width))?;
            rotated.rotate_left(width % pattern.len());
            done += 1;
        }
        while done < height {
            let (height, start) = (done.min(height - done), to.start + done * to.row_pitch);
            self.without_signal(|this| {
                this.copy_rectangle(PitchedPtr { start, ..to }, to, Extent { height, ..extent })
            })?;
            done += height;
        }
        Ok(())
    }
}

/// Strips the repetition from a pattern, so that twelve zeros become one.
fn shortest_form(mut pattern: &[u8]) -> &[u8] {
    if pattern.iter().all(|byte| *byte == pattern[0]) {
        return &pattern[..1];
    }
    // A pattern of up to 16 bytes is left alone: engines are no faster with a shorter one.
    while let (front, back) = pattern.split_at(pattern.len() / 2)
        && pattern.len() > 16
        && front == back
    {
        pattern = front;
    }
    pattern
}
