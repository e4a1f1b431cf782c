//! What recorded commands use, kept alive until they are done.

use std::sync::{Arc, Weak};

use rustc_hash::FxHashMap;

use super::launched::{self, Launchable, Launched, RecordedKernels};
use crate::abi::{Counted, Handle};
use crate::event::{Event, EventRef};
use crate::memory::Buffer;
use crate::program::Kernel;

enum Kept {
    Launched(Launched),
    Other { _object: Arc<dyn Send + Sync> },
}

#[derive(Default)]
pub struct KeepAlive {
    /// Keyed by address, so that a million launches of one kernel keep one reference.
    objects: FxHashMap<usize, Kept>,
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
        self.objects.entry(self.latest).or_insert_with(|| Kept::Other { _object: object.share() });
    }

    /// Like [`Self::object`], for the kernel of the command with this sequence number.
    #[inline]
    pub fn kernel(&mut self, kernel: &Kernel, sequence: u64) {
        let address = kernel.handle() as usize;
        if self.latest != address {
            self.other_launch(address, sequence, || Launchable::Kernel(kernel.share()));
        }
    }

    /// For a kernel that is recorded in a command buffer or a graph, and so has no sequence number.
    pub fn recorded_kernel(&mut self, kernel: &Kernel) {
        self.kernel(kernel, self.objects.len() as u64 + 1);
    }

    /// For the command that runs a command buffer or a graph.
    pub fn replay(&mut self, kernels: &RecordedKernels, sequence: u64) {
        let address = Arc::as_ptr(kernels).addr();
        self.other_launch(address, sequence, || Launchable::Recorded(kernels.clone()));
    }

    #[inline(never)]
    fn other_launch(&mut self, address: usize, sequence: u64, share: impl FnOnce() -> Launchable) {
        self.latest = address;
        let new = || Kept::Launched(Launched { what: share(), first: sequence, resumed: sequence });
        if let Kept::Launched(launched) = self.objects.entry(address).or_insert_with(new) {
            launched.resumed = sequence;
        }
    }

    /// See [`launched::unfinished`].
    pub fn unfinished_kernels(&self, completed: u64) -> Vec<Weak<Kernel>> {
        let run = self.objects.values().filter_map(|kept| match kept {
            Kept::Launched(launched) => Some(launched),
            Kept::Other { .. } => None,
        });
        launched::unfinished(run, completed)
    }

    pub fn recorded_kernels(&self) -> RecordedKernels {
        self.unfinished_kernels(0).into()
    }

    /// Like [`Self::object`], for an object that is not a UR handle.
    pub fn shared<T: Send + Sync + 'static>(&mut self, object: &Arc<T>) {
        let new = || Kept::Other { _object: object.clone() };
        self.objects.entry(Arc::as_ptr(object) as usize).or_insert_with(new);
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
