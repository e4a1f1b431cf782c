//! Keeps the events of traced commands until the commands have ended, and then reads their device
//! times. Nothing here waits for a command.

use std::collections::{BTreeMap, VecDeque};

use crate::abi::Handle;
use crate::base::lock_order::{Mutex, TABLE};
use crate::base::os;
use crate::device::Device;
use crate::event::EventRef;
use crate::telemetry::{self, Interval, Work};

/// A program that never waits has its events collected after this many commands of a queue.
const COLLECT_EVERY: usize = 256;
/// The most events that are kept for one queue. Further commands get no device times.
const MAX_PENDING: usize = 65_536;

/// A queue's address, which a later queue may get again, and its device's id.
type Key = (usize, usize);

struct TracedQueue {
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
static QUEUES: Mutex<BTreeMap<Key, TracedQueue>, TABLE> = Mutex::new(BTreeMap::new());

pub fn track(key: Key, device: &'static Device, event: EventRef, work: Work, enqueued_at: u64) {
    let mut queues = QUEUES.lock();
    let number = queues.len();
    let new = || TracedQueue { number, device, enqueued: 0, pending: VecDeque::new() };
    let queue = queues.entry(key).or_insert_with(new);
    match queue.pending.len() < MAX_PENDING {
        true => queue.pending.push_back(Pending { event, work, enqueued_at }),
        false => telemetry::commands_without_times(1),
    }
    queue.enqueued += 1;
    if queue.enqueued.is_multiple_of(COLLECT_EVERY) {
        drop(queues);
        collect();
    }
}

pub fn collect() {
    submit_batches();
    record_ended();
}

/// Records each queue's commands, up to the first that hasn't ended.
fn record_ended() {
    let has_ended = |Pending { event, .. }: &&Pending| {
        event.is_stale() || !event.may_be_unsubmitted() && event.is_signalled().unwrap_or(true)
    };
    let take_ended = |queue: &mut TracedQueue| {
        let count = queue.pending.iter().take_while(has_ended).count();
        (count > 0).then(|| (queue.number, queue.device, queue.pending.drain(..count).collect()))
    };
    let ended: Vec<_> = QUEUES.lock().values_mut().filter_map(take_ended).collect();
    ended.into_iter().for_each(|(number, device, commands)| record(number, device, commands));
}

fn submit_batches() {
    let queues = QUEUES.lock();
    let events = queues.values().flat_map(|queue| &queue.pending).map(|pending| &pending.event);
    let unsubmitted = events.filter(|event| !event.is_stale() && event.may_be_unsubmitted());
    let unsubmitted: Vec<_> = unsubmitted.map(|event| event.share()).collect();
    drop(queues);
    // A flush that fails is tried again, or reported by the queue's next use.
    unsubmitted.iter().for_each(|event| drop(event.flush()));
}

/// Unlike [`collect`], submits no batch, since the exiting thread may hold a queue's lock. The
/// events of commands that still run are leaked.
pub fn collect_at_exit() {
    record_ended();
    let left = std::mem::take(&mut *QUEUES.lock());
    telemetry::commands_without_times(left.values().map(|queue| queue.pending.len()).sum());
    std::mem::forget(left);
}

fn record(number: usize, device: &Device, commands: Vec<Pending>) {
    let gpu = format!("device {}", device.id);
    // The host's and the device's clocks drift, so their offset is measured on each collection.
    let offset = device.clock.now().map(|(now, _)| os::host_time().wrapping_sub(now));
    for Pending { event, work, enqueued_at } in commands {
        if event.is_stale() {
            std::mem::forget(event);
            telemetry::commands_without_times(1);
        } else if let (Ok(span), Ok(offset)) = (event.span(), &offset) {
            let start = span.started.wrapping_add(*offset).max(enqueued_at);
            let during = Interval { start, end: start + (span.ended - span.started) };
            telemetry::command(&work, number, &gpu, during);
        } else {
            telemetry::commands_without_times(1);
        }
    }
}
