//! Which queues have an open batch, for the timer thread and for commands that must not overtake one.

use std::collections::BTreeMap;
use std::sync::Weak;
use std::sync::atomic::AtomicU8;
use std::sync::atomic::Ordering::Relaxed;

use crate::abi::Id;
use crate::base::lock_order::{Mutex, TABLE};
use crate::event::TrackedQueue;

/// The queues that may have an open batch beside an immediate list.
static LISTED: Mutex<BTreeMap<Id, Weak<dyn TrackedQueue>>, TABLE> = Mutex::new(BTreeMap::new());

/// For a command that waits for a gate. Queues may share an engine, where it would hold up the launches
/// that were enqueued before it, and the program may wait for those before it opens the gate.
#[cold]
pub fn submit_all() {
    let listed = Vec::from_iter(LISTED.lock().values().cloned());
    // A queue that fails here says so at its next use.
    listed.iter().filter_map(Weak::upgrade).for_each(|queue| drop(queue.flush()));
}

const NO_TASK: u8 = 0;
const WATCHING: u8 = 1;
/// The timer's task is still to run, but the batches have been submitted.
const NEEDLESS: u8 = 2;

/// The state of one queue's task for the timer. Only [`Self::ends_task`] may be called without the
/// queue's lock, so that the timer need not come back again and again while a finish holds that.
#[derive(Default)]
pub struct Watch(AtomicU8);

impl Watch {
    #[inline(always)]
    pub fn is_on(&self) -> bool {
        self.0.load(Relaxed) == WATCHING
    }

    /// Returns whether a task has to be scheduled.
    pub fn begin(&self, id: Id, listed: Option<Weak<dyn TrackedQueue>>) -> bool {
        LISTED.lock().extend(listed.map(|queue| (id, queue)));
        self.0.swap(WATCHING, Relaxed) == NO_TASK
    }

    /// For when no batch is open any more.
    #[inline]
    pub fn end(&self, id: Id) {
        if self.is_on() {
            LISTED.lock().remove(&id);
            self.0.store(NEEDLESS, Relaxed);
        }
    }

    /// Whether the task has nothing to do, and must now end.
    pub fn ends_task(&self) -> bool {
        self.0.compare_exchange(NEEDLESS, NO_TASK, Relaxed, Relaxed).is_ok()
    }
}
