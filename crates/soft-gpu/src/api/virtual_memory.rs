//! The `zeVirtualMem` and `zePhysicalMem` functions.

use std::ffi::c_void;
use std::sync::Arc;

use ur_l0_sys::ze::*;

use super::answer;
use super::sharing::{export_descriptor, imported_by, is_exportable};
use crate::abi::argument::Address;
use crate::abi::chain::Extensible;
use crate::error::{Result, error};
use crate::handle::Object;
use crate::object::context::Context;
use crate::object::device::Device;
use crate::object::physical::Physical;
use crate::object::virtual_memory;
use crate::report::refusal;

type Access = ze_memory_access_attribute_t;

pub fn reserve(_: Arc<Context>, wanted: Address, size: usize, out: &mut *mut c_void) -> Result {
    answer(out, virtual_memory::reserve(wanted.0, size)? as *mut c_void)
}

pub fn free(_: Arc<Context>, start: Address, size: usize) -> Result {
    virtual_memory::free(start.non_null()?, size)
}

pub fn page_size(
    context: Arc<Context>,
    device: Arc<Device>,
    size: usize,
    out: &mut usize,
) -> Result {
    context.check_has(&device)?;
    if size == 0 {
        return Err(error!(ERROR_UNSUPPORTED_SIZE, "the size is zero"));
    }
    answer(out, virtual_memory::page_size(size))
}

pub fn map(
    context: Arc<Context>,
    start: Address,
    size: usize,
    physical: Arc<Physical>,
    offset: usize,
    access: Access,
) -> Result {
    context.check_has(&physical.device)?;
    virtual_memory::map(start.non_null()?, size, &physical, offset, access)
}

pub fn unmap(_: Arc<Context>, start: Address, size: usize) -> Result {
    virtual_memory::unmap(start.non_null()?, size)
}

pub fn set_access(_: Arc<Context>, start: Address, size: usize, access: Access) -> Result {
    virtual_memory::set_access(start.non_null()?, size, access)
}

pub fn access(
    _: Arc<Context>,
    start: Address,
    size: usize,
    out: &mut Access,
    extent: &mut usize,
) -> Result {
    (*out, *extent) = virtual_memory::access(start.non_null()?, size)?;
    Ok(())
}

pub fn create_physical(
    context: Arc<Context>,
    device: Arc<Device>,
    desc: &ze_physical_mem_desc_t,
    out: &mut ze_physical_mem_handle_t,
) -> Result {
    context.check_has(&device)?;
    if desc.flags & ZE_PHYSICAL_MEM_FLAG_ALLOCATE_ON_HOST != 0 {
        return Err(error!(ERROR_UNSUPPORTED_FEATURE, "physical memory is always a device's"));
    }
    virtual_memory::check_pages(0, desc.size)?;
    let physical = match imported_by(desc.chain(), desc.size)? {
        Some(memory) => Physical::imported(device, memory),
        None => Physical::new(device, desc.size, is_exportable(desc.chain())?)?,
    };
    answer(out, physical.publish())
}

pub fn destroy_physical(_: Arc<Context>, physical: Arc<Physical>) -> Result {
    physical.destroy()
}

/// A descriptor from here is the caller's to close.
pub fn physical_properties(
    _: Arc<Context>,
    physical: Arc<Physical>,
    out: &mut ze_physical_mem_properties_t,
) -> Result {
    (out.id, out.size) = (physical.id().number(), physical.memory.size as u64);
    export_descriptor(out.chain(), || match physical.is_exportable {
        true => physical.memory.duplicate(),
        false => {
            Err(refusal!(ERROR_INVALID_ARGUMENT, "{} was not made for export", physical.label()))
        }
    })
}
