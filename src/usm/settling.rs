//! Finds out which freed memory no command uses any more, and makes it free.

use super::Heap;
use super::deferred::Entry;
use super::quarantine::Quarantine;
use super::slabs::{Freed, Slabs};
use crate::abi::{Address, Id};
use crate::error::Result;
use crate::event::{EventRef, Purpose};

/// Asking the queues takes driver calls, so the heap rather grows until it has this many chunks to
/// ask about, or with many queues so many for each.
const FEWEST_CHUNKS: usize = 256;
const CHUNKS_PER_QUEUE: usize = 16;

impl Heap {
    /// For an allocation that finds no free chunk.
    pub(super) fn settle_if_worthwhile(&self) -> Result {
        let least = FEWEST_CHUNKS.max(self.activity.unfinished_queues() * CHUNKS_PER_QUEUE);
        let is_worthwhile = self.state.lock().quarantine.is_worth_asking_about(least);
        if is_worthwhile || self.activity.is_idle() {
            return self.settle();
        }
        let sealed = self.state.lock().quarantine.take_sealed();
        if let Some(mut waiting) = sealed {
            let mut cleared = Vec::new();
            waiting.clear_sealed(false, &mut cleared);
            self.state.lock().quarantine.put_back(waiting);
            self.restock(cleared);
        }
        self.settle_deferred()
    }

    /// For a finish. Beside busy queues it leaves the quarantine alone: giving a slab back may
    /// wait for their kernels.
    pub fn settle_quietly(&self) -> Result {
        if self.activity.is_idle() { self.settle() } else { self.settle_deferred() }
    }

    /// Makes up for frees that couldn't ask the queues.
    pub fn settle_if_crowded(&self) -> Result {
        let is_crowded = self.state.lock().quarantine.is_crowded();
        if is_crowded { self.settle() } else { Ok(()) }
    }

    /// Releases from quarantine what is known to be unused, and asks the queues about the rest.
    pub(super) fn settle(&self) -> Result {
        self.settle_deferred()?;
        let Some(mut waiting) = self.state.lock().quarantine.take() else { return Ok(()) };
        if self.activity.is_idle() {
            self.restock(waiting.into_all());
            return Ok(());
        }
        let mut cleared = Vec::new();
        let outcome = waiting.review(&self.activity, &mut cleared);
        self.state.lock().quarantine.put_back(waiting);
        self.restock(cleared);
        outcome
    }

    #[cold]
    pub(super) fn give_back_everything_unused(&self) -> Result {
        self.settle()?;
        // Taken first, so that the wait covers all of it.
        let mut state = self.state.lock();
        let waiting = state.quarantine.take();
        let frees: Vec<_> = std::iter::from_fn(|| state.deferred.take_oldest()).collect();
        drop(state);
        let is_empty = waiting.is_none() && frees.is_empty();
        let is_unused = if is_empty { Ok(true) } else { self.activity.wait_for_users() };
        if matches!(is_unused, Ok(true)) {
            self.recycle(waiting.map(Quarantine::into_all).unwrap_or_default());
            self.recycle(frees.into_iter().map(|free| free.freed));
        } else {
            self.state.lock().quarantine.put_back(waiting.unwrap_or_default());
            self.put_back(frees);
            is_unused?;
        }
        let idle = self.state.lock().slabs.trim(None, 0);
        self.source.give_back(idle);
        Ok(())
    }

    fn settle_deferred(&self) -> Result {
        if self.state.lock().deferred.is_empty() {
            return Ok(());
        }
        let unmarked = self.state.lock().deferred.take_unmarked();
        let marked = unmarked.into_iter().map(|(queue, frees)| self.mark(queue, frees));
        // Even after a failure, every queue's frees have to go back.
        marked.collect::<Vec<_>>().into_iter().collect::<Result>()?;
        while let Some(free) = { self.state.lock().deferred.take_oldest() } {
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

    /// Gives a queue's frees one event at its end, unless it has run dry.
    fn mark(&self, queue: Id, mut frees: Vec<Entry>) -> Result {
        let mut marks = Vec::new();
        let is_asked = self
            .activity
            .timeline(queue)
            .map_or(Ok(true), |it| it.mark(&mut marks, Purpose::Reuse));
        if matches!(is_asked, Ok(true)) && marks.is_empty() {
            self.recycle(frees.into_iter().map(|free| free.freed));
        } else {
            frees.iter_mut().for_each(|free| free.event = marks.last().map(|mark| mark.share()));
            self.put_back(frees);
        }
        is_asked.map(drop)
    }

    fn put_back(&self, frees: impl IntoIterator<Item = Entry>) {
        let deferred = &mut self.state.lock().deferred;
        frees.into_iter().for_each(|free| deferred.put_back(free));
    }

    fn restock(&self, unused: Vec<Freed>) {
        self.release(unused, Slabs::restock);
    }

    fn recycle(&self, unused: impl IntoIterator<Item = Freed>) {
        self.release(unused, Slabs::recycle);
    }

    fn release(
        &self,
        unused: impl IntoIterator<Item = Freed>,
        free: impl Fn(&mut Slabs, Freed) -> Option<Address>,
    ) {
        let mut state = self.state.lock();
        let spare: Vec<_> =
            unused.into_iter().filter_map(|it| free(&mut state.slabs, it)).collect();
        drop(state);
        self.source.give_back(spare);
    }
}
