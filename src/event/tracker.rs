//! What a context's queues are doing, as far as events and freed memory need to know.

use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::{Arc, Weak};

use rustc_hash::FxHashMap;

use super::{EventRef, MarkerPurpose, TrackedQueue};
use crate::abi::Id;
use crate::base::error::Result;
use crate::base::lock_order::Mutex;
use crate::device::Device;

#[derive(Default)]
pub struct QueueTracker {
    /// The queues with work since their last finish. An idle queue isn't listed, and so costs
    /// nothing.
    unfinished: Mutex<FxHashMap<Id, Weak<dyn TrackedQueue>>>,
    /// How many unfinished queues have work that isn't known to be done.
    busy: AtomicUsize,
}

impl QueueTracker {
    pub fn add(&self, id: Id, queue: Weak<dyn TrackedQueue>) {
        self.unfinished.lock().insert(id, queue);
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
        self.queues().iter().try_for_each(|queue| queue.flush())
    }

    /// Returns markers for what is enqueued so far, and whether they cover all of it. They leave out a
    /// native command that another thread is appending right now.
    pub fn markers(&self, purpose: MarkerPurpose) -> Result<(Vec<EventRef>, bool)> {
        let (mut markers, mut covers_all) = (Vec::new(), true);
        for queue in self.queues() {
            covers_all &= queue.add_markers(&mut markers, purpose)?;
        }
        Ok((markers, covers_all))
    }

    pub fn wait(&self) -> Result {
        self.wait_for_users().map(drop)
    }

    /// Like `wait`, for memory that is freed already. Returns false if another thread is in a
    /// native command, whose work may use what that thread freed.
    pub fn wait_for_users(&self) -> Result<bool> {
        let (markers, covers_all) = self.markers(MarkerPurpose::Wait)?;
        markers.iter().try_for_each(|marker| marker.wait()).map(|()| covers_all)
    }

    /// Waits for the queues of a device and of its partitions.
    pub fn wait_for(&self, device: &Device) -> Result {
        let mut markers = Vec::new();
        for queue in self.queues() {
            if queue.device().lineage().any(|owner| owner == device || owner.card == Some(device)) {
                queue.add_markers(&mut markers, MarkerPurpose::Wait)?;
            }
        }
        markers.iter().try_for_each(|marker| marker.wait())
    }

    /// `None` unless the queue is unfinished.
    pub fn find(&self, queue: Id) -> Option<Arc<dyn TrackedQueue>> {
        self.unfinished.lock().get(&queue)?.upgrade()
    }

    /// The unfinished queues. Copied out, so that none is entered under the map's lock.
    pub fn queues(&self) -> Vec<Arc<dyn TrackedQueue>> {
        self.unfinished.lock().values().filter_map(Weak::upgrade).collect()
    }
}
