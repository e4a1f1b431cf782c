//! Which bindless images a device can have.

use ur_l0_sys::ur::{ur_mem_type_t as Kind, *};

use super::functions;
use crate::base::error::{Code, Result, require};
use crate::device::Device;
use crate::memory::Shape;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum MemoryType {
    Opaque,
    Usm,
}

pub fn supports(
    device: &Device,
    format: &ur_image_format_t,
    description: &ur_image_desc_t,
    memory_type: MemoryType,
) -> Result<bool> {
    match shape_on(device, format, description, memory_type) {
        Err(error) if error.driver_result().is_none() => Ok(false),
        outcome => outcome.map(|_| true),
    }
}

/// The image's shape, or an error that says why the device can't have such an image.
pub(super) fn shape_on(
    device: &Device,
    format: &ur_image_format_t,
    description: &ur_image_desc_t,
    memory_type: MemoryType,
) -> Result<Shape> {
    functions(device)?;
    let is_plain = description.numMipLevel <= 1
        && ![Kind::IMAGE_CUBEMAP_EXP, Kind::IMAGE_GATHER_EXP].contains(&description.type_);
    let why = "Level Zero has no mipmaps, cube maps or images to gather from";
    require(is_plain, Code::ERROR_UNSUPPORTED_FEATURE, why)?;
    let shape = Shape::new(format, &ur_image_desc_t { numMipLevel: 0, ..*description })?;
    let why = "the image passes the device's limits";
    require(shape.fits(&device.native.image_limits()?), Code::ERROR_INVALID_IMAGE_SIZE, why)?;

    let [.., layers] = shape.dimensions();
    let why = "an array of images can't lie in USM";
    require(
        memory_type == MemoryType::Opaque || layers == 0,
        Code::ERROR_UNSUPPORTED_FEATURE,
        why,
    )?;
    // The driver pads three channels of 8 or 16 bits, which it can only do in memory of its own.
    let is_padded = memory_type == MemoryType::Opaque && shape.format.pixel_size <= 6;
    let is_stored = (is_padded || !shape.format.has_three_channels())
        && (device.driver.can.srgb_images || !shape.format.is_srgb());
    require(is_stored, Code::ERROR_UNSUPPORTED_IMAGE_FORMAT, "the driver lacks the format")?;
    Ok(shape)
}
