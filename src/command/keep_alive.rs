//! What recorded commands use, kept alive until they are done.

use std::sync::Arc;

use rustc_hash::FxHashMap;

use crate::abi::Counted;
use crate::event::{Event, EventRef};
use crate::memory::Buffer;

#[derive(Default)]
pub struct KeepAlive {
    /// Keyed by address, so that a million launches of one kernel keep one reference.
    objects: FxHashMap<usize, Arc<dyn Send + Sync>>,
    /// The address of the last object added, which spares most launches the look-up.
    latest: usize,
    events: Vec<EventRef>,
    /// The total size of the buffers among the objects.
    pub buffer_bytes: usize,
}

impl KeepAlive {
    #[inline]
    pub fn object<T: Counted + 'static>(&mut self, object: &T) {
        let address = object.handle() as usize;
        if self.latest != address {
            self.other_object(object);
        }
    }

    #[inline(never)]
    fn other_object<T: Counted + 'static>(&mut self, object: &T) {
        self.latest = object.handle() as usize;
        self.objects.entry(self.latest).or_insert_with(|| object.share());
    }

    /// Like [`Self::object`], for an object that is not a UR handle.
    pub fn shared<T: Send + Sync + 'static>(&mut self, object: &Arc<T>) {
        self.objects.entry(Arc::as_ptr(object) as usize).or_insert_with(|| object.clone());
    }

    pub fn buffer(&mut self, buffer: &Buffer) {
        let before = self.objects.len();
        self.shared(buffer.owner());
        self.buffer_bytes += (self.objects.len() - before) * buffer.whole_size();
    }

    pub fn event(&mut self, event: &Event) {
        self.events.push(event.share());
    }

    pub fn events(&self) -> &[EventRef] {
        &self.events
    }

    #[inline]
    pub fn count(&self) -> usize {
        self.objects.len() + self.events.len()
    }

    /// Keeps the capacity, so that refilling allocates nothing.
    pub fn clear(&mut self) {
        (self.latest, self.buffer_bytes) = (0, 0);
        self.objects.clear();
        self.events.clear();
    }
}
