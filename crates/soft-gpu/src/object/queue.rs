//! Command queues and their fences.

use std::sync::Arc;

use parking_lot::Mutex;
use ur_l0_sys::ze::*;

use super::context::Context;
use super::device::{Device, QueueGroup};
use super::list::List;
use crate::config::settings;
use crate::engine::{self, Command, EngineId, FOREVER, Flag, L3, Order, Stream, Work};
use crate::error::{Result, error};
use crate::handle::{Identity, Object, object};
use crate::report::{breach, refusal};

/// Where a queue or a list sends its work.
pub struct Target {
    pub context: Arc<Context>,
    pub device: Arc<Device>,
    pub ordinal: u32,
    pub group: QueueGroup,
}

impl Target {
    pub fn new(context: Arc<Context>, device: Arc<Device>, ordinal: u32) -> Result<Self> {
        context.check_has(&device)?;
        let group = QueueGroup::all().get(ordinal as usize).copied();
        let group = group
            .ok_or_else(|| error!(ERROR_INVALID_ARGUMENT, "there is no queue group {ordinal}"))?;
        Ok(Self { context, device, ordinal, group })
    }

    pub fn engine(&self) -> EngineId {
        EngineId { card: self.device.card, tile: self.device.tile, ordinal: self.ordinal }
    }
}

/// How a queue or an immediate list was asked for.
#[derive(Clone, Copy)]
pub struct Schedule {
    pub index: u32,
    pub flags: ze_command_queue_flags_t,
    pub mode: ze_command_queue_mode_t,
    pub priority: ze_command_queue_priority_t,
    /// Whether the flag, or for a list Intel's extension, asks for copy offload.
    pub wants_offload: bool,
}

impl Schedule {
    pub fn new(target: &Target, desc: &ze_command_queue_desc_t) -> Result<Self> {
        let ze_command_queue_desc_t { index, flags, mode, priority, .. } = *desc;
        if index >= target.group.engines {
            return Err(error!(
                ERROR_INVALID_ARGUMENT,
                "group {} has no engine {index}", target.ordinal
            ));
        }
        if mode.0 > ze_command_queue_mode_t::ASYNCHRONOUS.0
            || priority.0 > ze_command_queue_priority_t::PRIORITY_HIGH.0
        {
            return Err(error!(ERROR_INVALID_ENUMERATION, "the mode or the priority is unknown"));
        }
        let has_flag = flags & ZE_COMMAND_QUEUE_FLAG_COPY_OFFLOAD_HINT != 0;
        if has_flag {
            require_driver([1, 14, 0], "copy offload as a queue flag");
        }
        Ok(Self { index, flags, mode, priority, wants_offload: has_flag })
    }

    pub fn is_synchronous(&self) -> bool {
        self.mode == ze_command_queue_mode_t::SYNCHRONOUS
    }
}

/// Reports the use of something that Intel's driver got right only from `release` on.
pub fn require_driver(release @ [major, minor, build]: [u32; 3], feature: &str) {
    let version = &settings().driver_version;
    if version.is_before(release) {
        breach!("{feature} needs driver {major}.{minor}.{build}, and this is {}", version.text);
    }
}

pub struct Queue {
    identity: Identity,
    pub target: Target,
    pub schedule: Schedule,
    stream: Mutex<Stream>,
}
object!(Queue, _ze_command_queue_handle_t, "command queue");

pub struct Fence {
    identity: Identity,
    queue: Arc<Queue>,
    pub flag: Arc<Flag>,
}
object!(Fence, _ze_fence_handle_t, "fence");

impl Queue {
    pub fn new(target: Target, schedule: Schedule) -> Self {
        Self { identity: Identity::new(), target, schedule, stream: Mutex::default() }
    }

    pub fn execute(&self, lists: &[Arc<List>], fence: Option<Arc<Fence>>) -> Result {
        lists.iter().try_for_each(|list| list.check_runs_on(&self.target))?;
        let mut end = Command { work: Work::Join, order: Order::Barrier, ..Default::default() };
        end.uses = vec![self.id(), self.target.device.id()];
        end.l3 = L3::Flushed;
        if let Some(fence) = fence {
            if fence.queue.id() != self.id() {
                return Err(refusal!(
                    ERROR_INVALID_SYNCHRONIZATION_OBJECT,
                    "{} is of another queue",
                    fence.label()
                ));
            }
            if fence.flag.has_signal_in_flight() {
                breach!("{} is submitted again while it is in flight", fence.label());
            }
            // Intel's driver ties a fence to its latest submission, reset or not.
            engine::clear_flag(&fence.flag);
            end.signal = Some(fence.flag.clone());
            end.needs(fence);
        }
        let mut stream = self.stream.lock();
        lists.iter().try_for_each(|list| list.replay(&mut stream))?;
        engine::submit(&mut stream, Arc::new(end))?;
        drop(stream);
        if self.schedule.is_synchronous() { self.wait(FOREVER) } else { Ok(()) }
    }

    pub fn wait(&self, timeout: u64) -> Result {
        let ends = self.stream.lock().ends();
        engine::wait_for_tasks(ends, timeout)
    }
}

impl Fence {
    pub fn new(queue: Arc<Queue>, signalled: bool) -> Self {
        Self { identity: Identity::new(), queue, flag: Flag::ordinary(signalled) }
    }
}
