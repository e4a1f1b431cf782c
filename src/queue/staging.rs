//! Gathers commands in regular lists, for a lane to append to its immediate list.
//!
//! That list keeps the batches in order and can signal events, so they need no barrier or fence.

use std::collections::VecDeque;
use std::sync::Arc;
use std::time::Duration;

use crate::context::{Context, ListKind};
use crate::error::{Error, Result};
use crate::event::{EventPool, EventRef};
use crate::settings::settings;
use crate::ze;

const BATCH_SIZE: usize = 128;
/// Lists come back in lots of so many, each for one driver call.
const LISTS_PER_LOT: usize = 12;
/// The host waits for the device this long for each lot that it is ahead, as it does when an
/// immediate list's ring is full. It gives up since the device may be waiting for the host.
const PATIENCE: Duration = Duration::from_millis(20);
/// Until the device has moved on, it then waits as long only for so many lots.
const LOTS_PER_WAIT_IF_STALLED: usize = 8;

pub struct Staging {
    open: Option<ze::List>,
    /// Closed, but the driver refused it.
    is_closed: bool,
    commands: usize,
    /// Submitted since the last lot.
    recent: Vec<ze::List>,
    /// Oldest first, each with the event of its end.
    lots: VecDeque<(Vec<ze::List>, EventRef)>,
    /// The last wait for the oldest lot was in vain.
    is_stalled: bool,
    pub engine: ze::Engine,
    pub context: Arc<Context>,
}

impl Staging {
    pub fn new(context: Arc<Context>, engine: ze::Engine) -> Self {
        let (open, is_closed, commands, recent, lots, is_stalled) = Default::default();
        Self { open, is_closed, commands, recent, lots, is_stalled, engine, context }
    }

    /// Whether it has to be submitted before it takes another command.
    pub fn is_full(&self) -> bool {
        let size = Some(settings().batch_size).filter(|size| *size > 0).unwrap_or(BATCH_SIZE);
        self.is_closed || self.commands >= size
    }

    /// The open list, for one more command.
    pub fn list(&mut self) -> Result<&mut ze::List> {
        let list = self.open.take().map_or_else(|| self.start(), Ok)?;
        self.commands += 1;
        Ok(self.open.insert(list))
    }

    fn start(&mut self) -> Result<ze::List> {
        // Two lots come back for each that is added. The device has the newest to work on meanwhile.
        let due = if self.recent.is_empty() { self.lots.len().saturating_sub(1) } else { 0 };
        for ahead in (1..=due).rev().take(2) {
            let waits = ahead.div_ceil(if self.is_stalled { LOTS_PER_WAIT_IF_STALLED } else { 1 });
            self.is_stalled = !self.lots[0].1.wait_for(PATIENCE * waits as u32)?;
            let Some((lists, _)) = self.lots.pop_front_if(|_| !self.is_stalled) else { break };
            self.recycle(lists)?;
        }
        self.context.lists.take(self.engine, ListKind::Regular)
    }

    pub fn submit(&mut self, to: &mut ze::List, events: &Arc<EventPool>) -> Result {
        let Some(list) = &mut self.open else { return Ok(()) };
        let functions = events.device.driver.can.immediate_append.as_ref();
        let functions = functions.ok_or_else(|| Error::unsupported("no immediate append"))?;
        let end =
            (self.recent.len() + 1 == LISTS_PER_LOT).then(|| events.take_mark()).transpose()?;
        if !self.is_closed {
            list.close()?;
            self.is_closed = true;
        }
        let signal = end.as_ref().map_or(std::ptr::null_mut(), |end| end.native.raw());
        functions.append(to, list, ze::Sync { signal, ..ze::Sync::NONE })?;
        self.recent.extend(self.open.take());
        (self.is_closed, self.commands) = (false, 0);
        self.lots.extend(end.map(|end| (std::mem::take(&mut self.recent), end)));
        Ok(())
    }

    /// All that was submitted is done.
    pub fn ran_dry(&mut self) -> Result {
        let older = self.lots.drain(..).flat_map(|(lists, _)| lists);
        let lists = older.chain(self.recent.drain(..)).collect();
        self.recycle(lists)
    }

    fn recycle(&self, lists: Vec<ze::List>) -> Result {
        let recycle = |list| self.context.lists.recycle(self.engine, ListKind::Regular, list);
        lists.into_iter().try_for_each(recycle)
    }
}
