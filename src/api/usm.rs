//! The USM and USMExp tables: allocations.

use ur_l0_sys::ur::*;
use ur_l0_sys::ze::ze_memory_type_t;

use crate::abi::{Address, Chain, InfoOut, Opaque, Written};
use crate::base::error::{Code, Error, Result, require, require_known_flags};
use crate::context::{Context, UsmPool};
use crate::device::Device;
use crate::usm::{Kind, sharing};

pub(super) type Description<'a> = Option<Chain<'a, ur_usm_desc_t>>;

#[inline]
pub(super) fn alignment(description: &Description) -> Result<usize> {
    let Some(description) = description else { return Ok(0) };
    require_known_flags(description.hints, UR_USM_ADVICE_FLAGS_MASK)?;
    Ok(description.align as usize)
}

pub fn usm_host_alloc(
    context: &Context,
    description: Description,
    pool: Option<&UsmPool>,
    size: usize,
) -> Result<Address> {
    context.allocate(pool, Kind::Host, size, alignment(&description)?)
}

#[inline(always)]
pub fn usm_device_alloc(
    context: &Context,
    device: &'static Device,
    description: Description,
    pool: Option<&UsmPool>,
    size: usize,
) -> Result<Address> {
    context.allocate(pool, Kind::Device(device), size, alignment(&description)?)
}

pub fn usm_shared_alloc(
    context: &Context,
    device: &'static Device,
    description: Description,
    pool: Option<&UsmPool>,
    size: usize,
) -> Result<Address> {
    let on_device = description.as_ref().and_then(Chain::find::<ur_usm_device_desc_t>);
    let kind = match on_device.map_or(0, |it| it.flags) & UR_USM_DEVICE_MEM_FLAG_DEVICE_READ_ONLY {
        0 => Kind::Shared(device),
        _ => Kind::ReadOnlyShared(device),
    };
    context.allocate(pool, kind, size, alignment(&description)?)
}

#[inline(always)]
pub fn usm_free(context: &Context, start: Address) -> Result {
    context.heap.free(start)
}

pub fn usm_get_mem_alloc_info(
    context: &Context,
    address: Address,
    name: ur_usm_alloc_info_t,
    out: InfoOut,
) -> Result<Written> {
    if name.0 > ur_usm_alloc_info_t::POOL.0 {
        return Err(Error::unknown_enumerator(name.0));
    }
    let ours = context.heap.allocation_at(address);
    let (kind, device) = match ours.as_ref().map(|allocation| allocation.kind) {
        Some(Kind::Host) => (ur_usm_type_t::HOST, None),
        Some(Kind::Device(on)) => (ur_usm_type_t::DEVICE, Some(on)),
        Some(Kind::Shared(on) | Kind::ReadOnlyShared(on)) => (ur_usm_type_t::SHARED, Some(on)),
        None => ask_driver(context, address)?,
    };
    if name == ur_usm_alloc_info_t::TYPE {
        return out.value(kind);
    }
    require(kind != ur_usm_type_t::UNKNOWN, Code::ERROR_INVALID_VALUE, "the address is not USM")?;
    let range = || match &ours {
        Some(allocation) => Ok((allocation.start, allocation.size)),
        None => context.native.range_around(address),
    };
    match name {
        ur_usm_alloc_info_t::BASE_PTR => out.value(range()?.0),
        ur_usm_alloc_info_t::SIZE => out.value(range()?.1),
        ur_usm_alloc_info_t::DEVICE => out.value(device.map(Opaque::of).unwrap_or_default()),
        _ => out.value(ours.map(|allocation| allocation.pool).unwrap_or_default()),
    }
}

/// The type and the device of memory that the program got from Level Zero itself, or from another
/// context.
fn ask_driver(
    context: &Context,
    address: Address,
) -> Result<(ur_usm_type_t, Option<&'static Device>)> {
    let (kind, device) = context.native.memory_at(address)?;
    let kind = match kind {
        ze_memory_type_t::HOST | ze_memory_type_t::HOST_IMPORTED => ur_usm_type_t::HOST,
        ze_memory_type_t::DEVICE => ur_usm_type_t::DEVICE,
        ze_memory_type_t::SHARED => ur_usm_type_t::SHARED,
        _ => ur_usm_type_t::UNKNOWN,
    };
    Ok((kind, device.and_then(|device| context.tree.with_native_handle(device.native()))))
}

pub fn usm_context_memcpy_exp(
    context: &Context,
    to: Option<Address>,
    from: Option<Address>,
    size: usize,
) -> Result {
    let (to, from) = (Address::of_range(to, size)?, Address::of_range(from, size)?);
    if size == 0 {
        return Ok(());
    }
    // The device that owns one side is sure to reach that side.
    let writer = match context.devices[..] {
        [only] => only,
        _ => {
            let owner =
                context.owner_of(to)?.map_or_else(|| context.owner_of(from), |it| Ok(Some(it)));
            owner?.unwrap_or(context.devices[0])
        }
    };
    match context.device_reaching(from, writer)? {
        reader if reader == writer => context.copy_now(writer, to, from, size),
        reader => context.copy_through_host((writer, to), (reader, from), size),
    }
}

pub fn usm_import_exp(context: &Context, start: Option<Address>, size: usize) -> Result {
    let Some(start) = start.filter(|_| size > 0) else { return Ok(()) };
    let start = Address::of_range(Some(start), size)?;
    // Importing achieves nothing for memory that is USM already.
    if context.native.memory_at(start)?.0 == ze_memory_type_t::UNKNOWN {
        sharing::import(context.devices[0].driver, start, size);
    }
    Ok(())
}

pub fn usm_release_exp(context: &Context, start: Option<Address>) -> Result {
    start.map_or(Ok(()), |start| sharing::release_import(context.devices[0].driver, start))
}
