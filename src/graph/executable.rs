//! An instance of a graph, which queues replay.

use std::sync::{Arc, Weak};

use crate::abi::{Counted, Header, handle};
use crate::base::error::{Code, Result, require, retry_on_oom};
use crate::base::lock_order::{COMMAND_BUFFER, Mutex};
use crate::base::timer;
use crate::command::RecordedKernels;
use crate::device::Device;
use crate::event::{Event, EventRef};
use crate::ext;
use crate::queue::{Dependencies, Graph, Queue};
use crate::usm::Kind;

#[repr(C)]
pub struct ExecutableGraph {
    header: Header<Weak<Self>>,
    pub native: ext::ExecutableGraph,
    device: Option<&'static Device>,
    kernels: RecordedKernels,
    /// The end of the latest replay. An instance can't run twice at once, so the next replay waits
    /// for this event.
    latest: Mutex<Option<EventRef>, COMMAND_BUFFER>,
    source: Arc<Graph>,
}
handle!(counted ExecutableGraph => ur_exp_executable_graph_handle_t_);

impl ExecutableGraph {
    pub fn new(source: &Graph) -> Result<Arc<Self>> {
        let ((native, device), source) = (source.instantiate()?, source.share());
        Ok(Arc::new_cyclic(|this| Self {
            header: Header::new(this),
            native,
            device,
            kernels: source.kernels(),
            latest: None.into(),
            source,
        }))
    }

    /// See [`CommandBuffer::release`](super::command_buffer::CommandBuffer::release).
    pub fn release(self: Arc<Self>) {
        let context = self.source.context.clone();
        let may_defer = Arc::strong_count(&self) == 1 && !context.is_borrowed;
        if let Some(end) = { self.latest.lock().take_if(|_| may_defer) } {
            let memory = self.device.map_or(Kind::Host, Kind::Device).memory();
            let size = (memory, self.source.buffer_bytes());
            let this = Arc::downgrade(&self);
            context.heap.deferred.drop_after(self, &end, size);
            // The program may wait for the graph's destruction callback with no further call. On a lost
            // device nothing runs any more.
            timer::poll(move || {
                if this.strong_count() > 0 && retry_on_oom(|| end.is_complete()).unwrap_or(true) {
                    end.note_complete();
                }
                this.strong_count() == 0
            });
        }
    }

    pub fn replay(&self, queue: &Queue, deps: Dependencies) -> Result {
        let why = "a replay can't be captured";
        require(!queue.is_capturing(), Code::ERROR_GRAPH_CAPTURE_UNSUPPORTED, why)?;
        queue.require_context(&self.source.context)?;
        let is_same = self.device.is_none_or(|device| device.native == queue.device().native);
        require(is_same, Code::ERROR_INVALID_DEVICE, "the graph was captured on another device")?;

        let mut latest = self.latest.lock();
        let waits: Vec<&Event> = deps.waits.iter().copied().chain(latest.as_deref()).collect();
        let end =
            self.source.with_forks_locked(|| queue.replay(&self.native, &self.kernels, &waits))?;
        deps.event.inspect(|out| out.put(end.share()));
        *latest = Some(end);
        Ok(())
    }
}

impl Drop for ExecutableGraph {
    fn drop(&mut self) {
        // Only a lost device fails here, and its next use will say so.
        let _ = self.latest.get_mut().take().filter(|end| !end.is_finished()).map(|end| end.wait());
    }
}
