//! The deferred frees of a native context, each filed under one command that it waits for.
//!
//! This is the bookkeeping of `deferred_free`. It frees nothing, and calls no queue.

use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::thread::ThreadId;

use rustc_hash::FxHashMap;
use smallvec::SmallVec;

use super::suballocator::{Class, Freed, Spare, class_of};
use super::users::{Reach, User, Users};
use super::{Heap, Kind, MemoryId, PoolId, reclaim};
use crate::abi::Id;
use crate::event::{Epoch, EventRef, QueueTracker, Timeline};

/// What is held back from reuse.
pub enum Held {
    Chunk(Arc<Heap>, Freed),
    Slab(Arc<Heap>, Spare),
    /// Anything else, which is freed by being dropped.
    Object(Box<dyn Send>),
}

pub struct Entry {
    pub held: Held,
    pub memory: MemoryId,
    pub bytes: usize,
    pub wait: Wait,
}

pub enum Wait {
    /// For all commands that may use the memory.
    Users(Reach),
    /// For the one command that it is filed under.
    Command,
    /// For the one command of an async free. The same queue can reuse the memory sooner, after the
    /// event, or in any case if it runs in order.
    Async { fit: Fit, event: Option<EventRef> },
}

/// The queue, the class and the size of an async free.
pub type Fit = (Id, Class, usize);

type SlabFit = (usize, Class, usize);

fn slab_fit(heap: &Heap, kind: Kind, size: usize) -> SlabFit {
    (std::ptr::from_ref(heap).addr(), class_of(PoolId::UNPOOLED, kind), size)
}

/// The command that an entry waits for, and a serial number.
type Key = (User, u64);

/// A native command whose callback is running.
#[derive(PartialEq)]
pub struct NativeCommand {
    pub queue: Id,
    pub thread: ThreadId,
}

#[derive(Default)]
pub struct Backlog {
    pub users: Users,
    /// Newest first, as a search of a B-tree's node is linear.
    entries: BTreeMap<Reverse<Key>, Entry>,
    /// The empty slabs among them, by their heap's address, class and size.
    slabs: BTreeSet<(SlabFit, Key)>,
    async_frees: BTreeSet<(Fit, Key)>,
    next_serial: u64,
    /// The bytes of all entries, by the memory that they take.
    pub bytes: FxHashMap<MemoryId, usize>,
    /// The bytes of the entries that aren't async frees.
    pub deferred_bytes: usize,
    /// Each running native command, with the serial number at its start. Its callback may still
    /// append work on what has been freed since, which is therefore not filed yet.
    native_commands: Vec<(NativeCommand, u64)>,
    unfiled: Vec<(u64, Entry)>,
    /// Entries that wait for nothing any more. They are freed once the lock is released.
    pub unused: Vec<Entry>,
    /// Heaps that entries have let go of, to be dropped once the lock is released.
    pub heaps: SmallVec<[Arc<Heap>; 1]>,
}

impl Backlog {
    /// Files a new entry. Returns the command that it waits for, if any.
    pub fn add(&mut self, entry: Entry, tracker: &QueueTracker) -> Option<User> {
        self.users.read_logs(tracker);
        if self.native_commands.is_empty() {
            return self.file(entry);
        }
        self.next_serial += 1;
        self.unfiled.push((self.next_serial, entry));
        None
    }

    /// Files an entry under this command.
    pub fn add_after(&mut self, entry: Entry, (timeline, sequence): (&Arc<Timeline>, u64)) {
        self.users.watch(timeline);
        self.insert(entry, (timeline.id, sequence));
        self.advance(timeline.id);
    }

    fn file(&mut self, entry: Entry) -> Option<User> {
        if let Wait::Users(reach) = &entry.wait
            && let Some(user) = self.users.find(reach)
        {
            self.insert(entry, user);
            return Some(user);
        }
        let Held::Chunk(heap, freed) = entry.held else {
            self.unused.push(entry);
            return None;
        };
        let spare = heap.slabs.lock().recycle(freed);
        spare.into_iter().for_each(|slab| self.add_slab(&heap, slab));
        reclaim::note_progress();
        self.heaps.push(heap);
        None
    }

    /// Files an empty slab. Intel's driver makes all memory resident for a kernel that can follow
    /// pointers, and gives none back before that kernel's end. So the slab waits here, where it is
    /// counted, for the kernels since its allocation, though none of them uses it.
    pub fn add_slab(&mut self, heap: &Arc<Heap>, slab: Spare) {
        let epochs = slab.born..heap.tracker.epochs.between_kernels();
        let (memory, bytes) = (slab.kind.memory(), slab.size);
        let wait = Wait::Users(Reach::of_kernels(epochs, heap.provider.actors(slab.kind)));
        self.file(Entry { held: Held::Slab(heap.clone(), slab), memory, bytes, wait });
    }

    fn insert(&mut self, mut entry: Entry, user: User) {
        self.next_serial += 1;
        let key = (user, self.next_serial);
        *self.bytes.entry(entry.memory).or_default() += entry.bytes;
        match &entry.wait {
            Wait::Users(_) => self.deferred_bytes += entry.bytes,
            Wait::Async { fit, .. } => _ = self.async_frees.insert((*fit, key)),
            Wait::Command => {}
        }
        if let Held::Slab(heap, slab) = &mut entry.held {
            slab.set_leaving(false);
            self.slabs.insert((slab_fit(heap, slab.kind, slab.size), key));
        }
        self.entries.insert(Reverse(key), entry);
    }

    fn remove(&mut self, key: Key) -> Option<Entry> {
        let mut entry = self.entries.remove(&Reverse(key))?;
        if let Held::Slab(heap, slab) = &mut entry.held {
            slab.set_leaving(true);
            self.slabs.remove(&(slab_fit(heap, slab.kind, slab.size), key));
        }
        *self.bytes.entry(entry.memory).or_default() -= entry.bytes;
        match &entry.wait {
            Wait::Users(_) => self.deferred_bytes -= entry.bytes,
            Wait::Async { fit, .. } => _ = self.async_frees.remove(&(*fit, key)),
            Wait::Command => {}
        }
        Some(entry)
    }

    /// Files anew the entries whose command on this timeline is done.
    pub fn advance(&mut self, timeline: u64) {
        let newest = ((timeline, self.users.forget_done(timeline)), u64::MAX);
        let done = Reverse(newest)..=Reverse(((timeline, 0), 0));
        while let Some(key) = self.entries.range(done.clone()).next_back().map(|(key, _)| key.0) {
            self.remove(key).map(|entry| self.file(entry));
        }
        if self.last_awaited(timeline).is_none() {
            self.users.unwatch(timeline);
        }
    }

    /// The last command of the timeline that an entry waits for.
    pub fn last_awaited(&self, timeline: u64) -> Option<User> {
        let older = self.entries.range(Reverse(((timeline, u64::MAX), 0))..).next();
        older.map(|(Reverse((user, _)), _)| *user).filter(|user| user.0 == timeline)
    }

    /// The first timeline from this id on that an entry waits for.
    pub fn next_timeline(&self, from: u64) -> Option<u64> {
        let first = self.entries.range(..=Reverse(((from, 0), 0))).next_back();
        first.map(|(Reverse(((timeline, _), _)), _)| *timeline)
    }

    /// The bytes in these memories that wait for commands with no gate before them.
    pub fn ungated_bytes(&mut self, is_wanted: impl Fn(MemoryId) -> bool) -> usize {
        let mut is_gated =
            |id| self.users.get(id).is_some_and(|it| it.timeline.is_gated.load(Relaxed));
        let wanted = self.entries.iter().filter(|(_, entry)| is_wanted(entry.memory));
        wanted
            .filter(|(Reverse(((id, _), _)), _)| !is_gated(*id))
            .map(|(_, entry)| entry.bytes)
            .sum()
    }

    pub fn has_async_frees(&self) -> bool {
        !self.async_frees.is_empty()
    }

    /// The best fit among the chunks that this queue has freed. Another queue's would make it wait
    /// for that queue.
    pub fn take_async(&mut self, (queue, class, size): Fit, largest: usize) -> Option<Entry> {
        let (first, last) = (((0, 0), 0), ((u64::MAX, 0), 0));
        let fits = ((queue, class, size), first)..((queue, class, largest), last);
        self.remove(self.async_frees.range(fits).next()?.1)
    }

    /// Takes back an empty slab that is waiting to go to the driver.
    pub fn take_slab(
        &mut self,
        heap: &Heap,
        kind: Kind,
        size: usize,
        alignment: usize,
    ) -> Option<Entry> {
        let fit = slab_fit(heap, kind, size);
        let (_, key) = *self.slabs.range((fit, ((0, 0), 0))..).next().filter(|it| it.0 == fit)?;
        let Held::Slab(_, slab) = &self.entries.get(&Reverse(key))?.held else { return None };
        slab.start.0.is_multiple_of(alignment.max(1)).then(|| self.remove(key))?
    }

    pub fn begin_native(&mut self, command: NativeCommand) {
        self.native_commands.push((command, self.next_serial));
    }

    /// The queue of the native command whose callback this thread is in.
    pub fn own_native(&self) -> Option<Id> {
        let mut commands = self.native_commands.iter().rev().map(|(command, _)| command);
        commands.find(|it| it.thread == std::thread::current().id()).map(|it| it.queue)
    }

    /// Files what only this command held back. Its queue has logged it as a kernel, of an epoch
    /// before `now`.
    pub fn end_native(&mut self, command: &NativeCommand, now: Epoch, tracker: &QueueTracker) {
        let index = self.native_commands.iter().rposition(|(it, _)| it == command);
        index.map(|index| self.native_commands.remove(index));
        self.users.read_logs(tracker);
        let oldest = self.native_commands.first().map_or(u64::MAX, |(_, start)| *start);
        let count = self.unfiled.partition_point(|(serial, _)| *serial <= oldest);
        for (_, mut entry) in Vec::from_iter(self.unfiled.drain(..count)) {
            if let Wait::Users(reach) = &mut entry.wait {
                reach.epochs.end = now;
            }
            self.file(entry);
        }
    }

    /// For the adapter's last release, when no command is running any more.
    pub fn take_all(&mut self) -> Vec<Entry> {
        let Self { entries, unfiled, .. } = std::mem::take(self);
        entries.into_values().chain(unfiled.into_iter().map(|(_, entry)| entry)).collect()
    }
}
