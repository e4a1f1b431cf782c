//! Batches that an immediate list runs. A launch costs Intel's driver about half as much this way.
//!
//! 1. Commands are appended to the open batch.
//! 2. When the stream submits that, it is closed and appended to the immediate list.
//!    That list keeps the batches in order, so they need no barrier or fence.
//! 3. Every few batches, the append also signals an event. Once that event is complete, the lists
//!    before it go back to the context.

use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;

use crate::base::error::{Error, Result};
use crate::context::{ListKind, Lists};
use crate::event::{EventPool, InFlight};
use crate::ze;

/// So many lists share one event, and so cost one driver call to get back.
const LISTS_PER_EVENT: usize = 12;
/// How many lists all the queues of a context may have. Past that, the device is so far behind that the
/// host's time doesn't matter, and commands go to the immediate list, which takes less memory.
const MOST_LISTS: usize = 2 * LISTS_PER_EVENT;

pub struct ImmediateBatches {
    pub open: Option<ze::List>,
    /// The open batch was closed, but the driver then refused to take it.
    pub is_closed: bool,
    /// Submitted since the last event.
    recent: Vec<ze::List>,
    in_flight: InFlight<Vec<ze::List>>,
    /// How many lists all those are.
    held: usize,
    engine: ze::Engine,
    lists: Arc<Lists>,
}

impl ImmediateBatches {
    pub fn new(lists: Arc<Lists>, engine: ze::Engine) -> Self {
        let (open, is_closed, recent, in_flight) = Default::default();
        Self { open, is_closed, recent, in_flight, held: 0, engine, lists }
    }

    /// Opens a batch, unless the device is far behind.
    pub fn start(&mut self) -> Result<bool> {
        while self.is_short_of_lists() {
            match self.in_flight.pop_if_done(|end| end.is_signalled())? {
                Some(done) => self.recycle(done.resources)?,
                None => return Ok(false),
            }
        }
        self.open = Some(self.lists.take(self.engine, ListKind::Regular)?);
        self.held += 1;
        self.lists.in_batches.fetch_add(1, Relaxed);
        Ok(true)
    }

    fn is_short_of_lists(&self) -> bool {
        self.lists.in_batches.load(Relaxed) >= MOST_LISTS
    }

    pub fn submit(&mut self, target: &mut ze::List, markers: &Arc<EventPool>) -> Result {
        let needs_event = self.recent.len() + 1 == LISTS_PER_EVENT
            || self.is_short_of_lists() && self.in_flight.count() == 0;
        let Some(list) = &mut self.open else { return Ok(()) };
        let functions = markers.device.driver.can.immediate_append.as_ref();
        let functions = functions.ok_or_else(|| Error::unsupported("no immediate append"))?;
        let end = needs_event.then(|| markers.take_marker()).transpose()?;
        if !self.is_closed {
            list.close()?;
            self.is_closed = true;
        }
        let signal = end.as_ref().map(|end| end.native.handle());
        functions.append(target, list, ze::EventArgs { signal, waits: &[] })?;
        self.recent.extend(self.open.take());
        self.is_closed = false;
        if let Some(end) = end {
            self.in_flight.push(std::mem::take(&mut self.recent), end);
        }
        Ok(())
    }

    /// For when all submitted commands are done. The device may still be in the end of the last list,
    /// unless the immediate list itself was found idle.
    pub fn recycle_done(&mut self, is_idle: bool) -> Result {
        if self.held <= usize::from(!is_idle) {
            return Ok(());
        }
        let older = self.in_flight.drain().flat_map(|done| done.resources);
        let mut lists: Vec<_> = older.chain(self.recent.drain(..)).collect();
        self.recent.extend(lists.pop_if(|_| !is_idle));
        self.recycle(lists)
    }

    pub fn discard_open(&mut self) -> Result {
        let lists = Vec::from_iter(self.open.take());
        self.recycle(lists)
    }

    fn recycle(&mut self, lists: Vec<ze::List>) -> Result {
        self.held -= lists.len();
        self.lists.in_batches.fetch_sub(lists.len(), Relaxed);
        let recycle = |list| self.lists.recycle(self.engine, ListKind::Regular, list);
        lists.into_iter().try_for_each(recycle)
    }
}

impl Drop for ImmediateBatches {
    fn drop(&mut self) {
        self.lists.in_batches.fetch_sub(self.held, Relaxed);
    }
}
