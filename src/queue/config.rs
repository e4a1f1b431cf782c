//! How a queue submits, chosen from its flags, the settings and what its device can do.

use ur_l0_sys::ur::*;
use ur_l0_sys::ze::ze_command_queue_priority_t as Priority;

use crate::base::error::{Code, Result, require, require_known_flags};
use crate::base::settings::settings;
use crate::context::Context;
use crate::device::Device;
use crate::event::EventKind;
use crate::{telemetry, ze};

/// Enough to overlap kernels and copies, while each stream costs a list and a call per finish.
const OUT_OF_ORDER_STREAMS: usize = 4;

/// How a stream's commands reach the device.
#[derive(Clone, Copy, PartialEq)]
pub enum SubmitMode {
    /// On an immediate list: one at a time, but for the launches of a dense burst if the queue
    /// gathers. The default where submitting is cheap.
    Immediate,
    /// In batches that an immediate list runs, for a program that asks for batches on such a device.
    ImmediateBatches,
    /// In batches that a native command queue runs. Every driver can do this.
    CommandQueue,
}

#[derive(Clone, Copy, PartialEq)]
pub struct QueueConfig {
    pub device: &'static Device,
    pub engine: ze::Engine,
    /// The mode that each stream starts in.
    pub mode: SubmitMode,
    /// Whether an immediate list is given batches at all.
    pub gathers: bool,
    /// Whether each command comes after the one before.
    pub is_in_order: bool,
    /// How many streams independent commands are spread over.
    pub max_streams: usize,
    /// The engine of a further stream, for copies to and from the host.
    pub copy_engine: Option<ze::Engine>,
    pub events: EventKind,
    /// Every command blocks, as `UR_L0_SERIALIZE=2` asks.
    pub blocks_always: bool,
}

impl QueueConfig {
    /// Without a `context`, it is as for a context of the device alone.
    pub fn choose(
        context: Option<&Context>,
        device: &'static Device,
        flags: ur_queue_flags_t,
        engine_index: Option<u32>,
    ) -> Result<Self> {
        let has = |flag| flags & flag != 0;
        check(flags)?;
        let engines =
            if device.slice.is_some() { 1 } else { device.properties.compute_group.engines };
        let why = "the device has no compute engine of that index";
        require(engine_index.is_none_or(|index| index < engines), Code::ERROR_INVALID_VALUE, why)?;
        let priority = match (has(UR_QUEUE_FLAG_PRIORITY_LOW), has(UR_QUEUE_FLAG_PRIORITY_HIGH)) {
            (true, _) => Priority::PRIORITY_LOW,
            (_, true) => Priority::PRIORITY_HIGH,
            _ => Priority::NORMAL,
        };

        let can = &device.driver.can;
        let suits_immediate =
            can.counter_events() && can.synchronize_lists && !device.properties.prefers_batches();
        let prefers_immediate = settings().immediate_lists.unwrap_or(suits_immediate);
        let wants_batches = settings().force_batched || has(UR_QUEUE_FLAG_SUBMISSION_BATCHED);
        let is_timed = has(UR_QUEUE_FLAG_PROFILING_ENABLE) || telemetry::is_wanted();
        let suits_counters = device.suits_counter_events()
            && context.is_none_or(|it| it.shares_counter_events(is_timed));
        // Such a queue may change to a command queue, and keep its in-order lists: see `engine_for`.
        let can_append_batches = suits_immediate
            && can.immediate_append.is_some()
            && can.shows_functions
            && !device.spans_tiles();
        let wants_immediate = has(UR_QUEUE_FLAG_SUBMISSION_IMMEDIATE);
        let mode = if !wants_batches && (wants_immediate || prefers_immediate) {
            SubmitMode::Immediate
        } else if prefers_immediate && can_append_batches && suits_counters {
            SubmitMode::ImmediateBatches
        } else {
            SubmitMode::CommandQueue
        };
        let may_gather =
            settings().gathers && !wants_immediate && settings().immediate_lists.is_none();
        let gathers = match mode {
            SubmitMode::Immediate => may_gather && can_append_batches,
            _ => mode == SubmitMode::ImmediateBatches,
        };
        let is_in_order = !has(UR_QUEUE_FLAG_OUT_OF_ORDER_EXEC_MODE_ENABLE);
        let spreads = !is_in_order && mode == SubmitMode::Immediate;
        let is_counter_based = suits_counters && mode != SubmitMode::CommandQueue;
        Ok(Self {
            device,
            engine: engine_for(mode, device, device.engine(priority, engine_index)),
            mode,
            gathers,
            is_in_order,
            max_streams: if spreads { OUT_OF_ORDER_STREAMS } else { 1 },
            copy_engine: device.copy_engine(priority, !is_counter_based),
            events: EventKind { is_counter_based, is_timed, ..EventKind::ORDINARY },
            blocks_always: settings().block_after_enqueue,
        })
    }

    /// Whether a command may join a batch on an immediate list. By default only launches do, since
    /// the driver gives a lone copy its own fast ways.
    #[inline(always)]
    pub fn may_gather(&self, is_launch: bool) -> bool {
        self.gathers && (is_launch || self.mode != SubmitMode::Immediate)
    }

    /// For a queue around the program's own list or command queue. That list may not be an in-order
    /// one, so it gets barriers and ordinary events.
    pub fn for_native(mut self, is_immediate_list: bool) -> Self {
        self.mode =
            if is_immediate_list { SubmitMode::Immediate } else { SubmitMode::CommandQueue };
        self.engine = engine_for(self.mode, self.device, self.engine);
        self.engine.in_order &= !is_immediate_list;
        self.events.is_counter_based = false;
        Self { gathers: false, is_in_order: true, max_streams: 1, copy_engine: None, ..self }
    }

    /// For a helper queue with immediate lists. Like each helper, it keeps this queue's order, so that
    /// a command behind a gate holds up no more there than here.
    pub fn immediate_helper(self) -> Self {
        let Self { device, is_in_order, .. } = self;
        let is_counter_based = device.suits_counter_events();
        Self {
            device,
            engine: device.engine(Priority::NORMAL, None),
            mode: SubmitMode::Immediate,
            gathers: false,
            is_in_order,
            max_streams: 1,
            copy_engine: None,
            events: EventKind { is_counter_based, ..EventKind::ORDINARY },
            blocks_always: false,
        }
    }

    /// For a helper queue that has a command queue on this queue's engine.
    pub fn command_queue_helper(self) -> Self {
        let mode = SubmitMode::CommandQueue;
        let engine = engine_for(mode, self.device, self.engine);
        Self {
            mode,
            engine,
            events: EventKind::ORDINARY,
            max_streams: 1,
            copy_engine: None,
            ..self
        }
    }

    /// For a helper queue on another card.
    pub fn peer_helper(self, context: &Context, device: &'static Device) -> Result<Self> {
        let config = Self::choose(Some(context), device, 0, None)?;
        Ok(Self { is_in_order: self.is_in_order, ..config })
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

/// Intel's driver lets the tiles of a device run ahead of each other from one list of a command queue
/// to the next. Only a barrier stops that, which it skips in an in-order list.
fn engine_for(mode: SubmitMode, device: &Device, engine: ze::Engine) -> ze::Engine {
    match mode == SubmitMode::CommandQueue && device.spans_tiles() {
        true => ze::Engine { in_order: false, ..engine.without_offload() },
        false => engine,
    }
}
