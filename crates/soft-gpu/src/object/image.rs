//! Images, whose pixels no pointer reaches, and samplers.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use ur_l0_sys::ze::*;

use super::device::Device;
use super::list::List;
use super::pixels::{Pixels, Source};
use crate::compiler::{Format, Sampling, Surface};
use crate::config::settings;
use crate::engine::{Command, Rows};
use crate::error::{Result, error};
use crate::handle::{Identity, Object, object};
use crate::report::{breach, refusal};

/// The longest side of an image of one, two and three dimensions.
pub const MAX_SIDES: [u32; 3] = [16384, 16384, 2048];
pub const MAX_LAYERS: u32 = 2048;

pub struct Image {
    identity: Identity,
    device: Arc<Device>,
    pub surface: Surface,
    /// Packed, unless the image is over USM.
    layout: Rows,
    pixels: Pixels,
    views: AtomicUsize,
}
object!(Image, _ze_image_handle_t, "image");

pub struct Sampler {
    identity: Identity,
    pub sampling: Sampling,
}
object!(Sampler, _ze_sampler_handle_t, "sampler");

impl Image {
    pub fn new(
        device: Arc<Device>,
        desc: &ze_image_desc_t,
        is_srgb: bool,
        source: Source,
    ) -> Result<Self> {
        if !settings().gpu.images || desc.miplevels > 1 {
            return Err(error!(ERROR_UNSUPPORTED_FEATURE, "the device has no such images"));
        }
        let format = Format::new(&desc.format, is_srgb)?;
        let mut surface = Surface { start: 0, type_: desc.type_, extent: extent(desc)?, format };
        let (pixels, layout) = source.open(&surface)?;
        match &pixels {
            Pixels::Own { .. } => device.reserve(surface.size())?,
            Pixels::Viewed(whole) => _ = whole.views.fetch_add(1, Relaxed),
            _ => {}
        }
        surface.start = layout.start;
        Ok(Self { identity: Identity::new(), device, surface, layout, pixels, views: 0.into() })
    }

    pub fn destroy(&self) -> Result {
        super::destroy(self)?;
        super::bindless::remove(self);
        if self.views.load(Relaxed) > 0 {
            breach!("{} is destroyed before its views", self.label());
        }
        match &self.pixels {
            Pixels::Own { .. } => self.device.release(self.surface.size()),
            Pixels::Viewed(whole) => _ = whole.views.fetch_sub(1, Relaxed),
            _ => {}
        }
        Ok(())
    }

    /// Ties the image to a command, with whatever holds its pixels.
    fn bind(self: Arc<Self>, command: &mut Command) {
        match &self.pixels {
            Pixels::Viewed(whole) => whole.clone().bind(command),
            Pixels::Usm(allocation) => command.needs(allocation.clone()),
            _ => {}
        }
        command.needs(self);
    }

    /// The rows of a region, or of the whole image, and its extent with the width in bytes.
    pub fn rows(&self, region: Option<&ze_image_region_t>) -> Result<(Rows, [usize; 3])> {
        let whole = self.surface.extent;
        let [origin, extent] = region.map_or([[0; 3], whole], |region| {
            let &ze_image_region_t { originX, originY, originZ, width, height, depth } = region;
            [[originX, originY, originZ], [width, height, depth]].map(|n| n.map(|n| n as usize))
        });
        if (0..3).any(|axis| extent[axis] == 0 || origin[axis] + extent[axis] > whole[axis]) {
            return Err(refusal!(
                ERROR_INVALID_ARGUMENT,
                "{extent:?} pixels at {origin:?} are no region of {}, which has {whole:?}",
                self.label()
            ));
        }
        let pixel = self.surface.format.pixel_size();
        let Rows { row_pitch, slice_pitch, .. } = self.layout;
        let offset = origin[0] * pixel + origin[1] * row_pitch + origin[2] * slice_pitch;
        let rows = Rows { start: self.surface.start + offset, row_pitch, slice_pitch };
        Ok((rows, [extent[0] * pixel, extent[1], extent[2]]))
    }

    /// A copy may reach a peer's image.
    pub fn bind_to_copy(self: Arc<Self>, command: &mut Command, list: &List) -> Result {
        let user = &list.target.device;
        if !user.reaches(&self.device) {
            let (card, label) = (user.card, self.label());
            return Err(refusal!(ERROR_INVALID_ARGUMENT, "card {card} has no access to {label}"));
        }
        self.bind(command);
        Ok(())
    }

    /// A kernel may not: Intel's driver would give it the address that the other card uses.
    pub fn bind_to_launch(self: Arc<Self>, command: &mut Command, list: &List) -> Result {
        if self.device.card != list.target.device.card {
            return Err(refusal!(ERROR_INVALID_ARGUMENT, "{} is on another card", self.label()));
        }
        let [_, height, depth] = self.surface.extent;
        let Rows { row_pitch, slice_pitch, .. } = self.layout;
        if slice_pitch != row_pitch * height || slice_pitch * depth != self.surface.size() {
            return Err(error!(
                ERROR_UNSUPPORTED_FEATURE,
                "no kernel here takes an image with padded rows"
            ));
        }
        self.bind(command);
        Ok(())
    }

    /// Intel's driver pads three-channel pixels with a kernel, which a copy engine can't run. It
    /// also fails on a list that only hints at offloading, though that is no fault of the program.
    pub fn check_converts_on(&self, list: &List) -> Result {
        if !self.surface.format.pixel_size().is_multiple_of(3) {
            return Ok(());
        }
        if !list.target.group.computes() {
            return Err(refusal!(
                ERROR_UNSUPPORTED_FEATURE,
                "a copy engine is given the three-channel {}",
                self.label()
            ));
        }
        match list.schedule.map_or(0, |own| own.flags & ZE_COMMAND_QUEUE_FLAG_COPY_OFFLOAD_HINT) {
            0 => Ok(()),
            _ => Err(error!(ERROR_UNSUPPORTED_FEATURE, "a three-channel copy can't be offloaded")),
        }
    }
}

fn extent(desc: &ze_image_desc_t) -> Result<[usize; 3]> {
    let &ze_image_desc_t { height, depth, arraylevels: layers, .. } = desc;
    let (width, [line, plane, space]) = (u32::try_from(desc.width).unwrap_or(u32::MAX), MAX_SIDES);
    let (extent, limits) = match desc.type_ {
        ze_image_type_t::_1D => ([width, 1, 1], [line, 1, 1]),
        ze_image_type_t::_1DARRAY => ([width, layers, 1], [line, MAX_LAYERS, 1]),
        ze_image_type_t::_2D => ([width, height, 1], [plane, plane, 1]),
        ze_image_type_t::_2DARRAY => ([width, height, layers], [plane, plane, MAX_LAYERS]),
        ze_image_type_t::_3D => ([width, height, depth], [space; 3]),
        other => return Err(error!(ERROR_INVALID_ARGUMENT, "no image has type {}", other.0)),
    };
    if (0..3).any(|axis| !(1..=limits[axis]).contains(&extent[axis])) {
        return Err(refusal!(
            ERROR_INVALID_SIZE,
            "an image of {extent:?} pixels is empty, or passes {limits:?}"
        ));
    }
    Ok(extent.map(|side| side as usize))
}

impl Sampler {
    pub fn new(desc: &ze_sampler_desc_t) -> Result<Self> {
        use ze_sampler_address_mode_t as Mode;
        if !settings().gpu.images {
            return Err(error!(ERROR_UNINITIALIZED, "the device has no samplers"));
        }
        let filter = desc.filterMode;
        if desc.addressMode.0 > Mode::MIRROR.0 || filter.0 > ze_sampler_filter_mode_t::LINEAR.0 {
            return Err(refusal!(ERROR_INVALID_ENUMERATION, "a sampler's mode is unknown"));
        }
        // Intel's drivers had these two the wrong way round.
        let addressing = match desc.addressMode {
            Mode::CLAMP if settings().api_minor < 3 => Mode::CLAMP_TO_BORDER,
            Mode::CLAMP_TO_BORDER if settings().api_minor < 3 => Mode::CLAMP,
            mode => mode,
        };
        let sampling = Sampling { addressing, filter, is_normalized: desc.isNormalized != 0 };
        Ok(Self { identity: Identity::new(), sampling })
    }
}
