//! The Enqueue table: commands on images.

use ur_l0_sys::ur::*;

use crate::abi::Address;
use crate::error::{Code, Result, require};
use crate::memory::{Image, Window};
use crate::queue::{Order, Queue};
use crate::ze::Direction;

fn transfer(
    queue: &Queue,
    image: &Image,
    direction: Direction,
    window: Window,
    order: Order,
) -> Result {
    let command = match direction {
        Direction::ToImage => ur_command_t::MEM_IMAGE_WRITE,
        Direction::FromImage => ur_command_t::MEM_IMAGE_READ,
    };
    queue.with_images([image].into_iter(), |pin| {
        queue.enqueue_pinned(command, order, pin, |recorder| {
            recorder.transfer_image(image, direction, window)
        })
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
    order: Order,
) -> Result {
    let (region, to) = (image.shape.region(origin, region)?, pixels_at(to, region)?);
    let window = image.shape.window(region, to, row_pitch, slice_pitch)?;
    transfer(queue, image, Direction::FromImage, window, order.blocking(blocking))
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
    order: Order,
) -> Result {
    let (region, from) = (image.shape.region(origin, region)?, pixels_at(from, region)?);
    let window = image.shape.window(region, from, row_pitch, slice_pitch)?;
    transfer(queue, image, Direction::ToImage, window, order.blocking(blocking))
}

pub fn enqueue_mem_image_copy(
    queue: &Queue,
    source: &Image,
    target: &Image,
    from_origin: ur_rect_offset_t,
    to_origin: ur_rect_offset_t,
    region: ur_rect_region_t,
    order: Order,
) -> Result {
    let (from, to) =
        (source.shape.region(from_origin, region)?, target.shape.region(to_origin, region)?);
    let why = "the region's layers are rows of one image, and slices of the other";
    require(from.height == to.height, Code::ERROR_INVALID_SIZE, why)?;
    let are_alike = source.shape.format.pixel_size == target.shape.format.pixel_size;
    require(are_alike, Code::ERROR_INVALID_MEM_OBJECT, "the images' pixels differ in size")?;
    queue.with_images([source, target].into_iter(), |pin| {
        queue.enqueue_pinned(ur_command_t::MEM_IMAGE_COPY, order, pin, |recorder| {
            recorder.copy_image((target, to), (source, from))
        })
    })
}
