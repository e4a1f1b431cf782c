//! Up to oneAPI 2026.1, where arguments are set on a kernel before its launch.

use std::ffi::c_void;
use std::sync::Arc;

use ur_l0_sys::release::v2026_1_2::*;

use crate::abi::{Chain, FromC, InfoOut, Unsized, Written};
use crate::api::{adapter, command_buffer, device, enqueue, virtual_memory};
use crate::base::error::{Result, require_known_flags};
use crate::context::Context;
use crate::device::Device;
use crate::graph::command_buffer::{CommandBuffer, Node};
use crate::memory::{Memory, PhysicalMemory, Sampler};
use crate::program::Kernel;
use crate::queue::{Dependencies, Queue};

/// Reserved, and without a meaning.
const PHYSICAL_MEM_FLAG_TBD: ur_physical_mem_flags_t = 1;

#[inline]
pub fn kernel_set_arg_value(
    kernel: &Kernel,
    index: u32,
    size: usize,
    _: Option<&ur_kernel_arg_value_properties_t>,
    value: *const c_void,
) -> Result {
    // SAFETY: the value has this size.
    let value = unsafe { FromC::from_c((value, size)) }?;
    kernel.pending_arguments().set_value(index, value)
}

#[inline]
pub fn kernel_set_arg_pointer(
    kernel: &Kernel,
    index: u32,
    _: Option<&ur_kernel_arg_pointer_properties_t>,
    pointer: *const c_void,
) -> Result {
    kernel.pending_arguments().set_pointer(index, pointer)
}

#[inline]
pub fn kernel_set_arg_local(
    kernel: &Kernel,
    index: u32,
    size: usize,
    _: Option<&ur_kernel_arg_local_properties_t>,
) -> Result {
    kernel.pending_arguments().set_local(index, size)
}

#[inline]
pub fn kernel_set_arg_mem_obj(
    kernel: &Kernel,
    index: u32,
    properties: Option<&ur_kernel_arg_mem_obj_properties_t>,
    memory: Option<&Memory>,
) -> Result {
    let access = properties.map_or(UR_MEM_FLAG_READ_WRITE, |properties| properties.memoryAccess);
    require_known_flags(access, UR_MEM_FLAGS_MASK)?;
    kernel.pending_arguments().set_memory(index, memory, access)
}

pub fn kernel_set_arg_sampler(
    kernel: &Kernel,
    index: u32,
    _: Option<&ur_kernel_arg_sampler_properties_t>,
    sampler: &Sampler,
) -> Result {
    kernel.pending_arguments().set_sampler(index, sampler)
}

#[inline]
pub fn enqueue_kernel_launch(
    queue: &Queue,
    kernel: &Kernel,
    dimensions: u32,
    offset: Option<Unsized<usize>>,
    global: Unsized<usize>,
    local: Option<Unsized<usize>>,
    properties: Option<Chain<ur_kernel_launch_ext_properties_t>>,
    deps: Dependencies,
) -> Result {
    // SAFETY: the array has an entry for each dimension, whose number the launch has checked.
    let runs = || unsafe { global.first(dimensions as usize) }.is_ok_and(|it| !it.contains(&0));
    kernel.launch_with_pending(
        runs,
        #[inline(always)]
        |arguments| {
            enqueue::enqueue_kernel_launch_with_args_exp(
                queue, kernel, dimensions, offset, global, local, arguments, properties, deps,
            )
        },
    )
}

pub fn command_buffer_append_kernel_launch_exp(
    buffer: &CommandBuffer,
    kernel: &Kernel,
    dimensions: u32,
    offset: Option<Unsized<usize>>,
    global: Unsized<usize>,
    local: Option<Unsized<usize>>,
    count: u32,
    others: *mut ur_kernel_handle_t,
    node: Node,
) -> Result {
    let pending = kernel.pending_arguments();
    let arguments = &pending.arguments(kernel.is_exposed())?;
    command_buffer::command_buffer_append_kernel_launch_with_args_exp(
        buffer, kernel, dimensions, offset, global, local, arguments, count, others, node,
    )
}

/// With several adapters, these loaders count them by passing a capacity of one and a null array.
pub fn adapter_get(capacity: u32, adapters: *mut ur_adapter_handle_t, count: *mut u32) -> Result {
    let capacity = if adapters.is_null() { 0 } else { capacity };
    // SAFETY: the caller's promise is passed on.
    unsafe { FromC::from_c((capacity, adapters, count)) }.map(adapter::adapter_get)
}

/// These releases have no reusable events, so the event argument may be uninitialised.
pub fn enqueue_events_wait_with_barrier_ext(
    queue: &Queue,
    properties: Option<&ur_exp_enqueue_ext_properties_t>,
    deps: Dependencies,
) -> Result {
    require_known_flags(properties.map_or(0, |p| p.flags), UR_EXP_ENQUEUE_EXT_FLAGS_MASK)?;
    queue.barrier(deps)
}

pub fn device_get_info(device: &Device, name: ur_device_info_t, out: InfoOut) -> Result<Written> {
    let renumbered = RENUMBERED_DEVICE_INFO.iter().find(|(old, _)| *old == name.0);
    device::device_get_info(device, renumbered.map_or(name, |(_, new)| *new), out)
}

pub fn physical_mem_create(
    context: &Context,
    device: &'static Device,
    size: usize,
    properties: Option<&ur_physical_mem_properties_t>,
) -> Result<Arc<PhysicalMemory>> {
    require_known_flags(properties.map_or(0, |p| p.flags), !PHYSICAL_MEM_FLAG_TBD)?;
    virtual_memory::physical_mem_create(context, device, size, None)
}
