//! Memory that the adapter moves between devices: buffers and images. Also samplers, and physical
//! memory.

mod buffer;
mod image;
mod mapping;
mod physical;
mod sampler;
mod storage;

use std::sync::{Arc, Weak};

pub use buffer::{Buffer, RecordedBuffer};
pub use image::{Format, Image, ImageCopy, NativeImage, Shape};
pub use mapping::HostMapping;
pub use physical::PhysicalMemory;
pub use sampler::{Modes, Sampler};
use ur_l0_sys::ur::*;

use crate::abi::{Address, FromC, Header, handle};
use crate::base::error::{Code, Error, Result, require};
use crate::context::Context;
use crate::device::Device;

/// What a `ur_mem_handle_t` names. A handler that takes only one kind asks for `&Buffer` or
/// `&Image`.
#[repr(C)]
pub struct Memory {
    header: Header<Weak<Self>>,
    pub object: Object,
}
handle!(counted Memory => ur_mem_handle_t_);

pub enum Object {
    Buffer(Buffer),
    Image(Image),
}

impl Memory {
    pub fn new(object: Object) -> Arc<Self> {
        Arc::new_cyclic(|this| Self { header: Header::new(this), object })
    }

    #[inline]
    pub fn buffer(&self) -> Option<&Buffer> {
        if let Object::Buffer(buffer) = &self.object { Some(buffer) } else { None }
    }

    #[inline]
    pub fn image(&self) -> Option<&Image> {
        if let Object::Image(image) = &self.object { Some(image) } else { None }
    }

    pub fn context(&self) -> &Context {
        match &self.object {
            Object::Buffer(buffer) => buffer.context(),
            Object::Image(image) => &image.context,
        }
    }

    pub fn size(&self) -> usize {
        match &self.object {
            Object::Buffer(buffer) => buffer.size,
            Object::Image(image) => image.shape.size(),
        }
    }

    /// For `urMemGetNativeHandle`: migrates the contents to the device, and returns the buffer's
    /// address or the image's handle there.
    pub fn native(&self, device: Option<&Device>) -> Result<usize> {
        let context = self.context();
        match &self.object {
            Object::Buffer(buffer) => {
                let _guard = context.pin_buffers();
                buffer.expose();
                Ok(buffer.prepare(device.unwrap_or(context.devices[0]))?.0)
            }
            Object::Image(image) => Ok(image.native_on(device)?.native()),
        }
    }
}

#[allow(unsafe_code, reason = "converts a handle from C")]
impl FromC<ur_mem_handle_t> for &Buffer {
    #[inline]
    unsafe fn from_c(handle: ur_mem_handle_t) -> Result<Self> {
        // SAFETY: the caller's promise is passed on.
        let buffer = unsafe { <&Memory>::from_c(handle) }?.buffer();
        buffer.ok_or_else(|| Error::new(Code::ERROR_INVALID_MEM_OBJECT, "an image is no buffer"))
    }
}

#[allow(unsafe_code, reason = "converts a handle from C")]
impl FromC<ur_mem_handle_t> for &Image {
    unsafe fn from_c(handle: ur_mem_handle_t) -> Result<Self> {
        // SAFETY: the caller's promise is passed on.
        let image = unsafe { <&Memory>::from_c(handle) }?.image();
        image.ok_or_else(|| Error::new(Code::ERROR_INVALID_MEM_OBJECT, "a buffer is no image"))
    }
}

fn check_host_pointer(flags: ur_mem_flags_t, host: Option<Address>) -> Result {
    let takes_host =
        flags & (UR_MEM_FLAG_USE_HOST_POINTER | UR_MEM_FLAG_ALLOC_COPY_HOST_POINTER) != 0;
    let why = "a host pointer and a flag that uses it go together";
    require(takes_host == host.is_some(), Code::ERROR_INVALID_HOST_PTR, why)
}

/// Fails if no device of the context supports images.
fn devices_with_images(context: &Context) -> Result<Vec<&'static Device>> {
    let mut able = Vec::new();
    for device in &context.devices {
        able.extend((device.native.image_limits()?.maxImageDims1D > 0).then_some(*device));
    }
    let why = "no device of the context has images";
    require(!able.is_empty(), Code::ERROR_UNSUPPORTED_FEATURE, why).map(|()| able)
}
