//! Images, and their migration between devices.
//!
//! A native image belongs to one device, and no kernel of another can use it, even with peer
//! access. So each device that uses an image gets a replica, and one replica holds the current
//! pixels. Before another device uses the image, `prepare` waits for the commands that use
//! it, and copies the pixels through a staging buffer to that device's replica.

mod format;
mod native;
mod shape;

use std::sync::Arc;

pub use format::Format;
pub use native::NativeImage;
pub use shape::{ImageCopy, Shape};
use ur_l0_sys::ur::*;
use ur_l0_sys::ze::{ZE_IMAGE_FLAG_KERNEL_WRITE, ze_result_t};

use super::{check_host_pointer, devices_with_images};
use crate::abi::{Address, Counted};
use crate::base::error::{Code, Result, require};
use crate::base::lock_order::Mutex;
use crate::context::{Context, MOVE_STEP};
use crate::device::Device;
use crate::usm::{Block, Kind};
use crate::ze::{self, Direction};

pub struct Image {
    pub shape: Shape,
    /// The first replica is the program's own image, which gets the pixels back when this is
    /// dropped.
    is_borrowed: bool,
    replicas: Mutex<Replicas>,
    pub context: Arc<Context>,
}

struct Replicas {
    /// None is destroyed by a migration, since the program may have its native handle.
    all: Vec<Replica>,
    /// The index of the replica that holds the pixels.
    home: usize,
    /// False until the image is first written or used, so that there is nothing to migrate.
    has_pixels: bool,
}

#[derive(Clone)]
struct Replica {
    device: &'static Device,
    /// Shared with the graphs and the bindless handles that use it.
    native: Arc<NativeImage>,
    /// The image as a kernel argument's bytes.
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
        let copy = |host| shape.image_copy(shape.whole(), host, row_pitch, slice_pitch);
        let contents = host.map(copy).transpose();
        let contents =
            contents.map_err(|error| error.explained(invalid, "the pitches don't fit"))?;

        // It is enough that one device of the context can create the image.
        let devices = devices_with_images(context)?;
        let create = |device| Replica::create(context, device, &shape);
        let first = create(devices[0]);
        let replica =
            devices[1..].iter().fold(first, |so_far, next| so_far.or_else(|_| create(next)))?;
        if let Some(contents) = contents {
            replica.transfer_now(context, Direction::ToImage, contents)?;
        }
        Ok(Self::with(context, shape, replica, host.is_some()))
    }

    /// Level Zero doesn't tell an image's device, so it is taken to be the context's first.
    pub fn adopt(
        context: &Context,
        shape: Shape,
        native: ze::Adopted<ze::ImageHandle>,
    ) -> Result<Self> {
        let is_borrowed = !native.is_owned();
        let replica = Replica::new(
            context,
            devices_with_images(context)?[0],
            &shape,
            ze::Image::adopt(native),
        );
        replica.native.expose();
        let mut image = Self::with(context, shape, replica, true);
        image.is_borrowed = is_borrowed;
        Ok(image)
    }

    /// For a bindless image, which is never prepared, and so stays on its device.
    pub fn bindless(
        context: &Context,
        on: &'static Device,
        shape: Shape,
        native: ze::Image,
    ) -> Self {
        let replica = Replica::new(context, on, &shape, native);
        Self::with(context, shape, replica, true)
    }

    fn with(context: &Context, shape: Shape, first: Replica, has_pixels: bool) -> Self {
        let replicas = Mutex::new(Replicas { all: vec![first], home: 0, has_pixels });
        Self { shape, is_borrowed: false, replicas, context: context.share() }
    }

    /// Migrates the pixels to the device. Hold the [migration guard](Context::pin_images), and no
    /// queue's lock.
    pub fn prepare(&self, user: &Device) -> Result {
        let user = self.context.member_for(user)?;
        // The migration guard keeps other migrations out. `replicas` must be unlocked during the
        // copy, which waits for queues, since a command locks it under its queue's lock.
        let (home, has_pixels) = {
            let replicas = &mut *self.replicas.lock();
            if user.overlaps(replicas.home().device) {
                replicas.has_pixels = true;
                return Ok(());
            }
            (replicas.home().clone(), replicas.has_pixels)
        };
        let (index, replica) = self.replica_on(user)?;
        if has_pixels {
            self.move_pixels(&home, &replica)?;
        }
        let replicas = &mut *self.replicas.lock();
        (replicas.home, replicas.has_pixels) = (index, true);
        Ok(())
    }

    /// Waits for the commands that [`Self::prepare`] would wait for, but without the migration guard.
    pub fn await_move(&self, user: &Device) -> Result {
        let home = self.replicas.lock().home().clone();
        let must_move = self.context.member_for(user).is_ok_and(|it| !it.overlaps(home.device));
        if must_move { home.native.wait_for_users() } else { Ok(()) }
    }

    fn replica_on(&self, user: &'static Device) -> Result<(usize, Replica)> {
        let all = &mut self.replicas.lock().all;
        let index = all.iter().position(|it| user.overlaps(it.device)).unwrap_or(all.len());
        if index == all.len() {
            all.push(Replica::create(&self.context, user, &self.shape)?);
        }
        Ok((index, all[index].clone()))
    }

    pub fn device(&self) -> &'static Device {
        self.replicas.lock().home().device
    }

    /// The native image that holds the pixels since the last [`Self::prepare`].
    pub fn native(&self) -> Arc<NativeImage> {
        self.replicas.lock().home().native.clone()
    }

    /// Migrates the pixels to `device`, if one is given, and returns the native image that has them.
    pub fn native_on(&self, device: Option<&Device>) -> Result<ze::ImageHandle> {
        let _guard = self.context.pin_images();
        self.prepare(device.unwrap_or_else(|| self.device()))?;
        let native = self.native();
        native.expose();
        Ok(native.handle())
    }

    /// [`Self::native`], in the form that a kernel argument takes.
    pub fn as_argument(&self) -> usize {
        self.replicas.lock().home().argument
    }

    fn move_pixels(&self, from: &Replica, to: &Replica) -> Result {
        let (context, shape) = (&self.context, &self.shape);
        from.native.wait_for_users()?;
        let staging = Block::new(&context.heap, Kind::Host, shape.size().min(MOVE_STEP))?;
        shape.bands(MOVE_STEP).try_for_each(|band| {
            let copy = shape.image_copy(band, staging.start, 0, 0)?;
            from.transfer_now(context, Direction::FromImage, copy)?;
            to.transfer_now(context, Direction::ToImage, copy)
        })
    }
}

impl Drop for Image {
    fn drop(&mut self) {
        if self.is_borrowed {
            let original = self.replicas.get_mut().all[0].device;
            // Only a lost device fails here, and its next use will say so.
            let _ = self.prepare(original);
        }
    }
}

impl Replicas {
    fn home(&self) -> &Replica {
        &self.all[self.home]
    }
}

impl Replica {
    fn new(context: &Context, device: &'static Device, shape: &Shape, native: ze::Image) -> Self {
        let native = Arc::new(NativeImage::new(&context.heap, device, native, shape.size()));
        Self { device, argument: native.as_argument(), native }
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
            Ok(native) => Ok(Self::new(context, device, shape, native)),
            Err(error) if error.driver_result() == Some(ze_result_t::ERROR_UNSUPPORTED_FEATURE) => {
                Err(error.explained(unsupported, "the driver lacks the format"))
            }
            Err(error) => Err(error.wanting(Kind::Device(device).shortage(shape.size()))),
        }
    }

    fn transfer_now(&self, context: &Context, direction: Direction, copy: ImageCopy) -> Result {
        let Self { device, native, .. } = self;
        copy.transfers(direction, device.driver.can.pitched_images).try_for_each(|transfer| {
            let engine = device.engine_without_offload();
            context
                .run_now_on(device, engine, |list, events| list.transfer(native, &transfer, events))
        })
    }
}
