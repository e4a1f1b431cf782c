//! The `zeCommandQueue` functions.

use std::sync::Arc;

use ur_l0_sys::ze::*;

use super::answer;
use crate::abi::argument::Handles;
use crate::error::{Result, error};
use crate::handle::Object;
use crate::object;
use crate::object::context::Context;
use crate::object::device::Device;
use crate::object::list::List;
use crate::object::queue::{Fence, Queue, Schedule, Target};

pub fn create(
    context: Arc<Context>,
    device: Arc<Device>,
    desc: &ze_command_queue_desc_t,
    out: &mut ze_command_queue_handle_t,
) -> Result {
    let target = Target::new(context, device, desc.ordinal)?;
    let schedule = Schedule::new(&target, desc)?;
    answer(out, Queue::new(target, schedule).publish())
}

pub fn destroy(queue: Arc<Queue>) -> Result {
    object::destroy(&*queue)
}

pub fn execute(
    queue: Arc<Queue>,
    count: u32,
    lists: Handles<List>,
    fence: Option<Arc<Fence>>,
) -> Result {
    if count == 0 {
        return Err(error!(ERROR_INVALID_SIZE, "there is no list to execute"));
    }
    queue.execute(&lists.objects(count)?, fence)
}

pub fn synchronize(queue: Arc<Queue>, timeout: u64) -> Result {
    queue.wait(timeout)
}

pub fn ordinal(queue: Arc<Queue>, out: &mut u32) -> Result {
    answer(out, queue.target.ordinal)
}

pub fn index(queue: Arc<Queue>, out: &mut u32) -> Result {
    answer(out, queue.schedule.index)
}

pub fn flags(queue: Arc<Queue>, out: &mut ze_command_queue_flags_t) -> Result {
    answer(out, queue.schedule.flags)
}

pub fn mode(queue: Arc<Queue>, out: &mut ze_command_queue_mode_t) -> Result {
    answer(out, queue.schedule.mode)
}

pub fn priority(queue: Arc<Queue>, out: &mut ze_command_queue_priority_t) -> Result {
    answer(out, queue.schedule.priority)
}
