//! Keeps the events of traced commands until the commands have ended, and then reads their device
//! times. Nothing here waits for a command.
//!
//! A collection stops at a queue's first command that hasn't ended, and a call collects from only a
//! few queues. So its cost doesn't grow with what is pending.

use std::collections::{BTreeMap, BTreeSet, VecDeque};
use std::ops::Bound::{Excluded, Unbounded};
use std::sync::Weak;

use slab::Slab;

use crate::abi::{Counted, Handle, Opaque};
use crate::base::lock_order::{Mutex, TABLE};
use crate::base::os;
use crate::device::Device;
use crate::event::{Event, EventRef};
use crate::queue::Queue;
use crate::telemetry::{self, Interval, Work};

/// A program that never waits has its events collected after this many commands of a queue.
const COLLECT_EVERY: usize = 256;
/// The most events that are kept for one queue. Further commands get no device times.
const MAX_PENDING: usize = 65_536;
/// How many queues a wait collects from, each in its turn.
const TURNS: usize = 4;

/// Sorts a context's queues together.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub struct Key {
    context: usize,
    queue: usize,
}

impl Key {
    pub fn of(queue: &Queue) -> Self {
        Self { context: Opaque::of(queue.context()).0, queue: Opaque::of(queue).0 }
    }
}

struct Queues {
    all: BTreeMap<Key, TracedQueue>,
    /// Those with pending commands.
    busy: BTreeSet<Key>,
    last_turn: Key,
    /// A forgotten queue's number is used again, so that short-lived queues share a track.
    numbers: Slab<()>,
}

struct TracedQueue {
    /// Also keeps a later queue from getting the same address.
    queue: Weak<Queue>,
    number: usize,
    device: &'static Device,
    enqueued: usize,
    pending: VecDeque<Pending>,
}

struct Pending {
    event: EventRef,
    work: Work,
    enqueued_at: u64,
}

/// No queue's lock is taken under this one.
static QUEUES: Mutex<Queues, TABLE> = Mutex::new(Queues::NONE);

impl Queues {
    const NONE: Self = Self {
        all: BTreeMap::new(),
        busy: BTreeSet::new(),
        last_turn: Key { context: 0, queue: 0 },
        numbers: Slab::new(),
    };

    /// Forgets a queue once it is released and has nothing pending.
    fn retire_if_idle(&mut self, key: Key) {
        let Some(traced) = self.all.get(&key).filter(|it| it.pending.is_empty()) else { return };
        self.busy.remove(&key);
        if traced.queue.strong_count() == 0 {
            self.numbers.remove(traced.number);
            self.all.remove(&key);
        }
    }

    fn next_turn(&mut self) -> Option<Key> {
        let mut later = self.busy.range((Excluded(self.last_turn), Unbounded));
        self.last_turn = *later.next().or(self.busy.first())?;
        Some(self.last_turn)
    }
}

pub fn track(queue: &Queue, event: EventRef, work: Work, enqueued_at: u64) {
    let (key, mut queues) = (Key::of(queue), QUEUES.lock());
    let Queues { all, busy, numbers, .. } = &mut *queues;
    let traced = all.entry(key).or_insert_with(|| TracedQueue {
        queue: queue.this().clone(),
        number: numbers.insert(()),
        device: queue.device(),
        enqueued: 0,
        pending: VecDeque::new(),
    });
    if traced.pending.is_empty() {
        busy.insert(key);
    }
    match traced.pending.len() < MAX_PENDING {
        true => traced.pending.push_back(Pending { event, work, enqueued_at }),
        false => telemetry::commands_without_times(1),
    }
    traced.enqueued += 1;
    if traced.enqueued.is_multiple_of(COLLECT_EVERY) {
        drop(queues);
        collect_queue(key);
    }
}

/// Records the queue's commands up to the first that hasn't ended. Returns whether that was all.
pub fn collect_queue(key: Key) -> bool {
    // A flush that fails is tried again, or reported by the queue's next use.
    collect(key, |event| event.flush().is_ok())
}

/// For a wait, which may have seen the end of any queue's commands.
pub fn collect_in_turn() {
    let turns = QUEUES.lock().busy.len().min(TURNS);
    for _ in 0..turns {
        let Some(key) = QUEUES.lock().next_turn() else { return };
        collect_queue(key);
    }
}

/// After its release the program may destroy the native context, which the events need. It can't
/// while a command still runs, so this stops at the first.
pub fn collect_context(Opaque(context): Opaque) {
    let keys = Key { context, queue: 0 }..=Key { context, queue: usize::MAX };
    let first_busy = || QUEUES.lock().busy.range(keys.clone()).next().copied();
    while first_busy().is_some_and(collect_queue) {}
}

pub fn collect_all() {
    busy_queues().into_iter().for_each(|key| _ = collect_queue(key));
}

/// Submits no batch, since the exiting thread may hold a queue's lock. The events of commands that
/// still run are leaked.
pub fn collect_at_exit() {
    busy_queues().into_iter().for_each(|key| _ = collect(key, |_| false));
    let left = std::mem::replace(&mut *QUEUES.lock(), Queues::NONE);
    telemetry::commands_without_times(left.all.values().map(|queue| queue.pending.len()).sum());
    std::mem::forget(left);
}

fn busy_queues() -> BTreeSet<Key> {
    QUEUES.lock().busy.clone()
}

/// An event in an open batch may read as complete, so it counts only once `submit` has succeeded.
fn collect(key: Key, submit: impl Fn(&Event) -> bool) -> bool {
    let has_ended = |Pending { event, .. }: &mut Pending| {
        event.is_stale() || !event.may_be_unsubmitted() && event.is_signalled().unwrap_or(true)
    };
    let (mut ended, mut track) = (Vec::new(), None);
    let is_all = loop {
        let mut queues = QUEUES.lock();
        let Some(traced) = queues.all.get_mut(&key) else { break true };
        track = Some((traced.number, traced.device));
        ended.extend(std::iter::from_fn(|| traced.pending.pop_front_if(has_ended)));
        let Some(Pending { event, .. }) = traced.pending.front() else {
            queues.retire_if_idle(key);
            break true;
        };
        let unsubmitted = event.may_be_unsubmitted().then(|| event.share());
        drop(queues);
        if !unsubmitted.is_some_and(|event| submit(&event) && !event.may_be_unsubmitted()) {
            break false;
        }
    };
    if let Some((number, device)) = track.filter(|_| !ended.is_empty()) {
        record(number, device, ended);
    }
    is_all
}

fn record(number: usize, device: &Device, commands: Vec<Pending>) {
    // The host's and the device's clocks drift, so their offset is measured on each collection.
    let offset = device.clock.now().map(|(now, _)| os::host_time().wrapping_sub(now));
    for Pending { event, work, enqueued_at } in commands {
        if event.is_stale() {
            std::mem::forget(event);
            telemetry::commands_without_times(1);
        } else if let (Ok(span), Ok(offset)) = (event.span(), &offset) {
            let start = span.started.wrapping_add(*offset).max(enqueued_at);
            let during = Interval { start, end: start + (span.ended - span.started) };
            telemetry::command(&work, number, device.id, during);
        } else {
            telemetry::commands_without_times(1);
        }
    }
}
