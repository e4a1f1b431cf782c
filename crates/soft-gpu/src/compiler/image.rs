//! Images and samplers as the OpenCL runtime's objects, which last for one launch.

use std::ptr::null;

use ur_l0_sys::ze::{
    ze_image_type_t as Type, ze_sampler_address_mode_t as Addressing,
    ze_sampler_filter_mode_t as Filter,
};

use super::opencl::{self, Raw, check, runtime};
use super::pixel::{Form, Format};
use crate::error::Result;

const MEM_READ_WRITE: u64 = 1;
const MEM_COPY_HOST_PTR: u64 = 1 << 5;

/// An image's pixels, which lie packed in the host's memory.
#[derive(Clone, PartialEq)]
pub struct Surface {
    pub start: usize,
    pub type_: Type,
    /// The layers of an array take the first dimension that its images lack.
    pub extent: [usize; 3],
    pub format: Format,
}

#[derive(Clone, Copy)]
pub struct Sampling {
    pub addressing: Addressing,
    pub filter: Filter,
    pub is_normalized: bool,
}

/// The runtime's copy of a surface.
pub struct BoundImage<'a> {
    pub raw: Raw,
    pub surface: &'a Surface,
    /// Present if the copy is in another format.
    widened: Option<Vec<u8>>,
}

pub struct BoundSampler(pub Raw);

impl Surface {
    pub fn size(&self) -> usize {
        self.extent.iter().product::<usize>() * self.format.pixel_size()
    }

    pub(super) fn overlaps(&self, other: &Self) -> bool {
        self.start < other.start + other.size() && other.start < self.start + self.size()
    }

    /// # Safety
    /// The image is alive, and only this thread uses its pixels until the result is dropped.
    pub(super) unsafe fn bind(&self) -> Result<BoundImage<'_>> {
        // SAFETY: the caller's promise.
        let pixels = unsafe { std::slice::from_raw_parts(self.start as *const u8, self.size()) };
        if let Some(raw) = self.format.exact().and_then(|form| self.create(form, pixels).ok()) {
            return Ok(BoundImage { raw, surface: self, widened: None });
        }
        let widened = self.format.widen(pixels);
        let raw = self.create(self.format.wide, &widened)?;
        Ok(BoundImage { raw, surface: self, widened: Some(widened) })
    }

    /// `pixels` are all of the surface's, in that form.
    fn create(&self, form: Form, pixels: &[u8]) -> Result<Raw> {
        let [width, height, depth] = self.extent;
        let (kind, height, depth, layers) = match self.type_ {
            Type::_1D => (0x10f4, 0, 0, 0),
            Type::_1DARRAY => (0x10f5, 0, 0, height),
            Type::_2D => (0x10f1, height, 0, 0),
            Type::_2DARRAY => (0x10f3, height, 0, depth),
            _ => (0x10f2, height, depth, 0),
        };
        // `cl_image_desc` in words. It has no pitches, mip levels, samples or buffer.
        let description = [kind, width, height, depth, layers, 0, 0, 0, 0];
        let opencl::Runtime { cl, context, .. } = runtime()?;
        let (format, mut status) = ([form.order, form.channel_type], 0);
        let flags = MEM_READ_WRITE | MEM_COPY_HOST_PTR;
        // SAFETY: the structures have OpenCL's layouts, and describe these pixels.
        let raw = unsafe {
            (cl.clCreateImage)(*context, flags, &format, &description, pixels.as_ptr(), &mut status)
        };
        check(status, "creating an image").map(|()| raw)
    }
}

impl BoundImage<'_> {
    /// Brings back what the kernel wrote.
    pub fn store(&mut self) -> Result {
        let opencl::Runtime { cl, queue, .. } = runtime()?;
        let Surface { start, extent, format, .. } = self.surface;
        // SAFETY: the promise that `bind` was given.
        let pixels = unsafe { std::slice::from_raw_parts_mut(*start as _, self.surface.size()) };
        let to = self.widened.as_deref_mut().unwrap_or(pixels).as_mut_ptr();
        // SAFETY: the read is blocking, and goes to the memory that the image was made from.
        let status = unsafe {
            (cl.clEnqueueReadImage)(
                *queue,
                self.raw,
                1,
                &[0; 3],
                extent,
                0,
                0,
                to,
                0,
                null(),
                null(),
            )
        };
        check(status, "reading an image")?;
        self.widened.as_ref().inspect(|widened| format.narrow(widened, pixels));
        Ok(())
    }
}

impl Drop for BoundImage<'_> {
    fn drop(&mut self) {
        if let Ok(runtime) = runtime() {
            // SAFETY: this is the one reference that we own.
            unsafe { (runtime.cl.clReleaseMemObject)(self.raw) };
        }
    }
}

impl Sampling {
    pub(super) fn bind(self) -> Result<BoundSampler> {
        let addressing = match self.addressing {
            Addressing::REPEAT if self.is_normalized => 0x1133,
            Addressing::MIRROR if self.is_normalized => 0x1134,
            // Intel's GPUs give the border for no addressing too, and never read out of bounds.
            Addressing::NONE | Addressing::CLAMP_TO_BORDER => 0x1132,
            // To the edge, as also for repetition of unnormalized coordinates, which is undefined.
            _ => 0x1131,
        };
        let filter = if self.filter == Filter::LINEAR { 0x1141 } else { 0x1140 };
        let opencl::Runtime { cl, context, .. } = runtime()?;
        let (is_normalized, mut status) = (self.is_normalized.into(), 0);
        // SAFETY: the context is live, and the output is valid.
        let raw = unsafe {
            (cl.clCreateSampler)(*context, is_normalized, addressing, filter, &mut status)
        };
        check(status, "creating a sampler").map(|()| BoundSampler(raw))
    }
}

impl Drop for BoundSampler {
    fn drop(&mut self) {
        if let Ok(runtime) = runtime() {
            // SAFETY: this is the one reference that we own.
            unsafe { (runtime.cl.clReleaseSampler)(self.0) };
        }
    }
}
