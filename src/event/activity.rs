//! What a context's queues are doing, as far as events and freed memory need to know.

use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::{Arc, Weak};

use rustc_hash::FxHashMap;

use super::{EventRef, Purpose, Timeline};
use crate::abi::Id;
use crate::device::Device;
use crate::error::Result;
use crate::lock::HotMutex;

#[derive(Default)]
pub struct Activity {
    /// The queues with work since their last finish. The others cost nothing.
    unfinished: HotMutex<FxHashMap<Id, Weak<dyn Timeline>>>,
    /// How many of them have work that isn't known to be done.
    busy: AtomicUsize,
}

impl Activity {
    pub fn add(&self, queue: Id, timeline: Weak<dyn Timeline>) {
        self.unfinished.lock().insert(queue, timeline);
    }

    pub fn remove(&self, queue: Id) {
        self.unfinished.lock().remove(&queue);
    }

    pub fn is_unfinished(&self, queue: Id) -> bool {
        self.unfinished.lock().contains_key(&queue)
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

    /// Events that, once all are complete, show everything enqueued so far to be done; and whether
    /// they also cover the native commands that are being appended right now.
    pub fn marks(&self, purpose: Purpose) -> Result<(Vec<EventRef>, bool)> {
        let (mut marks, mut covers_all) = (Vec::new(), true);
        for timeline in self.timelines() {
            covers_all &= timeline.mark(&mut marks, purpose)?;
        }
        Ok((marks, covers_all))
    }

    pub fn wait(&self) -> Result {
        self.wait_for_users().map(drop)
    }

    /// Like `wait`, for memory that is freed already. Returns false if another thread is in a
    /// native command, whose work may use what that thread freed.
    pub fn wait_for_users(&self) -> Result<bool> {
        let (marks, covers_all) = self.marks(Purpose::Wait)?;
        marks.iter().try_for_each(|mark| mark.wait()).map(|()| covers_all)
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
                timeline.mark(&mut marks, Purpose::Wait)?;
            }
        }
        marks.iter().try_for_each(|mark| mark.wait())
    }

    /// `None` unless the queue is unfinished.
    pub fn timeline(&self, queue: Id) -> Option<Arc<dyn Timeline>> {
        self.unfinished.lock().get(&queue)?.upgrade()
    }

    /// The unfinished queues. Copied out, so that none is entered under the map's lock.
    pub fn timelines(&self) -> Vec<Arc<dyn Timeline>> {
        self.unfinished.lock().values().filter_map(Weak::upgrade).collect()
    }
}
