//! Turns a command's wait list into the fewest native waits that mean the same.

use smallvec::SmallVec;

use super::lane::Lane;
use super::lanes::Lanes;
use crate::abi::Opaque;
use crate::error::Result;
use crate::event::{Event, Place};

pub type Waits<'a> = SmallVec<[&'a Event; 8]>;

/// The events of further lanes are all kept, which keeps the cost linear.
const MOST_LANES: usize = 8;

/// A lane runs in order, so of the events that one lane signals only the latest is kept. Each
/// native wait costs the device a semaphore.
#[inline]
pub fn essential<'a>(waits: &[&'a Event]) -> Waits<'a> {
    let mut kept = Waits::new();
    match waits {
        [] => {}
        [only] => kept.push(only),
        _ => keep_latest(waits, &mut kept),
    }
    kept
}

#[inline(never)]
fn keep_latest<'a>(mut waits: &[&'a Event], kept: &mut Waits<'a>) {
    let (mut lanes, mut count) = ([(Opaque::default(), Place::default(), None); MOST_LANES], 0);
    while let [first, rest @ ..] = waits {
        let (queue, place) = (first.queue(), first.place());
        let is_its_lane = |of: Opaque, other: Place| of == queue && other.is_beside(place);
        let known = lanes[..count].iter().position(|lane| is_its_lane(lane.0, lane.1));
        let is_ordered = || queue != Opaque::default() && place.is_fixed() && count < MOST_LANES;
        let Some(index) = known.or_else(|| is_ordered().then_some(count)) else {
            kept.push(first);
            waits = rest;
            continue;
        };
        count = count.max(index + 1);
        let (_, mut latest_place, mut latest) = lanes[index];
        // Neighbours are often of one lane, and need no search.
        while let [next, rest @ ..] = waits
            && let place = next.place()
            && is_its_lane(next.queue(), place)
        {
            if place >= latest_place {
                (latest_place, latest) = (place, Some(*next));
            }
            waits = rest;
        }
        lanes[index] = (queue, latest_place, latest);
    }
    kept.extend(lanes[..count].iter().filter_map(|lane| lane.2));
}

impl Lanes {
    #[inline]
    pub(super) fn is_foreign(&self, event: &Event) -> bool {
        event.queue() != self.queue || event.is_captured()
    }

    /// Submits other queues' batches, which takes their locks. What the device can't wait for, the
    /// host does here, and it leaves the list.
    #[inline]
    pub(super) fn prepare(&self, waits: &mut Waits) -> Result {
        if waits.iter().any(|wait| self.is_foreign(wait)) {
            self.prepare_foreign(waits)
        } else {
            Ok(())
        }
    }

    fn prepare_foreign(&self, waits: &mut Waits) -> Result {
        for index in (0..waits.len()).rev() {
            let event = waits[index];
            if !self.is_foreign(event) {
                continue;
            }
            event.flush()?;
            // Among the events of its own context, a queue meets only those that it can wait for.
            let may_be_out_of_reach =
                event.kind.is_reusable || event.context != Opaque::of(&*self.context);
            if may_be_out_of_reach && !event.is_visible_to(self.device)? {
                waits.swap_remove(index).wait()?;
            }
        }
        Ok(())
    }

    /// `None` unless this queue signals the event.
    #[inline]
    pub(super) fn place_of(&self, event: &Event) -> Option<Place> {
        (event.queue() == self.queue && !event.is_shared()).then(|| event.place())
    }

    #[inline]
    pub(super) fn add_wait(
        &self,
        event: &Event,
        index: usize,
        lane: &mut Lane,
        to: &mut Vec<usize>,
    ) {
        // A lane's order already has it. So has a released queue's, whose address we may have got.
        if self.place_of(event).is_some_and(|place| place.lane() == index) {
            return;
        }
        // Another queue's event keeps alive the counter that we poll, should that queue go first.
        if event.kind.must_outlive_commands() || event.queue() != self.queue {
            lane.held.event(event);
        }
        to.push(event.native.raw() as usize);
    }
}
