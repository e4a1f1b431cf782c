//! Up to oneAPI 2025.2, which has three kinds of launch, and gives a sampled image a sampler.

use std::sync::Arc;

use smallvec::SmallVec;
use ur_l0_sys::release::v2025_2_2::*;

use super::{v2025_3_2, v2026_1_2};
use crate::abi::{Chain, FromC, InfoOut, ListOut, Unsized, Written};
use crate::adapter::Adapter;
use crate::api::{bindless, kernel, platform, pool, sampler, virtual_memory};
use crate::base::error::{Code, Error, Result, require};
use crate::context::{Context, UsmPool};
use crate::device::Device;
use crate::memory::Sampler;
use crate::platform::Platform;
use crate::program::Kernel;
use crate::queue::{Dependencies, Queue};

const CLUSTER_LAUNCH_EXP: ur_device_info_t = ur_device_info_t(0x1111);
const LAUNCH_PROPERTIES_SUPPORT_EXP: ur_device_info_t = ur_device_info_t(0x3000);
const COOPERATIVE_KERNEL_SUPPORT_EXP: ur_device_info_t = ur_device_info_t(0x5000);

/// The array is not read: with several adapters, these loaders leave their own handles in it.
pub fn platform_get(
    _: Unsized<ur_adapter_handle_t>,
    adapters: u32,
    out: ListOut<Platform>,
) -> Result {
    require(adapters == 1, Code::ERROR_INVALID_SIZE, "there is one adapter")?;
    platform::platform_get(Adapter::get(), out)
}

pub fn device_get_info(device: &Device, name: ur_device_info_t, out: InfoOut) -> Result<Written> {
    match name {
        LAUNCH_PROPERTIES_SUPPORT_EXP | COOPERATIVE_KERNEL_SUPPORT_EXP => out.value(true),
        // `BFLOAT16` asks for the math functions of that type, which no Intel GPU has.
        CLUSTER_LAUNCH_EXP | ur_device_info_t::BFLOAT16 => out.value(false),
        _ => v2026_1_2::device_get_info(device, name, out),
    }
}

#[inline]
pub fn enqueue_kernel_launch(
    queue: &Queue,
    kernel: &Kernel,
    dimensions: u32,
    offset: Option<Unsized<usize>>,
    global: Unsized<usize>,
    local: Option<Unsized<usize>>,
    deps: Dependencies,
) -> Result {
    v2026_1_2::enqueue_kernel_launch(queue, kernel, dimensions, offset, global, local, None, deps)
}

pub fn enqueue_cooperative_kernel_launch_exp(
    queue: &Queue,
    kernel: &Kernel,
    dimensions: u32,
    offset: Option<Unsized<usize>>,
    global: Unsized<usize>,
    local: Option<Unsized<usize>>,
    deps: Dependencies,
) -> Result {
    let flags = &[cooperative(1)];
    v2025_3_2::enqueue_kernel_launch(queue, kernel, dimensions, offset, global, local, flags, deps)
}

pub fn enqueue_kernel_launch_custom_exp(
    queue: &Queue,
    kernel: &Kernel,
    dimensions: u32,
    offset: Option<Unsized<usize>>,
    global: Unsized<usize>,
    local: Option<Unsized<usize>>,
    properties: &[ur_exp_launch_property_t],
    deps: Dependencies,
) -> Result {
    use ur_exp_launch_property_id_t as Id;
    let later_form = |property: &ur_exp_launch_property_t| match property.id {
        Id::IGNORE => Ok(cooperative(0)),
        // SAFETY: this property has an `int` as its value.
        Id::COOPERATIVE => Ok(cooperative(unsafe { property.value.cooperative })),
        Id::CLUSTER_DIMENSION | Id::WORK_GROUP_MEMORY => {
            Err(Error::unsupported("Level Zero has no such launch property"))
        }
        unknown => Err(Error::unknown_enumerator(unknown.0)),
    };
    let flags = &properties.iter().map(later_form).collect::<Result<SmallVec<[_; 4]>>>()?;
    v2025_3_2::enqueue_kernel_launch(queue, kernel, dimensions, offset, global, local, flags, deps)
}

fn cooperative(cooperative: i32) -> ur_kernel_launch_property_t {
    let value = ur_kernel_launch_property_value_t { cooperative };
    ur_kernel_launch_property_t { id: ur_kernel_launch_property_id_t::COOPERATIVE, value }
}

pub fn kernel_suggest_max_cooperative_group_count_exp(
    kernel: &Kernel,
    device: &Device,
    dimensions: u32,
    local: Unsized<usize>,
    local_bytes: usize,
) -> Result<u32> {
    kernel::kernel_suggest_max_cooperative_group_count(
        kernel,
        device,
        dimensions,
        local,
        local_bytes,
    )
}

/// A bindless image's sampler may have an addressing mode for each dimension, where Level Zero has
/// one for all. `NONE` promises coordinates within the image, so any other mode serves for it.
pub fn sampler_create(
    context: &Context,
    description: Chain<ur_sampler_desc_t>,
) -> Result<Arc<Sampler>> {
    let mut plain = *description;
    if let Some(each) = description.find::<ur_exp_sampler_addr_modes_t>() {
        let none = ur_sampler_addressing_mode_t::NONE;
        let mut modes = each.addrModes.into_iter().filter(|mode| *mode != none);
        plain.addressingMode = modes.next().unwrap_or(none);
        if modes.any(|mode| mode != plain.addressingMode) {
            return Err(Error::unsupported(
                "Level Zero has one addressing mode for all dimensions",
            ));
        }
    }
    sampler::sampler_create(context, &plain)
}

pub fn bindless_images_sampled_image_create_exp(
    context: &Context,
    device: &'static Device,
    memory: usize,
    format: &ur_image_format_t,
    shape: &ur_image_desc_t,
    sampler: &Sampler,
) -> Result<usize> {
    let unknown = || Error::unsupported("Level Zero doesn't tell a native sampler's modes");
    let modes = sampler.modes.ok_or_else(unknown)?;
    let description = ur_sampler_desc_t {
        stype: ur_structure_type_t::SAMPLER_DESC,
        pNext: std::ptr::null(),
        normalizedCoords: modes.is_normalized,
        addressingMode: modes.addressing,
        filterMode: modes.filter,
    };
    // SAFETY: a chain of one link, which outlives the call.
    let chain = unsafe { Chain::from_c(&raw const description) }?;
    bindless::bindless_images_sampled_image_create_exp(
        context, device, memory, format, shape, chain,
    )
}

pub fn usm_pool_set_threshold_exp(
    context: &Context,
    _: &Device,
    pool: &UsmPool,
    mut threshold: usize,
) -> Result {
    context.require_pool(pool)?;
    let (name, value) = (ur_usm_pool_info_t::RELEASE_THRESHOLD_EXP, (&raw mut threshold).cast());
    pool::usm_pool_set_info_exp(pool, name, value, size_of::<usize>())
}

/// The granularity is that of the smallest allocation, as in Intel's adapters of these releases.
pub fn virtual_mem_granularity_get_info(
    context: &Context,
    device: Option<&'static Device>,
    name: ur_virtual_mem_granularity_info_t,
    out: InfoOut,
) -> Result<Written> {
    virtual_memory::virtual_mem_granularity_get_info(context, device, 1, name, out)
}
