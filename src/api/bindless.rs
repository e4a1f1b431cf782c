//! The BindlessImagesExp table: images. Pitched USM is here too.

use std::ffi::c_void;

use ur_l0_sys::ur::*;

use super::memory::mem_image_get_info;
use super::usm::{Description, alignment};
use crate::abi::{Address, Chain, Out, SizelessInfoOut, Written};
use crate::base::error::{Error, Result, require_known_flags};
use crate::context::{Context, UsmPool};
use crate::device::Device;
use crate::ext::Pixels;
use crate::interop::ExternalMemory;
use crate::interop::bindless::{self, MemoryType, Side};
use crate::memory::Modes;
use crate::queue::{Dependencies, Queue};

pub fn usm_pitched_alloc_exp(
    context: &Context,
    device: &'static Device,
    description: Description,
    pool: Option<&UsmPool>,
    row_size: usize,
    height: usize,
    element_size: usize,
    out: Out<*mut c_void>,
) -> Result<usize> {
    let (sides, alignment) = ([row_size, height], alignment(&description)?);
    let (start, pitch) =
        bindless::allocate_pitched(context, device, pool, sides, element_size, alignment)?;
    out.put(start);
    Ok(pitch)
}

pub fn bindless_images_image_allocate_exp(
    context: &Context,
    device: &'static Device,
    format: &ur_image_format_t,
    description: &ur_image_desc_t,
) -> Result<usize> {
    bindless::allocate(context, device, format, description, Pixels::Own)
}

pub fn bindless_images_map_external_array_exp(
    context: &Context,
    device: &'static Device,
    format: &ur_image_format_t,
    description: &ur_image_desc_t,
    memory: &ExternalMemory,
) -> Result<usize> {
    let pixels = Pixels::Foreign(memory.source_in(context)?);
    bindless::allocate(context, device, format, description, pixels)
}

/// Also handles `urBindlessImagesMipmapFreeExp`: a mipmap here has one level, like any image.
pub fn bindless_images_image_free_exp(context: &Context, _: &Device, memory: usize) -> Result {
    bindless::free(context, memory)
}

pub fn bindless_images_image_get_info_exp(
    context: &Context,
    memory: usize,
    name: ur_image_info_t,
    out: SizelessInfoOut,
) -> Result<Written> {
    let image = bindless::find(context, memory)?;
    // SYCL makes a range of the sizes, so a dimension that the image lacks has the size 1.
    let [height, depth, _] = image.shape.dimensions().map(|side| side.max(1) as usize);
    match name {
        ur_image_info_t::HEIGHT => out.0.value(height),
        ur_image_info_t::DEPTH => out.0.value(depth),
        _ => mem_image_get_info(&image, name, out.0),
    }
}

pub fn bindless_images_unsampled_image_create_exp(
    context: &Context,
    device: &'static Device,
    memory: usize,
    format: &ur_image_format_t,
    description: &ur_image_desc_t,
) -> Result<usize> {
    bindless::create_handle(context, device, memory, format, description, None)
}

pub fn bindless_images_sampled_image_create_exp(
    context: &Context,
    device: &'static Device,
    memory: usize,
    format: &ur_image_format_t,
    description: &ur_image_desc_t,
    sampler: Chain<ur_sampler_desc_t>,
) -> Result<usize> {
    let modes = Modes {
        is_normalized: sampler.normalizedCoords,
        addressing: addressing(&sampler, description.type_)?,
        filter: sampler.filterMode,
    };
    bindless::create_handle(context, device, memory, format, description, Some(modes))
}

/// A chain may give a mode for each dimension, where Level Zero has one for all.
fn addressing(
    sampler: &Chain<ur_sampler_desc_t>,
    kind: ur_mem_type_t,
) -> Result<ur_sampler_addressing_mode_t> {
    let Some(each) = sampler.find::<ur_exp_sampler_addr_modes_t>() else {
        return Ok(sampler.addressingMode);
    };
    let dimensions = match kind {
        ur_mem_type_t::IMAGE1D | ur_mem_type_t::IMAGE1D_ARRAY => 1,
        ur_mem_type_t::IMAGE3D => 3,
        _ => 2,
    };
    match each.addrModes[..dimensions].iter().all(|mode| *mode == each.addrModes[0]) {
        true => Ok(each.addrModes[0]),
        false => Err(Error::unsupported("Level Zero has one addressing mode for all dimensions")),
    }
}

/// Handles `urBindlessImagesSampledImageHandleDestroyExp` and
/// `urBindlessImagesUnsampledImageHandleDestroyExp`.
pub fn bindless_images_handle_destroy(context: &Context, device: &Device, handle: usize) -> Result {
    bindless::destroy_handle(context, device, handle)
}

/// The flags say which sides are the host's, which the driver finds out for itself.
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
    kinds: ur_exp_image_copy_input_types_t,
    deps: Dependencies,
) -> Result {
    use ur_exp_image_copy_input_types_t as Kinds;
    require_known_flags(flags, UR_EXP_IMAGE_COPY_FLAGS_MASK)?;
    let (from_image, to_image) = match kinds {
        Kinds::MEM_TO_MEM => (false, false),
        Kinds::MEM_TO_IMAGE => (false, true),
        Kinds::IMAGE_TO_MEM => (true, false),
        Kinds::IMAGE_TO_IMAGE => (true, true),
        _ => return Err(Error::unknown_enumerator(kinds.0)),
    };
    let side = |start, is_image, origin, format, description| Side {
        start,
        is_image,
        origin,
        format,
        description,
    };
    let from = side(from, from_image, region.srcOffset, from_format, from_description);
    let to = side(to, to_image, region.dstOffset, to_format, to_description);
    bindless::copy(queue, to, from, region.copyExtent, deps)
}

/// Handles `urBindlessImagesGetImageMemoryHandleTypeSupportExp`,
/// `urBindlessImagesGetImageSampledHandleSupportExp` and
/// `urBindlessImagesGetImageUnsampledHandleSupportExp`. They have one answer, since any memory that
/// can hold an image can have both kinds of handle.
pub fn bindless_images_get_support(
    context: &Context,
    device: &Device,
    description: &ur_image_desc_t,
    format: &ur_image_format_t,
    kind: ur_exp_image_mem_type_t,
) -> Result<ur_bool_t> {
    let backing = match kind {
        ur_exp_image_mem_type_t::USM_POINTER => MemoryType::Usm,
        ur_exp_image_mem_type_t::OPAQUE_HANDLE => MemoryType::Opaque,
        _ => return Err(Error::unknown_enumerator(kind.0)),
    };
    context.member_for(device)?;
    bindless::supports(device, format, description, backing).map(Into::into)
}
