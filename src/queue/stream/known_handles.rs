//! The native command queues that streams submit to. A program may pass one back without saying
//! whether it is a command queue or an immediate list.

use std::collections::BTreeMap;

use crate::base::lock_order::Mutex;

/// How many streams have each handle, since several queues may adopt the same.
static STREAMS: Mutex<BTreeMap<usize, usize>> = Mutex::new(BTreeMap::new());

pub fn is_command_queue(handle: usize) -> bool {
    STREAMS.lock().contains_key(&handle)
}

/// Makes a command queue's handle known until it is dropped.
pub struct Listing(usize);

impl Listing {
    pub fn new(handle: usize) -> Self {
        *STREAMS.lock().entry(handle).or_default() += 1;
        Self(handle)
    }
}

impl Drop for Listing {
    fn drop(&mut self) {
        let mut streams = STREAMS.lock();
        if let Some(count @ 2..) = streams.remove(&self.0) {
            streams.insert(self.0, count - 1);
        }
    }
}
