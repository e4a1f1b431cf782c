//! Up to oneAPI 2025.3, where a few functions have other parameters.

use std::ffi::CStr;

use ur_l0_sys::release::v2025_3_2::*;

use super::v2026_1_2;
use crate::abi::{Address, Chain, FromC, Out, Unsized};
use crate::api::{bindless, program};
use crate::base::error::{Error, Result};
use crate::context::Context;
use crate::device::Device;
use crate::memory::Format;
use crate::program::{Kernel, Program};
use crate::queue::{Dependencies, Queue};

#[inline]
pub fn enqueue_kernel_launch(
    queue: &Queue,
    kernel: &Kernel,
    dimensions: u32,
    offset: Option<Unsized<usize>>,
    global: Unsized<usize>,
    local: Option<Unsized<usize>>,
    properties: &[ur_kernel_launch_property_t],
    deps: Dependencies,
) -> Result {
    let flags = properties.iter().try_fold(0, |flags, it| launch_flag(it).map(|it| flags | it))?;
    let head = ur_kernel_launch_ext_properties_t { flags, ..Default::default() };
    // SAFETY: a chain of one link, which outlives the call.
    let chain = (flags != 0).then(|| unsafe { Chain::from_c(&raw const head) }).transpose()?;
    v2026_1_2::enqueue_kernel_launch(queue, kernel, dimensions, offset, global, local, chain, deps)
}

fn launch_flag(property: &ur_kernel_launch_property_t) -> Result<ur_kernel_launch_flags_t> {
    use ur_kernel_launch_property_id_t as Id;
    let flag = match property.id {
        Id::IGNORE => return Ok(0),
        Id::COOPERATIVE => UR_KERNEL_LAUNCH_FLAG_COOPERATIVE,
        Id::OPPORTUNISTIC_QUEUE_SERIALIZE => UR_KERNEL_LAUNCH_FLAG_OPPORTUNISTIC_QUEUE_SERIALIZE,
        Id::CLUSTER_DIMENSION | Id::WORK_GROUP_MEMORY => {
            return Err(Error::unsupported("Level Zero has no such launch property"));
        }
        unknown => return Err(Error::unknown_enumerator(unknown.0)),
    };
    // SAFETY: both of these properties have an `int` as their value.
    Ok(if unsafe { property.value.cooperative } != 0 { flag } else { 0 })
}

pub fn program_build_exp(
    program: &Program,
    devices: &[&'static Device],
    options: Option<&CStr>,
) -> Result {
    program::program_build_exp(program, devices, 0, options)
}

pub fn program_compile_exp(
    program: &Program,
    devices: &[&Device],
    options: Option<&CStr>,
) -> Result {
    program::program_compile_exp(program, devices, 0, options)
}

pub fn program_link_exp(
    context: &Context,
    devices: &[&'static Device],
    inputs: &[&Program],
    options: Option<&CStr>,
    out: Out<ur_program_handle_t>,
) -> Result {
    program::program_link_exp(context, devices, 0, inputs, options, out)
}

/// These releases don't say which side is an image: a side is one if it is on the device and has no
/// pitch. Along x, their SYCL counts pixels, though `ur_api.h` says bytes.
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
    use ur_exp_image_copy_input_types_t as Kinds;
    let is_image = |description: &ur_image_desc_t, by_host_copy| {
        let on_device = by_host_copy | UR_EXP_IMAGE_COPY_FLAG_DEVICE_TO_DEVICE;
        flags & on_device != 0 && description.rowPitch == 0
    };
    let kinds = match (
        is_image(from_description, UR_EXP_IMAGE_COPY_FLAG_DEVICE_TO_HOST),
        is_image(to_description, UR_EXP_IMAGE_COPY_FLAG_HOST_TO_DEVICE),
    ) {
        (false, false) => Kinds::MEM_TO_MEM,
        (false, true) => Kinds::MEM_TO_IMAGE,
        (true, false) => Kinds::IMAGE_TO_MEM,
        (true, true) => Kinds::IMAGE_TO_IMAGE,
    };

    let pixel_size = |format: &_| Format::new(*format).map(|format| format.pixel_size as u64);
    let (from_pixel, to_pixel) = (pixel_size(from_format)?, pixel_size(to_format)?);
    let mut in_bytes = *region;
    in_bytes.srcOffset.x = region.srcOffset.x.saturating_mul(from_pixel);
    in_bytes.dstOffset.x = region.dstOffset.x.saturating_mul(to_pixel);
    in_bytes.copyExtent.width = region.copyExtent.width.saturating_mul(from_pixel);
    bindless::bindless_images_image_copy_exp(
        queue,
        from,
        to,
        from_description,
        to_description,
        from_format,
        to_format,
        // SAFETY: `in_bytes` outlives the call, and the rest of its chain is the program's.
        unsafe { Chain::from_c(&raw const in_bytes) }?,
        flags,
        kinds,
        deps,
    )
}
