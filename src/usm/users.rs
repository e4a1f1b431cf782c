//! The pending commands that may use memory, and the frees that wait for each.
//!
//! No operation's cost grows with their number. A command that names its memory is found by the
//! address. The kernels of each actor form a chain in the order of their epochs, and a free waits for
//! the latest of its own epochs. When that one is done, its waiters pass to the one before, all at once.

use std::collections::{BinaryHeap, VecDeque};
use std::ops::Range;
use std::sync::Arc;
use std::sync::atomic::Ordering::{Relaxed, SeqCst};

use indexmap::IndexSet;
use rustc_hash::{FxBuildHasher, FxHashMap, FxHashSet};
use slab::Slab;
use smallvec::{SmallVec, smallvec};

use super::named::Named;
use crate::abi::Address;
use crate::event::{Actors, Epoch, QueueTracker, Timeline, Use};

/// Once nothing is pending, a table with room for more than this gives its memory back.
pub const MOST_IDLE_ROOM: usize = 4096;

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

/// The serial number of a deferred free.
pub type Waiter = u64;

/// A command that isn't known to be done. It stands for the earlier ones with the same use too.
struct Pending {
    user: User,
    /// `None` if it is only waited for.
    used: Option<Use>,
    /// A kernel's neighbours in its chain.
    earlier: Option<usize>,
    later: Option<usize>,
    /// Each with the first epoch that it waits for, and the greatest of those on top.
    waiters: BinaryHeap<(Epoch, Waiter)>,
}

impl Pending {
    fn epoch(&self) -> Epoch {
        if let Some(Use::Any(_, epoch)) = self.used { epoch } else { 0 }
    }
}

#[derive(Default)]
pub struct Users {
    pending: Slab<Pending>,
    /// The latest kernel of each actor that has had one.
    chains: SmallVec<[(Actors, Option<usize>); 2]>,
    named: Named,
    /// The timelines that have pending commands.
    timelines: FxHashMap<u64, Watched>,
    /// Those of them that something waits for.
    awaited: IndexSet<u64, FxBuildHasher>,
    /// The waiters whose command is done.
    pub woken: VecDeque<Waiter>,
    /// For `read_logs`, which thus allocates nothing.
    uses: Vec<(Use, u64)>,
    kernels: Vec<(Epoch, Actors, usize)>,
}

pub struct Watched {
    pub timeline: Arc<Timeline>,
    /// Its pending commands with their sequence numbers, oldest first.
    commands: VecDeque<(u64, usize)>,
    /// The sequence number of the last of them that something waits for.
    awaited: Option<u64>,
    /// How far the timeline had come when a wait for it last timed out.
    pub stalled_at: Option<u64>,
}

impl Users {
    /// Enters what the streams have logged since the last call.
    pub fn read_logs(&mut self, tracker: &QueueTracker) {
        let timelines = tracker.take_unread();
        let (mut uses, mut kernels) =
            (std::mem::take(&mut self.uses), std::mem::take(&mut self.kernels));
        for timeline in &timelines {
            timeline.take_uses(&tracker.epochs, &mut uses);
            uses.sort_unstable_by_key(|(_, sequence)| *sequence);
            for (used, sequence) in uses.drain(..).filter(|it| it.1 > timeline.completed()) {
                let key = self.add(timeline, sequence, Some(used));
                match used {
                    Use::Any(actor, epoch) => kernels.push((epoch, actor, key)),
                    Use::Named(address) => self.named.insert((address, timeline.id), key),
                }
            }
        }
        kernels.sort_unstable();
        kernels.drain(..).for_each(|(epoch, actor, key)| self.link(key, actor, epoch));
        (self.uses, self.kernels) = (uses, kernels);
        // A queue hasn't reported what it has learnt just now.
        timelines.iter().for_each(|timeline| self.forget_done(timeline.id));
    }

    /// From now on, the timeline's queue reports its progress.
    fn add(&mut self, timeline: &Arc<Timeline>, sequence: u64, used: Option<Use>) -> usize {
        let watched = self.timelines.entry(timeline.id).or_insert_with(|| {
            timeline.is_watched.store(true, SeqCst);
            let (commands, awaited, stalled_at) = Default::default();
            Watched { timeline: timeline.clone(), commands, awaited, stalled_at }
        });
        let (user, waiters) = ((timeline.id, sequence), BinaryHeap::new());
        let key = self.pending.insert(Pending { user, used, earlier: None, later: None, waiters });
        let commands = &mut watched.commands;
        match commands.back().is_some_and(|last| last.0 > sequence) {
            true => {
                commands.insert(commands.partition_point(|it| it.0 <= sequence), (sequence, key))
            }
            false => commands.push_back((sequence, key)),
        }
        key
    }

    /// Puts a kernel into its chain. That is at the end, unless threads have raced.
    fn link(&mut self, key: usize, actor: Actors, epoch: Epoch) {
        let (mut earlier, mut later) = (*self.latest_of(actor), None);
        while let Some(other) = earlier.filter(|other| self.pending[*other].epoch() > epoch) {
            (earlier, later) = (self.pending[other].earlier, Some(other));
        }
        self.join(actor, earlier, Some(key));
        self.join(actor, Some(key), later);
    }

    fn join(&mut self, actor: Actors, earlier: Option<usize>, later: Option<usize>) {
        earlier.inspect(|key| self.pending[*key].later = later);
        match later {
            Some(key) => self.pending[key].earlier = earlier,
            None => *self.latest_of(actor) = earlier,
        }
    }

    fn latest_of(&mut self, actor: Actors) -> &mut Option<usize> {
        let index = self.chains.iter().position(|chain| chain.0 == actor).unwrap_or_else(|| {
            self.chains.push((actor, None));
            self.chains.len() - 1
        });
        &mut self.chains[index].1
    }

    pub fn get(&mut self, timeline: u64) -> Option<&mut Watched> {
        self.timelines.get_mut(&timeline)
    }

    // Finding an object's users. A command is given by its key, which holds until the next search.

    /// Repeats a search until it gives no command whose timeline shows it to be done.
    fn first_undone(&mut self, search: impl Fn(&Self) -> Option<usize>) -> Option<usize> {
        loop {
            let key = search(self)?;
            if !self.is_done(key) {
                return Some(key);
            }
            self.forget_done(self.pending[key].user.0);
        }
    }

    fn is_done(&self, key: usize) -> bool {
        let (timeline, sequence) = self.pending[key].user;
        self.timelines[&timeline].timeline.completed() >= sequence
    }

    pub fn chain_count(&self) -> usize {
        self.chains.len()
    }

    /// The latest kernel of a chain that may use the object.
    pub fn kernel_in(&mut self, chain: usize, reach: &Reach) -> Option<usize> {
        if reach.epochs.is_empty() || !reach.actors.includes(self.chains[chain].0) {
            return None;
        }
        self.first_undone(|Self { chains, pending, .. }| {
            let mut kernels = std::iter::successors(chains[chain].1, |key| pending[*key].earlier);
            let latest = kernels.find(|key| pending[*key].epoch() < reach.epochs.end);
            latest.filter(|key| pending[*key].epoch() >= reach.epochs.start)
        })
    }

    /// A command that names the object.
    pub fn naming(&mut self, reach: &Reach) -> Option<usize> {
        self.first_undone(|this| this.named.any_within(&reach.addresses))
    }

    /// The command of this sequence number, which may be done already.
    pub fn command(&mut self, timeline: &Arc<Timeline>, sequence: u64) -> usize {
        let last = self.timelines.get(&timeline.id).and_then(|it| it.commands.back());
        match last.filter(|last| last.0 == sequence) {
            Some((_, key)) => *key,
            None => self.add(timeline, sequence, None),
        }
    }

    /// One command that may use the object and isn't known to be done: a kernel, if there is one.
    pub fn find(&mut self, reach: &Reach) -> Option<User> {
        let kernel = (0..self.chains.len()).find_map(|chain| self.kernel_in(chain, reach));
        kernel.or_else(|| self.naming(reach)).map(|key| self.pending[key].user)
    }

    // Waiting for them.

    /// Wakes `waiter` once the command is done, and the kernels of its chain back to epoch `since`.
    /// Waiters may leave without notice, so `is_live` is asked before the command's table grows.
    pub fn wait(
        &mut self,
        key: usize,
        (since, waiter): (Epoch, Waiter),
        is_live: impl Fn(Waiter) -> bool,
    ) -> User {
        let waiters = &mut self.pending[key].waiters;
        if waiters.len() == waiters.capacity() {
            waiters.retain(|(_, waiter)| is_live(*waiter));
            waiters.reserve_exact(waiters.len() + 1);
        }
        waiters.push((since, waiter));
        self.note_awaited(key)
    }

    fn note_awaited(&mut self, key: usize) -> User {
        let (timeline, sequence) = self.pending[key].user;
        if let Some(watched) = self.timelines.get_mut(&timeline) {
            if watched.awaited.is_none() {
                self.awaited.insert(timeline);
            }
            watched.awaited = watched.awaited.max(Some(sequence));
        }
        (timeline, sequence)
    }

    /// The timelines that something waits for.
    pub fn awaited(&self) -> &IndexSet<u64, FxBuildHasher> {
        &self.awaited
    }

    pub fn last_awaited(&self, timeline: u64) -> Option<User> {
        Some((timeline, self.timelines.get(&timeline)?.awaited?))
    }

    /// The waiters of the commands that may be behind a gate. It visits all of those commands.
    pub fn gated_waiters(&self) -> FxHashSet<Waiter> {
        let gated = self.timelines.values().filter(|it| it.timeline.is_gated.load(Relaxed));
        let commands = gated.flat_map(|it| &it.commands);
        commands.flat_map(|(_, key)| &self.pending[*key].waiters).map(|it| it.1).collect()
    }

    /// Removes a timeline's commands that are done, and wakes their waiters.
    pub fn forget_done(&mut self, timeline: u64) {
        let mut timelines: SmallVec<[u64; 2]> = smallvec![timeline];
        while let Some(timeline) = timelines.pop() {
            while let Some(key) = self.pop_done(timeline) {
                // The queue of the waiters' next kernel may not have reported its end yet.
                let next = self.remove(key).filter(|next| self.is_done(*next));
                timelines.extend(next.map(|next| self.pending[next].user.0));
            }
        }
    }

    fn pop_done(&mut self, timeline: u64) -> Option<usize> {
        let watched = self.timelines.get_mut(&timeline)?;
        let completed = watched.timeline.completed();
        if let Some((_, key)) = watched.commands.pop_front_if(|it| it.0 <= completed) {
            return Some(key);
        }
        let is_empty = watched.commands.is_empty();
        if watched.awaited.take_if(|last| is_empty || *last <= completed).is_some() {
            self.awaited.swap_remove(&timeline);
        }
        if is_empty {
            watched.timeline.is_watched.store(false, SeqCst);
            self.timelines.remove(&timeline);
            if self.pending.is_empty() && self.pending.capacity() > MOST_IDLE_ROOM {
                (self.pending, self.uses, self.kernels) = Default::default();
            }
        }
        None
    }

    /// Returns the kernel that has taken over some of the waiters, if any has.
    fn remove(&mut self, key: usize) -> Option<usize> {
        let Pending { user, used, earlier, later, mut waiters } = self.pending.remove(key);
        match used {
            Some(Use::Any(actor, _)) => self.join(actor, earlier, later),
            Some(Use::Named(address)) => self.named.remove((address, user.0), key),
            None => {}
        }
        let Some(earlier) = earlier else {
            self.woken.extend(waiters.into_iter().map(|(_, waiter)| waiter));
            return None;
        };
        let next = &mut self.pending[earlier];
        while waiters.peek().is_some_and(|(since, _)| *since > next.epoch()) {
            self.woken.extend(waiters.pop().map(|(_, waiter)| waiter));
        }
        if waiters.is_empty() {
            return None;
        }
        next.waiters.append(&mut waiters);
        self.note_awaited(earlier);
        Some(earlier)
    }
}
