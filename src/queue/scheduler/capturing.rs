//! Whether a queue's commands go to a graph. `capture` has the rules.

use std::any::Any;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;

use super::Scheduler;
use crate::base::error::{Code, Error, Result, require};
use crate::event::Event;
use crate::queue::stream::Stream;
use crate::ze;

impl Scheduler {
    #[inline]
    pub fn is_capturing(&self) -> bool {
        self.is_capturing.load(Relaxed)
    }

    /// Whether the queue's commands go to a graph, even one that the program began through Level Zero.
    #[inline]
    pub fn is_capturing_in_any_way(&self) -> Result<bool> {
        match self.is_capturing() || !self.is_exposed.load(Relaxed) {
            true => Ok(self.is_capturing()),
            false => self.lock_lists().streams.all[0].is_captured_natively(),
        }
    }

    /// Whether a command with these waits would go to a graph.
    #[inline]
    pub fn would_capture(&self, waits: &[&Event]) -> bool {
        self.is_capturing() || waits.iter().any(|wait| wait.is_captured())
    }

    #[inline]
    pub fn refuse_if_capturing(&self, why: &'static str) -> Result {
        require(!self.is_capturing(), Code::ERROR_GRAPH_CAPTURE_UNSUPPORTED, why)
    }

    #[inline]
    pub fn capture_graph<Graph: Any + Send + Sync>(&self) -> Option<Arc<Graph>> {
        self.is_capturing().then(|| self.lock().capture.clone())??.downcast().ok()
    }

    /// Sends the queue's commands to `graph` from now on, and returns the list that is to record
    /// them. With `may_lend`, that is the queue's own, so that its native handle stays the same.
    pub fn enter_capture(
        &self,
        graph: Arc<dyn Any + Send + Sync>,
        may_lend: bool,
    ) -> Result<ze::List> {
        // The program may append to its own list at any time, and that need not be an in-order one.
        let why = "a queue around the program's own list can't capture";
        require(self.config.engine.in_order, Code::ERROR_GRAPH_CAPTURE_UNSUPPORTED, why)?;
        let state = &mut *self.lock_lists();
        require(!self.is_capturing(), Code::ERROR_INVALID_ARGUMENT, "the queue is capturing")?;
        state.streams.all.iter_mut().try_for_each(Stream::flush)?;
        let released = || Error::new(Code::ERROR_INVALID_QUEUE, "the queue is released");
        let stream = state.streams.all.first_mut().ok_or_else(released)?;
        let lent = if may_lend { stream.lend_list()? } else { None };
        let list = lent
            .map_or_else(|| ze::List::immediate(&self.context.native, &self.config.engine), Ok)?;
        state.capture = Some(graph);
        self.is_capturing.store(true, Relaxed);
        Ok(list)
    }

    /// Takes `list` back if it is the queue's own. The caller keeps the graph alive.
    pub fn leave_capture(&self, list: &mut Option<ze::List>) {
        let state = &mut *self.lock();
        state.streams.all.iter_mut().take(1).for_each(|first| first.take_back_list(list));
        self.is_capturing.store(false, Relaxed);
        state.capture = None;
    }
}
