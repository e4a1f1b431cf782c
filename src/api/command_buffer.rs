//! The CommandBufferExp table: creation, launches, submission and update.

use std::sync::Arc;

use ur_l0_sys::ur::*;

use crate::abi::{Callback, Counted, FromC, InfoOut, Unsized, Written};
use crate::base::error::{Code, Error, Result, require};
use crate::context::Context;
use crate::device::Device;
use crate::event::EventRef;
use crate::graph::command_buffer::{Command, CommandBuffer, Node, Options, UpdateList, WaitList};
use crate::program::{Argument, Kernel, Launch, Sizes};
use crate::queue::{Dependencies, Queue};

pub fn command_buffer_create_exp(
    context: &Context,
    device: &'static Device,
    description: &ur_exp_command_buffer_desc_t,
) -> Result<Arc<CommandBuffer>> {
    let options = Options {
        is_updatable: description.isUpdatable != 0,
        is_in_order: description.isInOrder != 0,
        is_profiled: description.enableProfiling != 0,
    };
    CommandBuffer::new(context, device, options)
}

pub fn command_buffer_retain_exp(buffer: &CommandBuffer) {
    buffer.retain();
}

pub fn command_buffer_release_exp(buffer: Arc<CommandBuffer>) {
    buffer.release();
}

pub fn command_buffer_finalize_exp(buffer: &CommandBuffer) -> Result {
    buffer.finalize()
}

pub fn command_buffer_get_info_exp(
    buffer: &CommandBuffer,
    name: ur_exp_command_buffer_info_t,
    out: InfoOut,
) -> Result<Written> {
    require(!out.has_empty_buffer(), Code::ERROR_INVALID_SIZE, "the buffer has no room")?;
    match name {
        ur_exp_command_buffer_info_t::REFERENCE_COUNT => out.value(buffer.reference_count()),
        ur_exp_command_buffer_info_t::DESCRIPTOR => out.value(ur_exp_command_buffer_desc_t {
            stype: ur_structure_type_t::EXP_COMMAND_BUFFER_DESC,
            pNext: std::ptr::null(),
            isUpdatable: buffer.options.is_updatable.into(),
            isInOrder: buffer.options.is_in_order.into(),
            enableProfiling: buffer.options.is_profiled.into(),
        }),
        _ => Err(Error::unknown_enumerator(name.0)),
    }
}

pub fn command_buffer_get_native_handle_exp(
    buffer: &CommandBuffer,
) -> Result<crate::ze::ListHandle> {
    buffer.native()
}

/// Only for kernels without arguments: in the newest UR, only the `WithArgs` call can pass any.
pub fn command_buffer_append_kernel_launch_exp(
    buffer: &CommandBuffer,
    kernel: &Kernel,
    dimensions: u32,
    offset: Option<Unsized<usize>>,
    global: Unsized<usize>,
    local: Option<Unsized<usize>>,
    count: u32,
    alternatives: *mut ur_kernel_handle_t,
    node: Node,
) -> Result {
    command_buffer_append_kernel_launch_with_args_exp(
        buffer,
        kernel,
        dimensions,
        offset,
        global,
        local,
        &[],
        count,
        alternatives,
        node,
    )
}

pub fn command_buffer_append_kernel_launch_with_args_exp(
    buffer: &CommandBuffer,
    kernel: &Kernel,
    dimensions: u32,
    offset: Option<Unsized<usize>>,
    global: Unsized<usize>,
    local: Option<Unsized<usize>>,
    arguments: &[Argument],
    count: u32,
    alternatives: *mut ur_kernel_handle_t,
    node: Node,
) -> Result {
    // SAFETY: each of these arrays has an entry for each dimension.
    let range = unsafe { Sizes::new(dimensions, offset, global, local) }?.range()?;
    let why = "the list of alternatives is null";
    require(count == 0 || !alternatives.is_null(), Code::ERROR_INVALID_VALUE, why)?;
    // SAFETY: the array has this many handles.
    let alternatives: &[&Kernel] = unsafe { FromC::from_c((count, alternatives)) }?;
    let launch = Launch { kernel, range, arguments, is_cooperative: false };
    buffer.append_launch(launch, dimensions as usize, alternatives, node)
}

/// The child buffer is for back ends that nest graphs.
pub fn command_buffer_append_native_command_exp(
    buffer: &CommandBuffer,
    add_work: Callback,
    _child: Option<&CommandBuffer>,
    node: Node,
) -> Result {
    buffer.append_native(node, || add_work.call())
}

pub fn enqueue_command_buffer_exp(
    queue: &Queue,
    buffer: &CommandBuffer,
    deps: Dependencies,
) -> Result {
    buffer.enqueue(queue, deps)
}

pub fn command_buffer_update_kernel_launch_exp(
    buffer: &CommandBuffer,
    updates: UpdateList,
) -> Result {
    buffer.update(updates)
}

pub fn command_buffer_update_signal_event_exp(command: &Command) -> Result<EventRef> {
    command.renew_signal()
}

pub fn command_buffer_update_wait_events_exp(command: &Command, waits: WaitList) -> Result {
    command.set_waits(waits.0)
}
