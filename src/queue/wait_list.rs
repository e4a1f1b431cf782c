//! Turns a command's wait list into the fewest native waits that mean the same.

use smallvec::SmallVec;

use crate::abi::Id;
use crate::base::error::Result;
use crate::device::Device;
use crate::event::{Event, Position};

pub type WaitList<'a> = SmallVec<[&'a Event; 8]>;

/// A wait list is reduced for this many streams. All events of further ones are kept, so that the
/// cost stays linear.
const MOST_STREAMS: usize = 8;

/// A stream runs in order, so of the events that one stream signals only the latest is kept. Each
/// native wait costs the device a semaphore.
#[inline]
pub fn reduce<'a>(waits: &[&'a Event]) -> WaitList<'a> {
    let mut kept = WaitList::new();
    match waits {
        [] => {}
        [only] => kept.push(only),
        _ => keep_latest(waits, &mut kept),
    }
    kept
}

#[derive(Clone, Copy)]
struct Latest<'a> {
    stream: u64,
    position: Position,
    event: Option<&'a Event>,
}

#[inline(never)]
fn keep_latest<'a>(mut waits: &[&'a Event], kept: &mut WaitList<'a>) {
    let vacant = Latest { stream: u64::MAX, position: Position::default(), event: None };
    let (mut streams, mut count) = ([vacant; MOST_STREAMS], 0);
    // From the end, where the latest tend to be.
    while let [rest @ .., event] = waits {
        let (queue, position) = (event.queue(), event.position());
        if queue != Id::default() && position.is_fixed() && count < MOST_STREAMS {
            streams[count] =
                Latest { stream: position.stream_key(queue), position, event: Some(*event) };
            count += 1;
        } else {
            kept.push(event);
        }
        waits = absorb(rest, &mut streams);
    }
    kept.extend(streams[..count].iter().filter_map(|stream| stream.event));
}

/// Takes events from the end as long as their streams are known, and returns the rest.
#[inline(never)]
fn absorb<'a, 'w>(
    mut waits: &'w [&'a Event],
    streams: &mut [Latest<'a>; MOST_STREAMS],
) -> &'w [&'a Event] {
    while let [rest @ .., event] = waits
        && let position = event.position()
        && let stream = position.stream_key(event.queue())
        && let Some(latest) = streams.iter_mut().find(|latest| latest.stream == stream)
    {
        if position > latest.position {
            (latest.position, latest.event) = (position, Some(*event));
        }
        waits = rest;
    }
    waits
}

/// Whether the event is another queue's, or belongs to a graph.
#[inline]
pub fn is_foreign(event: &Event, queue: Id) -> bool {
    event.queue() != queue || event.is_captured()
}

/// A queue can wait for each ordinary event of its own context. Any other may be in the memory of a
/// card that it can't reach.
#[inline]
pub fn may_be_unreachable(event: &Event, context: Id) -> bool {
    event.kind.is_reusable || event.context != context
}

/// Makes the events of other queues fit for `device` to wait for. It submits their batches,
/// which takes their locks. The host waits here for any that the device can't, and removes it.
pub fn prepare_foreign(waits: &mut WaitList, queue: Id, context: Id, device: &Device) -> Result {
    for index in (0..waits.len()).rev() {
        let event = waits[index];
        if is_foreign(event, queue) {
            event.flush()?;
            // A reusable event starts complete, but Intel's driver refuses a device's wait for it
            // until a command has signalled it.
            let is_new = event.kind.is_reusable && event.queue() == Id::default();
            if is_new && event.is_signalled()? {
                waits.swap_remove(index);
            } else if may_be_unreachable(event, context) && !event.is_visible_to(device)? {
                waits.swap_remove(index).wait()?;
            }
        }
    }
    Ok(())
}
