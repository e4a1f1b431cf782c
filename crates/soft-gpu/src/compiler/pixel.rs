//! Pixel formats, and the translation of those that the OpenCL runtime lacks to ones that it has.

use ur_l0_sys::ze::{
    ze_image_format_layout_t as Layout, ze_image_format_swizzle_t as Select, ze_image_format_t,
    ze_image_format_type_t as Type,
};

use crate::error::{Result, error};

const ORDER_RGBA: u32 = 0x10b5;
const TYPE_FLOAT: u32 = 0x10de;

/// OpenCL's channel orders, by the number of channels and what each component selects.
const ORDERS: [(usize, [Select; 4], u32); 8] = {
    let [r, g, b, a, zero, one] =
        [Select::R, Select::G, Select::B, Select::A, Select::_0, Select::_1];
    [
        (1, [r, zero, zero, one], 0x10b0),
        (1, [zero, zero, zero, r], 0x10b1),
        (2, [r, g, zero, one], 0x10b2),
        (2, [r, zero, zero, g], 0x10b3),
        (4, [r, g, b, a], ORDER_RGBA),
        (4, [b, g, r, a], 0x10b6),
        (1, [r, r, r, r], 0x10b8),
        (1, [r, r, r, one], 0x10b9),
    ]
};

/// A channel's place in a pixel that is read as one little-endian number.
#[derive(Clone, Copy, PartialEq)]
struct Channel {
    shift: usize,
    bits: usize,
}

impl Channel {
    fn max(self) -> u32 {
        u32::MAX >> (32 - self.bits)
    }

    fn get(self, pixel: u128) -> u32 {
        (pixel >> self.shift) as u32 & self.max()
    }

    fn set(self, pixel: &mut u128, value: u32) {
        *pixel = *pixel & !(u128::from(self.max()) << self.shift) | u128::from(value) << self.shift;
    }
}

/// OpenCL's `cl_image_format`, the size of one channel, and the bits of a channel that holds 1.
#[derive(Clone, Copy, PartialEq)]
pub struct Form {
    pub order: u32,
    pub channel_type: u32,
    channel_size: usize,
    one: u32,
}

#[derive(Clone, PartialEq)]
pub struct Format {
    /// Red, green, blue and alpha, as far as the layout has them.
    channels: Vec<Channel>,
    selects: [Select; 4],
    is_srgb: bool,
    /// The OpenCL runtime can't read these channels, and gets them as floats.
    is_decoded: bool,
    /// Four channels, which every format can be widened to.
    pub wide: Form,
}

impl Format {
    pub fn new(format: &ze_image_format_t, is_srgb: bool) -> Result<Self> {
        let &ze_image_format_t { layout, type_, x, y, z, w } = format;
        let unsupported =
            || error!(ERROR_UNSUPPORTED_IMAGE_FORMAT, "no layout {} of type {}", layout.0, type_.0);
        let channels = channels(layout)?.ok_or_else(unsupported)?;
        let selects = [x, y, z, w];
        if selects.iter().any(|select| select.0 > Select::D.0)
            || is_srgb && (layout, type_) != (Layout::_8_8_8_8, Type::UNORM)
        {
            return Err(unsupported());
        }
        let is_decoded = is_srgb || !channels[0].bits.is_multiple_of(8);
        let (channel_type, bits, one) = match (type_, channels[0].bits) {
            (Type::UNORM, _) if is_decoded => (TYPE_FLOAT, 32, 1_f32.to_bits()),
            (Type::SNORM, bits @ (8 | 16)) => {
                (0x10d0 + bits as u32 / 16, bits, (1 << (bits - 1)) - 1)
            }
            (Type::UNORM, bits @ (8 | 16)) => (0x10d2 + bits as u32 / 16, bits, (1 << bits) - 1),
            (Type::SINT, bits @ (8 | 16 | 32)) => (0x10d7 + bits as u32 / 16, bits, 1),
            (Type::UINT, bits @ (8 | 16 | 32)) => (0x10da + bits as u32 / 16, bits, 1),
            (Type::FLOAT, 16) => (0x10dd, 16, 0x3c00),
            (Type::FLOAT, 32) => (TYPE_FLOAT, 32, 1_f32.to_bits()),
            _ => return Err(unsupported()),
        };
        let wide = Form { order: ORDER_RGBA, channel_type, channel_size: bits / 8, one };
        Ok(Self { channels, selects, is_srgb, is_decoded, wide })
    }

    pub fn pixel_size(&self) -> usize {
        self.channels.iter().map(|channel| channel.bits).sum::<usize>() / 8
    }

    /// OpenCL's name for this very format, if it has one.
    pub fn exact(&self) -> Option<Form> {
        let wanted = (self.channels.len(), self.selects);
        let (.., order) = ORDERS.iter().find(|(count, selects, _)| (*count, *selects) == wanted)?;
        (!self.is_decoded).then_some(Form { order: *order, ..self.wide })
    }

    /// The pixels as a kernel sees them, in the wide form.
    pub fn widen(&self, pixels: &[u8]) -> Vec<u8> {
        let mut wide = Vec::new();
        for pixel in pixels.chunks_exact(self.pixel_size()).map(number) {
            for select in self.selects {
                let value = match self.channel(select) {
                    Some(channel) => self.decode(select, channel, channel.get(pixel)),
                    None if matches!(select, Select::A | Select::_1) => self.wide.one,
                    None => 0,
                };
                wide.extend(&value.to_le_bytes()[..self.wide.channel_size]);
            }
        }
        wide
    }

    /// The reverse of [`Self::widen`]. A channel that no component selects keeps its value.
    pub fn narrow(&self, wide: &[u8], pixels: &mut [u8]) {
        let size = self.wide.channel_size;
        let places = pixels.chunks_exact_mut(self.pixel_size());
        for (place, components) in places.zip(wide.chunks_exact(4 * size)) {
            let mut pixel = number(place);
            // Of components that share a channel, the first counts.
            for (select, value) in self.selects.into_iter().zip(components.chunks_exact(size)).rev()
            {
                if let Some(channel) = self.channel(select) {
                    channel.set(&mut pixel, self.encode(select, channel, number(value) as u32));
                }
            }
            place.copy_from_slice(&pixel.to_le_bytes()[..place.len()]);
        }
    }

    fn channel(&self, select: Select) -> Option<Channel> {
        let index = if select == Select::D { Select::R } else { select }.0;
        self.channels.get(index as usize).copied()
    }

    fn decode(&self, select: Select, channel: Channel, stored: u32) -> u32 {
        if !self.is_decoded {
            return stored;
        }
        let value = stored as f32 / channel.max() as f32;
        f32::to_bits(match value {
            _ if !self.is_srgb || select == Select::A => value,
            ..=0.04045 => value / 12.92,
            _ => ((value + 0.055) / 1.055).powf(2.4),
        })
    }

    fn encode(&self, select: Select, channel: Channel, written: u32) -> u32 {
        if !self.is_decoded {
            return written;
        }
        let value = match f32::from_bits(written).clamp(0.0, 1.0) {
            value if !self.is_srgb || select == Select::A => value,
            value @ ..=0.003_130_8 => value * 12.92,
            value => 1.055 * value.powf(1.0 / 2.4) - 0.055,
        };
        (value * channel.max() as f32).round_ties_even() as u32
    }
}

/// As Intel's GPUs lay them out. `None` for the media layouts, and others that no kernel can take.
fn channels(layout: Layout) -> Result<Option<Vec<Channel>>> {
    let packed = |places: &[(usize, usize)]| {
        places.iter().map(|&(shift, bits)| Channel { shift, bits }).collect()
    };
    let even =
        |count, bits| (0..count).map(|index| Channel { shift: index * bits, bits }).collect();
    Ok(Some(match layout {
        Layout::_8 => even(1, 8),
        Layout::_8_8 => even(2, 8),
        Layout::_8_8_8 => even(3, 8),
        Layout::_8_8_8_8 => even(4, 8),
        Layout::_16 => even(1, 16),
        Layout::_16_16 => even(2, 16),
        Layout::_16_16_16 => even(3, 16),
        Layout::_16_16_16_16 => even(4, 16),
        Layout::_32 => even(1, 32),
        Layout::_32_32 => even(2, 32),
        Layout::_32_32_32 => {
            return Err(error!(ERROR_UNSUPPORTED_FEATURE, "no image has three 32-bit channels"));
        }
        Layout::_32_32_32_32 => even(4, 32),
        Layout::_5_6_5 => packed(&[(11, 5), (5, 6), (0, 5)]),
        Layout::_5_5_5_1 => packed(&[(10, 5), (5, 5), (0, 5), (15, 1)]),
        Layout::_10_10_10_2 => packed(&[(0, 10), (10, 10), (20, 10), (30, 2)]),
        _ => return Ok(None),
    }))
}

fn number(bytes: &[u8]) -> u128 {
    bytes.iter().rfold(0, |number, byte| number << 8 | u128::from(*byte))
}
