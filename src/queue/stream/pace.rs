//! When a stream gathers commands into a batch, and when it submits that.
//!
//! 1. A command goes to the driver at once, unless enough others have come just before it.
//! 2. Then it opens a batch, which the following commands join.
//! 3. The batch is submitted when it is full or due, or when anything waits for it or asks about it.
//!    Batches start small, so that the device gets going, and grow while the host keeps ahead.

use std::time::Instant;

use crate::base::settings::settings;
use crate::queue::config::SubmitMode;

/// A batch costs the driver about as much as it saves on this many launches. The clock is read only
/// once for so many.
const WORTHWHILE: usize = 8;
/// A program that keeps cutting its batches short is left alone for up to this many commands.
const LONGEST_RESPITE: usize = 1024;
/// The size of a batch while the device is far behind, when submitting starts nothing sooner.
const BACKLOG_SIZE: usize = 2048;

#[derive(Clone, Copy)]
struct Limits {
    /// How many commands must come close together to make a burst.
    lead: usize,
    first_size: usize,
    largest_size: usize,
}

pub struct Pace {
    /// How many commands the open batch has.
    pub commands: usize,
    /// When the open batch has to be submitted.
    pub due: Option<Instant>,
    /// When the clock was last read, unless the stream has been idle since.
    mark: Option<Instant>,
    /// How many more commands it takes to read the clock again.
    left: usize,
    /// What that became at the last [`Self::back_off`].
    respite: usize,
    size: usize,
    limits: Limits,
}

impl Pace {
    pub fn new(mode: SubmitMode) -> Self {
        let (lead, first_size, largest_size) = match (mode, settings().batch_size) {
            (SubmitMode::Immediate, _) => (WORTHWHILE, 2 * WORTHWHILE, 128),
            (SubmitMode::ImmediateBatches, 0) => (1, 128, 128),
            (SubmitMode::CommandQueue, 0) => (1, 4, 64),
            (_, size) => (1, size, size),
        };
        let limits = Limits { lead, first_size, largest_size };
        Self {
            commands: 0,
            due: None,
            mark: None,
            left: lead,
            respite: lead,
            size: first_size,
            limits,
        }
    }

    /// Counts a command that finds no open batch. Returns whether it is part of a burst.
    #[inline(always)]
    pub fn is_in_burst(&mut self) -> bool {
        self.left -= 1;
        self.left == 0 && self.were_close()
    }

    #[inline(never)]
    fn were_close(&mut self) -> bool {
        let now = Instant::now();
        self.left = self.limits.lead;
        // Twice the delay, since a batch may have been open for that long since the mark.
        self.mark.replace(now).is_some_and(|mark| now - mark < 2 * settings().batch_delay)
    }

    /// Starts the time of a batch, for a command that [`Self::is_in_burst`] has just counted.
    pub fn open(&mut self) {
        self.due = self.mark.map(|mark| mark + settings().batch_delay);
    }

    /// Whether the open batch has to go now. One that is nearly due goes too, so that the timer thread
    /// need not wake while the program keeps enqueueing.
    #[inline(always)]
    pub fn is_ripe(&self, has_backlog: bool) -> bool {
        if has_backlog && settings().batch_size == 0 {
            return self.commands >= BACKLOG_SIZE;
        }
        let is_due =
            || self.due.is_some_and(|due| due <= Instant::now() + settings().batch_delay / 4);
        self.commands >= self.size || self.commands.is_multiple_of(WORTHWHILE) && is_due()
    }

    pub fn note_submitted(&mut self) {
        let commands = std::mem::take(&mut self.commands);
        if commands >= self.size {
            self.size = self.limits.largest_size.min(self.size * 2);
        }
        if self.due.take().is_none() {
            return;
        }
        if commands >= self.limits.lead {
            (self.left, self.respite) = (1, self.limits.lead);
        } else {
            self.back_off();
        }
    }

    /// Leaves the next commands alone, and more of them each time.
    pub fn back_off(&mut self) {
        self.respite = LONGEST_RESPITE.min(self.respite * 4);
        (self.mark, self.left) = (None, self.respite);
    }

    /// The device has caught up, so the next command must not wait.
    #[inline]
    pub fn note_idle(&mut self) {
        (self.mark, self.size) = (None, self.limits.first_size);
        self.left = self.left.max(self.limits.lead);
    }
}
