//! The native object through which a stream's commands reach the device.

use super::command_queue::CommandQueue;
use super::immediate::Immediate;
use super::immediate_batches::ImmediateBatches;
use crate::base::error::Result;
use crate::context::{Context, ListKind};
use crate::device::Device;
use crate::queue::config::{QueueConfig, SubmitMode};
use crate::ze::{self, Adopted};

/// What Level Zero code can append or submit to.
#[derive(Clone, Copy, PartialEq)]
pub enum NativeQueue<List = ze::ListHandle, Queue = ze::CommandQueueHandle> {
    ImmediateList(List),
    CommandQueue(Queue),
}

pub type AdoptedQueue = NativeQueue<Adopted<ze::ListHandle>, Adopted<ze::CommandQueueHandle>>;

pub enum Submitter {
    Immediate(Immediate),
    CommandQueue(Box<CommandQueue>),
}

impl Submitter {
    pub fn open(config: &QueueConfig, context: &Context) -> Result<Self> {
        let engine = config.engine;
        Ok(match config.mode {
            SubmitMode::CommandQueue => {
                Self::CommandQueue(Box::new(CommandQueue::create(&context.native, engine)?))
            }
            _ => {
                Self::Immediate(Immediate::Ready(context.lists.take(engine, ListKind::Immediate)?))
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

    pub fn immediate(&mut self) -> Option<&mut Immediate> {
        match self {
            Self::Immediate(immediate) => Some(immediate),
            Self::CommandQueue(_) => None,
        }
    }

    pub fn native(&self) -> NativeQueue {
        match self {
            Self::Immediate(immediate) => NativeQueue::ImmediateList(immediate.handle()),
            Self::CommandQueue(queue) => NativeQueue::CommandQueue(queue.native.handle()),
        }
    }

    /// Whether all that was submitted is done in time. `None` if only an event can tell.
    pub fn synchronize(&mut self, device: &Device, nanoseconds: u64) -> Result<Option<bool>> {
        match self {
            Self::Immediate(immediate) => immediate.synchronize(device, nanoseconds),
            Self::CommandQueue(queue) => queue.synchronize(nanoseconds).map(Some),
        }
    }
}

/// The open batch if there is one, or else the immediate list.
#[inline(always)]
pub fn next_list<'a>(
    submitter: &'a mut Submitter,
    batches: &'a mut Option<Box<ImmediateBatches>>,
) -> Result<&'a mut ze::List> {
    match (submitter, batches.as_mut().and_then(|it| it.open.as_mut())) {
        (Submitter::CommandQueue(queue), _) => queue.list(),
        (_, Some(batch)) => Ok(batch),
        (Submitter::Immediate(immediate), None) => immediate.list(),
    }
}
