//! Copies between image memory and ordinary memory, in any direction.

use std::sync::Arc;

use ur_l0_sys::ur::*;
use ur_l0_sys::ze::ze_image_region_t;

use super::memory;
use crate::abi::Address;
use crate::base::error::{Code, Error, Result, require};
use crate::command::{Extent, PitchedPtr};
use crate::memory::{Format, Image};
use crate::queue::{Dependencies, Queue, peer_copy};
use crate::ze::Direction;

/// One end of a copy. Along x, origins and extents count bytes.
pub struct Side<'a> {
    pub start: Address,
    pub is_image: bool,
    pub origin: ur_rect_offset_t,
    pub format: &'a ur_image_format_t,
    pub description: &'a ur_image_desc_t,
}

pub fn copy(
    queue: &Queue,
    to: Side,
    from: Side,
    size: ur_rect_region_t,
    deps: Dependencies,
) -> Result {
    const COMMAND: ur_command_t = ur_command_t::MEM_IMAGE_COPY;
    // SYCL gives zero for the dimensions that an image lacks.
    let size = ur_rect_region_t { height: size.height.max(1), depth: size.depth.max(1), ..size };
    let extent = Extent::new(size)?;
    let (image, memory, direction) = match (to.is_image, from.is_image) {
        (false, false) => {
            let (to, from) = (to.layout(extent)?, from.layout(extent)?);
            return peer_copy::copy(queue, COMMAND, deps, (to, from), extent);
        }
        (true, true) => {
            let ((target, to), (source, from)) =
                (to.region(queue, size)?, from.region(queue, size)?);
            let are_alike = (to.width, to.height) == (from.width, from.height);
            let why = "the images differ in their pixels or their layers";
            require(are_alike, Code::ERROR_INVALID_VALUE, why)?;
            return queue
                .enqueue(COMMAND, deps, |it| it.copy_image((&target, to), (&source, from)));
        }
        (true, false) => (to, from, Direction::ToImage),
        (false, true) => (from, to, Direction::FromImage),
    };
    let ((image, region), memory) = (image.region(queue, size)?, memory.layout(extent)?);
    // The layers of a 1D array are rows in memory, unless they are counted along z.
    let slice_pitch = if extent.depth > 1 { memory.slice_pitch } else { 0 };
    let copy = image.shape.image_copy(region, memory.start, memory.row_pitch, slice_pitch)?;
    queue.enqueue(COMMAND, deps, |recorder| recorder.transfer_image(&image, direction, copy))
}

impl Side<'_> {
    /// Without pitches, the memory is packed to the description's extents, or else to the copy's.
    fn layout(&self, extent: Extent) -> Result<PitchedPtr> {
        let &ur_image_desc_t { width, height, rowPitch: row, slicePitch: slice, .. } =
            self.description;
        let row = match row {
            0 => width.saturating_mul(Format::new(*self.format)?.pixel_size).max(extent.width),
            given => given,
        };
        let slice = if slice == 0 { row.saturating_mul(height.max(extent.height)) } else { slice };
        PitchedPtr::new(self.origin, extent, row, slice)?.at(Some(self.start))
    }

    fn region(
        &self,
        queue: &Queue,
        size: ur_rect_region_t,
    ) -> Result<(Arc<Image>, ze_image_region_t)> {
        let image = memory::find(queue.context(), self.start.0)?;
        let (user, owner) = (queue.device(), image.device());
        let why = "the queue's device can't reach the image's";
        require(user.overlaps(owner) || user.can_reach(owner)?, Code::ERROR_INVALID_DEVICE, why)?;
        let pixel = image.shape.format.pixel_size as u64;
        let are_whole = self.origin.x.is_multiple_of(pixel) && size.width.is_multiple_of(pixel);
        require(are_whole, Code::ERROR_INVALID_VALUE, "the region cuts through a pixel")?;
        let origin = ur_rect_offset_t { x: self.origin.x / pixel, ..self.origin };
        let region =
            image.shape.region(origin, ur_rect_region_t { width: size.width / pixel, ..size });
        let outside =
            |error: Error| error.explained(Code::ERROR_INVALID_IMAGE_SIZE, "the copy doesn't fit");
        Ok((image, region.map_err(outside)?))
    }
}
