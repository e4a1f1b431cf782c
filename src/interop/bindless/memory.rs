//! The memory of bindless images: opaque, or pitched USM.

use std::collections::BTreeMap;
use std::sync::Arc;

use ur_l0_sys::ur::{ur_image_desc_t, ur_image_format_t};
use ur_l0_sys::ze::ZE_IMAGE_FLAG_KERNEL_WRITE;

use super::functions;
use super::support::{MemoryType, shape_on};
use crate::abi::Address;
use crate::base::error::{Code, Error, Result, require};
use crate::base::lock_order::Mutex;
use crate::context::{Context, UsmPool};
use crate::device::Device;
use crate::ext::{BindlessImage, Pixels};
use crate::memory::Image;
use crate::usm::{Kind, PoolId, Request};

/// The live opaque image memory. The program's handle is the `Image`'s address, which can't be
/// mistaken for a USM pointer.
pub(super) static IMAGES: Mutex<BTreeMap<usize, Arc<Image>>> = Mutex::new(BTreeMap::new());

pub fn allocate(
    context: &Context,
    device: &'static Device,
    format: &ur_image_format_t,
    description: &ur_image_desc_t,
    pixels: Pixels,
) -> Result<usize> {
    context.member_for(device)?;
    let shape = shape_on(device, format, description, MemoryType::Opaque)?;
    if let Pixels::Foreign(memory) = pixels {
        let why = "the image is larger than the external memory";
        // The driver doesn't need the size for an image, so a program may leave it out.
        let fits = memory.size == 0 || shape.size() <= memory.size;
        require(fits, Code::ERROR_INVALID_IMAGE_SIZE, why)?;
        memory.require_importable(&context.native, device.native)?;
    }
    let (description, is_srgb) = (shape.native(ZE_IMAGE_FLAG_KERNEL_WRITE), shape.format.is_srgb());
    let image = BindlessImage { description, is_srgb, pixels, sampler: None };
    let shortage = Kind::Device(device).shortage(shape.size());
    let native = image.create(&context.native, device.native).map_err(|it| it.wanting(shortage))?;
    let image = Arc::new(Image::bindless(context, device, shape, native));
    let number = Arc::as_ptr(&image) as usize;
    IMAGES.lock().insert(number, image);
    Ok(number)
}

pub(super) fn is_known(number: usize) -> bool {
    IMAGES.lock().contains_key(&number)
}

pub fn find(context: &Context, number: usize) -> Result<Arc<Image>> {
    require(number != 0, Code::ERROR_INVALID_NULL_HANDLE, "the image memory is null")?;
    let image = IMAGES.lock().get(&number).cloned();
    let image = image.ok_or_else(|| {
        Error::new(Code::ERROR_INVALID_VALUE, "the handle is not of live image memory")
    })?;
    let why = "the image memory is of another context";
    require(std::ptr::eq(context, &*image.context), Code::ERROR_INVALID_CONTEXT, why)?;
    Ok(image)
}

/// The native image outlives its commands and its handles.
pub fn free(context: &Context, number: usize) -> Result {
    // The image may hold the last reference to its context, so drop it after `IMAGES` is unlocked.
    let _image = find(context, number)?;
    IMAGES.lock().remove(&number);
    Ok(())
}

/// Returns the allocation and its row pitch.
pub fn allocate_pitched(
    context: &Context,
    device: &'static Device,
    pool: Option<&UsmPool>,
    [row_size, height]: [usize; 2],
    element_size: usize,
    alignment: usize,
) -> Result<(Address, usize)> {
    context.member_for(device)?;
    let functions = functions(device)?;
    let is_sound = [row_size, height].iter().all(|side| (1..=u32::MAX as usize).contains(side));
    require(is_sound, Code::ERROR_INVALID_USM_SIZE, "a side is zero, or passes 32 bits")?;
    require(element_size > 0, Code::ERROR_INVALID_VALUE, "the element size is zero")?;
    // `zeMemGetPitchFor2dImage` takes only element sizes that a pixel can have.
    let unit = if [2, 3, 4, 6, 8, 16].contains(&element_size) { element_size } else { 1 };
    // Intel's driver aborts at sides far past an image's. No image can lie in such rows anyway.
    let (width, limit) =
        (row_size.div_ceil(unit), device.native.image_limits()?.maxImageDims2D as usize);
    let pitch = match width <= limit {
        true => {
            functions.pitch(&context.native, device.native, [width, height.min(limit)], unit)?
        }
        false => row_size.next_multiple_of(256),
    };
    let (kind, size) = (Kind::Device(device), pitch.saturating_mul(height));
    let start = match pool {
        Some(_) => context.allocate(pool, kind, size, alignment),
        // Older drivers put an image at the start of its allocation, which rules out a chunk.
        None => context.heap.allocate(Request { pool: PoolId::UNPOOLED, kind, size, alignment }),
    }?;
    Ok((start, pitch))
}
