//! What a context's queues are doing, as far as freeing memory needs to know.

use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::{Arc, Weak};

use rustc_hash::FxHashMap;

use crate::abi::Opaque;
use crate::device::Device;
use crate::error::Result;
use crate::event::{EventRef, Timeline};
use crate::lock::HotMutex;

#[derive(Default)]
pub struct Activity {
    /// The queues with work that isn't known to be done. Idle ones cost nothing.
    busy: HotMutex<FxHashMap<usize, Weak<dyn Timeline>>>,
    /// Their number, to be read without the lock.
    count: AtomicUsize,
}

impl Activity {
    /// For a queue that has become busy.
    pub fn add(&self, queue: Opaque, timeline: Weak<dyn Timeline>) {
        let mut busy = self.busy.lock();
        busy.insert(queue.0, timeline);
        self.count.store(busy.len(), Ordering::Release);
    }

    pub fn remove(&self, queue: Opaque) {
        let mut busy = self.busy.lock();
        busy.remove(&queue.0);
        self.count.store(busy.len(), Ordering::Release);
    }

    #[inline]
    pub fn busy_queues(&self) -> usize {
        self.count.load(Ordering::Acquire)
    }

    #[inline]
    pub fn is_idle(&self) -> bool {
        self.busy_queues() == 0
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

    /// `None` unless the queue is busy.
    pub fn timeline(&self, queue: Opaque) -> Option<Arc<dyn Timeline>> {
        self.busy.lock().get(&queue.0)?.upgrade()
    }

    /// The busy queues. Copied out, so that none is entered under the map's lock.
    pub fn timelines(&self) -> Vec<Arc<dyn Timeline>> {
        self.busy.lock().values().filter_map(Weak::upgrade).collect()
    }
}
