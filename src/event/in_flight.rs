//! Resources that wait for the device to finish with them.

use std::collections::VecDeque;

use super::EventRef;
use crate::base::error::Result;

/// Submissions that finish in the order in which they were added.
///
/// Asking the driver about each command would cost a call each. So the owner gathers what a run of
/// commands uses, and adds it here with one event or fence that the end of the run signals. Only the
/// oldest submission is ever asked about, since no later one can be done before it.
pub struct InFlight<T, End = EventRef>(VecDeque<Submission<T, End>>);

pub struct Submission<T, End> {
    pub resources: T,
    pub end: End,
}

impl<T, End> Default for InFlight<T, End> {
    fn default() -> Self {
        Self(VecDeque::new())
    }
}

impl<T, End> InFlight<T, End> {
    pub fn push(&mut self, resources: T, end: End) {
        self.0.push_back(Submission { resources, end });
    }

    pub fn count(&self) -> usize {
        self.0.len()
    }

    /// Oldest first.
    pub fn resources(&self) -> impl Iterator<Item = &T> {
        self.0.iter().map(|submission| &submission.resources)
    }

    /// The ends of the oldest and the newest submission.
    pub fn ends(&self) -> Option<(&End, &End)> {
        Some((&self.0.front()?.end, &self.0.back()?.end))
    }

    /// Takes the oldest submission, if `is_done` says so of its end.
    pub fn pop_if_done(
        &mut self,
        is_done: impl FnOnce(&mut End) -> Result<bool>,
    ) -> Result<Option<Submission<T, End>>> {
        let is_done = self.0.front_mut().map_or(Ok(false), |oldest| is_done(&mut oldest.end))?;
        Ok(self.0.pop_front_if(|_| is_done))
    }

    /// Takes them all, for when the queue is known to be idle.
    pub fn drain(&mut self) -> impl Iterator<Item = Submission<T, End>> {
        self.0.drain(..)
    }
}
