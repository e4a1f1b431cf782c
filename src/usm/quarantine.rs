//! Freed memory that commands may still be using.

use std::collections::VecDeque;
use std::time::Duration;

use super::slabs::Freed;
use crate::error::Result;
use crate::event::{Activity, EventRef, Purpose};

/// So much may gather before a free, and not only an allocation, goes to ask the queues.
const CROWDED_BYTES: usize = 16 << 20;
/// A host that is two crowded lots ahead of the device waits for the first, or else the heap would
/// grow with its lead. It gives up after a while, since the device may be waiting for the host.
const PATIENCE: Duration = Duration::from_millis(20);

#[derive(Default)]
pub struct Quarantine {
    /// The queues have not been asked about these yet.
    recent: Vec<Freed>,
    recent_bytes: usize,
    /// Oldest first.
    sealed: VecDeque<Lot>,
}

struct Lot {
    chunks: Vec<Freed>,
    /// Once these are complete, the chunks are unused.
    marks: Vec<EventRef>,
    /// Spent on the first wait, so that a long kernel holds the host up only once.
    patience: Duration,
}

impl Lot {
    /// A mark that can't be read counts as pending; the queue's next use reports the error.
    fn is_clear(&mut self, may_wait: bool) -> bool {
        let patience = if may_wait { std::mem::take(&mut self.patience) } else { Duration::ZERO };
        while self.marks.pop_if(|mark| mark.wait_for(patience).unwrap_or(false)).is_some() {}
        self.marks.is_empty()
    }
}

impl Quarantine {
    /// Returns whether it is time to ask the queues.
    pub fn admit(&mut self, freed: Freed) -> bool {
        self.recent_bytes += freed.size;
        self.recent.push(freed);
        self.is_crowded()
    }

    pub fn is_worth_asking_about(&self, fewest_chunks: usize) -> bool {
        self.recent.len() >= fewest_chunks || self.is_crowded()
    }

    pub fn is_crowded(&self) -> bool {
        self.recent_bytes >= CROWDED_BYTES
    }

    pub fn into_all(self) -> Vec<Freed> {
        self.sealed.into_iter().flat_map(|lot| lot.chunks).chain(self.recent).collect()
    }

    /// Everything, to be worked on outside the heap's lock.
    pub fn take(&mut self) -> Option<Self> {
        (!(self.recent.is_empty() && self.sealed.is_empty())).then(|| std::mem::take(self))
    }

    /// The same for just the lots that the queues have been asked about.
    pub fn take_sealed(&mut self) -> Option<Self> {
        let take = |sealed| Self { sealed: std::mem::take(sealed), ..Self::default() };
        (!self.sealed.is_empty()).then(|| take(&mut self.sealed))
    }

    pub fn put_back(&mut self, mut older: Self) {
        older.recent.append(&mut self.recent);
        self.recent = older.recent;
        self.recent_bytes += older.recent_bytes;
        older.sealed.append(&mut self.sealed);
        self.sealed = older.sealed;
    }

    /// Moves the oldest lots to `cleared`, as far as their marks are complete.
    pub fn clear_sealed(&mut self, may_wait: bool, cleared: &mut Vec<Freed>) {
        while let Some(lot) = self.sealed.pop_front_if(|lot| lot.is_clear(may_wait)) {
            cleared.extend(lot.chunks);
        }
    }

    /// Asks the queues, and adds what they have finished with to `cleared`.
    pub fn review(&mut self, activity: &Activity, cleared: &mut Vec<Freed>) -> Result {
        let is_crowded = self.is_crowded();
        self.clear_sealed(is_crowded, cleared);
        if self.recent.is_empty() {
            return Ok(());
        }
        match activity.marks(Purpose::Reuse)? {
            (_, false) => {}
            (marks, true) if marks.is_empty() => cleared.extend(std::mem::take(self).into_all()),
            (marks, true) => {
                let patience = if is_crowded { PATIENCE } else { Duration::ZERO };
                let chunks = std::mem::take(&mut self.recent);
                self.recent_bytes = 0;
                self.sealed.push_back(Lot { chunks, marks, patience });
            }
        }
        Ok(())
    }
}
