//! Sharing a stream's native objects with the program, or with a graph.

use std::sync::Arc;

use super::command_queue::CommandQueue;
use super::immediate::Immediate;
use super::pace::Pace;
use super::submitter::Submitter;
use super::{NativeQueue, Stream};
use crate::abi::Counted;
use crate::base::error::{Code, Result, require};
use crate::context::{BorrowedList, Context};
use crate::event::{Event, EventPool, EventRef};
use crate::queue::config::SubmitMode;
use crate::ze;

impl Stream {
    pub fn native(&self) -> NativeQueue {
        self.submitter.native()
    }

    /// Called before the program gets the native handle. A program that asked for a batched queue
    /// expects a command queue, so [`SubmitMode::ImmediateBatches`] switches to one for good.
    pub fn expose(&mut self, mode: SubmitMode, context: &Context) -> Result {
        if !(self.is_exposed || self.has_command_queue()) {
            self.flush()?;
            if mode == SubmitMode::ImmediateBatches {
                self.switch_to_command_queue(context)?;
            } else if self.completed != self.appended {
                let end = self.end()?;
                self.last_event = Some((self.appended, end));
            }
        }
        self.is_exposed = true;
        Ok(())
    }

    fn switch_to_command_queue(&mut self, context: &Context) -> Result {
        let is_lent = matches!(self.submitter.immediate(), Some(Immediate::Lent { .. }));
        require(!is_lent, Code::ERROR_INVALID_OPERATION, "the queue has begun to capture")?;
        self.prepare_barriers(context)?;
        let (mut queue, end) =
            (CommandQueue::create(&context.native, self.engine)?, self.marker()?);
        self.keep_alive.event(&end);
        queue.list()?.wait(&[end.native.handle()])?;
        queue.submit()?;
        self.appended += 1;
        let list = self.submitter.immediate().and_then(|immediate| immediate.take_list(None));
        let list = list.map(|list| BorrowedList::new(context.share(), self.engine, list));
        self.keep_alive.shared(&Arc::new((list, self.batches.take())));
        self.submitter = Submitter::CommandQueue(Box::new(queue));
        self.pace = Pace::new(SubmitMode::CommandQueue);
        let EventPool { device, kind, .. } = *self.markers;
        self.markers = context.event_pool(device, kind.for_regular_lists());
        Ok(())
    }

    pub fn is_exposed(&self) -> bool {
        self.is_exposed
    }

    /// Whether the program has the immediate list. It may append to it from any thread, at any time
    /// but during its own UR calls on this queue. So a call on any other object must not touch the list.
    pub fn shares_list(&self) -> bool {
        self.is_exposed && !self.has_command_queue()
    }

    /// Remembers the last command's event, if that saves a marker later on. A shared list can't be
    /// given one later, so without an event it gets one now.
    #[inline]
    pub fn note_last_event(&mut self, event: Option<&Event>) {
        match event {
            Some(event) if self.shares_list() || !event.kind.is_counter_based => {
                self.captured_events.extend(self.is_captured_natively.then(|| event.share()));
                self.last_event = Some((self.appended, event.share()));
            }
            // The outcome of the command itself is what the caller needs to know.
            None if self.shares_list() => drop(self.marker()),
            _ => {}
        }
    }

    /// Stands in for a marker on a shared list: the last command's event, unless that is complete.
    pub fn pending_last_event(&mut self) -> Result<Option<EventRef>> {
        if let Some((_, event)) = self.last_event.as_ref().filter(|_| !self.is_done(self.appended))
        {
            if !event.is_signalled()? {
                return Ok(Some(event.share()));
            }
            self.note_complete(self.appended);
        }
        Ok(None)
    }

    /// Whether the program has begun a capture on the shared list, through Level Zero.
    pub fn is_captured_natively(&mut self) -> Result<bool> {
        let functions =
            self.markers.device.driver.can.graphs.as_ref().filter(|_| self.shares_list());
        if let (Some(functions), Some(Immediate::Ready(list))) =
            (functions, self.submitter.immediate())
        {
            self.is_captured_natively = functions.is_capturing(list)?;
        }
        Ok(self.is_captured_natively)
    }

    /// Hands the immediate list, if there is one, to a graph that is to capture on it.
    pub fn lend_list(&mut self) -> Result<Option<ze::List>> {
        let needs_marker = !self.has_command_queue() && self.is_unfinished();
        let last_marker = needs_marker.then(|| self.marker()).transpose()?;
        Ok(self.submitter.immediate().and_then(|immediate| immediate.take_list(last_marker)))
    }

    /// Takes `list` if the stream has lent it.
    pub fn take_back_list(&mut self, list: &mut Option<ze::List>) {
        if let Some(lent @ Immediate::Lent { .. }) = self.submitter.immediate()
            && let Some(list) = list.take()
        {
            *lent = Immediate::Ready(list);
        }
    }
}
