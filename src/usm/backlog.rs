//! The deferred frees of a native context, each filed under the commands that it waits for.
//!
//! This is the bookkeeping of `deferred_free`. It frees nothing, and calls no queue.

use std::collections::BTreeSet;
use std::sync::Arc;
use std::thread::ThreadId;

use rustc_hash::FxHashMap;
use smallvec::SmallVec;

use super::suballocator::{Class, Freed, Spare, class_of};
use super::users::{MOST_IDLE_ROOM, Reach, User, Users, Waiter};
use super::{Heap, Kind, MemoryId, PoolId, reclaim};
use crate::abi::Id;
use crate::event::{Epoch, EventRef, Gate, QueueTracker, Timeline};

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

/// The queue of an async free, and the gate that it waits for if that queue runs out of order.
pub type Order = (Id, Option<Gate>);
/// The order, the class and the size of an async free.
pub type Fit = (Order, Class, usize);

type SlabFit = (usize, Class, usize);

fn slab_fit(heap: &Heap, kind: Kind, size: usize) -> SlabFit {
    (std::ptr::from_ref(heap).addr(), class_of(PoolId::UNPOOLED, kind), size)
}

/// A native command whose callback is running.
#[derive(PartialEq)]
pub struct NativeCommand {
    pub queue: Id,
    pub thread: ThreadId,
}

#[derive(Default)]
pub struct Backlog {
    pub users: Users,
    /// Each with the number of commands that it is filed under.
    entries: FxHashMap<Waiter, (Entry, usize)>,
    /// The empty slabs among them, by their heap's address, class and size.
    slabs: BTreeSet<(SlabFit, Waiter)>,
    async_frees: BTreeSet<(Fit, Waiter)>,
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
    pub fn add_after(
        &mut self,
        entry: Entry,
        (timeline, sequence): (&Arc<Timeline>, u64),
        tracker: &QueueTracker,
    ) {
        // The timeline's earlier commands go in first, which keeps each insertion at the end.
        self.users.read_logs(tracker);
        self.next_serial += 1;
        let command = self.users.command(timeline, sequence);
        self.wait(command, (Epoch::MAX, self.next_serial));
        self.insert(self.next_serial, entry, 1);
        self.users.forget_done(timeline.id);
    }

    /// Files an entry under the latest kernel of each actor, or else under a command that names it.
    fn file(&mut self, entry: Entry) -> Option<User> {
        self.next_serial += 1;
        let (serial, mut count, mut user) = (self.next_serial, 0, None);
        if let Wait::Users(reach) = &entry.wait {
            for chain in 0..self.users.chain_count() {
                if let Some(kernel) = self.users.kernel_in(chain, reach) {
                    user = Some(self.wait(kernel, (reach.epochs.start, serial)));
                    count += 1;
                }
            }
            user = user.or_else(|| self.wait_for_name(reach, serial));
        }
        match user {
            Some(_) => self.insert(serial, entry, count.max(1)),
            None => self.release(entry),
        }
        user
    }

    fn wait(&mut self, command: usize, waiter: (Epoch, Waiter)) -> User {
        self.users.wait(command, waiter, |serial| self.entries.contains_key(&serial))
    }

    fn wait_for_name(&mut self, reach: &Reach, serial: Waiter) -> Option<User> {
        let command = self.users.naming(reach)?;
        Some(self.wait(command, (Epoch::MAX, serial)))
    }

    /// Files anew, or releases, the entries whose commands were found done.
    pub fn settle(&mut self) {
        while let Some(serial) = self.users.woken.pop_front() {
            let Some((entry, count)) = self.entries.get_mut(&serial) else { continue };
            if *count > 1 {
                *count -= 1;
                continue;
            }
            let reach =
                if let Wait::Users(reach) = &entry.wait { Some(reach.clone()) } else { None };
            if reach.and_then(|reach| self.wait_for_name(&reach, serial)).is_none()
                && let Some(entry) = self.remove(serial)
            {
                self.release(entry);
            }
        }
        if self.entries.is_empty() && self.entries.capacity() > MOST_IDLE_ROOM {
            (self.entries, self.users.woken) = Default::default();
        }
    }

    fn release(&mut self, entry: Entry) {
        let Held::Chunk(heap, freed) = entry.held else {
            return self.unused.push(entry);
        };
        let spare = heap.slabs.lock().recycle(freed);
        spare.into_iter().for_each(|slab| self.add_slab(&heap, slab));
        reclaim::note_progress();
        self.heaps.push(heap);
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

    fn insert(&mut self, key: Waiter, mut entry: Entry, commands: usize) {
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
        self.entries.insert(key, (entry, commands));
    }

    fn remove(&mut self, key: Waiter) -> Option<Entry> {
        let (mut entry, _) = self.entries.remove(&key)?;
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

    /// The bytes in these memories that wait for commands with no gate before them.
    pub fn ungated_bytes(&self, is_wanted: impl Fn(MemoryId) -> bool) -> usize {
        let gated = self.users.gated_waiters();
        let ungated = self.entries.iter().filter(|(serial, _)| !gated.contains(serial));
        ungated.filter(|(_, (it, _))| is_wanted(it.memory)).map(|(_, (it, _))| it.bytes).sum()
    }

    pub fn has_async_frees(&self) -> bool {
        !self.async_frees.is_empty()
    }

    /// The best fit among the chunks that were freed in this order. Any other would make the allocation
    /// wait for another queue or gate.
    pub fn take_async(&mut self, (order, class, size): Fit, largest: usize) -> Option<Entry> {
        let fits = ((order, class, size), 0)..((order, class, largest), Waiter::MAX);
        self.remove(self.async_frees.range(fits).next()?.1)
    }

    /// Some gate behind which the queue has freed a chunk that is large enough. It visits them all.
    pub fn gate_of_async(&self, queue: Id, class: Class, size: usize) -> Option<Gate> {
        let mut fits = self.async_frees.iter().map(|(fit, _)| fit);
        fits.find(|fit| (fit.0.0, fit.1) == (queue, class) && fit.2 >= size)?.0.1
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
        let (_, key) = *self.slabs.range((fit, 0)..).next().filter(|it| it.0 == fit)?;
        let Held::Slab(_, slab) = &self.entries.get(&key)?.0.held else { return None };
        slab.start.0.is_multiple_of(alignment.max(1)).then(|| self.remove(key))?
    }

    /// Lets the empty slabs go without waiting for kernels, where the driver can defer their frees.
    pub fn release_slabs(&mut self) {
        let can_defer = |key: &Waiter| matches!(&self.entries[key].0.held, Held::Slab(heap, _) if heap.provider.has_free_policies());
        for key in Vec::from_iter(self.slabs.iter().map(|(_, key)| *key).filter(can_defer)) {
            let entry = self.remove(key);
            self.unused.extend(entry);
        }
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
        entries
            .into_values()
            .map(|(entry, _)| entry)
            .chain(unfiled.into_iter().map(|(_, entry)| entry))
            .collect()
    }
}
