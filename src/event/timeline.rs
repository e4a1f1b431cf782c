//! What a stream's commands may use, and how far the device has come with them.
//!
//! A copy or a fill names its memory. A kernel can follow any pointer, so it may use each allocation
//! that was live when it was enqueued, and no other. An [`Epoch`] tells which those are.
//!
//! A stream logs these uses as it appends. A free reads the logs of the streams that have added
//! something since the last free, and so costs nothing for the others.

use std::sync::atomic::Ordering::{Relaxed, SeqCst};
use std::sync::atomic::{AtomicBool, AtomicU64};
use std::sync::{Arc, OnceLock};

use super::QueueTracker;
use crate::abi::{Address, Id};
use crate::base::lock_order::Mutex;
use crate::device::Device;

/// Orders kernels, whose epochs are odd, against allocations and frees, whose epochs are even.
pub type Epoch = u64;

/// The present epoch. It changes only where kernels and the heap take turns, so a run of either just
/// reads it.
#[derive(Default)]
pub struct EpochCounter(AtomicU64);

impl EpochCounter {
    /// An epoch after those of the kernels so far, and before those of all later ones.
    #[inline]
    pub fn between_kernels(&self) -> Epoch {
        let now = self.0.load(SeqCst);
        if now.is_multiple_of(2) { now } else { self.advance(now) }
    }

    #[cold]
    fn advance(&self, from: Epoch) -> Epoch {
        self.0.fetch_max(from + 1, SeqCst);
        from + 1
    }
}

/// A set of what can follow pointers: the host, which runs host tasks, and each card.
#[derive(Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct Actors(u64);

impl Actors {
    pub const ALL: Self = Self(u64::MAX);
    pub const HOST: Self = Self(1);
    /// The cards that have no bit of their own. They are never taken out of a set.
    const FURTHER_CARDS: Self = Self(1 << 63);

    pub fn card_of(device: &Device) -> Self {
        Self(2 << device.lineage().last().map_or(0, |card| card.id).min(62))
    }

    pub fn with(self, others: Self) -> Self {
        Self(self.0 | others.0)
    }

    pub fn without(self, others: Self) -> Self {
        Self(self.0 & !(others.0 & !Self::FURTHER_CARDS.0))
    }

    pub fn includes(self, actor: Self) -> bool {
        self.0 & actor.0 != 0
    }
}

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Use {
    /// Anything that was live in this epoch, and that this one actor can reach.
    Any(Actors, Epoch),
    /// The object that contains this address.
    Named(Address),
}

/// The part of a stream that the heap can read without the queue's lock.
pub struct Timeline {
    pub id: u64,
    pub queue: OnceLock<Id>,
    /// The commands up to this sequence number are known to be done.
    completed: AtomicU64,
    /// The sequence number of the last kernel.
    last_kernel: AtomicU64,
    /// The heap wants to hear when more commands are known to be done.
    pub is_watched: AtomicBool,
    /// Some command that isn't known to be done waits for a gate.
    pub is_gated: AtomicBool,
    card: Actors,
    log: Mutex<Log>,
}

#[derive(Default)]
struct Log {
    /// Each use, with the sequence number of its last command.
    uses: Vec<(Use, u64)>,
    /// The epoch of the kernels up to `last_kernel`, which later launches may still join.
    open: Option<Epoch>,
    /// Whether the tracker lists the timeline as unread.
    is_listed: bool,
}

impl Timeline {
    #[inline]
    pub fn completed(&self) -> u64 {
        self.completed.load(SeqCst)
    }

    /// Moves the uses that were logged since the last call to `uses`.
    pub fn take_uses(&self, epochs: &EpochCounter, uses: &mut Vec<(Use, u64)>) {
        let log = &mut *self.log.lock();
        // A launch first stores its number and then reads the epoch, and this does the reverse. So
        // either its number is seen here, or it finds the epoch changed and logs itself anew.
        epochs.between_kernels();
        let last_kernel = self.last_kernel.load(SeqCst);
        uses.append(&mut log.uses);
        uses.extend(log.open.take().map(|at| (Use::Any(self.card, at), last_kernel)));
        log.is_listed = false;
    }
}

impl Log {
    #[inline]
    fn add(&mut self, used: Use, sequence: u64, completed: u64) {
        // A loop tends to repeat the two addresses of its last copy.
        if let Some(same) = self.uses.iter_mut().rev().take(2).find(|(it, _)| *it == used) {
            same.1 = sequence;
            return;
        }
        if self.uses.len() == self.uses.capacity() {
            self.compact(completed);
        }
        self.uses.push((used, sequence));
    }

    /// Drops what is done or repeated, so that a program that never frees doesn't pile up uses.
    #[cold]
    fn compact(&mut self, completed: u64) {
        const LEAST_ROOM: usize = 64;
        self.uses.retain(|(_, sequence)| *sequence > completed);
        self.uses.sort_unstable_by(|a, b| b.cmp(a));
        self.uses.dedup_by_key(|(used, _)| *used);
        self.uses.reserve(self.uses.len().max(LEAST_ROOM));
    }
}

/// A stream's own end of its timeline.
pub struct TimelineWriter {
    pub timeline: Arc<Timeline>,
    /// The epoch of the last kernel. It starts as one that never comes.
    epoch: Epoch,
    tracker: Arc<QueueTracker>,
}

impl TimelineWriter {
    pub fn new(tracker: Arc<QueueTracker>, device: &Device) -> Self {
        static NEXT_ID: AtomicU64 = AtomicU64::new(0);
        let (queue, completed, last_kernel, is_watched, is_gated, log) = Default::default();
        let (id, card) = (NEXT_ID.fetch_add(1, Relaxed), Actors::card_of(device));
        let timeline = Arc::new(Timeline {
            id,
            queue,
            completed,
            last_kernel,
            is_watched,
            is_gated,
            card,
            log,
        });
        Self { timeline, epoch: Epoch::MAX, tracker }
    }

    pub fn note_complete(&mut self, sequence: u64) {
        self.timeline.completed.store(sequence, SeqCst);
    }

    /// Records that the command of this sequence number may use all memory that is live now.
    #[inline(always)]
    pub fn note_kernel(&mut self, sequence: u64) {
        let previous = self.timeline.last_kernel.swap(sequence, SeqCst);
        if self.tracker.epochs.0.load(SeqCst) != self.epoch {
            self.begin_epoch(previous);
        }
    }

    #[cold]
    fn begin_epoch(&mut self, previous_kernel: u64) {
        let mut epoch = 0;
        self.write(|log, completed| {
            epoch = self.tracker.epochs.0.fetch_or(1, SeqCst) | 1;
            if let Some(previous) = log.open.replace(epoch) {
                log.add(Use::Any(self.timeline.card, previous), previous_kernel, completed);
            }
        });
        self.epoch = epoch;
    }

    /// Like [`Self::note_kernel`], for a command that runs on the host.
    pub fn note_host_task(&mut self, sequence: u64) {
        self.write(|log, completed| {
            let epoch = self.tracker.epochs.0.fetch_or(1, SeqCst) | 1;
            log.add(Use::Any(Actors::HOST, epoch), sequence, completed);
        });
    }

    /// Records that the command of this sequence number uses the objects at these addresses.
    #[inline]
    pub fn note_named(&mut self, addresses: &[Address], sequence: u64) {
        self.write(|log, completed| {
            addresses.iter().for_each(|address| log.add(Use::Named(*address), sequence, completed))
        });
    }

    #[inline]
    fn write(&self, add: impl FnOnce(&mut Log, u64)) {
        let mut log = self.timeline.log.lock();
        add(&mut log, self.timeline.completed.load(Relaxed));
        if !std::mem::replace(&mut log.is_listed, true) {
            drop(log);
            self.tracker.list_unread(&self.timeline);
        }
    }
}

impl Drop for TimelineWriter {
    fn drop(&mut self) {
        if self.timeline.log.lock().is_listed {
            self.tracker.forget_unread(&self.timeline);
        }
    }
}
