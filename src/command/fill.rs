//! Fills with a pattern of any size. Engines take only short patterns whose size is a power of two.

use super::{Extent, Layout, Recorder};
use crate::abi::Address;
use crate::error::Result;

/// How much of an awkward fill is spelled out on the host, before the device starts doubling it.
const SEED_BYTES: usize = 4096;

impl Recorder<'_> {
    /// `size` is a multiple of the pattern's, and neither is zero.
    pub fn fill(&mut self, to: Address, pattern: &[u8], size: usize) -> Result {
        let pattern = shortest_form(pattern);
        let limit = self.device.properties.compute_group.max_fill_pattern;
        if pattern.len().is_power_of_two() && pattern.len() <= limit {
            return self.append(|list, sync| list.fill(to, pattern, size, sync));
        }
        // A copy of our own, since the program may overwrite its pattern as soon as we return.
        let seed = pattern.repeat((SEED_BYTES.min(size) / pattern.len()).max(1));
        let (mut count, mut from, mut done) = (seed.len(), self.held.bytes(seed), 0);
        while done + count < size {
            self.early(|this| this.copy(to + done, from, count))?;
            done += count;
            (count, from) = (done.min(size - done), to);
        }
        self.copy(to + done, from, count)
    }

    /// The pattern runs on from the end of one row into the start of the next.
    pub fn fill_rows(&mut self, to: Layout, pattern: &[u8], extent: Extent) -> Result {
        let (pattern, Extent { width, height, .. }) = (shortest_form(pattern), extent);
        if to.row_pitch == width {
            return self.fill(to.start, pattern, width * height);
        }
        to.check_limits(extent)?;
        let rows = |height| Extent { height, ..extent };
        let period =
            (1..height).find(|rows| (rows * width).is_multiple_of(pattern.len())).unwrap_or(height);
        self.early(|this| match period {
            1 => this.fill(to.start, pattern, width),
            _ => {
                let seed = this.held.bytes(pattern.repeat(period * width / pattern.len()));
                this.copy_rectangle(to, Layout::packed(seed, rows(period)), rows(period))
            }
        })?;
        let mut done = period;
        while done < height {
            let (count, start) = (done.min(height - done), to.start + done * to.row_pitch);
            self.early(|this| this.copy_rectangle(Layout { start, ..to }, to, rows(count)))?;
            done += count;
        }
        Ok(())
    }
}

/// Strips the repetition from a pattern, so that twelve zeros become one.
fn shortest_form(mut pattern: &[u8]) -> &[u8] {
    if pattern.iter().all(|byte| *byte == pattern[0]) {
        return &pattern[..1];
    }
    // Short ones are left alone: engines are no faster with a shorter pattern.
    while let (front, back) = pattern.split_at(pattern.len() / 2)
        && pattern.len() > 16
        && front == back
    {
        pattern = front;
    }
    pattern
}
