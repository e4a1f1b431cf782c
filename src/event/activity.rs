//! What a context's queues are doing, as far as events and freed memory need to know.

use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::{Arc, Weak};

use rustc_hash::FxHashMap;

use super::{EventRef, Timeline};
use crate::abi::Opaque;
use crate::device::Device;
use crate::error::Result;
use crate::lock::HotMutex;

#[derive(Default)]
pub struct Activity {
    /// The queues with work since their last finish. The others cost nothing.
    unfinished: HotMutex<FxHashMap<usize, Weak<dyn Timeline>>>,
    /// How many of them have work that isn't known to be done.
    busy: AtomicUsize,
}

impl Activity {
    pub fn add(&self, queue: Opaque, timeline: Weak<dyn Timeline>) {
        self.unfinished.lock().insert(queue.0, timeline);
    }

    pub fn remove(&self, queue: Opaque) {
        self.unfinished.lock().remove(&queue.0);
    }

    pub fn is_unfinished(&self, queue: Opaque) -> bool {
        self.unfinished.lock().contains_key(&queue.0)
    }

    pub fn unfinished_queues(&self) -> usize {
        self.unfinished.lock().len()
    }

    /// For a queue that has just become busy, or stopped being so.
    pub fn count_busy(&self, is_busy: bool) {
        match is_busy {
            true => self.busy.fetch_add(1, Ordering::Release),
            false => self.busy.fetch_sub(1, Ordering::Release),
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

    /// `None` if a queue can't be asked now.
    pub fn try_marks(&self) -> Result<Option<Vec<EventRef>>> {
        let mut marks = Vec::new();
        for timeline in self.timelines() {
            if !timeline.try_mark(&mut marks)? {
                return Ok(None);
            }
        }
        Ok(Some(marks))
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

    /// `None` unless the queue is unfinished.
    pub fn timeline(&self, queue: Opaque) -> Option<Arc<dyn Timeline>> {
        self.unfinished.lock().get(&queue.0)?.upgrade()
    }

    /// The unfinished queues. Copied out, so that none is entered under the map's lock.
    pub fn timelines(&self) -> Vec<Arc<dyn Timeline>> {
        self.unfinished.lock().values().filter_map(Weak::upgrade).collect()
    }
}
