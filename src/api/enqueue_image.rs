//! The Enqueue table: commands on images.

use ur_l0_sys::ur::*;

use crate::abi::Address;
use crate::base::error::{Code, Result, require};
use crate::memory::{Image, ImageCopy};
use crate::queue::{Dependencies, Queue, operands};
use crate::ze::Direction;

fn transfer(
    queue: &Queue,
    image: &Image,
    direction: Direction,
    window: ImageCopy,
    deps: Dependencies,
) -> Result {
    let command = match direction {
        Direction::ToImage => ur_command_t::MEM_IMAGE_WRITE,
        Direction::FromImage => ur_command_t::MEM_IMAGE_READ,
    };
    operands::with_images(queue, [image].into_iter(), |guard| {
        queue.enqueue(
            command,
            deps,
            operands::then_release(guard, |recorder| {
                recorder.transfer_image(image, direction, window)
            }),
        )
    })
}

/// The region lies within an image.
fn pixels_at(start: Option<Address>, region: ur_rect_region_t) -> Result<Address> {
    Address::of_range(start, (region.width * region.height * region.depth) as usize)
}

pub fn enqueue_mem_image_read(
    queue: &Queue,
    image: &Image,
    blocking: bool,
    origin: ur_rect_offset_t,
    region: ur_rect_region_t,
    row_pitch: usize,
    slice_pitch: usize,
    to: Option<Address>,
    deps: Dependencies,
) -> Result {
    let (region, to) = (image.shape.region(origin, region)?, pixels_at(to, region)?);
    let window = image.shape.image_copy(region, to, row_pitch, slice_pitch)?;
    transfer(queue, image, Direction::FromImage, window, deps.blocking(blocking))
}

pub fn enqueue_mem_image_write(
    queue: &Queue,
    image: &Image,
    blocking: bool,
    origin: ur_rect_offset_t,
    region: ur_rect_region_t,
    row_pitch: usize,
    slice_pitch: usize,
    from: Option<Address>,
    deps: Dependencies,
) -> Result {
    let (region, from) = (image.shape.region(origin, region)?, pixels_at(from, region)?);
    let window = image.shape.image_copy(region, from, row_pitch, slice_pitch)?;
    transfer(queue, image, Direction::ToImage, window, deps.blocking(blocking))
}

pub fn enqueue_mem_image_copy(
    queue: &Queue,
    source: &Image,
    target: &Image,
    from_origin: ur_rect_offset_t,
    to_origin: ur_rect_offset_t,
    region: ur_rect_region_t,
    deps: Dependencies,
) -> Result {
    let (from, to) =
        (source.shape.region(from_origin, region)?, target.shape.region(to_origin, region)?);
    let why = "the region's layers are rows of one image, and slices of the other";
    require(from.height == to.height, Code::ERROR_INVALID_SIZE, why)?;
    let are_alike = source.shape.format.pixel_size == target.shape.format.pixel_size;
    require(are_alike, Code::ERROR_INVALID_MEM_OBJECT, "the images' pixels differ in size")?;
    operands::with_images(queue, [source, target].into_iter(), |guard| {
        queue.enqueue(
            ur_command_t::MEM_IMAGE_COPY,
            deps,
            operands::then_release(guard, |recorder| {
                recorder.copy_image((target, to), (source, from))
            }),
        )
    })
}
