//! Finds out which freed memory no command uses any more, and makes it free.

use super::Heap;
use super::async_free::Entry;
use super::deferred_free::DeferredFrees;
use super::suballocator::{Freed, Suballocator};
use crate::abi::{Address, Id};
use crate::base::error::Result;
use crate::event::{EventRef, MarkerPurpose};

/// Markers take driver calls, so the heap grows until it has this many deferred frees, or with many
/// queues this many for each.
const FEWEST_CHUNKS: usize = 256;
const CHUNKS_PER_QUEUE: usize = 16;

impl Heap {
    /// Reclaims as much as is cheap, for an allocation that finds no free chunk.
    pub(super) fn reclaim_if_worthwhile(&self) -> Result {
        let least = FEWEST_CHUNKS.max(self.tracker.unfinished_queues() * CHUNKS_PER_QUEUE);
        let is_worthwhile = self.state.lock().deferred_frees.is_worth_markers(least);
        if is_worthwhile || self.tracker.is_idle() {
            return self.reclaim();
        }
        let in_flight = self.state.lock().deferred_frees.take_in_flight();
        if let Some(mut waiting) = in_flight {
            let mut unused = Vec::new();
            waiting.collect_unused(false, &mut unused);
            self.state.lock().deferred_frees.put_back(waiting);
            self.keep_in_reserve(unused);
        }
        self.reclaim_async_frees()
    }

    /// While other queues are busy, this leaves the deferred frees alone: giving a slab back to the
    /// driver may wait for their kernels.
    pub fn reclaim_after_finish(&self) -> Result {
        if self.tracker.is_idle() { self.reclaim() } else { self.reclaim_async_frees() }
    }

    /// Makes up for frees during a native command, which couldn't ask the queues for markers.
    pub fn reclaim_if_full(&self) -> Result {
        let is_full = self.state.lock().deferred_frees.is_full();
        if is_full { self.reclaim() } else { Ok(()) }
    }

    /// Frees the chunks that are known to be unused, and asks the queues for markers for the rest.
    pub(super) fn reclaim(&self) -> Result {
        self.reclaim_async_frees()?;
        let Some(mut waiting) = self.state.lock().deferred_frees.take() else { return Ok(()) };
        if self.tracker.is_idle() {
            self.keep_in_reserve(waiting.into_all());
            return Ok(());
        }
        let mut unused = Vec::new();
        let outcome = waiting.advance(&self.tracker, &mut unused);
        self.state.lock().deferred_frees.put_back(waiting);
        self.keep_in_reserve(unused);
        outcome
    }

    #[cold]
    pub(super) fn give_back_everything_unused(&self) -> Result {
        self.reclaim()?;
        // Taken before the wait, so that the wait covers all of them.
        let mut state = self.state.lock();
        let waiting = state.deferred_frees.take();
        let frees: Vec<_> = std::iter::from_fn(|| state.async_frees.take_oldest()).collect();
        drop(state);
        let is_empty = waiting.is_none() && frees.is_empty();
        let is_unused = if is_empty { Ok(true) } else { self.tracker.wait_for_users() };
        if matches!(is_unused, Ok(true)) {
            self.recycle(waiting.map(DeferredFrees::into_all).unwrap_or_default());
            self.recycle(frees.into_iter().map(|free| free.freed));
        } else {
            self.state.lock().deferred_frees.put_back(waiting.unwrap_or_default());
            self.put_back(frees);
            is_unused?;
        }
        let idle = self.state.lock().slabs.trim(None, 0);
        self.provider.give_back(idle);
        Ok(())
    }

    fn reclaim_async_frees(&self) -> Result {
        if self.state.lock().async_frees.is_empty() {
            return Ok(());
        }
        let without_event = self.state.lock().async_frees.take_without_event();
        let outcomes =
            without_event.into_iter().map(|(queue, frees)| self.add_marker(queue, frees));
        // Even after a failure, every queue's frees have to go back.
        outcomes.collect::<Vec<_>>().into_iter().collect::<Result>()?;
        while let Some(free) = { self.state.lock().async_frees.take_oldest() } {
            let is_done = |event: &EventRef| Ok(event.is_finished() || event.is_complete()?);
            let outcome = free.event.as_ref().map_or(Ok(false), is_done);
            if !matches!(outcome, Ok(true)) {
                self.put_back([free]);
                return outcome.map(drop);
            }
            self.recycle([free.freed]);
        }
        Ok(())
    }

    /// Gives a queue's async frees one marker to wait for. If the queue is idle, they are free now.
    fn add_marker(&self, queue: Id, mut frees: Vec<Entry>) -> Result {
        let mut markers = Vec::new();
        let is_asked = self
            .tracker
            .find(queue)
            .map_or(Ok(true), |it| it.add_markers(&mut markers, MarkerPurpose::Reuse));
        if matches!(is_asked, Ok(true)) && markers.is_empty() {
            self.recycle(frees.into_iter().map(|free| free.freed));
        } else {
            frees
                .iter_mut()
                .for_each(|free| free.event = markers.last().map(|marker| marker.share()));
            self.put_back(frees);
        }
        is_asked.map(drop)
    }

    fn put_back(&self, frees: impl IntoIterator<Item = Entry>) {
        let async_frees = &mut self.state.lock().async_frees;
        frees.into_iter().for_each(|free| async_frees.put_back(free));
    }

    fn keep_in_reserve(&self, unused: Vec<Freed>) {
        self.release(unused, Suballocator::keep_in_reserve);
    }

    fn recycle(&self, unused: impl IntoIterator<Item = Freed>) {
        self.release(unused, Suballocator::recycle);
    }

    fn release(
        &self,
        unused: impl IntoIterator<Item = Freed>,
        free: impl Fn(&mut Suballocator, Freed) -> Option<Address>,
    ) {
        let mut state = self.state.lock();
        let spare: Vec<_> =
            unused.into_iter().filter_map(|it| free(&mut state.slabs, it)).collect();
        drop(state);
        self.provider.give_back(spare);
    }
}
