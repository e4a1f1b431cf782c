//! Images, samplers, and the commands that copy images.

use ur_l0_sys::ze::*;

use super::driver::translate;
use super::list::append;
use super::owned::owned;
use super::{Context, Device, EventArgs, List, Tagged, call};
use crate::abi::Address;
use crate::base::error::Result;

owned!(Image(ImageHandle) => zeImageDestroy);
owned!(Sampler(SamplerHandle) => zeSamplerDestroy);

#[derive(Clone, Copy)]
pub enum Direction {
    ToImage,
    FromImage,
}

/// A copy between a region of an image and memory.
pub struct Transfer {
    pub direction: Direction,
    pub region: ze_image_region_t,
    pub memory: Address,
    /// The row and slice pitches, if the memory isn't packed. They need the image-copy extension.
    pub pitches: Option<(u32, u32)>,
}

impl Image {
    pub fn new(
        context: &Context,
        device: Device,
        description: ze_image_desc_t,
        is_srgb: bool,
    ) -> Result<Self> {
        let srgb = ze_srgb_ext_desc_t { sRGB: 1, ..Tagged::new() };
        let next = if is_srgb { (&raw const srgb).cast() } else { std::ptr::null() };
        let description = ze_image_desc_t { pNext: next, ..description };
        // SAFETY: live handles, a chain of tagged descriptions, and room for the answer.
        Self::create(|image| unsafe {
            call!(zeImageCreate(context.raw(), device.raw(), &description, image))
        })
    }

    /// The driver's own handle, as a kernel argument's bytes. The loader can't unwrap a handle
    /// there, since it can't tell which arguments are handles.
    pub fn as_argument(&self) -> usize {
        translate(zel_handle_type_t::ZEL_HANDLE_IMAGE, self.raw()) as usize
    }
}

impl Sampler {
    pub fn new(context: &Context, device: Device, description: &ze_sampler_desc_t) -> Result<Self> {
        // SAFETY: live handles, a tagged description, and room for the answer.
        Self::create(|sampler| unsafe {
            call!(zeSamplerCreate(context.raw(), device.raw(), description, sampler))
        })
    }

    /// The driver's own handle, as a kernel argument's bytes: see [`Image::as_argument`].
    pub fn as_argument(&self) -> usize {
        translate(zel_handle_type_t::ZEL_HANDLE_SAMPLER, self.raw()) as usize
    }
}

impl List {
    pub fn copy_image(
        &mut self,
        (to, to_region): (&Image, &ze_image_region_t),
        (from, from_region): (&Image, &ze_image_region_t),
        events: EventArgs,
    ) -> Result {
        // SAFETY: live handles.
        unsafe {
            append!(zeCommandListAppendImageCopyRegion(
                self, to.raw(), from.raw(), to_region, from_region; events
            ))
        }
    }

    pub fn transfer(&mut self, image: &Image, transfer: &Transfer, events: EventArgs) -> Result {
        let (image, region, memory) = (image.raw(), &transfer.region, transfer.memory.pointer());
        // SAFETY: live handles, and memory that its owner keeps until the command is done.
        unsafe {
            match (transfer.direction, transfer.pitches) {
                (Direction::ToImage, None) => append!(zeCommandListAppendImageCopyFromMemory(
                    self, image, memory, region; events
                )),
                (Direction::ToImage, Some((row, slice))) => {
                    append!(zeCommandListAppendImageCopyFromMemoryExt(
                        self, image, memory, region, row, slice; events
                    ))
                }
                (Direction::FromImage, None) => append!(zeCommandListAppendImageCopyToMemory(
                    self, memory, image, region; events
                )),
                (Direction::FromImage, Some((row, slice))) => {
                    append!(zeCommandListAppendImageCopyToMemoryExt(
                        self, memory, image, region, row, slice; events
                    ))
                }
            }
        }
    }
}
