//! A stream's open batch: which list takes a command, and submitting the batch. `pace` has the rules.

use std::time::{Duration, Instant};

use super::Stream;
use super::immediate_batches::ImmediateBatches;
use super::submitter::Submitter;
use crate::base::error::Result;
use crate::context::Context;
use crate::usm::migration;
use crate::ze;

/// How often the timer thread looks whether a device that is far behind has caught up.
const BACKLOG_PAUSE: Duration = Duration::from_millis(1);

impl Stream {
    /// Whether the next command goes into a batch. On a command queue each does. Otherwise only one
    /// that `may_gather` can, and any other has the open batch submitted first.
    #[inline(always)]
    pub fn batches(&mut self, may_gather: bool, context: &Context) -> Result<bool> {
        if self.has_command_queue() {
            return Ok(true);
        }
        let Some(batches) = self.batches.as_ref().filter(|it| it.open.is_some()) else {
            // Gathering only saves time, so a command that gets no list goes on without one.
            return Ok(may_gather
                && self.pace.is_in_burst()
                && self.open_batch(context).unwrap_or(false));
        };
        if may_gather && !batches.is_closed { Ok(true) } else { self.flush().map(|()| false) }
    }

    #[inline(never)]
    fn open_batch(&mut self, context: &Context) -> Result<bool> {
        if self.is_exposed || self.is_copier {
            return Ok(false);
        }
        self.prepare_barriers(context)?;
        let new = || Box::new(ImmediateBatches::new(context.lists.clone(), self.engine));
        let is_open = self.batches.get_or_insert_with(new).start()?;
        match is_open {
            true => self.pace.open(),
            false => self.pace.back_off(),
        }
        Ok(is_open)
    }

    pub(super) fn prepare_barriers(&mut self, context: &Context) -> Result {
        if self.markers.kind.is_counter_based && self.completed_event.is_none() {
            self.completed_event = Some(context.shared_complete_event()?);
        }
        Ok(())
    }

    /// For [`Recorder::completed_event`](crate::command::Recorder).
    #[inline(always)]
    pub(super) fn completed_event(&self, is_batched: bool) -> Option<ze::EventHandle> {
        self.completed_event.as_ref().filter(|_| is_batched).map(|it| it.native.handle())
    }

    /// Counts a command. It counts even if it fails, since it may have appended some steps.
    #[inline(always)]
    pub fn note_appended(&mut self, is_batched: bool) {
        self.appended += 1;
        self.pace.commands += usize::from(is_batched);
    }

    /// Submits the batch that a command has just joined, if its time has come. What fails here is left
    /// for a later call to try again, and to report.
    #[inline(always)]
    pub(super) fn flush_if_ripe(&mut self) {
        let goes = match &mut self.submitter {
            _ if self.pace.commands == 0 => false,
            Submitter::Immediate(_) => self.pace.is_ripe(false),
            Submitter::CommandQueue(queue) => {
                let is_alone = self.pace.due.is_none() && {
                    // The timer must not submit beside such memory. So a batch that a backlog holds then
                    // waits for the program's next call.
                    let is_in_burst = !migration::is_in_use() && {
                        let is_in_burst = self.pace.is_in_burst();
                        self.pace.open();
                        is_in_burst
                    };
                    !(is_in_burst || queue.shrink_backlog().unwrap_or(false))
                };
                is_alone || self.pace.is_ripe(queue.has_backlog())
            }
        };
        if goes {
            let _ = self.flush();
        }
    }

    /// When the open batch has to be submitted.
    #[inline]
    pub fn batch_due(&self) -> Option<Instant> {
        self.pace.due
    }

    /// For the timer thread. Returns when to look again, if the batch is still open.
    pub fn flush_if_due(&mut self, now: Instant) -> Option<Instant> {
        if self.pace.due? > now {
            return self.pace.due;
        }
        let has_backlog = match &mut self.submitter {
            Submitter::Immediate(_) => Ok(false),
            Submitter::CommandQueue(queue) => queue.shrink_backlog(),
        };
        let is_held = has_backlog.and_then(|has_backlog| match has_backlog {
            true => Ok(true),
            false => self.flush().map(|()| false),
        });
        // A lost device is reported by the queue's next use.
        is_held.unwrap_or_else(|error| error.is_out_of_memory()).then(|| now + BACKLOG_PAUSE)
    }

    /// Submits the open batch.
    pub fn flush(&mut self) -> Result {
        match (&mut self.submitter, &mut self.batches) {
            (Submitter::CommandQueue(queue), _) => queue.submit()?,
            (Submitter::Immediate(immediate), Some(batches)) if batches.open.is_some() => {
                match self.pace.commands {
                    // The fast path opened it, and then left its command to another stream.
                    0 => batches.discard_open()?,
                    _ => batches.submit(immediate.list()?, &self.markers)?,
                }
            }
            _ => return Ok(()),
        }
        self.pace.note_submitted();
        Ok(())
    }

    /// The commands up to this number are in no open batch.
    #[inline]
    pub(super) fn submitted(&self) -> u64 {
        self.appended - self.pace.commands as u64
    }

    /// Submits the open batch only if the command of this sequence number is in it.
    pub fn flush_through(&mut self, sequence: u64) -> Result {
        if sequence > self.submitted() { self.flush() } else { Ok(()) }
    }
}
