//! [`SubmitMode::ImmediateBatches`](crate::queue::SubmitMode): commands gather in regular lists,
//! which are appended to an immediate list.
//!
//! 1. Commands are appended to the open batch.
//! 2. When that is full, or anything waits for it, it is closed and appended to the immediate list.
//!    That list keeps the batches in order, so they need no barrier or fence.
//! 3. Every few batches, the append also signals an event. Once that event is complete, the lists
//!    before it go back to the context.

use std::sync::Arc;
use std::time::Duration;

use super::immediate::Immediate;
use crate::base::error::{Error, Result};
use crate::base::settings::settings;
use crate::context::{BorrowedList, Context, ListKind};
use crate::event::{EventPool, InFlight};
use crate::ze;

const BATCH_SIZE: usize = 128;
/// So many lists share one event, and so cost one driver call to get back.
const LISTS_PER_EVENT: usize = 12;
/// A host that is ahead of the device waits for it, as it does when an immediate list's ring is full.
/// It gives up after this long for each submission in flight, since the device may be waiting for it.
const BACK_PRESSURE: Duration = Duration::from_millis(20);
/// After a wait has timed out, waits are this much shorter until the device moves on.
const STALLED_DIVISOR: usize = 8;

pub struct ImmediateBatches {
    pub target: Immediate,
    open: Option<ze::List>,
    /// The open batch was closed, but the driver then refused to take it.
    is_closed: bool,
    commands: usize,
    /// Submitted since the last event.
    recent: Vec<ze::List>,
    in_flight: InFlight<Vec<ze::List>>,
    /// The last wait for the oldest lists timed out.
    is_stalled: bool,
    engine: ze::Engine,
    context: Arc<Context>,
}

impl ImmediateBatches {
    pub fn new(context: Arc<Context>, engine: ze::Engine, target: Immediate) -> Self {
        let (open, is_closed, commands, recent, in_flight, is_stalled) = Default::default();
        Self { target, open, is_closed, commands, recent, in_flight, is_stalled, engine, context }
    }

    /// Whether the open batch has to be submitted before it takes another command.
    pub fn is_full(&self) -> bool {
        let size = Some(settings().batch_size).filter(|size| *size > 0).unwrap_or(BATCH_SIZE);
        self.is_closed || self.commands >= size
    }

    /// The open batch, for one more command.
    pub fn list(&mut self) -> Result<&mut ze::List> {
        let list = self.open.take().map_or_else(|| self.start(), Ok)?;
        self.commands += 1;
        Ok(self.open.insert(list))
    }

    fn start(&mut self) -> Result<ze::List> {
        // After each submission, up to two older ones are waited for, so that a backlog shrinks.
        // The newest is left in flight, to keep the device busy.
        let due = if self.recent.is_empty() { self.in_flight.count().saturating_sub(1) } else { 0 };
        for ahead in (1..=due).rev().take(2) {
            let timeout = BACK_PRESSURE
                * ahead.div_ceil(if self.is_stalled { STALLED_DIVISOR } else { 1 }) as u32;
            let done = self.in_flight.pop_if_done(|end| end.wait_for(timeout))?;
            self.is_stalled = done.is_none();
            let Some(done) = done else { break };
            self.recycle(done.resources)?;
        }
        self.context.lists.take(self.engine, ListKind::Regular)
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
