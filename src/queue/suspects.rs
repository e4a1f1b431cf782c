//! The kernels that may have lost a device, for the message of that error.
//!
//! A stream keeps the kernels of its pending commands alive, so it knows them already. The driver
//! doesn't say which device or command failed, and nothing orders the commands of two streams. So
//! each stream of the process gets a list of its own.

use std::any::Any;
use std::collections::BTreeMap;
use std::sync::Weak;
use std::time::{Duration, Instant};

use rustc_hash::FxHashSet;

use super::scheduler::{Scheduler, State};
use crate::abi::Id;
use crate::base::demangle;
use crate::base::lock_order::Mutex;
use crate::program::Kernel;
use crate::usm::Heap;

/// These keep the message within what `urAdapterGetLastError` gives.
const MAX_NAMES: usize = 10;
const NAME_WIDTH: usize = 140;
/// How long to try for the queues' locks. Their holders may be stuck in the driver.
const PATIENCE: Duration = Duration::from_millis(200);

/// One stream's unfinished kernels.
#[derive(Clone)]
struct Suspects {
    device: usize,
    /// The oldest ones.
    names: Vec<String>,
    count: usize,
}

/// Those of the first few queues that were closed with their work unfinished. A queue that the
/// program has released may be closed before any call reports the loss.
static ABANDONED: Mutex<BTreeMap<Id, Vec<Suspects>>> = Mutex::new(BTreeMap::new());

#[cold]
pub(super) fn remember(queue: &Scheduler, state: &State) {
    let suspects = name(queue, unfinished(state));
    let mut abandoned = ABANDONED.lock();
    if !suspects.is_empty() && abandoned.len() < MAX_NAMES {
        abandoned.insert(queue.id, suspects);
    }
}

/// The end of the message. The caller holds no lock of a queue.
pub fn describe() -> String {
    let (deadline, mut by_queue, mut locked) = (Instant::now() + PATIENCE, BTreeMap::new(), 0);
    for queue in Heap::all().iter().flat_map(|heap| heap.tracker.queues()) {
        let Some(queue) = (&*queue as &dyn Any).downcast_ref::<Scheduler>() else { continue };
        let kernels = loop {
            match queue.try_lock() {
                Some(state) => break Some(unfinished(&state)),
                None if Instant::now() > deadline => break None,
                None => std::thread::sleep(Duration::from_millis(1)),
            }
        };
        match kernels {
            Some(kernels) => drop(by_queue.insert(queue.id, name(queue, kernels))),
            None => locked += 1,
        }
    }
    by_queue.extend(ABANDONED.lock().clone());
    let streams: Vec<_> = by_queue.into_values().flatten().collect();
    match (streams.is_empty(), locked) {
        (true, 0) => "no kernel was in flight".into(),
        (true, _) => "the kernels in flight are unknown, as their queues are in use".into(),
        (false, 0) => list(&streams),
        (false, _) => list(&streams) + "; queues that are in use may have more",
    }
}

/// For each stream that has any, its kernels by their oldest launch that may not have ended.
fn unfinished(state: &State) -> Vec<Vec<Weak<Kernel>>> {
    let streams = state.streams.all.iter().map(|stream| {
        let ((runs, completed), mut seen) = (stream.pending_runs(), FxHashSet::default());
        let kernels = runs.flat_map(|run| run.unfinished_kernels(completed));
        kernels.filter(|kernel| seen.insert(kernel.as_ptr())).collect::<Vec<_>>()
    });
    streams.filter(|kernels| !kernels.is_empty()).collect()
}

fn name(queue: &Scheduler, streams: Vec<Vec<Weak<Kernel>>>) -> Vec<Suspects> {
    let name = |kernel: &Weak<Kernel>| {
        let name = kernel.upgrade().as_deref().and_then(Kernel::name_after_launch);
        String::from_utf8_lossy(name.as_deref().unwrap_or(b"?")).into()
    };
    let suspects = |kernels: &Vec<_>| Suspects {
        device: queue.config.device.id,
        names: kernels.iter().take(MAX_NAMES).map(name).collect(),
        count: kernels.len(),
    };
    streams.iter().map(suspects).collect()
}

/// Each stream's oldest kernel may have been running, so the streams take turns at the names.
fn list(streams: &[Suspects]) -> String {
    let have_rank = |rank| (0..streams.len()).filter(move |it| rank < streams[*it].names.len());
    let mut shown = vec![0; streams.len()];
    (0..MAX_NAMES).flat_map(have_rank).take(MAX_NAMES).for_each(|index| shown[index] += 1);

    let is_one_device = streams.iter().all(|it| it.device == streams[0].device);
    let quoted = |name: &String| format!("`{}`", demangle::readable(name, NAME_WIDTH));
    let part = |(stream, shown): (&Suspects, &usize)| {
        let names = Vec::from_iter(stream.names[..*shown].iter().map(quoted)).join(", ");
        if is_one_device { names } else { format!("{names} on device {}", stream.device) }
    };
    let parts = streams.iter().zip(&shown).filter(|(_, shown)| **shown > 0).map(part);
    let text = Vec::from_iter(parts).join("; beside them: ");
    match streams.iter().map(|it| it.count).sum::<usize>().saturating_sub(MAX_NAMES) {
        0 => format!("kernels in flight, oldest first: {text}"),
        more => format!("kernels in flight, oldest first: {text}; and {more} more"),
    }
}
