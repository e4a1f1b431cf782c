//! Images and samplers for a [`Rig`].

use std::ffi::c_void;
use std::ptr::{null, null_mut};

use ur_l0_sys::ur::*;
pub use ur_l0_sys::ur::{
    ur_image_channel_order_t as Order, ur_image_channel_type_t as Channel, ur_mem_type_t as Kind,
    ur_sampler_addressing_mode_t as Addressing, ur_sampler_filter_mode_t as Filter,
};

use super::rig::{Queue, Rig};

pub const INTS: ur_image_format_t = format(Order::R, Channel::SIGNED_INT32);

pub const IMAGE_KERNELS: &str = "
    kernel void add(read_only image2d_t from, write_only image2d_t to, sampler_t how, int amount) {
        int2 at = (int2)(get_global_id(0), 0);
        write_imagei(to, at, read_imagei(from, how, at) + amount);
    }
    kernel void sample(read_only image1d_t from, sampler_t how, global float *at) {
        at[get_global_id(0)] = read_imagef(from, how, at[get_global_id(0)]).x;
    }
    kernel void load(read_only image2d_t from, global float4 *to) {
        *to = read_imagef(from, (int2)(0, 0));
    }
    kernel void store(write_only image2d_t to, global float4 *from) {
        write_imagef(to, (int2)(0, 0), *from);
    }
    kernel void last_pixels(
        read_only image1d_array_t lines, read_only image2d_array_t planes, read_only image3d_t space,
        global int *to
    ) {
        to[0] = read_imagei(lines, (int2)(3, 2)).x;
        to[1] = read_imagei(planes, (int4)(3, 2, 1, 0)).x;
        to[2] = read_imagei(space, (int4)(3, 2, 1, 0)).x;
    }";

pub const fn format(order: Order, channel: Channel) -> ur_image_format_t {
    ur_image_format_t { channelOrder: order, channelType: channel }
}

/// The layers of an array take the first dimension that its images lack.
pub fn description(kind: Kind, [width, height, depth]: [usize; 3]) -> ur_image_desc_t {
    let (height, depth, layers) = match kind {
        Kind::IMAGE1D_ARRAY => (0, 0, height),
        Kind::IMAGE2D_ARRAY => (height, 0, depth),
        _ => (height, depth, 0),
    };
    let (stype, type_) = (ur_structure_type_t::IMAGE_DESC, kind);
    ur_image_desc_t { stype, type_, width, height, depth, arraySize: layers, ..Default::default() }
}

pub fn modes(is_normalized: bool, addressing: Addressing, filter: Filter) -> ur_sampler_desc_t {
    ur_sampler_desc_t {
        stype: ur_structure_type_t::SAMPLER_DESC,
        pNext: null(),
        normalizedCoords: is_normalized,
        addressingMode: addressing,
        filterMode: filter,
    }
}

pub fn plain_modes() -> ur_sampler_desc_t {
    modes(false, Addressing::CLAMP, Filter::NEAREST)
}

pub fn origin([x, y, z]: [u64; 3]) -> ur_rect_offset_t {
    ur_rect_offset_t { x, y, z }
}

pub fn region([width, height, depth]: [u64; 3]) -> ur_rect_region_t {
    ur_rect_region_t { width, height, depth }
}

/// A region of an image, and the pitches of its memory.
#[derive(Clone, Copy, Default)]
pub struct Part {
    pub origin: [u64; 3],
    pub extent: [u64; 3],
    pub pitches: [usize; 2],
}

impl Part {
    pub fn of(extent: [u64; 3]) -> Self {
        Self { extent, ..Self::default() }
    }
}

impl Rig<'_> {
    /// For the caller to release.
    #[track_caller]
    pub fn new_image<T>(
        &self,
        format: ur_image_format_t,
        description: ur_image_desc_t,
        pixels: &[T],
    ) -> ur_mem_handle_t {
        let (flags, host) = (
            UR_MEM_FLAG_READ_WRITE | UR_MEM_FLAG_ALLOC_COPY_HOST_POINTER,
            pixels.as_ptr().cast_mut().cast(),
        );
        get!(urMemImageCreate(self.context, flags, &format, &description, host))
    }

    #[track_caller]
    pub fn image<T>(
        &self,
        format: ur_image_format_t,
        description: ur_image_desc_t,
        pixels: &[T],
    ) -> ur_mem_handle_t {
        let image = self.new_image(format, description, pixels);
        self.defer(move || ok!(urMemRelease(image)));
        image
    }

    /// A 2D image of one row.
    pub fn row(&self, pixels: &[i32]) -> ur_mem_handle_t {
        self.image(INTS, description(Kind::IMAGE2D, [pixels.len(), 1, 1]), pixels)
    }

    pub fn sampler(&self, modes: ur_sampler_desc_t) -> ur_sampler_handle_t {
        let sampler = get!(urSamplerCreate(self.context, &modes));
        self.defer(move || ok!(urSamplerRelease(sampler)));
        sampler
    }

    /// One of [`IMAGE_KERNELS`].
    pub fn image_kernel(&self, name: &std::ffi::CStr) -> ur_kernel_handle_t {
        self.kernel_of(self.built(IMAGE_KERNELS), name)
    }
}

impl Queue {
    /// Blocks.
    pub fn try_read_image(
        self,
        image: ur_mem_handle_t,
        part: Part,
        to: *mut c_void,
    ) -> ur_result_t {
        let (at, size, [row, slice]) = (origin(part.origin), region(part.extent), part.pitches);
        ur!(urEnqueueMemImageRead(
            self.0,
            image,
            true,
            at,
            size,
            row,
            slice,
            to,
            0,
            null(),
            null_mut()
        ))
    }

    /// Reads into `count` elements that start as the default.
    #[track_caller]
    pub fn read_image<T: Copy + Default>(
        self,
        image: ur_mem_handle_t,
        part: Part,
        count: usize,
    ) -> Vec<T> {
        let mut to = vec![T::default(); count];
        let code = self.try_read_image(image, part, to.as_mut_ptr().cast());
        assert_eq!(code, ur_result_t::SUCCESS, "{}", super::last_error());
        to
    }

    #[track_caller]
    pub fn read_row(self, image: ur_mem_handle_t, width: usize) -> Vec<i32> {
        self.read_image(image, Part::of([width as u64, 1, 1]), width)
    }

    /// Blocks.
    #[track_caller]
    pub fn write_image<T>(self, image: ur_mem_handle_t, part: Part, from: &[T]) {
        let (at, size, [row, slice]) = (origin(part.origin), region(part.extent), part.pitches);
        let from = from.as_ptr().cast_mut().cast();
        ok!(urEnqueueMemImageWrite(
            self.0,
            image,
            true,
            at,
            size,
            row,
            slice,
            from,
            0,
            null(),
            null_mut()
        ));
    }
}
