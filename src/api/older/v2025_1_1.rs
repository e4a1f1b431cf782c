//! Up to oneAPI 2025.1, whose API version is 0.11, and whose updates name one command.

use std::sync::Arc;

use ur_l0_sys::release::{v2025_1_1::*, v2025_2_2 as later};

use super::{v2025_2_2, v2025_3_2};
use crate::abi::{Address, Chain, FromC, Handle, InfoOut, Unsized, Written};
use crate::api::{command_buffer, context, device};
use crate::base::error::{Code, Result, require};
use crate::context::Context;
use crate::device::Device;
use crate::graph::command_buffer::{Command, CommandBuffer};
use crate::platform::Platform;
use crate::program::Kernel;
use crate::queue::{Dependencies, Queue};

/// The queries of a context that later releases ask only of a device.
const ATOMICS: [(u32, ur_device_info_t); 4] = [
    (5, ur_device_info_t::ATOMIC_MEMORY_ORDER_CAPABILITIES),
    (6, ur_device_info_t::ATOMIC_MEMORY_SCOPE_CAPABILITIES),
    (7, ur_device_info_t::ATOMIC_FENCE_ORDER_CAPABILITIES),
    (8, ur_device_info_t::ATOMIC_FENCE_SCOPE_CAPABILITIES),
];

pub fn platform_get_api_version(_: &Platform) -> ur_api_version_t {
    API_VERSION
}

pub fn context_get_info(
    context: &Context,
    name: ur_context_info_t,
    out: InfoOut,
) -> Result<Written> {
    match ATOMICS.iter().find(|(number, _)| *number == name.0) {
        // Every device has the same answers.
        Some((_, name)) => device::device_get_info(context.devices[0], *name, out),
        None => context::context_get_info(context, name, out),
    }
}

/// The call names no device, so the count is one that suits each device that has the kernel.
pub fn kernel_suggest_max_cooperative_group_count_exp(
    kernel: &Kernel,
    dimensions: u32,
    local: Unsized<usize>,
    local_bytes: usize,
) -> Result<u32> {
    let devices = kernel.context.devices.iter().filter(|it| kernel.variant_for(it).is_ok());
    let count = v2025_2_2::kernel_suggest_max_cooperative_group_count_exp;
    devices
        .map(|device| count(kernel, device, dimensions, local, local_bytes))
        .try_fold(u32::MAX, |least, count| Ok(least.min(count?)))
}

pub fn command_buffer_create_exp(
    context: &Context,
    device: &'static Device,
    description: Option<&ur_exp_command_buffer_desc_t>,
) -> Result<Arc<CommandBuffer>> {
    let description = description.copied().unwrap_or_default();
    command_buffer::command_buffer_create_exp(context, device, &description)
}

pub fn command_buffer_enqueue_exp(
    buffer: &CommandBuffer,
    queue: &Queue,
    deps: Dependencies,
) -> Result {
    command_buffer::enqueue_command_buffer_exp(queue, buffer, deps)
}

/// A command lives as long as its command buffer, whatever its count.
pub fn command_buffer_retain_command_exp(_: &Command) {}

/// The handle is not read: SYCL releases a command after its command buffer, which has freed it.
pub fn command_buffer_release_command_exp(
    command: ur_exp_command_buffer_command_handle_t,
) -> Result {
    require(!command.is_null(), Code::ERROR_INVALID_NULL_HANDLE, "a required handle is null")
}

pub fn command_buffer_update_kernel_launch_exp(
    command: &Command,
    update: &ur_exp_command_buffer_update_kernel_launch_desc_t,
) -> Result {
    let update = later::ur_exp_command_buffer_update_kernel_launch_desc_t {
        stype: update.stype,
        pNext: update.pNext,
        hCommand: command.handle(),
        hNewKernel: update.hNewKernel,
        numNewMemObjArgs: update.numNewMemObjArgs,
        numNewPointerArgs: update.numNewPointerArgs,
        numNewValueArgs: update.numNewValueArgs,
        newWorkDim: update.newWorkDim,
        pNewMemObjArgList: update.pNewMemObjArgList,
        pNewPointerArgList: update.pNewPointerArgList,
        pNewValueArgList: update.pNewValueArgList,
        pNewGlobalWorkOffset: update.pNewGlobalWorkOffset,
        pNewGlobalWorkSize: update.pNewGlobalWorkSize,
        pNewLocalWorkSize: update.pNewLocalWorkSize,
    };
    // SAFETY: one descriptor, which outlives the call, and whose lists are the program's.
    command.buffer()?.update(unsafe { FromC::from_c((1, &raw const update)) }?)
}

/// Its SYCL gives the device's pitch for the host's side too, whose rows are in fact packed.
pub fn bindless_images_image_copy_exp(
    queue: &Queue,
    from: Address,
    to: Address,
    from_description: &ur_image_desc_t,
    to_description: &ur_image_desc_t,
    from_format: &ur_image_format_t,
    to_format: &ur_image_format_t,
    region: Chain<ur_exp_image_copy_region_t>,
    flags: ur_exp_image_copy_flags_t,
    deps: Dependencies,
) -> Result {
    let packed_if = |description: &ur_image_desc_t, direction| match flags == direction {
        true => ur_image_desc_t { rowPitch: 0, slicePitch: 0, ..*description },
        false => *description,
    };
    v2025_3_2::bindless_images_image_copy_exp(
        queue,
        from,
        to,
        &packed_if(from_description, UR_EXP_IMAGE_COPY_FLAG_HOST_TO_DEVICE),
        &packed_if(to_description, UR_EXP_IMAGE_COPY_FLAG_DEVICE_TO_HOST),
        from_format,
        to_format,
        region,
        flags,
        deps,
    )
}
