//! The end of a lost device's message, which lists the suspects of every queue.

use std::any::Any;
use std::collections::BTreeMap;
use std::time::{Duration, Instant};

use super::scheduler::Scheduler;
use super::suspects::{self, MAX_NAMES, Suspects};
use crate::base::demangle;
use crate::usm::Heap;

/// With `MAX_NAMES`, it keeps the message within what `urAdapterGetLastError` gives.
const NAME_WIDTH: usize = 140;
/// How long to try for the queues' locks. Their holders may be stuck in the driver.
const PATIENCE: Duration = Duration::from_millis(200);

/// The caller holds no lock of a queue.
pub fn describe() -> String {
    let (deadline, mut by_queue, mut locked) = (Instant::now() + PATIENCE, BTreeMap::new(), 0);
    for queue in Heap::all().iter().flat_map(|heap| heap.tracker.queues()) {
        let Some(queue) = (&*queue as &dyn Any).downcast_ref::<Scheduler>() else { continue };
        let kernels = loop {
            match queue.try_lock() {
                Some(state) => break Some(suspects::unfinished(&state.streams)),
                None if Instant::now() > deadline => break None,
                None => std::thread::sleep(Duration::from_millis(1)),
            }
        };
        match kernels {
            Some(kernels) => {
                drop(by_queue.insert(queue.id, suspects::name(queue.config.device, kernels)))
            }
            None => locked += 1,
        }
    }
    by_queue.extend(suspects::abandoned());
    let streams: Vec<_> = by_queue.into_values().flatten().collect();
    match (streams.is_empty(), locked) {
        (true, 0) => "no kernel was in flight".into(),
        (true, _) => "the kernels in flight are unknown, as their queues are in use".into(),
        (false, 0) => list(&streams),
        (false, _) => list(&streams) + "; queues that are in use may have more",
    }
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
