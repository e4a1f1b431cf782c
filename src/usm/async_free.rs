//! Memory that was freed by a command, which may not have run yet.

use std::collections::{BTreeMap, BTreeSet};

use super::suballocator::{Class, Freed};
use crate::abi::Id;
use crate::event::EventRef;

#[derive(Default)]
pub struct AsyncFrees {
    /// Apart from the others, since it is usually the next to be taken.
    newest: Option<Entry>,
    /// By serial number, so oldest first.
    entries: BTreeMap<u64, Entry>,
    /// The queue, class, size and serial number of each entry.
    index: BTreeSet<(Id, Class, usize, u64)>,
    /// The serial numbers of those without an event.
    without_event: BTreeSet<u64>,
    next_serial: u64,
}

pub struct Entry {
    pub freed: Freed,
    /// Complete no earlier than the free. A queue of one lane leaves it out until someone asks.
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

    /// The best fit among what this queue freed. Another queue's would make it wait for that one.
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

    /// Those without an event, by queue.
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
