//! Async frees: chunks that `urEnqueueUSMFreeExp` has freed, by a command that may not have run
//! yet.
//!
//! 1. The free is noted here with its queue. A queue of one stream appends nothing for it.
//! 2. An async allocation on the same queue takes a chunk that fits at once, since it comes after
//!    the free in the queue's order.
//! 3. When the heap wants the remaining chunks, it asks their queues for markers. A chunk is free
//!    for anyone once its event is complete.

use std::collections::{BTreeMap, BTreeSet};

use super::suballocator::{Class, Freed};
use crate::abi::Id;
use crate::event::EventRef;

#[derive(Default)]
pub struct AsyncFrees {
    /// Kept out of the maps, since it is usually the next to be taken.
    newest: Option<Entry>,
    /// By serial number, so oldest first.
    entries: BTreeMap<u64, Entry>,
    /// The queue, class, size and serial number of each entry.
    index: BTreeSet<(Id, Class, usize, u64)>,
    /// The serial numbers of the entries that have no event yet.
    without_event: BTreeSet<u64>,
    next_serial: u64,
}

pub struct Entry {
    pub freed: Freed,
    /// Complete no earlier than the free. A queue of one stream leaves it out until the heap asks.
    pub event: Option<EventRef>,
    key: (Id, Class, usize, u64),
}

impl AsyncFrees {
    pub fn add(&mut self, freed: Freed, class: Class, queue: Id, event: Option<EventRef>) {
        self.next_serial += 1;
        let key = (queue, class, freed.size, self.next_serial);
        if let Some(older) = self.newest.replace(Entry { freed, event, key }) {
            self.put_back(older);
        }
    }

    pub fn is_empty(&self) -> bool {
        self.newest.is_none() && self.entries.is_empty()
    }

    pub fn put_back(&mut self, entry: Entry) {
        self.index.insert(entry.key);
        self.without_event.extend(entry.event.is_none().then_some(entry.key.3));
        self.entries.insert(entry.key.3, entry);
    }

    /// The best fit among the chunks that this queue freed. Another queue's would make it wait for
    /// that queue.
    pub fn take_fit(&mut self, queue: Id, class: Class, size: usize) -> Option<Entry> {
        const SMALLEST_CHUNK: usize = 512;
        let largest = size.saturating_mul(2).max(SMALLEST_CHUNK);
        let fits = (queue, class, size, 0)..=(queue, class, largest, u64::MAX);
        let listed = self.index.range(fits.clone()).next().copied();
        let is_best = |newest: &mut Entry| {
            fits.contains(&newest.key) && listed.is_none_or(|listed| newest.key < listed)
        };
        self.newest.take_if(is_best).or_else(|| self.take(listed?.3))
    }

    pub fn take_oldest(&mut self) -> Option<Entry> {
        match self.entries.keys().next() {
            Some(serial) => self.take(*serial),
            None => self.newest.take(),
        }
    }

    /// Takes the entries that have no event yet, by queue.
    pub fn take_without_event(&mut self) -> BTreeMap<Id, Vec<Entry>> {
        if let Some(newest) = self.newest.take_if(|newest| newest.event.is_none()) {
            self.put_back(newest);
        }
        let mut by_queue = BTreeMap::<_, Vec<_>>::new();
        while let Some(entry) = self.without_event.pop_first().and_then(|serial| self.take(serial))
        {
            by_queue.entry(entry.key.0).or_default().push(entry);
        }
        by_queue
    }

    fn take(&mut self, serial: u64) -> Option<Entry> {
        self.without_event.remove(&serial);
        self.entries.remove(&serial).inspect(|entry| _ = self.index.remove(&entry.key))
    }
}
