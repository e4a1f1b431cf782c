//! Gathers commands in regular lists for a command queue, which gets each when it is full or
//! waited for.

use std::collections::VecDeque;
use std::sync::Arc;

use crate::error::Result;
use crate::settings::settings;
use crate::ze;

/// Batches start small, so that the device gets going, and grow while the host keeps ahead.
const FIRST_SIZE: usize = 4;
const LARGEST_SIZE: usize = 64;
/// Past this the host waits for the device, as it does when an immediate list's ring is full. It
/// gives up after a while, since the device may be waiting for the host.
const MAX_IN_FLIGHT: usize = 256;
const PATIENCE_NANOSECONDS: u64 = 20_000_000;

pub struct Batches {
    open: Option<Batch>,
    commands: usize,
    size: usize,
    /// Closed, but the driver refused it; it goes before anything else.
    unsent: Option<Batch>,
    in_flight: VecDeque<Batch>,
    /// Done, but not reset yet.
    spare: Vec<Batch>,
    engine: ze::Engine,
    pub queue: ze::CommandQueue,
    context: Arc<ze::Context>,
}

struct Batch {
    list: ze::List,
    fence: ze::Fence,
}

impl Batches {
    pub fn new(context: Arc<ze::Context>, engine: ze::Engine, queue: ze::CommandQueue) -> Self {
        let (in_flight, spare) = Default::default();
        Self {
            open: None,
            commands: 0,
            size: FIRST_SIZE,
            unsent: None,
            in_flight,
            spare,
            engine,
            queue,
            context,
        }
    }

    /// The open list, for one more command.
    pub fn list(&mut self) -> Result<&mut ze::List> {
        let batch = match self.open.take() {
            Some(batch) => batch,
            None => self.start()?,
        };
        self.commands += 1;
        Ok(&mut self.open.insert(batch).list)
    }

    fn start(&mut self) -> Result<Batch> {
        self.send()?;
        let patience = if self.in_flight.len() < MAX_IN_FLIGHT { 0 } else { PATIENCE_NANOSECONDS };
        if self.spare.is_empty()
            && let Some(oldest) = self.in_flight.front()
            && oldest.fence.synchronize(patience)?
        {
            self.spare.extend(self.in_flight.pop_front());
        }
        let mut batch = match self.spare.pop() {
            Some(mut batch) => {
                batch.list.reset().and_then(|()| batch.fence.reset()).map(|()| batch)?
            }
            None => Batch {
                list: ze::List::regular(&self.context, &self.engine)?,
                fence: self.queue.fence()?,
            },
        };
        // Lists of one queue start in order, but may overlap. Intel's driver skips this barrier,
        // and keeps them apart because each has a fence.
        if self.engine.in_order {
            batch.list.barrier(ze::Sync::NONE)?;
        }
        Ok(batch)
    }

    pub fn is_full(&self) -> bool {
        self.commands >= Some(settings().batch_size).filter(|size| *size > 0).unwrap_or(self.size)
    }

    pub fn submit(&mut self) -> Result {
        self.send()?;
        if self.is_full() {
            self.size = LARGEST_SIZE.min(self.size * 2);
        }
        if let Some(batch) = &mut self.open {
            batch.list.close()?;
            (self.unsent, self.commands) = (self.open.take(), 0);
        }
        self.send()
    }

    fn send(&mut self) -> Result {
        if let Some(Batch { list, fence }) = &self.unsent {
            self.queue.execute(list, Some(fence))?;
            self.in_flight.extend(self.unsent.take());
        }
        Ok(())
    }

    /// Whether everything was done in time.
    pub fn synchronize(&mut self, nanoseconds: u64) -> Result<bool> {
        self.submit()?;
        let is_done = self.queue.synchronize(nanoseconds)?;
        if is_done {
            self.spare.extend(self.in_flight.drain(..));
            self.size = FIRST_SIZE;
        }
        Ok(is_done)
    }
}
