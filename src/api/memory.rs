//! The Mem table.

use std::sync::Arc;

use ur_l0_sys::ur::*;

use crate::abi::{Address, Counted, InfoOut, Written};
use crate::base::error::{Code, Error, Result, require, require_known_flags};
use crate::context::Context;
use crate::device::Device;
use crate::memory::{Buffer, Image, Memory, Object, Shape};
use crate::ze::{self, Adopted};

pub fn mem_buffer_create(
    context: &Context,
    flags: ur_mem_flags_t,
    size: usize,
    properties: Option<&ur_buffer_properties_t>,
) -> Result<Arc<Memory>> {
    require_known_flags(flags, UR_MEM_FLAGS_MASK)?;
    let host = properties.map(|properties| Address(properties.pHost as usize));
    let buffer = Buffer::new(context, flags, size, host.filter(|host| host.0 != 0))?;
    Ok(Memory::new(Object::Buffer(buffer)))
}

pub fn mem_image_create(
    context: &Context,
    flags: ur_mem_flags_t,
    format: &ur_image_format_t,
    description: &ur_image_desc_t,
    host: Option<Address>,
) -> Result<Arc<Memory>> {
    require_known_flags(flags, UR_MEM_FLAGS_MASK)?;
    Ok(Memory::new(Object::Image(Image::new(context, flags, format, description, host)?)))
}

pub fn mem_buffer_partition(
    buffer: &Buffer,
    flags: ur_mem_flags_t,
    kind: ur_buffer_create_type_t,
    region: &ur_buffer_region_t,
) -> Result<Arc<Memory>> {
    require_known_flags(flags, UR_MEM_FLAGS_MASK)?;
    if kind != ur_buffer_create_type_t::REGION {
        return Err(Error::unknown_enumerator(kind.0));
    }
    Ok(Memory::new(Object::Buffer(buffer.part(region.origin, region.size)?)))
}

pub fn mem_retain(memory: &Memory) {
    memory.retain();
}

pub fn mem_release(_: Arc<Memory>) {}

pub fn mem_get_info(memory: &Memory, name: ur_mem_info_t, out: InfoOut) -> Result<Written> {
    match name {
        ur_mem_info_t::SIZE => out.value(memory.size()),
        ur_mem_info_t::CONTEXT => out.handle(memory.context()),
        ur_mem_info_t::REFERENCE_COUNT => out.value(memory.reference_count()),
        _ => Err(Error::unknown_enumerator(name.0)),
    }
}

pub fn mem_image_get_info(image: &Image, name: ur_image_info_t, out: InfoOut) -> Result<Written> {
    let shape = &image.shape;
    let [height, depth, layers] = shape.dimensions().map(|side| side as usize);
    match name {
        ur_image_info_t::FORMAT => out.value(shape.format.given),
        ur_image_info_t::ELEMENT_SIZE => out.value(shape.format.pixel_size),
        ur_image_info_t::ROW_PITCH => out.value(shape.row_size()),
        ur_image_info_t::SLICE_PITCH => out.value(shape.slice_size()),
        ur_image_info_t::WIDTH => out.value(shape.extent[0] as usize),
        ur_image_info_t::HEIGHT => out.value(height),
        // The loader's bounds checker knows nothing of layers, and checks regions against the
        // depth.
        ur_image_info_t::DEPTH => out.value(depth.max(layers)),
        ur_image_info_t::ARRAY_SIZE => out.value(layers),
        ur_image_info_t::NUM_MIP_LEVELS | ur_image_info_t::NUM_SAMPLES => out.value(0u32),
        _ => Err(Error::unknown_enumerator(name.0)),
    }
}

pub fn mem_get_native_handle(
    memory: &Memory,
    device: Option<&Device>,
) -> Result<ur_native_handle_t> {
    memory.native(device)
}

pub fn mem_buffer_create_with_native_handle(
    handle: ur_native_handle_t,
    context: &Context,
    properties: Option<&ur_mem_native_properties_t>,
) -> Result<Arc<Memory>> {
    let is_owned = properties.is_some_and(|p| p.isNativeHandleOwned);
    require(handle != 0, Code::ERROR_INVALID_NULL_HANDLE, "the native handle is null")?;
    Ok(Memory::new(Object::Buffer(Buffer::adopt(context, Address(handle), is_owned)?)))
}

pub fn mem_image_create_with_native_handle(
    native: Adopted<ze::ImageHandle>,
    context: &Context,
    format: &ur_image_format_t,
    description: &ur_image_desc_t,
    properties: Option<&ur_mem_native_properties_t>,
) -> Result<Arc<Memory>> {
    let is_owned = properties.is_some_and(|p| p.isNativeHandleOwned);
    let image = Image::adopt(context, Shape::new(format, description)?, native.owned_if(is_owned))?;
    Ok(Memory::new(Object::Image(image)))
}
