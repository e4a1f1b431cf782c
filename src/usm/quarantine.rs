//! Freed memory that commands may still be using.

use std::collections::VecDeque;

use super::Activity;
use super::slabs::Freed;
use crate::error::Result;
use crate::event::EventRef;

/// So much may gather before a free, and not only an allocation, goes to ask the queues.
const CROWDED_BYTES: usize = 16 << 20;

#[derive(Default)]
pub struct Quarantine {
    /// The queues have not been asked about these yet.
    recent: Vec<Freed>,
    recent_bytes: usize,
    /// Oldest first. Each lot is clear once its marks are complete.
    sealed: VecDeque<(Vec<EventRef>, Vec<Freed>)>,
}

impl Quarantine {
    /// Returns whether it is time to ask the queues.
    pub fn admit(&mut self, freed: Freed) -> bool {
        self.recent_bytes += freed.size;
        self.recent.push(freed);
        self.is_crowded()
    }

    pub fn is_crowded(&self) -> bool {
        self.recent_bytes >= CROWDED_BYTES
    }

    pub fn into_all(self) -> Vec<Freed> {
        self.sealed.into_iter().flat_map(|(_, lot)| lot).chain(self.recent).collect()
    }

    /// Everything, to be worked on outside the heap's lock.
    pub fn take(&mut self) -> Option<Self> {
        (!self.is_empty()).then(|| std::mem::take(self))
    }

    pub fn is_empty(&self) -> bool {
        self.recent.is_empty() && self.sealed.is_empty()
    }

    pub fn put_back(&mut self, mut older: Self) {
        older.recent.append(&mut self.recent);
        self.recent = older.recent;
        self.recent_bytes += older.recent_bytes;
        older.sealed.append(&mut self.sealed);
        self.sealed = older.sealed;
    }

    pub fn seal(&mut self, activity: &Activity, least: usize) -> Result {
        if self.recent.len() >= least.max(1)
            && let Some(marks) = activity.try_marks()?
        {
            self.sealed.push_back((marks, std::mem::take(&mut self.recent)));
            self.recent_bytes = 0;
        }
        Ok(())
    }

    pub fn take_cleared(&mut self) -> Vec<Freed> {
        // A mark that can't be read counts as pending; the queue's next use reports the error.
        let is_complete = |mark: &mut EventRef| mark.is_complete().unwrap_or(false);
        let is_clear = |(marks, _): &mut (Vec<EventRef>, _)| {
            while marks.pop_if(is_complete).is_some() {}
            marks.is_empty()
        };
        let mut cleared = Vec::new();
        while let Some((_, lot)) = self.sealed.pop_front_if(is_clear) {
            cleared.extend(lot);
        }
        cleared
    }
}
