//! The handles that kernels use: each a view of image memory, or an image over USM.

use std::collections::BTreeMap;
use std::sync::Arc;

use ur_l0_sys::ur::{ur_image_desc_t, ur_image_format_t, ur_mem_type_t};
use ur_l0_sys::ze::{ZE_IMAGE_FLAG_KERNEL_WRITE, ze_memory_type_t};

use super::support::{MemoryType, shape_on};
use super::{functions, memory};
use crate::abi::{Address, Counted, Opaque};
use crate::base::error::{Code, Error, Result, require};
use crate::base::lock_order::Mutex;
use crate::context::Context;
use crate::device::Device;
use crate::ext::{BindlessImage, Pixels};
use crate::memory::{Modes, NativeImage, Shape};
use crate::usm::{Exposure, Waiting};
use crate::ze;

/// The live handles, by context, device id and the handle's number, which is unique only on its
/// device.
pub(super) static HANDLES: Mutex<BTreeMap<(usize, usize, usize), Handle>> =
    Mutex::new(BTreeMap::new());

/// The fields are dropped in this order.
pub(super) struct Handle {
    _native: ze::Image,
    viewed: Option<Arc<NativeImage>>,
    _context: Arc<Context>,
    exposure: Exposure,
}

/// `pixels` is image memory, or an address in USM.
pub fn create_handle(
    context: &Context,
    device: &'static Device,
    pixels: usize,
    format: &ur_image_format_t,
    description: &ur_image_desc_t,
    modes: Option<Modes>,
) -> Result<usize> {
    context.member_for(device)?;
    let is_opaque = pixels == 0 || memory::is_known(pixels);
    let memory_type = if is_opaque { MemoryType::Opaque } else { MemoryType::Usm };
    let shape = shape_on(device, format, description, memory_type)?;
    let viewed = is_opaque.then(|| to_view(context, device, pixels, &shape)).transpose()?;
    let image = BindlessImage {
        description: shape.native(if modes.is_some() { 0 } else { ZE_IMAGE_FLAG_KERNEL_WRITE }),
        is_srgb: shape.format.is_srgb(),
        pixels: match &viewed {
            Some(whole) => Pixels::Of(whole),
            None => in_usm(context, device, Address(pixels), &shape, description)?,
        },
        sampler: modes.map(|it| it.native(device.driver.can.swaps_clamp_modes)).transpose()?,
    };
    let native = image.create(&context.native, device.native)?;
    let number = functions(device)?.offset_of(&native)? as usize;
    let exposure = Exposure::since(context.heap.now());
    let handle = Handle { _native: native, viewed, _context: context.share(), exposure };
    HANDLES.lock().insert((Opaque::of(context).0, device.id, number), handle);
    Ok(number)
}

fn to_view(
    context: &Context,
    device: &Device,
    number: usize,
    shape: &Shape,
) -> Result<Arc<NativeImage>> {
    let image = memory::find(context, number)?;
    let why = "the image memory is on another device";
    require(image.device().overlaps(device), Code::ERROR_INVALID_DEVICE, why)?;
    let layout = |shape: &Shape| (shape.extent, shape.format.pixel_size);
    let why = "the handle and its memory differ in their extents or their pixels' sizes";
    require(layout(&image.shape) == layout(shape), Code::ERROR_INVALID_IMAGE_SIZE, why)?;
    Ok(image.native())
}

fn in_usm(
    context: &Context,
    device: &Device,
    start: Address,
    shape: &Shape,
    description: &ur_image_desc_t,
) -> Result<Pixels<'static>> {
    let is_usm = context.native.memory_at(start)?.0 != ze_memory_type_t::UNKNOWN;
    require(is_usm, Code::ERROR_INVALID_VALUE, "the handle is neither image memory nor USM")?;
    // Intel's driver looks only for the card's own allocation, and doesn't check that it has one.
    let is_near = context.owner_of(start)?.is_none_or(|owner| owner.shares_card_with(device));
    require(is_near, Code::ERROR_INVALID_DEVICE, "the USM is on another card")?;
    let whole = context.native.range_around(start)?;
    if start != whole.0 && !device.driver.can.images_at_offsets {
        let why = "before driver 1.14, an image needs USM of its own, as from urUSMPitchedAllocExp";
        return Err(Error::unsupported(why));
    }

    let [width, height, depth] = shape.extent.map(|side| side as usize);
    let (sides, pixel_size) = ([width, height], shape.format.pixel_size);
    let usual_row = match shape.kind {
        ur_mem_type_t::IMAGE1D => shape.row_size(),
        _ => functions(device)?.pitch(&context.native, device.native, sides, pixel_size)?,
    };
    let given = |pitch, count| (pitch != 0 && count > 1).then_some(pitch);
    let row = given(description.rowPitch, height * depth).unwrap_or(usual_row);
    let slice = given(description.slicePitch, depth).unwrap_or(row.saturating_mul(height));
    let are_apart = row >= shape.row_size() && slice >= row.saturating_mul(height);
    require(are_apart, Code::ERROR_INVALID_IMAGE_SIZE, "a pitch is smaller than the image")?;

    let ours = context.heap.allocation_at(start);
    let (base, size) = ours.map_or(whole, |allocation| (allocation.start, allocation.size));
    let parts = [
        start.0 - base.0,
        slice.saturating_mul(depth - 1),
        row.saturating_mul(height - 1),
        shape.row_size(),
    ];
    let fits = parts.into_iter().fold(0, usize::saturating_add) <= size;
    require(fits, Code::ERROR_INVALID_IMAGE_SIZE, "the image passes the end of its allocation")?;
    let is_usual = (row, slice) == (usual_row, usual_row * height);
    Ok(Pixels::Usm(start, (!is_usual).then_some((row, slice))))
}

/// Any kernel since its creation may be using the handle, which therefore lasts until those are done.
pub fn destroy_handle(context: &Context, device: &Device, number: usize) -> Result {
    let key = (Opaque::of(context).0, device.id, number);
    let why = "the number is no live image handle of this context and device";
    let handle = HANDLES.lock().remove(&key);
    let handle = handle.ok_or_else(|| Error::new(Code::ERROR_INVALID_VALUE, why))?;
    let reach = handle.exposure.reach(&context.heap, Address(0)..Address(0));
    // The handle may be all that keeps its image's memory.
    let size = handle.viewed.as_deref().map(NativeImage::size).unwrap_or_default();
    context.heap.deferred.drop_when_unused(handle, reach, size, Waiting::Never);
    Ok(())
}
