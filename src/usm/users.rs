//! Finds the pending commands that may use an object, at a cost that doesn't grow with their number.

use std::cmp::Reverse;
use std::collections::{BTreeMap, BinaryHeap};
use std::ops::Bound::{Excluded, Included};
use std::ops::Range;
use std::sync::Arc;
use std::sync::atomic::Ordering::SeqCst;

use rustc_hash::FxHashMap;

use crate::abi::Address;
use crate::event::{Actors, Epoch, QueueTracker, Timeline, Use};

/// Says which commands may use an object.
#[derive(Clone)]
pub struct Reach {
    /// Those that name one of these addresses.
    pub addresses: Range<Address>,
    /// The kernels and host tasks of these epochs, if they run on one of `actors`.
    pub epochs: Range<Epoch>,
    pub actors: Actors,
}

impl Reach {
    pub fn new(addresses: Range<Address>, epochs: Range<Epoch>) -> Self {
        Self { addresses, epochs, actors: Actors::ALL }
    }

    /// The kernels of these epochs, and no other command.
    pub fn of_kernels(epochs: Range<Epoch>, actors: Actors) -> Self {
        Self { addresses: Address(0)..Address(0), epochs, actors: actors.without(Actors::HOST) }
    }
}

/// A timeline's id, and a command's sequence number there.
pub type User = (u64, u64);

#[derive(Default)]
pub struct Users {
    /// By use and timeline, the sequence number of the last such command. The newest epochs come first,
    /// as a search of a B-tree's node is linear.
    index: BTreeMap<Reverse<(Use, u64)>, u64>,
    /// All that have ever been in the index.
    actors: Actors,
    /// The timelines that have something in the index, or that something waits for.
    timelines: FxHashMap<u64, Watched>,
}

pub struct Watched {
    pub timeline: Arc<Timeline>,
    /// Its entries in the index, oldest first.
    uses: BinaryHeap<Reverse<(u64, Use)>>,
    /// How far the timeline had come when a wait for it last timed out.
    pub stalled_at: Option<u64>,
}

impl Users {
    /// Enters what the streams have logged since the last call.
    pub fn read_logs(&mut self, tracker: &QueueTracker) {
        for timeline in tracker.take_unread() {
            let mut uses = timeline.take_uses(&tracker.epochs);
            uses.retain(|(_, sequence)| *sequence > timeline.completed());
            if uses.is_empty() {
                continue;
            }
            for (used, sequence) in &uses {
                let last = self.index.entry(Reverse((*used, timeline.id))).or_default();
                *last = (*last).max(*sequence);
                if let Use::Any(actor, _) = used {
                    self.actors = self.actors.with(*actor);
                }
            }
            let entries = uses.into_iter().map(|(used, sequence)| Reverse((sequence, used)));
            self.watch(&timeline).uses.extend(entries);
            // The queue hasn't reported what it has learnt just now.
            self.forget_done(timeline.id);
        }
    }

    /// From now on, the timeline's queue reports its progress.
    pub fn watch(&mut self, timeline: &Arc<Timeline>) -> &mut Watched {
        self.timelines.entry(timeline.id).or_insert_with(|| {
            timeline.is_watched.store(true, SeqCst);
            Watched { timeline: timeline.clone(), uses: BinaryHeap::new(), stalled_at: None }
        })
    }

    pub fn get(&mut self, timeline: u64) -> Option<&mut Watched> {
        self.timelines.get_mut(&timeline)
    }

    /// One command that may use the object and isn't known to be done: the latest kernel, if any.
    pub fn find(&mut self, reach: &Reach) -> Option<User> {
        let Reach { addresses, epochs, actors } = reach;
        let (start, end) = (epochs.start, epochs.end.max(epochs.start));
        let between = |start, end| (Excluded(Reverse((end, 0))), Included(Reverse((start, 0))));
        let kernels = |actor| between(Use::Any(actor, start), Use::Any(actor, end));
        let named = between(Use::Named(addresses.start), Use::Named(addresses.end));
        loop {
            let latest =
                self.actors.common(*actors).find_map(|it| self.index.range(kernels(it)).next());
            let (Reverse((_, timeline)), sequence) =
                latest.or_else(|| self.index.range(named).next())?;
            let user = (*timeline, *sequence);
            if user.1 > self.forget_done(user.0) {
                return Some(user);
            }
        }
    }

    /// Removes the uses of a timeline's commands that are done, and returns how far it has come.
    pub fn forget_done(&mut self, timeline: u64) -> u64 {
        let Some(watched) = self.timelines.get_mut(&timeline) else { return u64::MAX };
        let completed = watched.timeline.completed();
        while let Some(Reverse((_, used))) = watched.uses.peek().filter(|it| it.0.0 <= completed) {
            let key = Reverse((*used, timeline));
            if self.index.get(&key).is_some_and(|last| *last <= completed) {
                self.index.remove(&key);
            }
            watched.uses.pop();
        }
        completed
    }

    /// Stops watching a timeline that nothing waits for, unless it still has uses.
    pub fn unwatch(&mut self, timeline: u64) {
        if let Some(watched) = self.timelines.get(&timeline).filter(|it| it.uses.is_empty()) {
            watched.timeline.is_watched.store(false, SeqCst);
            self.timelines.remove(&timeline);
        }
    }
}
