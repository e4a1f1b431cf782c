//! [`SubmitMode::CommandQueue`](crate::queue::SubmitMode): commands gather in regular lists, which a
//! native command queue executes.
//!
//! 1. Commands are appended to the open batch.
//! 2. When the stream submits that, it is closed and executed, with a fence.
//! 3. The next batch reuses the oldest list whose fence is signalled, or else gets a new one.

use std::sync::Arc;

use super::known_handles::Listing;
use crate::base::error::Result;
use crate::event::{InFlight, Submission};
use crate::ze;

/// With this many batches in flight, each further one costs a list without starting anything sooner.
const BACKLOG_BATCHES: usize = 48;
/// Each list has megabytes of command buffers, so those that a backlog needed don't all stay.
const MOST_SPARE: usize = 32;

type Batch = Submission<ze::List, ze::Fence>;

pub struct CommandQueue {
    open: Option<Batch>,
    /// Closed, but the driver refused to execute it. It goes before anything else.
    unsent: Option<Batch>,
    in_flight: InFlight<ze::List, ze::Fence>,
    /// Done, but not reset yet.
    spare: Vec<Batch>,
    engine: ze::Engine,
    _listing: Listing,
    /// Declared after the fences, which must be destroyed first.
    pub native: ze::CommandQueue,
    context: Arc<ze::Context>,
}

impl CommandQueue {
    pub fn new(context: Arc<ze::Context>, engine: ze::Engine, native: ze::CommandQueue) -> Self {
        let (open, unsent, in_flight, spare) = Default::default();
        let _listing = Listing::new(native.handle().native());
        Self { _listing, open, unsent, in_flight, spare, engine, native, context }
    }

    pub fn create(context: &Arc<ze::Context>, engine: ze::Engine) -> Result<Self> {
        Ok(Self::new(context.clone(), engine, ze::CommandQueue::new(context, &engine)?))
    }

    /// The open batch, for one more command.
    #[inline]
    pub fn list(&mut self) -> Result<&mut ze::List> {
        if self.open.is_none() {
            self.open = Some(self.start()?);
        }
        Ok(&mut self.open.as_mut().expect("a batch was just opened").resources)
    }

    #[cold]
    fn start(&mut self) -> Result<Batch> {
        self.send()?;
        if self.spare.is_empty() {
            self.take_oldest_if_done()?;
        }
        let mut batch = match self.spare.pop() {
            Some(mut batch) => {
                batch.resources.reset().and_then(|()| batch.end.reset()).map(|()| batch)?
            }
            None => Batch {
                resources: ze::List::regular(&self.context, &self.engine)?,
                end: self.native.fence()?,
            },
        };
        // Lists of one queue start in order, but may overlap. Intel's driver skips this barrier,
        // and keeps them apart because each has a fence.
        if self.engine.in_order {
            batch.resources.barrier(ze::EventArgs::NONE)?;
        }
        Ok(batch)
    }

    fn take_oldest_if_done(&mut self) -> Result<bool> {
        let done = self.in_flight.pop_if_done(|fence| fence.synchronize(0))?;
        Ok(done.map(|batch| self.spare.push(batch)).is_some())
    }

    pub fn has_backlog(&self) -> bool {
        self.in_flight.count() >= BACKLOG_BATCHES
    }

    /// Returns whether a backlog remains.
    pub fn shrink_backlog(&mut self) -> Result<bool> {
        while self.has_backlog() && self.take_oldest_if_done()? {}
        self.spare.truncate(MOST_SPARE);
        Ok(self.has_backlog())
    }

    pub fn submit(&mut self) -> Result {
        self.send()?;
        if let Some(batch) = &mut self.open {
            batch.resources.close()?;
            self.unsent = self.open.take();
        }
        self.send()
    }

    fn send(&mut self) -> Result {
        if let Some(batch) = &self.unsent {
            self.native.execute(&batch.resources, Some(&batch.end))?;
        }
        self.unsent
            .take()
            .into_iter()
            .for_each(|sent| self.in_flight.push(sent.resources, sent.end));
        Ok(())
    }

    /// Whether the queue became idle in time.
    pub fn synchronize(&mut self, nanoseconds: u64) -> Result<bool> {
        let is_idle = self.native.synchronize(nanoseconds)?;
        if is_idle {
            self.spare.extend(self.in_flight.drain());
            self.spare.truncate(MOST_SPARE);
        }
        Ok(is_idle)
    }
}
