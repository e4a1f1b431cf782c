//! [`SubmitMode::ImmediateBatches`](crate::queue::SubmitMode): commands gather in regular lists,
//! which are appended to an immediate list.
//!
//! 1. Commands are appended to the open batch.
//! 2. When the stream submits that, it is closed and appended to the immediate list.
//!    That list keeps the batches in order, so they need no barrier or fence.
//! 3. Every few batches, the append also signals an event. Once that event is complete, the lists
//!    before it go back to the context.

use std::sync::Arc;

use super::backlog::{BACKLOG_BATCH_SIZE, BACKLOG_BATCHES};
use super::immediate::Immediate;
use crate::base::error::{Error, Result};
use crate::base::settings::settings;
use crate::context::{BorrowedList, Context, ListKind};
use crate::event::{EventPool, InFlight};
use crate::ze;

const BATCH_SIZE: usize = 128;
/// So many lists share one event, and so cost one driver call to get back.
const LISTS_PER_EVENT: usize = 12;

pub struct ImmediateBatches {
    pub target: Immediate,
    open: Option<ze::List>,
    /// The open batch was closed, but the driver then refused to take it.
    is_closed: bool,
    pub commands: usize,
    /// Submitted since the last event.
    recent: Vec<ze::List>,
    in_flight: InFlight<Vec<ze::List>>,
    engine: ze::Engine,
    context: Arc<Context>,
}

impl ImmediateBatches {
    pub fn new(context: Arc<Context>, engine: ze::Engine, target: Immediate) -> Self {
        let (open, is_closed, commands, recent, in_flight) = Default::default();
        Self { target, open, is_closed, commands, recent, in_flight, engine, context }
    }

    /// Whether the open batch has to be submitted before it takes another command.
    pub fn is_full(&self) -> bool {
        let size = if self.has_backlog() { BACKLOG_BATCH_SIZE } else { BATCH_SIZE };
        let size = Some(settings().batch_size).filter(|size| *size > 0).unwrap_or(size);
        self.is_closed || self.commands >= size
    }

    /// The open batch, for one more command.
    pub fn list(&mut self) -> Result<&mut ze::List> {
        let list = self.open.take().map_or_else(|| self.start(), Ok)?;
        self.commands += 1;
        Ok(self.open.insert(list))
    }

    fn start(&mut self) -> Result<ze::List> {
        // The driver isn't asked about the newest lists, which are seldom done yet.
        while self.recent.is_empty() && self.in_flight.count() > 1 && self.take_oldest_if_done()? {}
        self.context.lists.take(self.engine, ListKind::Regular)
    }

    fn take_oldest_if_done(&mut self) -> Result<bool> {
        let done = self.in_flight.pop_if_done(|end| end.is_signalled())?;
        done.map_or(Ok(false), |done| self.recycle(done.resources).map(|()| true))
    }

    fn has_backlog(&self) -> bool {
        self.in_flight.count() * LISTS_PER_EVENT >= BACKLOG_BATCHES
    }

    /// Returns whether a backlog remains.
    pub fn shrink_backlog(&mut self) -> Result<bool> {
        while self.has_backlog() && self.take_oldest_if_done()? {}
        Ok(self.has_backlog())
    }

    pub fn submit(&mut self, markers: &Arc<EventPool>) -> Result {
        let Some(list) = &mut self.open else { return Ok(()) };
        let functions = markers.device.driver.can.immediate_append.as_ref();
        let functions = functions.ok_or_else(|| Error::unsupported("no immediate append"))?;
        let needs_event = self.recent.len() + 1 == LISTS_PER_EVENT;
        let end = needs_event.then(|| markers.take_marker()).transpose()?;
        if !self.is_closed {
            list.close()?;
            self.is_closed = true;
        }
        let signal = end.as_ref().map(|end| end.native.handle());
        functions.append(self.target.list()?, list, ze::EventArgs { signal, waits: &[] })?;
        self.recent.extend(self.open.take());
        (self.is_closed, self.commands) = (false, 0);
        if let Some(end) = end {
            self.in_flight.push(std::mem::take(&mut self.recent), end);
        }
        Ok(())
    }

    /// For when all that was submitted is done.
    pub fn recycle_all(&mut self) -> Result {
        let older = self.in_flight.drain().flat_map(|done| done.resources);
        let lists = older.chain(self.recent.drain(..)).collect();
        self.recycle(lists)
    }

    fn recycle(&self, lists: Vec<ze::List>) -> Result {
        let recycle = |list| self.context.lists.recycle(self.engine, ListKind::Regular, list);
        lists.into_iter().try_for_each(recycle)
    }

    /// Gives up all the lists, as a value that must be kept until their commands are done.
    pub fn into_lists(mut self) -> impl Send + Sync {
        let borrowed = |list| BorrowedList::new(self.context, self.engine, list);
        (self.target.take_list(None).map(borrowed), self.recent, self.in_flight)
    }
}
