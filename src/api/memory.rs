//! The Mem table.

use std::sync::Arc;

use ur_l0_sys::ur::*;

use super::native;
use crate::abi::{Address, Counted, InfoOut, Written};
use crate::context::Context;
use crate::device::Device;
use crate::error::{Error, Result, require_known_flags};
use crate::memory::Buffer;

pub fn mem_buffer_create(
    context: &Context,
    flags: ur_mem_flags_t,
    size: usize,
    properties: Option<&ur_buffer_properties_t>,
) -> Result<Arc<Buffer>> {
    require_known_flags(flags, UR_MEM_FLAGS_MASK)?;
    let host = properties.map(|properties| Address(properties.pHost as usize));
    Buffer::new(context, flags, size, host.filter(|host| host.0 != 0))
}

pub fn mem_buffer_partition(
    buffer: &Buffer,
    flags: ur_mem_flags_t,
    kind: ur_buffer_create_type_t,
    region: &ur_buffer_region_t,
) -> Result<Arc<Buffer>> {
    require_known_flags(flags, UR_MEM_FLAGS_MASK)?;
    match kind {
        ur_buffer_create_type_t::REGION => buffer.part(flags, region.origin, region.size),
        _ => Err(Error::unknown_enumerator(kind.0)),
    }
}

pub fn mem_retain(buffer: &Buffer) -> Result {
    buffer.retain();
    Ok(())
}

pub fn mem_release(_: Arc<Buffer>) -> Result {
    Ok(())
}

pub fn mem_get_info(buffer: &Buffer, name: ur_mem_info_t, out: InfoOut) -> Result<Written> {
    match name {
        ur_mem_info_t::SIZE => out.value(buffer.size),
        ur_mem_info_t::CONTEXT => out.handle(buffer.context()),
        ur_mem_info_t::REFERENCE_COUNT => out.value(buffer.reference_count()),
        _ => Err(Error::unknown_enumerator(name.0)),
    }
}

pub fn mem_get_native_handle(
    buffer: &Buffer,
    device: Option<&Device>,
) -> Result<ur_native_handle_t> {
    let _pinned = buffer.context().pin_buffers();
    Ok(buffer.prepare(device.unwrap_or(buffer.context().devices[0]))?.0)
}

pub fn mem_buffer_create_with_native_handle(
    handle: ur_native_handle_t,
    context: &Context,
    properties: Option<&ur_mem_native_properties_t>,
) -> Result<Arc<Buffer>> {
    Buffer::adopt(
        context,
        Address(native(handle)?),
        properties.is_some_and(|p| p.isNativeHandleOwned),
    )
}
