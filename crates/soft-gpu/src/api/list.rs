//! The `zeCommandList` functions that append nothing.

use std::sync::Arc;

use ur_l0_sys::ze::*;

use super::answer;
use crate::abi::chain::Extensible;
use crate::config::settings;
use crate::error::{Result, error};
use crate::handle::Object;
use crate::object;
use crate::object::context::Context;
use crate::object::device::Device;
use crate::object::list::List;
use crate::object::queue::{Schedule, Target, require_driver};

pub fn create(
    context: Arc<Context>,
    device: Arc<Device>,
    desc: &ze_command_list_desc_t,
    out: &mut ze_command_list_handle_t,
) -> Result {
    let target = Target::new(context, device, desc.commandQueueGroupOrdinal)?;
    if desc.flags & ZE_COMMAND_LIST_FLAG_COPY_OFFLOAD_HINT != 0 {
        require_driver([1, 15, 0], "copy offload as a list flag");
    }
    let mut list = List::regular(target, desc.flags);
    list.is_mutable = desc.chain().has(ze_structure_type_t::MUTABLE_COMMAND_LIST_EXP_DESC);
    if list.is_mutable && settings().gpu.mutable_commands == 0 {
        return Err(error!(ERROR_UNSUPPORTED_FEATURE, "the device has no mutable lists"));
    }
    answer(out, list.publish())
}

pub fn create_immediate(
    context: Arc<Context>,
    device: Arc<Device>,
    desc: &ze_command_queue_desc_t,
    out: &mut ze_command_list_handle_t,
) -> Result {
    let target = Target::new(context, device, desc.ordinal)?;
    let mut schedule = Schedule::new(&target, desc)?;
    let hint = desc.chain().get::<zex_intel_queue_copy_operations_offload_hint_exp_desc_t>();
    schedule.wants_offload |= hint.is_some_and(|hint| hint.copyOffloadEnabled != 0);
    answer(out, List::immediate(target, schedule).publish())
}

pub fn destroy(list: Arc<List>) -> Result {
    object::capture::forbid_on_list(&list, "is destroyed")?;
    object::destroy(&*list)
}

pub fn close(list: Arc<List>) -> Result {
    list.close()
}

pub fn reset(list: Arc<List>) -> Result {
    list.reset();
    Ok(())
}

pub fn synchronize(list: Arc<List>, timeout: u64) -> Result {
    list.wait(timeout)
}

pub fn device(list: Arc<List>, out: &mut ze_device_handle_t) -> Result {
    answer(out, list.target.device.handle())
}

pub fn context(list: Arc<List>, out: &mut ze_context_handle_t) -> Result {
    answer(out, list.target.context.handle())
}

pub fn ordinal(list: Arc<List>, out: &mut u32) -> Result {
    answer(out, list.target.ordinal)
}

pub fn is_immediate(list: Arc<List>, out: &mut ze_bool_t) -> Result {
    answer(out, list.schedule.is_some().into())
}

pub fn flags(list: Arc<List>, out: &mut ze_command_list_flags_t) -> Result {
    answer(out, list.flags)
}

pub fn index(list: Arc<List>, out: &mut u32) -> Result {
    answer(out, list.schedule()?.index)
}

pub fn queue_flags(list: Arc<List>, out: &mut ze_command_queue_flags_t) -> Result {
    answer(out, list.schedule()?.flags)
}

pub fn mode(list: Arc<List>, out: &mut ze_command_queue_mode_t) -> Result {
    answer(out, list.schedule()?.mode)
}

pub fn priority(list: Arc<List>, out: &mut ze_command_queue_priority_t) -> Result {
    answer(out, list.schedule()?.priority)
}
