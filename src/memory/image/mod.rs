//! Images.
//!
//! A native image belongs to one device, and no kernel of another can use it, peer or not. For
//! another device the pixels move through the host, once all enqueued work is done.

mod format;
mod shape;

use std::sync::Arc;

pub use format::Format;
use parking_lot::Mutex;
pub use shape::{Shape, Window};
use ur_l0_sys::ur::*;
use ur_l0_sys::ze::{ZE_IMAGE_FLAG_KERNEL_WRITE, ze_result_t};

use super::{check_host_pointer, devices_with_images};
use crate::abi::{Address, Counted};
use crate::context::{Context, MOVE_STEP};
use crate::device::Device;
use crate::error::{Code, Result, require};
use crate::usm::{Block, Kind};
use crate::ze::{self, Direction};

pub struct Image {
    pub shape: Shape,
    /// The first place is the program's own image, which has to hold the pixels in the end.
    is_borrowed: bool,
    places: Mutex<Places>,
    pub context: Arc<Context>,
}

struct Places {
    /// Kept after a move, since the program may have their native handles.
    all: Vec<Place>,
    /// The one that holds the pixels.
    home: usize,
    /// Before the first use there is nothing to move.
    has_pixels: bool,
}

struct Place {
    device: &'static Device,
    /// Shared with the commands that use it.
    native: Arc<ze::Image>,
    argument: usize,
}

impl Image {
    pub fn new(
        context: &Context,
        flags: ur_mem_flags_t,
        format: &ur_image_format_t,
        description: &ur_image_desc_t,
        host: Option<Address>,
    ) -> Result<Self> {
        let invalid = Code::ERROR_INVALID_IMAGE_FORMAT_DESCRIPTOR;
        let (row_pitch, slice_pitch) = (description.rowPitch, description.slicePitch);
        check_host_pointer(flags, host)?;
        let shape = Shape::new(format, description)?;
        let window = |host| shape.window(shape.whole(), host, row_pitch, slice_pitch);
        let contents = host.map(window).transpose();
        let contents =
            contents.map_err(|error| error.explained(invalid, "the pitches don't fit"))?;

        // One device of the context that can hold it is enough.
        let devices = devices_with_images(context)?;
        let create = |device| Place::create(context, device, &shape);
        let first = create(devices[0]);
        let place =
            devices[1..].iter().fold(first, |so_far, next| so_far.or_else(|_| create(next)))?;
        if let Some(contents) = contents {
            place.transfer_now(context, Direction::ToImage, contents)?;
        }
        let places = Mutex::new(Places { all: vec![place], home: 0, has_pixels: host.is_some() });
        Ok(Self { shape, is_borrowed: false, places, context: context.share() })
    }

    /// Level Zero doesn't tell an image's device, so it is taken to be the context's first.
    pub fn adopt(context: &Context, shape: Shape, native: usize, is_owned: bool) -> Result<Self> {
        let place =
            Place::new(devices_with_images(context)?[0], ze::Image::adopt(native, is_owned));
        Ok(Self {
            shape,
            is_borrowed: !is_owned,
            places: Mutex::new(Places { all: vec![place], home: 0, has_pixels: true }),
            context: context.share(),
        })
    }

    /// For a bindless image, which is never prepared, and so stays on its device.
    pub fn around(context: &Context, on: &'static Device, shape: Shape, native: ze::Image) -> Self {
        let places =
            Mutex::new(Places { all: vec![Place::new(on, native)], home: 0, has_pixels: true });
        Self { shape, is_borrowed: false, places, context: context.share() }
    }

    /// Puts the pixels on the device. Images must be [pinned](Context::pin_images), and no lock of
    /// a queue held.
    pub fn prepare(&self, user: &Device) -> Result {
        let user = self.context.member_for(user)?;
        let places = &mut *self.places.lock();
        if !user.overlaps(places.home().device) {
            let known = places.all.iter().position(|place| user.overlaps(place.device));
            let index = known.unwrap_or(places.all.len());
            if known.is_none() {
                places.all.push(Place::create(&self.context, user, &self.shape)?);
            }
            if places.has_pixels {
                self.move_pixels(places.home(), &places.all[index])?;
            }
            places.home = index;
        }
        places.has_pixels = true;
        Ok(())
    }

    pub fn device(&self) -> &'static Device {
        self.places.lock().home().device
    }

    /// Where [`Self::prepare`] last put the pixels.
    pub fn native(&self) -> Arc<ze::Image> {
        self.places.lock().home().native.clone()
    }

    /// The same, as a kernel takes it.
    pub fn as_argument(&self) -> usize {
        self.places.lock().home().argument
    }

    fn move_pixels(&self, from: &Place, to: &Place) -> Result {
        let (context, shape) = (&self.context, &self.shape);
        context.heap.activity.wait()?;
        let stage = Block::new(&context.heap, Kind::Host, shape.size().min(MOVE_STEP))?;
        shape.bands(MOVE_STEP).try_for_each(|band| {
            let window = shape.window(band, stage.start, 0, 0)?;
            from.transfer_now(context, Direction::FromImage, window)?;
            to.transfer_now(context, Direction::ToImage, window)
        })
    }
}

impl Drop for Image {
    fn drop(&mut self) {
        if self.is_borrowed {
            let original = self.places.get_mut().all[0].device;
            // Only a lost device fails here, and its next use will say so.
            let _ = self.prepare(original);
        }
    }
}

impl Places {
    fn home(&self) -> &Place {
        &self.all[self.home]
    }
}

impl Place {
    fn new(device: &'static Device, native: ze::Image) -> Self {
        Self { device, argument: native.as_argument(), native: Arc::new(native) }
    }

    fn create(context: &Context, device: &'static Device, shape: &Shape) -> Result<Self> {
        let (limits, is_srgb) = (device.native.image_limits()?, shape.format.is_srgb());
        let unsupported = Code::ERROR_UNSUPPORTED_IMAGE_FORMAT;
        let has_images = limits.maxImageDims1D > 0;
        require(has_images, Code::ERROR_UNSUPPORTED_FEATURE, "the device has no images")?;
        let why = "the image passes the device's limits";
        require(shape.fits(&limits), Code::ERROR_INVALID_IMAGE_SIZE, why)?;
        require(!is_srgb || device.driver.can.srgb_images, unsupported, "the driver has no sRGB")?;
        // SYCL's kernels may write an image that it created as read-only, over `const` pixels.
        let description = shape.native(ZE_IMAGE_FLAG_KERNEL_WRITE);
        match ze::Image::new(&context.native, device.native, description, is_srgb) {
            Ok(native) => Ok(Self::new(device, native)),
            Err(error) if error.driver_result() == Some(ze_result_t::ERROR_UNSUPPORTED_FEATURE) => {
                Err(error.explained(unsupported, "the driver lacks the format"))
            }
            Err(error) => Err(error),
        }
    }

    fn transfer_now(&self, context: &Context, direction: Direction, window: Window) -> Result {
        let Self { device, native, .. } = self;
        window.transfers(direction, device.driver.can.pitched_images).try_for_each(|transfer| {
            let append =
                |list: &mut ze::List, sync: ze::Sync| list.transfer(native, &transfer, sync);
            context.run_now_on(device, device.engine_without_offload(), append)
        })
    }
}
