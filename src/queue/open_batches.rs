//! Which queues have an open batch, for commands that must not overtake one.

use std::collections::BTreeMap;
use std::sync::Weak;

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

pub fn add(id: Id, queue: Weak<dyn TrackedQueue>) {
    LISTED.lock().insert(id, queue);
}

pub fn remove(id: Id) {
    LISTED.lock().remove(&id);
}
