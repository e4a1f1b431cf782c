//! What a context's queues are doing, as far as events and freed memory need to know.

use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::{Arc, Weak};

use indexmap::IndexMap;
use rustc_hash::{FxBuildHasher, FxHashMap};
use smallvec::SmallVec;

use super::timeline::EpochCounter;
use super::{EventRef, Position, Timeline, TrackedQueue};
use crate::abi::Id;
use crate::base::error::Result;
use crate::base::lock_order::Mutex;
use crate::device::Device;

/// Commands that are known to be done, each with its queue.
pub type Completions = SmallVec<[(Id, Position); 4]>;

/// How many queues of the whole process are busy.
static BUSY: AtomicUsize = AtomicUsize::new(0);

#[derive(Default)]
pub struct QueueTracker {
    pub epochs: EpochCounter,
    /// The queues with work since their last finish. An idle queue isn't listed, and so costs
    /// nothing.
    unfinished: Mutex<FxHashMap<Id, Weak<dyn TrackedQueue>>>,
    /// The timelines that have logged uses since they were last read.
    unread: Mutex<IndexMap<u64, Arc<Timeline>, FxBuildHasher>>,
    /// How many queues have each flag of [`Activity`] set.
    busy: AtomicUsize,
    gated: AtomicUsize,
    exposed: AtomicUsize,
}

/// What one queue is doing.
#[derive(Clone, Copy, Default)]
pub struct Activity {
    /// It has had work since its last finish.
    pub is_unfinished: bool,
    /// Some of that isn't known to be done.
    pub is_busy: bool,
    /// Some of that waits for a gate.
    pub is_gated: bool,
    /// The program has its native handle.
    pub is_exposed: bool,
}

impl QueueTracker {
    #[inline]
    pub fn update(
        &self,
        (id, queue): (Id, &Weak<impl TrackedQueue + 'static>),
        old: Activity,
        new: Activity,
    ) {
        match (old.is_unfinished, new.is_unfinished) {
            (false, true) => drop(self.unfinished.lock().insert(id, queue.clone())),
            (true, false) => drop(self.unfinished.lock().remove(&id)),
            _ => {}
        }
        let count = |counter: &AtomicUsize, old, new| match (old, new) {
            (false, true) => _ = counter.fetch_add(1, Ordering::Release),
            (true, false) => _ = counter.fetch_sub(1, Ordering::Release),
            _ => {}
        };
        count(&self.busy, old.is_busy, new.is_busy);
        count(&BUSY, old.is_busy, new.is_busy);
        count(&self.gated, old.is_gated, new.is_gated);
        count(&self.exposed, old.is_exposed, new.is_exposed);
    }

    pub fn is_unfinished(&self, queue: Id) -> bool {
        self.unfinished.lock().contains_key(&queue)
    }

    #[inline]
    pub fn is_idle(&self) -> bool {
        self.busy.load(Ordering::Acquire) == 0
    }

    pub fn are_all_idle() -> bool {
        BUSY.load(Ordering::Acquire) == 0
    }

    pub fn is_gated(&self) -> bool {
        self.gated.load(Ordering::Acquire) > 0
    }

    /// Makes [`Self::is_gated`] forget the commands that are done, though nobody has waited for them.
    pub fn poll_gated(&self) -> Result {
        self.queues().iter().try_for_each(|queue| queue.poll_gated())
    }

    /// Whether the program may have appended work that no timeline shows.
    pub fn is_exposed(&self) -> bool {
        self.exposed.load(Ordering::Acquire) > 0
    }

    pub(super) fn list_unread(&self, timeline: &Arc<Timeline>) {
        self.unread.lock().insert(timeline.id, timeline.clone());
    }

    pub(super) fn forget_unread(&self, timeline: &Timeline) {
        self.unread.lock().swap_remove(&timeline.id);
    }

    pub fn take_unread(&self) -> SmallVec<[Arc<Timeline>; 2]> {
        let mut unread = self.unread.lock();
        // Draining would cost as much as the most timelines that the map has ever had.
        std::iter::from_fn(|| Some(unread.pop()?.1)).collect()
    }

    pub fn flush(&self) -> Result {
        self.queues().iter().try_for_each(|queue| queue.flush())
    }

    /// Markers for all that is enqueued. For the adapter's last release, after which the program
    /// appends nothing to the lists that it has.
    pub fn last_markers(&self) -> Result<Vec<EventRef>> {
        let mut markers = Vec::new();
        self.queues().iter().try_for_each(|queue| queue.add_markers(&mut markers, true))?;
        Ok(markers)
    }

    /// Waits for the queues of a device and of its partitions.
    pub fn wait_for(&self, device: &Device) -> Result {
        let mut markers = Vec::new();
        for queue in self.queues() {
            if queue.device().lineage().any(|owner| owner == device || owner.card == Some(device)) {
                queue.add_markers(&mut markers, false)?;
            }
        }
        markers.iter().try_for_each(|marker| marker.wait())
    }

    /// Tells the queues of these commands, and then those of all that the commands waited for.
    #[inline]
    pub fn note_complete(&self, mut commands: Completions) {
        while let Some((queue, position)) = commands.pop() {
            if let Some(queue) = self.find(queue) {
                commands.extend(queue.note_complete(position));
            }
        }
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
