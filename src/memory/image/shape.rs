//! An image's dimensions, the regions within them, and where a region's pixels lie in memory.

use ur_l0_sys::ur::{ur_mem_type_t as Kind, *};
use ur_l0_sys::ze::*;

use super::Format;
use crate::abi::Address;
use crate::base::error::{Code, Error, Result, require};
use crate::base::limits::MAX_BYTES;
use crate::ze::{Direction, Tagged, Transfer};

#[derive(Clone, Copy)]
pub struct Shape {
    pub kind: Kind,
    type_: ze_image_type_t,
    /// Width, height and depth. As in Level Zero's regions, an array counts its layers in the first
    /// dimension that its images lack.
    pub extent: [u32; 3],
    pub format: Format,
}

/// A region of an image, and the memory that it is copied to or from.
#[derive(Clone, Copy)]
pub struct ImageCopy {
    region: ze_image_region_t,
    start: Address,
    row_size: usize,
    row_pitch: usize,
    slice_pitch: usize,
}

impl Shape {
    pub fn new(format: &ur_image_format_t, description: &ur_image_desc_t) -> Result<Self> {
        let &ur_image_desc_t { type_: kind, width, height, depth, arraySize: layers, .. } =
            description;
        let invalid = Code::ERROR_INVALID_IMAGE_FORMAT_DESCRIPTOR;
        let is_plain = description.numMipLevel == 0 && description.numSamples == 0;
        require(is_plain, invalid, "an image can't have mip levels or samples")?;
        let (type_, extent) = match kind {
            Kind::IMAGE1D => (ze_image_type_t::_1D, [width, 1, 1]),
            Kind::IMAGE1D_ARRAY => (ze_image_type_t::_1DARRAY, [width, layers, 1]),
            Kind::IMAGE2D => (ze_image_type_t::_2D, [width, height, 1]),
            Kind::IMAGE2D_ARRAY => (ze_image_type_t::_2DARRAY, [width, height, layers]),
            Kind::IMAGE3D => (ze_image_type_t::_3D, [width, height, depth]),
            _ => return Err(Error::new(invalid, "the type of the image is unknown")),
        };
        let format = Format::new(*format)?;
        let size = extent.into_iter().try_fold(format.pixel_size, usize::checked_mul);
        let is_sound = size > Some(0) && extent.iter().all(|side| u32::try_from(*side).is_ok());
        require(is_sound, Code::ERROR_INVALID_IMAGE_SIZE, "the image is empty, or far too large")?;
        Ok(Self { kind, type_, extent: extent.map(|side| side as u32), format })
    }

    pub fn row_size(&self) -> usize {
        self.extent[0] as usize * self.format.pixel_size
    }

    /// The size in bytes of the packed pixels. The driver doesn't tell how it pads and tiles them.
    pub fn size(&self) -> usize {
        self.row_size() * self.extent[1] as usize * self.extent[2] as usize
    }

    /// Height, depth and layers, each zero if the image has none.
    pub fn dimensions(&self) -> [u32; 3] {
        let [_, second, third] = self.extent;
        match self.kind {
            Kind::IMAGE1D => [0; 3],
            Kind::IMAGE1D_ARRAY => [0, 0, second],
            Kind::IMAGE2D => [second, 0, 0],
            Kind::IMAGE2D_ARRAY => [second, 0, third],
            _ => [second, third, 0],
        }
    }

    /// The size of a packed slice or layer, or zero if the image has neither.
    pub fn slice_size(&self) -> usize {
        match self.dimensions() {
            [_, 0, 0] => 0,
            [height, ..] => self.row_size() * height.max(1) as usize,
        }
    }

    pub fn fits(&self, limits: &ze_device_image_properties_t) -> bool {
        let longest = match self.kind {
            Kind::IMAGE1D | Kind::IMAGE1D_ARRAY => limits.maxImageDims1D,
            Kind::IMAGE2D | Kind::IMAGE2D_ARRAY => limits.maxImageDims2D,
            _ => limits.maxImageDims3D,
        };
        let [height, depth, layers] = self.dimensions();
        self.extent[0].max(height).max(depth) <= longest && layers <= limits.maxImageArraySlices
    }

    pub fn native(&self, flags: ze_image_flags_t) -> ze_image_desc_t {
        let [height, depth, layers] = self.dimensions();
        ze_image_desc_t {
            flags,
            type_: self.type_,
            format: self.format.native,
            width: self.extent[0].into(),
            height: height.max(1),
            depth: depth.max(1),
            arraylevels: layers,
            ..Tagged::new()
        }
    }

    pub fn whole(&self) -> ze_image_region_t {
        region([0; 3], self.extent)
    }

    /// The layers of a 1D array may be counted along y, as in OpenCL, or along z, as in Intel's
    /// Level Zero adapters.
    pub fn region(
        &self,
        at: ur_rect_offset_t,
        size: ur_rect_region_t,
    ) -> Result<ze_image_region_t> {
        let (mut origin, mut extent) = ([at.x, at.y, at.z], [size.width, size.height, size.depth]);
        if self.kind == Kind::IMAGE1D_ARRAY && (origin[1], extent[1]) == (0, 1) {
            origin.swap(1, 2);
            extent.swap(1, 2);
        }
        let fits = |axis: usize| {
            let end = origin[axis].checked_add(extent[axis]);
            end.is_some_and(|end| end <= self.extent[axis].into())
        };
        let why = "the region passes an edge of the image";
        require((0..3).all(fits), Code::ERROR_INVALID_SIZE, why)?;
        Ok(region(origin.map(|index| index as u32), extent.map(|side| side as u32)))
    }

    /// Describes a copy between `region` and the memory at `start`. A pitch of zero means packed.
    pub fn image_copy(
        &self,
        region: ze_image_region_t,
        start: Address,
        row_pitch: usize,
        slice_pitch: usize,
    ) -> Result<ImageCopy> {
        // The layers of a 1D array are UR's slices, and Level Zero's rows.
        let are_layers = self.kind == Kind::IMAGE1D_ARRAY && slice_pitch != 0;
        let row_pitch = if are_layers { slice_pitch } else { row_pitch };
        let row_size = region.width as usize * self.format.pixel_size;
        let row_pitch = if row_pitch == 0 { row_size } else { row_pitch };
        let packed_slice = row_pitch.saturating_mul(region.height as usize);
        let slice_pitch =
            if slice_pitch == 0 || region.depth == 1 { packed_slice } else { slice_pitch };
        let are_apart = row_pitch >= row_size && slice_pitch >= packed_slice;
        require(are_apart, Code::ERROR_INVALID_SIZE, "a pitch is smaller than the region")?;
        let fits = slice_pitch.saturating_mul(region.depth as usize) <= MAX_BYTES;
        require(fits, Code::ERROR_INVALID_SIZE, "a pitch is larger than any memory")?;
        Ok(ImageCopy { region, start, row_size, row_pitch, slice_pitch })
    }

    /// Regions that cover the image, each of whole rows and at most `bytes`.
    pub fn bands(&self, bytes: usize) -> impl Iterator<Item = ze_image_region_t> {
        let [width, height, depth] = self.extent;
        let rows = (bytes / self.row_size()).clamp(1, height as usize);
        let slices = (bytes / (self.row_size() * height as usize)).clamp(1, depth as usize);
        (0..depth).step_by(slices).flat_map(move |z| {
            (0..height).step_by(rows).map(move |y| {
                let extent = [width, (height - y).min(rows as u32), (depth - z).min(slices as u32)];
                region([0, y, z], extent)
            })
        })
    }
}

impl ImageCopy {
    /// One transfer, or one for each row if the driver can't take the pitches. An empty region has
    /// none.
    pub fn transfers(
        self,
        direction: Direction,
        driver_takes_pitches: bool,
    ) -> impl ExactSizeIterator<Item = Transfer> {
        let Self { region: whole, start, row_size, row_pitch, slice_pitch } = self;
        let (height, depth) = (whole.height as usize, whole.depth as usize);
        let is_packed = slice_pitch == row_size * height || height * depth == 1;
        // Intel's driver takes a 1D array's layers to be a slice pitch apart when it binds the memory, and
        // a row pitch apart when it copies. Zero makes it choose a slice pitch that suits both.
        let given_slice = if depth == 1 { 0 } else { slice_pitch };
        let pitches = u32::try_from(row_pitch).ok().zip(u32::try_from(given_slice).ok());
        let pitches = pitches
            .filter(|_| driver_takes_pitches && !is_packed && slice_pitch <= u32::MAX as usize);
        let is_one = is_packed || pitches.is_some();
        let rows = if row_size == 0 { 0 } else { height * depth };
        (0..if is_one { rows.min(1) } else { rows }).map(move |row| {
            let (y, z) = (row % height, row / height);
            let origin = [whole.originX, whole.originY + y as u32, whole.originZ + z as u32];
            let region = if is_one { whole } else { region(origin, [whole.width, 1, 1]) };
            Transfer { direction, region, memory: start + y * row_pitch + z * slice_pitch, pitches }
        })
    }
}

fn region([x, y, z]: [u32; 3], [width, height, depth]: [u32; 3]) -> ze_image_region_t {
    ze_image_region_t { originX: x, originY: y, originZ: z, width, height, depth }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn bands_cover_each_row_once_within_their_size() {
        let format = ur_image_format_t {
            channelOrder: ur_image_channel_order_t::R,
            channelType: ur_image_channel_type_t::UNSIGNED_INT8,
        };
        let (type_, [width, height, depth]) = (Kind::IMAGE3D, [4, 5, 3]);
        let description = ur_image_desc_t { type_, width, height, depth, ..Default::default() };
        let shape = Shape::new(&format, &description).unwrap();
        for (bytes, count) in [(4, 15), (11, 9), (20, 3), (59, 2), (1000, 1)] {
            let mut rows = Vec::new();
            for band in shape.bands(bytes) {
                assert!((band.width * band.height * band.depth) as usize <= bytes);
                for z in band.originZ..band.originZ + band.depth {
                    rows.extend((0..band.height).map(|y| z * 5 + band.originY + y));
                }
            }
            assert_eq!((rows, shape.bands(bytes).count()), ((0..15).collect(), count));
        }
    }
}
