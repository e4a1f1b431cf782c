//! Copies between image memory and ordinary memory, in any direction.
//!
//! Each image is copied by its own card. Intel's driver can import a peer's image, but it then keeps
//! the number of a closed descriptor, crashes at the next import, and forgets that three channels are
//! padded.

use std::sync::Arc;

use ur_l0_sys::ur::*;
use ur_l0_sys::ze::ze_image_region_t;

use super::memory;
use crate::abi::Address;
use crate::base::error::{Code, Error, Result, require};
use crate::command::{Extent, PitchedPtr, Recorder};
use crate::context::Context;
use crate::device::Device;
use crate::memory::{Format, Image};
use crate::queue::peer_copy::{self, Steps};
use crate::queue::{Dependencies, Queue, Role, STAGING_BYTES};
use crate::ze::Direction;

/// One end of a copy. Along x, origins and extents count bytes.
#[derive(Clone, Copy)]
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
    if !to.is_image && !from.is_image {
        let (to, from) = (to.layout(extent)?, from.layout(extent)?);
        return peer_copy::copy(queue, COMMAND, deps, (to, from), extent);
    }
    let (context, record) = (queue.context(), plan(queue.context(), to, from, size)?);
    let near = (if to.is_image { to } else { from }).device(context, queue.device())?;
    let (writer, reader) = (to.device(context, near)?, from.device(context, near)?);
    if writer == reader || extent.is_empty() {
        return peer_copy::run_on(queue, writer, (COMMAND, Role::Work), deps, record);
    }
    peer_copy::run_steps(queue, COMMAND, deps, |steps| {
        through_host(context, steps, (writer, to), (reader, from), size)
    })
}

type Record = Box<dyn Fn(&mut Recorder) -> Result>;

/// Checks a copy, and returns what appends it on a device that reaches both sides.
fn plan(context: &Context, to: Side, from: Side, size: ur_rect_region_t) -> Result<Record> {
    let extent = Extent::new(size)?;
    let (image, memory, direction) = match (to.is_image, from.is_image) {
        (false, false) => {
            let (to, from) = (to.layout(extent)?, from.layout(extent)?);
            return Ok(Box::new(move |it| it.copy_rectangle(to, from, extent)));
        }
        (true, true) => {
            let ((target, to), (source, from)) =
                (to.region(context, size)?, from.region(context, size)?);
            let are_alike = (to.width, to.height) == (from.width, from.height);
            let why = "the images differ in their pixels or their layers";
            require(are_alike, Code::ERROR_INVALID_VALUE, why)?;
            return Ok(Box::new(move |it| it.copy_image((&target, to), (&source, from))));
        }
        (true, false) => (to, from, Direction::ToImage),
        (false, true) => (from, to, Direction::FromImage),
    };
    let ((image, region), memory) = (image.region(context, size)?, memory.layout(extent)?);
    // The layers of a 1D array are rows in memory, unless they are counted along z.
    let slice_pitch = if extent.depth > 1 { memory.slice_pitch } else { 0 };
    let copy = image.shape.image_copy(region, memory.start, memory.row_pitch, slice_pitch)?;
    Ok(Box::new(move |it| it.transfer_image(&image, direction, copy)))
}

/// Passes bands of rows through the staging buffer.
fn through_host(
    context: &Context,
    steps: &mut Steps,
    (writer, to): (&'static Device, Side),
    (reader, from): (&'static Device, Side),
    size: ur_rect_region_t,
) -> Result {
    let with_pitches = |side: Side| -> Result<_> {
        let mut description = *side.description;
        if !side.is_image {
            let whole = side.layout(Extent::new(size)?)?;
            (description.rowPitch, description.slicePitch) = (whole.row_pitch, whole.slice_pitch);
        }
        Ok(description)
    };
    let descriptions = [with_pitches(to)?, with_pitches(from)?];
    let packed = &ur_image_desc_t { rowPitch: size.width as usize, ..Default::default() };
    let (start, origin) = (steps.staging, ur_rect_offset_t::default());
    let staging = Side { start, is_image: false, origin, description: packed, ..to };
    let rows = STAGING_BYTES as u64 / size.width;
    for z in 0..size.depth {
        for y in (0..size.height).step_by(rows as usize) {
            let band = ur_rect_region_t { height: rows.min(size.height - y), depth: 1, ..size };
            let [to, from] = [(to, 0), (from, 1)].map(|(side, index)| {
                let (y, z) = (side.origin.y + y, side.origin.z + z);
                let origin = ur_rect_offset_t { y, z, ..side.origin };
                Side { origin, description: &descriptions[index], ..side }
            });
            steps.add(reader, plan(context, staging, from, band)?)?;
            steps.add(writer, plan(context, to, staging, band)?)?;
        }
    }
    Ok(())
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

    /// The device that has to copy this side for `user`.
    fn device(&self, context: &Context, user: &'static Device) -> Result<&'static Device> {
        if !self.is_image {
            return context.device_reaching(self.start, user);
        }
        let owner = memory::find(context, self.start.0)?.device();
        Ok(if user.shares_card_with(owner) { user } else { owner })
    }

    fn region(
        &self,
        context: &Context,
        size: ur_rect_region_t,
    ) -> Result<(Arc<Image>, ze_image_region_t)> {
        let image = memory::find(context, self.start.0)?;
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
