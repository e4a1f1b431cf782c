//! Bindless images, and images over what is there already: another image, USM or external memory.

use std::sync::Arc;

use ur_l0_sys::ze::*;

use super::{answer, sharing};
use crate::abi::chain::{Chain, Extensible};
use crate::config::{extensions, settings};
use crate::error::{Result, error};
use crate::handle::Object;
use crate::object::bindless;
use crate::object::context::Context;
use crate::object::device::Device;
use crate::object::image::{Image, Sampler};
use crate::object::pixels::{Source, usual_pitch};
use crate::report::refusal;

pub(super) fn source_in(chain: Chain) -> Result<Source> {
    if let Some(usm) = chain.get::<ze_image_pitched_exp_desc_t>() {
        let pitches =
            chain.get::<ze_custom_pitch_exp_desc_t>().map(|it| [it.rowPitch, it.slicePitch]);
        return Ok(Source::Usm { start: usm.ptr as usize, pitches });
    }
    Ok(sharing::imported_by(chain, 0)?.map_or(Source::Nothing, Source::File))
}

pub(super) fn create_over(
    source: Source,
    device: Arc<Device>,
    desc: &ze_image_desc_t,
) -> Result<ze_image_handle_t> {
    let chain = desc.chain();
    let flags = chain.get::<ze_image_bindless_exp_desc_t>().map_or(0, |bindless| bindless.flags);
    if flags != 0 && !settings().extensions.has(extensions::BINDLESS_IMAGES) {
        return Err(error!(ERROR_UNSUPPORTED_FEATURE, "{} is off", extensions::BINDLESS_IMAGES));
    }
    if flags & ZE_IMAGE_BINDLESS_EXP_FLAG_SAMPLED_IMAGE != 0 {
        let missing = || refusal!(ERROR_INVALID_ARGUMENT, "a sampled image has no sampler");
        Sampler::new(&chain.get().ok_or_else(missing)?)?;
    }
    let is_srgb = chain.get::<ze_srgb_ext_desc_t>().is_some_and(|srgb| srgb.sRGB != 0);
    let image = Image::new(device, desc, is_srgb, source)?;
    if flags & ZE_IMAGE_BINDLESS_EXP_FLAG_BINDLESS != 0 {
        bindless::add(&image);
    }
    if let Some(import) = chain.get::<ze_external_memory_import_fd_t>() {
        // SAFETY: as with Intel's driver, the program gives this descriptor up.
        unsafe { crate::os::memory_file::close(import.fd) };
    }
    Ok(image.publish())
}

pub fn create_view(
    context: Arc<Context>,
    device: Arc<Device>,
    desc: &ze_image_desc_t,
    whole: Arc<Image>,
    out: &mut ze_image_handle_t,
) -> Result {
    context.check_has(&device)?;
    answer(out, create_over(Source::Image(whole), device, desc)?)
}

pub fn offset(image: Arc<Image>, out: &mut u64) -> Result {
    answer(out, bindless::offset_of(&image)?)
}

pub fn set_resident<const IS_RESIDENT: bool>(
    context: Arc<Context>,
    device: Arc<Device>,
    image: Arc<Image>,
) -> Result {
    context.check_has(&device)?;
    bindless::set_resident(&image, IS_RESIDENT);
    Ok(())
}

pub fn pitch(
    _: Arc<Context>,
    _: Arc<Device>,
    width: usize,
    _: usize,
    pixel_size: u32,
    out: &mut usize,
) -> Result {
    if ![1, 2, 3, 4, 6, 8, 16].contains(&pixel_size) || u32::try_from(width).is_err() {
        return Err(error!(
            ERROR_INVALID_ARGUMENT,
            "no row has {width} pixels of {pixel_size} bytes"
        ));
    }
    answer(out, usual_pitch(width * pixel_size as usize))
}
