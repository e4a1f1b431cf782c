//! What a context's queues are doing, as far as freeing memory needs to know.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};

use dashmap::DashMap;

use crate::abi::Opaque;
use crate::device::Device;
use crate::error::Result;
use crate::event::{EventRef, Timeline};

#[derive(Default)]
pub struct Activity {
    timelines: DashMap<usize, Arc<dyn Timeline>>,
    /// The queues with work that isn't known to be done.
    busy: AtomicUsize,
}

impl Activity {
    pub fn add(&self, queue: Opaque, timeline: Arc<dyn Timeline>) {
        self.timelines.insert(queue.0, timeline);
    }

    pub fn remove(&self, queue: Opaque) {
        self.timelines.remove(&queue.0);
    }

    /// For a queue to call when it changes.
    pub fn set_busy(&self, is_busy: bool) {
        match is_busy {
            true => self.busy.fetch_add(1, Ordering::AcqRel),
            false => self.busy.fetch_sub(1, Ordering::AcqRel),
        };
    }

    #[inline]
    pub fn is_idle(&self) -> bool {
        self.busy.load(Ordering::Acquire) == 0
    }

    pub fn flush(&self) -> Result {
        self.timelines().iter().try_for_each(|timeline| timeline.flush())
    }

    /// Events that, once all are complete, show everything enqueued so far to be done.
    pub fn marks(&self) -> Result<Vec<EventRef>> {
        let mut marks = Vec::new();
        self.timelines().iter().try_for_each(|timeline| timeline.mark(&mut marks))?;
        Ok(marks)
    }

    pub fn wait(&self) -> Result {
        self.marks()?.iter().try_for_each(|mark| mark.wait())
    }

    /// Waits for the queues of a device and of its partitions.
    pub fn wait_for(&self, device: &Device) -> Result {
        let mut marks = Vec::new();
        for timeline in self.timelines() {
            if timeline
                .device()
                .lineage()
                .any(|owner| owner == device || owner.card == Some(device))
            {
                timeline.mark(&mut marks)?;
            }
        }
        marks.iter().try_for_each(|mark| mark.wait())
    }

    /// Copied out, so that no queue is entered under the map's lock. None if all are idle.
    pub fn timelines(&self) -> Vec<Arc<dyn Timeline>> {
        if self.is_idle() {
            return Vec::new();
        }
        self.timelines.iter().map(|entry| entry.value().clone()).collect()
    }
}
