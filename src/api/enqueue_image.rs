//! The Enqueue table: commands on images.

use ur_l0_sys::ur::*;

use crate::abi::Address;
use crate::base::error::{Code, Result, require};
use crate::command::Recorder;
use crate::memory::Image;
use crate::queue::{Dependencies, Queue, operands};
use crate::ze::Direction;

/// Enqueues a command whose `record` finds the images on the queue's device.
fn enqueue(
    queue: &Queue,
    command: ur_command_t,
    images: &[&Image],
    deps: Dependencies,
    record: impl FnOnce(&mut Recorder) -> Result,
) -> Result {
    operands::with_images(queue, images.iter().copied(), |guard| {
        queue.enqueue(command, deps, operands::then_release(guard, record))
    })
}

/// Checks the host's pointer. The region has been checked against an image, so its size can't
/// overflow.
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
    let copy = image.shape.image_copy(region, to, row_pitch, slice_pitch)?;
    enqueue(queue, ur_command_t::MEM_IMAGE_READ, &[image], deps.blocking(blocking), |recorder| {
        recorder.transfer_image(image, Direction::FromImage, copy)
    })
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
    let copy = image.shape.image_copy(region, from, row_pitch, slice_pitch)?;
    enqueue(queue, ur_command_t::MEM_IMAGE_WRITE, &[image], deps.blocking(blocking), |recorder| {
        recorder.transfer_image(image, Direction::ToImage, copy)
    })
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
    enqueue(queue, ur_command_t::MEM_IMAGE_COPY, &[source, target], deps, |recorder| {
        recorder.copy_image((target, to), (source, from))
    })
}
