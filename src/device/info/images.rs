//! Images, bound and bindless.

use super::{Info, sensors};
use crate::abi::{InfoOut, Written};
use crate::base::error::Result;
use crate::device::Device;

pub fn answer(device: &Device, name: Info, out: InfoOut) -> Result<Written> {
    let limits = || device.native.image_limits();
    let linear_extents = || device.native.linear_image_limits().map(|(extents, _)| extents);
    let linear_rows = || device.native.linear_image_limits().map(|(_, rows)| rows);
    let bindless = device.driver.can.bindless_images.is_some();
    match name {
        Info::IMAGE_SUPPORT => out.value(limits()?.maxImageDims1D > 0),
        Info::IMAGE_SRGB => {
            out.value(device.driver.can.srgb_images && limits()?.maxImageDims1D > 0)
        }
        Info::IMAGE2D_MAX_WIDTH | Info::IMAGE2D_MAX_HEIGHT => {
            out.value(limits()?.maxImageDims2D as usize)
        }
        Info::IMAGE3D_MAX_WIDTH | Info::IMAGE3D_MAX_HEIGHT | Info::IMAGE3D_MAX_DEPTH => {
            out.value(limits()?.maxImageDims3D as usize)
        }
        Info::IMAGE_MAX_BUFFER_SIZE => out.value(limits()?.maxImageBufferSize as usize),
        Info::IMAGE_MAX_ARRAY_SIZE => out.value(limits()?.maxImageArraySlices as usize),
        Info::MAX_SAMPLERS => out.value(limits()?.maxSamplers),
        Info::MAX_READ_IMAGE_ARGS => out.value(limits()?.maxReadImageArgs),
        Info::MAX_WRITE_IMAGE_ARGS => out.value(limits()?.maxWriteImageArgs),
        Info::MAX_READ_WRITE_IMAGE_ARGS => out.value(0u32),

        Info::MAX_IMAGE_LINEAR_WIDTH_EXP => out.value(linear_extents()?.maxImageLinearWidth),
        Info::MAX_IMAGE_LINEAR_HEIGHT_EXP => out.value(linear_extents()?.maxImageLinearHeight),
        Info::MAX_IMAGE_LINEAR_PITCH_EXP => out.value(linear_rows()?.maxSupportedPitch),
        Info::IMAGE_PITCH_ALIGN_EXP => out.value(linear_rows()?.pitchAlign as u32),

        Info::BINDLESS_IMAGES_1D_USM_SUPPORT_EXP => {
            out.value(bindless && limits()?.maxImageDims1D > 0)
        }
        Info::BINDLESS_IMAGES_2D_USM_SUPPORT_EXP => {
            out.value(bindless && limits()?.maxImageDims2D > 0)
        }
        Info::BINDLESS_IMAGES_SUPPORT_EXP
        | Info::BINDLESS_SAMPLED_IMAGE_FETCH_1D_SUPPORT_EXP
        | Info::BINDLESS_SAMPLED_IMAGE_FETCH_1D_USM_SUPPORT_EXP
        | Info::BINDLESS_SAMPLED_IMAGE_FETCH_2D_SUPPORT_EXP
        | Info::BINDLESS_SAMPLED_IMAGE_FETCH_2D_USM_SUPPORT_EXP
        | Info::BINDLESS_SAMPLED_IMAGE_FETCH_3D_SUPPORT_EXP
        | Info::IMAGE_ARRAY_SUPPORT_EXP => out.value(bindless),

        // Level Zero has no way to do these.
        Info::BINDLESS_IMAGES_SHARED_USM_SUPPORT_EXP
        | Info::BINDLESS_IMAGES_GATHER_SUPPORT_EXP
        | Info::BINDLESS_SAMPLE_1D_USM_SUPPORT_EXP
        | Info::BINDLESS_SAMPLE_2D_USM_SUPPORT_EXP
        | Info::BINDLESS_UNIQUE_ADDRESSING_PER_DIM_SUPPORT_EXP
        | Info::CUBEMAP_SUPPORT_EXP
        | Info::CUBEMAP_SEAMLESS_FILTERING_SUPPORT_EXP
        | Info::MIPMAP_SUPPORT_EXP
        | Info::MIPMAP_ANISOTROPY_SUPPORT_EXP
        | Info::MIPMAP_LEVEL_REFERENCE_SUPPORT_EXP => out.value(false),
        _ => sensors::answer(device, name, out),
    }
}
