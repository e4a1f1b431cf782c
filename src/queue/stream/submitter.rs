//! How a stream's commands reach the device, and when.
//!
//! A stream that batches never holds a command back for long, and never makes the host wait:
//!
//! 1. A command that finds the stream idle, or that comes after a pause, is submitted at once.
//! 2. The commands that follow it closely gather in a batch.
//! 3. That is submitted when it is full, when anything waits for it, or else by the timer thread.

use std::sync::Arc;
use std::time::Instant;

use super::command_queue::CommandQueue;
use super::immediate::Immediate;
use super::immediate_batches::ImmediateBatches;
use crate::abi::Counted;
use crate::base::error::Result;
use crate::base::settings::settings;
use crate::context::{Context, ListKind};
use crate::device::Device;
use crate::event::EventPool;
use crate::queue::config::{QueueConfig, SubmitMode};
use crate::ze::{self, Adopted};

/// What Level Zero code can append or submit to.
#[derive(Clone, Copy, PartialEq)]
pub enum NativeQueue<List = ze::ListHandle, Queue = ze::CommandQueueHandle> {
    ImmediateList(List),
    CommandQueue(Queue),
}

pub type AdoptedQueue = NativeQueue<Adopted<ze::ListHandle>, Adopted<ze::CommandQueueHandle>>;

/// The native objects of each [`SubmitMode`].
pub enum Submitter {
    Immediate(Immediate),
    ImmediateBatches(Box<ImmediateBatches>),
    CommandQueue(Box<CommandQueue>),
}

impl Submitter {
    pub fn open(config: &QueueConfig, context: &Context) -> Result<Self> {
        let engine = config.engine;
        let immediate = || context.lists.take(engine, ListKind::Immediate).map(Immediate::Ready);
        Ok(match config.mode {
            SubmitMode::Immediate => Self::Immediate(immediate()?),
            SubmitMode::ImmediateBatches => {
                let batches = ImmediateBatches::new(context.share(), engine, immediate()?);
                Self::ImmediateBatches(Box::new(batches))
            }
            SubmitMode::CommandQueue => {
                Self::CommandQueue(Box::new(CommandQueue::create(&context.native, engine)?))
            }
        })
    }

    pub fn adopt(native: AdoptedQueue, config: &QueueConfig, context: &Context) -> Self {
        match native {
            NativeQueue::ImmediateList(list) => {
                Self::Immediate(Immediate::Ready(ze::List::adopt(list)))
            }
            NativeQueue::CommandQueue(queue) => {
                let (context, queue) = (context.native.clone(), ze::CommandQueue::adopt(queue));
                Self::CommandQueue(Box::new(CommandQueue::new(context, config.engine, queue)))
            }
        }
    }

    pub fn mode(&self) -> SubmitMode {
        match self {
            Self::Immediate(_) => SubmitMode::Immediate,
            Self::ImmediateBatches(_) => SubmitMode::ImmediateBatches,
            Self::CommandQueue(_) => SubmitMode::CommandQueue,
        }
    }

    pub fn immediate(&mut self) -> Option<&mut Immediate> {
        match self {
            Self::Immediate(immediate) => Some(immediate),
            Self::ImmediateBatches(batches) => Some(&mut batches.target),
            Self::CommandQueue(_) => None,
        }
    }

    pub fn native(&self) -> NativeQueue {
        match self {
            Self::Immediate(immediate) => NativeQueue::ImmediateList(immediate.handle()),
            Self::ImmediateBatches(it) => NativeQueue::ImmediateList(it.target.handle()),
            Self::CommandQueue(queue) => NativeQueue::CommandQueue(queue.native.handle()),
        }
    }

    pub fn submit(&mut self, markers: &Arc<EventPool>) -> Result {
        match self {
            Self::Immediate(_) => Ok(()),
            Self::ImmediateBatches(batches) => batches.submit(markers),
            Self::CommandQueue(queue) => queue.submit(),
        }
    }

    /// Whether all that was submitted is done in time. `None` if only an event can tell.
    pub fn synchronize(&mut self, device: &Device, nanoseconds: u64) -> Result<Option<bool>> {
        match self {
            Self::Immediate(immediate) => immediate.synchronize(device, nanoseconds),
            Self::ImmediateBatches(batches) => batches.target.synchronize(device, nanoseconds),
            Self::CommandQueue(queue) => queue.synchronize(nanoseconds).map(Some),
        }
    }

    /// How many commands the open batch has, and whether that is all that it takes.
    #[inline(always)]
    pub fn batch(&self) -> (usize, bool) {
        match self {
            Self::Immediate(_) => (0, false),
            Self::ImmediateBatches(batches) => (batches.commands, batches.is_full()),
            Self::CommandQueue(queue) => (queue.commands, queue.is_full()),
        }
    }

    /// Whether the device is still far behind. The driver is asked only if it was.
    pub fn has_backlog(&mut self) -> Result<bool> {
        match self {
            Self::Immediate(_) => Ok(false),
            Self::ImmediateBatches(batches) => batches.shrink_backlog(),
            Self::CommandQueue(queue) => queue.shrink_backlog(),
        }
    }

    /// The list for one more command.
    #[inline(always)]
    pub fn list(&mut self, may_batch: bool) -> Result<&mut ze::List> {
        match self {
            Self::Immediate(immediate) => immediate.list(),
            Self::ImmediateBatches(batches) => {
                if may_batch {
                    batches.list()
                } else {
                    batches.target.list()
                }
            }
            Self::CommandQueue(queue) => queue.list(),
        }
    }
}

#[derive(Default)]
pub struct BatchClock {
    /// When the latest batch got its first command.
    opened: Option<Instant>,
    /// When the open batch has to be submitted.
    pub due: Option<Instant>,
}

impl BatchClock {
    /// For a batch's first command. Returns whether that comes after a pause, and so goes at once.
    pub fn start(&mut self, submitter: &mut Submitter) -> bool {
        let (now, delay) = (Instant::now(), settings().batch_delay);
        self.due = Some(now + delay);
        let is_alone = self.opened.replace(now).is_some_and(|before| now - before > 2 * delay);
        is_alone && !submitter.has_backlog().unwrap_or(false)
    }
}
