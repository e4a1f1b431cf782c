//! How a queue submits, chosen from its flags, the settings and what its device can do.

use ur_l0_sys::ur::*;
use ur_l0_sys::ze::ze_command_queue_priority_t as Priority;

use super::batches::Batches;
use super::lane::Stream;
use crate::context::{Context, ListKind};
use crate::device::Device;
use crate::error::{Code, Result, require, require_known_flags};
use crate::event::EventKind;
use crate::settings::settings;
use crate::{recording, ze};

/// Enough to overlap kernels and copies, while each lane costs a list and a call per finish.
const OUT_OF_ORDER_LANES: usize = 4;

#[derive(Clone, Copy)]
pub struct Strategy {
    pub engine: ze::Engine,
    pub is_batched: bool,
    /// The batches go to an immediate list, until the program asks for their command queue.
    pub is_staged: bool,
    pub max_lanes: usize,
    pub events: EventKind,
    pub blocks_always: bool,
}

impl Strategy {
    pub fn choose(
        is_context_split: bool,
        device: &Device,
        flags: ur_queue_flags_t,
        index: Option<u32>,
    ) -> Result<Self> {
        let has = |flag| flags & flag != 0;
        check(flags)?;
        let engines = device.properties.compute_group.engines;
        let exists =
            index.is_none_or(|index| index < if device.slice.is_some() { 1 } else { engines });
        require(
            exists,
            Code::ERROR_INVALID_VALUE,
            "the device has no compute engine of that index",
        )?;
        let priority = match (has(UR_QUEUE_FLAG_PRIORITY_LOW), has(UR_QUEUE_FLAG_PRIORITY_HIGH)) {
            (true, _) => Priority::PRIORITY_LOW,
            (_, true) => Priority::PRIORITY_HIGH,
            _ => Priority::NORMAL,
        };

        let can = &device.driver.can;
        let suits_immediate =
            can.counter_events() && can.synchronize_lists && !device.properties.prefers_batches();
        let prefers_immediate = settings().immediate_lists.unwrap_or(suits_immediate);
        let is_batched = settings().force_batched
            || has(UR_QUEUE_FLAG_SUBMISSION_BATCHED)
            || !(has(UR_QUEUE_FLAG_SUBMISSION_IMMEDIATE) || prefers_immediate);
        let can_stage = suits_immediate && can.immediate_append.is_some() && can.shows_functions;
        let is_staged = is_batched && prefers_immediate && can_stage && !is_context_split;
        let spreads = has(UR_QUEUE_FLAG_OUT_OF_ORDER_EXEC_MODE_ENABLE) && !is_batched;
        Ok(Self {
            engine: device.engine(priority, index),
            is_batched,
            is_staged,
            max_lanes: if spreads { OUT_OF_ORDER_LANES } else { 1 },
            // Only a device that reaches the memory of a counter's signaller can wait for it.
            events: EventKind {
                is_counter_based: can.counter_events()
                    && (is_staged || !is_batched)
                    && !is_context_split,
                is_timed: has(UR_QUEUE_FLAG_PROFILING_ENABLE) || recording::is_wanted(),
                ..EventKind::ORDINARY
            },
            blocks_always: settings().block_after_enqueue,
        })
    }

    /// The program's list may not be an in-order one, so it gets barriers and ordinary events.
    pub fn for_native(
        context: &Context,
        device: &Device,
        flags: ur_queue_flags_t,
        is_immediate: bool,
    ) -> Result<Self> {
        let mut strategy = Self::choose(context.is_split(), device, flags, None)?;
        (strategy.is_batched, strategy.is_staged, strategy.max_lanes) = (!is_immediate, false, 1);
        strategy.engine.in_order &= !is_immediate;
        strategy.events.is_counter_based = false;
        Ok(strategy)
    }

    /// For a queue that only does what another's lists can't.
    pub fn for_relay(device: &Device) -> Self {
        Self {
            engine: device.engine(Priority::NORMAL, None),
            is_batched: false,
            is_staged: false,
            max_lanes: 1,
            events: EventKind {
                is_counter_based: device.driver.can.counter_events(),
                ..EventKind::ORDINARY
            },
            blocks_always: false,
        }
    }

    pub fn open_stream(&self, context: &Context) -> Result<Stream> {
        Ok(match self.is_batched && !self.is_staged {
            true => self.open_command_queue(context)?,
            false => Stream::Immediate(context.lists.take(self.engine, ListKind::Immediate)?),
        })
    }

    pub fn open_command_queue(&self, context: &Context) -> Result<Stream> {
        Ok(self.batch_onto(context, ze::CommandQueue::new(&context.native, &self.engine)?))
    }

    pub fn batch_onto(&self, context: &Context, queue: ze::CommandQueue) -> Stream {
        Stream::Batched(Box::new(Batches::new(context.native.clone(), self.engine, queue)))
    }
}

fn check(flags: ur_queue_flags_t) -> Result {
    require_known_flags(flags, UR_QUEUE_FLAGS_MASK)?;
    let refuse_all =
        |set, why| require(flags & set != set, Code::ERROR_INVALID_QUEUE_PROPERTIES, why);
    refuse_all(
        UR_QUEUE_FLAG_PRIORITY_LOW | UR_QUEUE_FLAG_PRIORITY_HIGH,
        "the priority is low and high",
    )?;
    let both = UR_QUEUE_FLAG_SUBMISSION_BATCHED | UR_QUEUE_FLAG_SUBMISSION_IMMEDIATE;
    refuse_all(both, "submission is batched and immediate")?;
    refuse_all(UR_QUEUE_FLAG_ON_DEVICE, "Level Zero has no queues on the device")
}
