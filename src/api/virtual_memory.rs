//! The VirtualMem and PhysicalMem tables.

use std::sync::Arc;

use ur_l0_sys::ur::*;

use crate::abi::{Address, Counted, InfoOut, Written};
use crate::base::error::{Code, Error, Result, require, require_known_flags};
use crate::context::Context;
use crate::device::Device;
use crate::memory::PhysicalMemory;
use crate::ze::{Access, Sharing, View};

/// UR's access flags with Level Zero's. The strongest comes first, since it wins where several
/// flags are set.
const RIGHTS: [(ur_virtual_mem_access_flags_t, Access); 2] = [
    (UR_VIRTUAL_MEM_ACCESS_FLAG_READ_WRITE, Access::READWRITE),
    (UR_VIRTUAL_MEM_ACCESS_FLAG_READ_ONLY, Access::READONLY),
];

fn access(flags: ur_virtual_mem_access_flags_t) -> Result<Access> {
    require_known_flags(flags, UR_VIRTUAL_MEM_ACCESS_FLAGS_MASK)?;
    let strongest = RIGHTS.iter().find(|(flag, _)| flags & flag != 0);
    Ok(strongest.map_or(Access::NONE, |(_, access)| *access))
}

pub fn virtual_mem_granularity_get_info(
    context: &Context,
    device: Option<&'static Device>,
    size: usize,
    name: ur_virtual_mem_granularity_info_t,
    out: InfoOut,
) -> Result<Written> {
    use ur_virtual_mem_granularity_info_t as Info;
    if !matches!(name, Info::MINIMUM | Info::RECOMMENDED) {
        return Err(Error::unknown_enumerator(name.0));
    }
    let is_near = device.is_none_or(|device| device.platform == context.devices[0].platform);
    require(is_near, Code::ERROR_INVALID_DEVICE, "the device belongs to another platform")?;
    let devices = if device.is_some() { device.as_slice() } else { &context.devices };
    // Page sizes are powers of two, so the largest suits all.
    out.value(devices.iter().try_fold(0, |largest: usize, device| {
        context.native.page_size(device.native, size.max(1)).map(|page| page.max(largest))
    })?)
}

pub fn virtual_mem_reserve(
    context: &Context,
    wanted: Option<Address>,
    size: usize,
) -> Result<Address> {
    context.address_space.reserve(&context.native, wanted, size)
}

pub fn virtual_mem_free(context: &Context, start: Address, size: usize) -> Result {
    context.address_space.holding(start).free(&context.heap, start, size)
}

pub fn virtual_mem_map(
    context: &Context,
    start: Address,
    size: usize,
    physical: &PhysicalMemory,
    offset: usize,
    flags: ur_virtual_mem_access_flags_t,
) -> Result {
    physical.map(context, View { start, size, offset, access: access(flags)? })
}

pub fn virtual_mem_unmap(context: &Context, start: Address, size: usize) -> Result {
    context.address_space.holding(start).unmap(&context.heap, start, size)
}

pub fn virtual_mem_set_access(
    context: &Context,
    start: Address,
    size: usize,
    flags: ur_virtual_mem_access_flags_t,
) -> Result {
    let space = context.address_space.holding(start);
    space.set_access(&context.heap, start, size, access(flags)?)
}

pub fn virtual_mem_get_info(
    context: &Context,
    start: Address,
    size: usize,
    name: ur_virtual_mem_info_t,
    out: InfoOut,
) -> Result<Written> {
    if name != ur_virtual_mem_info_t::ACCESS_MODE {
        return Err(Error::unknown_enumerator(name.0));
    }
    let access = context.address_space.holding(start).access(start, size)?;
    // No access is reported as zero, as by Intel's adapters, and not as the `NONE` flag.
    out.value(RIGHTS.iter().find(|(_, known)| *known == access).map_or(0, |(flag, _)| *flag))
}

pub fn physical_mem_create(
    context: &Context,
    device: &'static Device,
    size: usize,
    properties: Option<&ur_physical_mem_properties_t>,
) -> Result<Arc<PhysicalMemory>> {
    let flags = properties.map_or(0, |properties| properties.flags);
    require_known_flags(flags, UR_PHYSICAL_MEM_FLAGS_MASK)?;
    let is_shareable = flags & UR_PHYSICAL_MEM_FLAG_ENABLE_IPC != 0;
    let sharing = if is_shareable { Sharing::Exportable } else { Sharing::Private };
    PhysicalMemory::new(context, device, size, sharing)
}

pub fn physical_mem_retain(physical: &PhysicalMemory) {
    physical.retain();
}

pub fn physical_mem_release(_: Arc<PhysicalMemory>) {}

pub fn physical_mem_get_info(
    physical: &PhysicalMemory,
    name: ur_physical_mem_info_t,
    out: InfoOut,
) -> Result<Written> {
    match name {
        ur_physical_mem_info_t::CONTEXT => out.handle(&*physical.context),
        ur_physical_mem_info_t::DEVICE => out.handle(physical.device),
        ur_physical_mem_info_t::SIZE => out.value(physical.size),
        ur_physical_mem_info_t::PROPERTIES => out.value(ur_physical_mem_properties_t {
            stype: ur_structure_type_t::PHYSICAL_MEM_PROPERTIES,
            pNext: std::ptr::null_mut(),
            flags: if physical.is_shareable { UR_PHYSICAL_MEM_FLAG_ENABLE_IPC } else { 0 },
        }),
        ur_physical_mem_info_t::REFERENCE_COUNT => out.value(physical.reference_count()),
        _ => Err(Error::unknown_enumerator(name.0)),
    }
}
