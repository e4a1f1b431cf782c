//! Turns a command's wait list into the fewest native waits that mean the same.

use smallvec::SmallVec;

use super::lane::Lane;
use super::lanes::Lanes;
use crate::abi::Id;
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

#[derive(Clone, Copy)]
struct Latest<'a> {
    lane: u64,
    place: Place,
    event: Option<&'a Event>,
}

#[inline(never)]
fn keep_latest<'a>(mut waits: &[&'a Event], kept: &mut Waits<'a>) {
    let vacant = Latest { lane: u64::MAX, place: Place::default(), event: None };
    let (mut lanes, mut count) = ([vacant; MOST_LANES], 0);
    // From the end, where the latest tend to be.
    while let [rest @ .., event] = waits {
        let (queue, place) = (event.queue(), event.place());
        if queue != Id::default() && place.is_fixed() && count < MOST_LANES {
            lanes[count] = Latest { lane: place.lane_in(queue), place, event: Some(*event) };
            count += 1;
        } else {
            kept.push(event);
        }
        waits = absorb(rest, &mut lanes);
    }
    kept.extend(lanes[..count].iter().filter_map(|lane| lane.event));
}

/// Takes events from the end as long as their lanes are known, and returns the rest.
#[inline(never)]
fn absorb<'a, 'w>(
    mut waits: &'w [&'a Event],
    lanes: &mut [Latest<'a>; MOST_LANES],
) -> &'w [&'a Event] {
    while let [rest @ .., event] = waits
        && let place = event.place()
        && let lane = place.lane_in(event.queue())
        && let Some(latest) = lanes.iter_mut().find(|latest| latest.lane == lane)
    {
        if place > latest.place {
            (latest.place, latest.event) = (place, Some(*event));
        }
        waits = rest;
    }
    waits
}

impl Lanes {
    #[inline]
    pub(super) fn is_foreign(&self, event: &Event) -> bool {
        event.queue() != self.queue || event.is_captured()
    }

    /// Whether `prepare` has nothing to do about the event.
    #[inline]
    pub(super) fn is_ready_for(&self, event: &Event) -> bool {
        !self.is_foreign(event) || !(event.has_extras() || self.may_not_reach(event))
    }

    /// Among the events of its own context, a queue meets only those that it can wait for.
    #[inline]
    fn may_not_reach(&self, event: &Event) -> bool {
        event.kind.is_reusable || event.context != self.context.id()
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
            if self.may_not_reach(event) && !event.is_visible_to(self.device)? {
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
        // The lane's order already has it.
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
