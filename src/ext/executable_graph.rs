//! An instance of a graph, which queues replay.

use std::sync::Arc;

use parking_lot::Mutex;

use crate::abi::{Counted, Header, handle};
use crate::device::Device;
use crate::error::{Code, Result, require};
use crate::event::{Event, EventRef};
use crate::queue::{Graph, Order, Queue};
use crate::ze;

#[repr(C)]
pub struct ExecutableGraph {
    header: Header,
    pub native: ze::ExecutableGraph,
    device: Option<&'static Device>,
    /// The end of the latest replay. An instance can't run twice at once, so the next waits for it.
    latest: Mutex<Option<EventRef>>,
    source: Arc<Graph>,
}
handle!(counted ExecutableGraph => ur_exp_executable_graph_handle_t_);

impl ExecutableGraph {
    pub fn new(source: &Graph) -> Result<Arc<Self>> {
        let ((native, device), source) = (source.instantiate()?, source.share());
        Ok(Arc::new(Self {
            header: Header::default(),
            native,
            device,
            latest: None.into(),
            source,
        }))
    }

    pub fn replay(&self, queue: &Queue, order: Order) -> Result {
        let why = "a replay can't be captured";
        require(!queue.is_capturing(), Code::ERROR_GRAPH_CAPTURE_UNSUPPORTED, why)?;
        queue.require_context(&self.source.context)?;
        let is_same = self.device.is_none_or(|device| device.native == queue.device().native);
        require(is_same, Code::ERROR_INVALID_DEVICE, "the graph was captured on another device")?;

        let mut latest = self.latest.lock();
        let waits: Vec<&Event> = order.waits.iter().copied().chain(latest.as_deref()).collect();
        let end = self.source.take_turn(|| queue.replay(&self.native, &waits))?;
        order.event.inspect(|out| out.put(end.share()));
        *latest = Some(end);
        Ok(())
    }
}

impl Drop for ExecutableGraph {
    /// Waiting here, rather than having lanes hold the instance, keeps the graph's destruction
    /// callbacks prompt and out from under a queue's lock.
    fn drop(&mut self) {
        // Only a lost device fails here, and its next use will say so.
        let _ = self.latest.get_mut().take().filter(|end| !end.is_finished()).map(|end| end.wait());
    }
}
