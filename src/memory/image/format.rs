//! UR's pixel formats in Level Zero's terms.

use ur_l0_sys::ur::{
    ur_image_channel_order_t as Order, ur_image_channel_type_t as Channel, ur_image_format_t,
};
use ur_l0_sys::ze::{
    ze_image_format_layout_t as Layout, ze_image_format_swizzle_t as Swizzle, ze_image_format_t,
    ze_image_format_type_t as Type,
};

use crate::base::error::{Code, Error, Result};

const R: Swizzle = Swizzle::R;
const G: Swizzle = Swizzle::G;
const B: Swizzle = Swizzle::B;
const A: Swizzle = Swizzle::A;
const ZERO: Swizzle = Swizzle::_0;
const ONE: Swizzle = Swizzle::_1;

/// Indexed by log2 of a channel's bytes, and then by the number of channels less one.
const LAYOUTS: [[Layout; 4]; 3] = [
    [Layout::_8, Layout::_8_8, Layout::_8_8_8, Layout::_8_8_8_8],
    [Layout::_16, Layout::_16_16, Layout::_16_16_16, Layout::_16_16_16_16],
    [Layout::_32, Layout::_32_32, Layout::_32_32_32, Layout::_32_32_32_32],
];

#[derive(Clone, Copy)]
pub struct Format {
    pub given: ur_image_format_t,
    pub native: ze_image_format_t,
    pub pixel_size: usize,
}

impl Format {
    pub fn new(given: ur_image_format_t) -> Result<Self> {
        let ur_image_format_t { channelOrder: order, channelType: channel } = given;
        if order.0 > Order::SRGBA.0 || channel.0 > Channel::FLOAT.0 {
            let why = "the channel order or the channel type is unknown";
            return Err(Error::new(Code::ERROR_INVALID_IMAGE_FORMAT_DESCRIPTOR, why));
        }
        let (layout, type_, [x, y, z, w], pixel_size) =
            packed(order, channel).or_else(|| unpacked(order, channel)).ok_or_else(|| {
                let why = "this channel order and this channel type don't go together";
                Error::new(Code::ERROR_UNSUPPORTED_IMAGE_FORMAT, why)
            })?;
        Ok(Self { given, native: ze_image_format_t { layout, type_, x, y, z, w }, pixel_size })
    }

    pub fn is_srgb(&self) -> bool {
        self.given.channelOrder == Order::SRGBA
    }

    /// The driver stores three-channel pixels padded, and converts them with a kernel.
    pub fn has_three_channels(&self) -> bool {
        self.pixel_size.is_multiple_of(3)
    }
}

/// The layout, the channels' type, the swizzle, and the size of a pixel.
type Translation = (Layout, Type, [Swizzle; 4], usize);

fn packed(order: Order, channel: Channel) -> Option<Translation> {
    let (layout, swizzle, size) = match channel {
        Channel::UNORM_SHORT_565 => (Layout::_5_6_5, [R, G, B, ONE], 2),
        Channel::UNORM_SHORT_555 => (Layout::_5_5_5_1, [R, G, B, ONE], 2),
        // UR has blue in the low bits. So has the hardware for 565 and 555, but here it has red.
        Channel::INT_101010 => (Layout::_10_10_10_2, [B, G, R, ONE], 4),
        _ => return None,
    };
    matches!(order, Order::RGB | Order::RGBX).then_some((layout, Type::UNORM, swizzle, size))
}

fn unpacked(order: Order, channel: Channel) -> Option<Translation> {
    let (type_, size): (Type, usize) = match channel {
        Channel::SNORM_INT8 => (Type::SNORM, 1),
        Channel::SNORM_INT16 => (Type::SNORM, 2),
        Channel::UNORM_INT8 => (Type::UNORM, 1),
        Channel::UNORM_INT16 => (Type::UNORM, 2),
        Channel::SIGNED_INT8 => (Type::SINT, 1),
        Channel::SIGNED_INT16 => (Type::SINT, 2),
        Channel::SIGNED_INT32 => (Type::SINT, 4),
        Channel::UNSIGNED_INT8 => (Type::UINT, 1),
        Channel::UNSIGNED_INT16 => (Type::UINT, 2),
        Channel::UNSIGNED_INT32 => (Type::UINT, 4),
        Channel::HALF_FLOAT => (Type::FLOAT, 2),
        Channel::FLOAT => (Type::FLOAT, 4),
        _ => return None,
    };
    let reads_as_float = !matches!(type_, Type::SINT | Type::UINT);
    // For a kernel's red, green, blue and alpha, each swizzle names a channel by its position in
    // memory: R is the first, and A the fourth.
    let (count, swizzle) = match order {
        // As in SYCL and OpenCL, the x of RX and RGX takes no memory.
        Order::R | Order::RX => (1, [R, ZERO, ZERO, ONE]),
        Order::A => (1, [ZERO, ZERO, ZERO, R]),
        Order::INTENSITY if reads_as_float => (1, [R, R, R, R]),
        Order::LUMINANCE if reads_as_float => (1, [R, R, R, ONE]),
        Order::RG | Order::RGX => (2, [R, G, ZERO, ONE]),
        Order::RA => (2, [R, ZERO, ZERO, G]),
        Order::RGB => (3, [R, G, B, ONE]),
        Order::RGBA => (4, [R, G, B, A]),
        Order::SRGBA if channel == Channel::UNORM_INT8 => (4, [R, G, B, A]),
        Order::RGBX => (4, [R, G, B, ONE]),
        Order::BGRA => (4, [B, G, R, A]),
        Order::ARGB => (4, [G, B, A, R]),
        Order::ABGR => (4, [A, B, G, R]),
        _ => return None,
    };
    Some((LAYOUTS[size.ilog2() as usize][count - 1], type_, swizzle, count * size))
}
