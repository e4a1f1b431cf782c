//! Images that a kernel reaches through a number, and that need no argument of their own.

use std::ffi::c_void;
use std::ptr::{from_ref, null};

use ur_l0_sys::ze::{zel_handle_type_t as Handle, *};

use super::ddi::{DdiTables, are_filled};
use super::table::{Source, table};
use crate::abi::Address;
use crate::base::error::Result;
use crate::ze::{Context, Device, Driver, ForeignMemory, Image, Tagged, call, functions, produce};

table! {
    /// Looked up in the driver, which had these functions before the loader did.
    BindlessFns { zeImageGetDeviceOffsetExp, zeMemGetPitchFor2dImage, }
}

#[derive(Clone, Copy)]
pub enum Pixels<'a> {
    Own,
    Of(&'a Image),
    /// An address in USM, with row and slice pitches if they differ from the driver's default.
    Usm(Address, Option<(usize, usize)>),
    Foreign(&'a ForeignMemory),
}

pub struct BindlessImage<'a> {
    pub description: ze_image_desc_t,
    pub is_srgb: bool,
    pub pixels: Pixels<'a>,
    pub sampler: Option<ze_sampler_desc_t>,
}

impl BindlessFns {
    pub fn from_driver(driver: Driver, ddi: DdiTables) -> Option<Self> {
        functions().zeImageViewCreateExt?;
        functions().zeContextMakeImageResident?;
        are_filled!(ddi, 5, Image.pfnViewCreateExt, Context.pfnMakeImageResident).then_some(())?;
        Self::resolve(Source::Driver(driver))
    }

    /// The number by which kernels know the image.
    pub fn offset_of(&self, image: &Image) -> Result<u64> {
        let image = self.source.translate(Handle::ZEL_HANDLE_IMAGE, image.raw());
        // SAFETY: a translated live handle, and room for the answer.
        produce(|offset| unsafe { call!(self => zeImageGetDeviceOffsetExp(image, offset)) })
    }

    /// The row pitch that the driver assumes for an image of these pixels over USM.
    pub fn pitch(
        &self,
        context: &Context,
        device: Device,
        [width, height]: [usize; 2],
        pixel_size: usize,
    ) -> Result<usize> {
        let context = self.source.translate(Handle::ZEL_HANDLE_CONTEXT, context.raw());
        let device = self.source.translate(Handle::ZEL_HANDLE_DEVICE, device.raw());
        // SAFETY: translated live handles, and room for the answer.
        produce(|pitch| unsafe {
            call!(self => zeMemGetPitchFor2dImage(context, device, width, height, pixel_size as u32, pitch))
        })
    }
}

impl BindlessImage<'_> {
    /// Creates the image and makes it resident, which no launch will do, since no argument names
    /// it.
    pub fn create(&self, context: &Context, on: Device) -> Result<Image> {
        let srgb = ze_srgb_ext_desc_t { sRGB: 1, ..Tagged::new() };
        let next = if self.is_srgb { link(&srgb) } else { null() };
        let image = match self.pixels {
            Pixels::Own | Pixels::Of(_) => self.create_with(context, on, next),
            Pixels::Usm(start, pitches) => {
                let custom = pitches.map(|(row, slice)| ze_custom_pitch_exp_desc_t {
                    pNext: next,
                    rowPitch: row,
                    slicePitch: slice,
                    ..Tagged::new()
                });
                let next = custom.as_ref().map_or(next, link);
                let usm = ze_image_pitched_exp_desc_t {
                    pNext: next,
                    ptr: start.pointer(),
                    ..Tagged::new()
                };
                self.create_with(context, on, link(&usm))
            }
            Pixels::Foreign(memory) => {
                memory.give_to_image(next, |import| self.create_with(context, on, import))
            }
        }?;
        // SAFETY: live handles.
        unsafe { call!(zeContextMakeImageResident(context.raw(), on.raw(), image.raw())) }?;
        Ok(image)
    }

    /// `rest` is the end of the chain of descriptions.
    fn create_with(&self, context: &Context, on: Device, rest: *const c_void) -> Result<Image> {
        let sampler = self.sampler.map(|sampler| ze_sampler_desc_t { pNext: rest, ..sampler });
        let bindless = ze_image_bindless_exp_desc_t {
            pNext: sampler.as_ref().map_or(rest, link),
            flags: ZE_IMAGE_BINDLESS_EXP_FLAG_BINDLESS
                | sampler.map_or(0, |_| ZE_IMAGE_BINDLESS_EXP_FLAG_SAMPLED_IMAGE),
            ..Tagged::new()
        };
        let description = &ze_image_desc_t { pNext: link(&bindless), ..self.description };
        let (context, on) = (context.raw(), on.raw());
        // SAFETY: live handles, a chain of tagged descriptions, and room for the answer.
        Image::create(|image| unsafe {
            match self.pixels {
                Pixels::Of(whole) => {
                    call!(zeImageViewCreateExt(context, on, description, whole.raw(), image))
                }
                _ => call!(zeImageCreate(context, on, description, image)),
            }
        })
    }
}

fn link<T>(structure: &T) -> *const c_void {
    from_ref(structure).cast()
}
