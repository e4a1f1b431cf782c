//! Deferred frees: chunks that the program has freed while commands may still be using them.
//!
//! 1. `urUSMFree` finds a queue of the context busy. A kernel can reach any allocation, so the chunk
//!    is only noted here, which takes no driver call.
//! 2. When enough chunks have gathered, or an allocation finds none free, the heap asks each busy
//!    queue for a marker: an event that is signalled after all that is enqueued there.
//! 3. The chunks are in flight until those markers are complete. Then they are free.
//!
//! Once every queue is found idle, all chunks are free at once.

use std::time::Duration;

use super::suballocator::Freed;
use crate::base::error::Result;
use crate::event::{EventRef, InFlight, MarkerPurpose, QueueTracker};

/// Once so much has gathered, a free asks the queues for markers, and not only an allocation.
const FULL_BYTES: usize = 16 << 20;
/// If `FULL_BYTES` gather again while the last are still in flight, a free waits for the device, or
/// else the heap would grow without bound. It gives up, since the device may be waiting for the host.
const BACK_PRESSURE: Duration = Duration::from_millis(20);

#[derive(Default)]
pub struct DeferredFrees {
    /// No marker covers these yet.
    recent: Vec<Freed>,
    recent_bytes: usize,
    in_flight: InFlight<Vec<Freed>, Markers>,
}

struct Markers {
    pending: Vec<EventRef>,
    /// Used up by the first wait, so that a long kernel holds the host up only once.
    timeout: Duration,
}

impl Markers {
    /// A marker that can't be read counts as pending; the queue's next use reports the error.
    fn are_complete(&mut self, may_wait: bool) -> bool {
        let timeout = if may_wait { std::mem::take(&mut self.timeout) } else { Duration::ZERO };
        while self.pending.pop_if(|marker| marker.wait_for(timeout).unwrap_or(false)).is_some() {}
        self.pending.is_empty()
    }
}

impl DeferredFrees {
    /// Returns whether it is time to ask the queues for markers.
    pub fn add(&mut self, freed: Freed) -> bool {
        self.recent_bytes += freed.size;
        self.recent.push(freed);
        self.is_full()
    }

    pub fn is_worth_markers(&self, fewest_chunks: usize) -> bool {
        self.recent.len() >= fewest_chunks || self.is_full()
    }

    pub fn is_full(&self) -> bool {
        self.recent_bytes >= FULL_BYTES
    }

    pub fn into_all(mut self) -> Vec<Freed> {
        self.in_flight.drain().flat_map(|it| it.resources).chain(self.recent).collect()
    }

    /// Takes everything out, so that the queues can be asked without the heap's lock.
    pub fn take(&mut self) -> Option<Self> {
        (!self.recent.is_empty() || self.in_flight.count() > 0).then(|| std::mem::take(self))
    }

    /// Like [`Self::take`], for just the chunks that have markers.
    pub fn take_in_flight(&mut self) -> Option<Self> {
        let take = |in_flight| Self { in_flight: std::mem::take(in_flight), ..Self::default() };
        (self.in_flight.count() > 0).then(|| take(&mut self.in_flight))
    }

    /// Puts back what was taken out, in front of what other threads have freed meanwhile.
    pub fn put_back(&mut self, older: Self) {
        let mut newer = std::mem::replace(self, older);
        self.recent.append(&mut newer.recent);
        self.recent_bytes += newer.recent_bytes;
        self.in_flight.append(newer.in_flight);
    }

    /// Moves the chunks whose markers are complete to `unused`.
    pub fn collect_unused(&mut self, may_wait: bool, unused: &mut Vec<Freed>) {
        while let Ok(Some(done)) = self.in_flight.pop_if_done(|it| Ok(it.are_complete(may_wait))) {
            unused.extend(done.resources);
        }
    }

    /// Like [`Self::collect_unused`], and then gets markers for the chunks that have none.
    pub fn advance(&mut self, tracker: &QueueTracker, unused: &mut Vec<Freed>) -> Result {
        let is_full = self.is_full();
        self.collect_unused(is_full, unused);
        if self.recent.is_empty() {
            return Ok(());
        }
        match tracker.markers(MarkerPurpose::Reuse)? {
            // Another thread is appending a native command, which no marker covers yet.
            (_, false) => {}
            (pending, true) if pending.is_empty() => unused.extend(std::mem::take(self).into_all()),
            (pending, true) => {
                let timeout = if is_full { BACK_PRESSURE } else { Duration::ZERO };
                self.recent_bytes = 0;
                self.in_flight.push(std::mem::take(&mut self.recent), Markers { pending, timeout });
            }
        }
        Ok(())
    }
}
