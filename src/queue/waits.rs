//! Turns a command's wait list into the fewest native waits that mean the same.

use smallvec::SmallVec;

use super::lane::Lane;
use super::lanes::Lanes;
use crate::abi::Opaque;
use crate::error::Result;
use crate::event::{Event, Place};

pub type Waits<'a> = SmallVec<[&'a Event; 8]>;

/// How many of the kept events a further one is compared with, which keeps the cost linear.
const LOOK_BACK: usize = 8;

/// A lane runs in order, so of the events that one lane signals only the latest is kept. Each
/// native wait costs the device a semaphore.
#[inline]
pub fn essential<'a>(mut waits: &[&'a Event]) -> Waits<'a> {
    let mut kept = Waits::new();
    while let Some((first, rest)) = waits.split_first() {
        let latest;
        (latest, waits) = latest_of_run(first, rest);
        let mut recent = kept.iter_mut().rev().take(LOOK_BACK);
        match recent.find(|other| are_ordered(other, latest)) {
            Some(other) if latest.place() > other.place() => *other = latest,
            Some(_) => {}
            None => kept.push(latest),
        }
    }
    kept
}

#[inline]
fn are_ordered(one: &Event, other: &Event) -> bool {
    let (queue, place) = (one.queue(), one.place());
    queue == other.queue()
        && queue != Opaque::default()
        && place.is_fixed()
        && place.is_beside(other.place())
}

/// Also returns the events after the run.
#[inline(never)]
fn latest_of_run<'a, 'b>(
    first: &'a Event,
    mut rest: &'b [&'a Event],
) -> (&'a Event, &'b [&'a Event]) {
    let (queue, first_place) = (first.queue(), first.place());
    let mut latest = (first, first_place);
    if queue != Opaque::default() && first_place.is_fixed() {
        while let [next, others @ ..] = rest
            && let place = next.place()
            && next.queue() == queue
            && place.is_beside(first_place)
        {
            latest = if place > latest.1 { (next, place) } else { latest };
            rest = others;
        }
    }
    (latest.0, rest)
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
