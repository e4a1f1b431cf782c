//! The `zeMem` functions, residency, and the import of host pointers.

use std::ffi::c_void;
use std::ptr;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;

use ur_l0_sys::ze::*;

use super::{answer, sharing};
use crate::abi::argument::Address;
use crate::abi::chain::{Chain, Extensible};
use crate::config::{extensions, settings};
use crate::error::{Result, error};
use crate::handle::Object;
use crate::object::context::Context;
use crate::object::device::{Device, Driver, driver};
use crate::object::memory::{self, Allocation, Backing, DEVICE_PAGE_SIZE, Kind, PAGE_SIZE};
use crate::object::{export, free};
use crate::report::refusal;

pub fn allocate_host(
    _: Arc<Context>,
    desc: &ze_host_mem_alloc_desc_t,
    size: usize,
    alignment: usize,
    out: &mut *mut c_void,
) -> Result {
    let Some(system) = desc.chain().get::<ze_external_memmap_sysmem_ext_desc_t>() else {
        return allocate(Kind::Host, &[desc.chain()], size, alignment, out);
    };
    if !settings().extensions.has(extensions::MAP_SYSTEM_MEMORY) {
        return Err(error!(ERROR_UNSUPPORTED_FEATURE, "{} is off", extensions::MAP_SYSTEM_MEMORY));
    }
    let (start, size) = (Address(system.pSystemMemory as usize).non_null()?, system.size as usize);
    if size == 0 || !(start | size).is_multiple_of(PAGE_SIZE) {
        return Err(error!(ERROR_INVALID_ARGUMENT, "only whole pages can be mapped"));
    }
    answer(out, memory::adopt(start, size)? as *mut c_void)
}

pub fn allocate_device(
    context: Arc<Context>,
    desc: &ze_device_mem_alloc_desc_t,
    size: usize,
    alignment: usize,
    device: Arc<Device>,
    out: &mut *mut c_void,
) -> Result {
    context.check_has(&device)?;
    if let Some(memory) = sharing::imported_by(desc.chain(), size)? {
        let start = memory::map_foreign(device, &memory, Backing::Imported)?;
        if let Some(import) = desc.chain().get::<ze_external_memory_import_fd_t>()
            && !crate::config::settings().driver_version.is_before([1, 14, 37833])
        {
            // SAFETY: as with Intel's driver from 26.14 on, the program gives this descriptor up.
            unsafe { crate::os::memory_file::close(import.fd) };
        }
        return answer(out, start as *mut c_void);
    }
    // Any device memory can be exported, so only the type needs a check.
    sharing::is_exportable(desc.chain())?;
    allocate(Kind::Device(device), &[desc.chain()], size, alignment, out)
}

pub fn allocate_shared(
    context: Arc<Context>,
    device_desc: &ze_device_mem_alloc_desc_t,
    host_desc: &ze_host_mem_alloc_desc_t,
    size: usize,
    alignment: usize,
    device: Option<Arc<Device>>,
    out: &mut *mut c_void,
) -> Result {
    device.iter().try_for_each(|device| context.check_has(device))?;
    allocate(Kind::Shared(device), &[device_desc.chain(), host_desc.chain()], size, alignment, out)
}

fn allocate(
    kind: Kind,
    chains: &[Chain],
    size: usize,
    alignment: usize,
    out: &mut *mut c_void,
) -> Result {
    use ze_structure_type_t as Tag;
    let asks_for =
        |tags: [Tag; 2]| chains.iter().any(|chain| tags.iter().any(|&tag| chain.has(tag)));
    let is_external = asks_for([Tag::EXTERNAL_MEMORY_EXPORT_DESC, Tag::EXTERNAL_MEMORY_IMPORT_FD]);
    if is_external && !matches!(kind, Kind::Device(_)) {
        return Err(error!(
            ERROR_UNSUPPORTED_FEATURE,
            "only device memory is exported or imported"
        ));
    }
    if alignment != 0 && !alignment.is_power_of_two() {
        return Err(error!(ERROR_UNSUPPORTED_ALIGNMENT, "{alignment} is not a power of two"));
    }
    let relaxed = asks_for([
        Tag::RELAXED_ALLOCATION_LIMITS_EXP_DESC,
        Tag::RELAXED_ALLOCATION_LIMITS_EXT_DESC,
    ]) && settings().extensions.has(extensions::RELAXED_LIMITS);
    let device = owner(&kind).unwrap_or(&driver().devices[0]);
    let limit = if relaxed { device.memory_size() } else { device.max_allocation() };
    if size == 0 || size as u64 > limit {
        return Err(error!(
            ERROR_UNSUPPORTED_SIZE,
            "the size is {size}, and must be from 1 to {limit}"
        ));
    }
    let alignment = alignment.max(page_size(&kind));
    let allocation = memory::allocate(kind, size, alignment)?;
    allocation.is_for_export.store(is_external, Relaxed);
    answer(out, allocation.start as *mut c_void)
}

fn owner(kind: &Kind) -> Option<&Arc<Device>> {
    match kind {
        Kind::Host => None,
        Kind::Device(device) => Some(device),
        Kind::Shared(device) => device.as_ref(),
    }
}

fn page_size(kind: &Kind) -> usize {
    if matches!(kind, Kind::Host) { PAGE_SIZE } else { DEVICE_PAGE_SIZE }
}

fn to_free(address: Address) -> Result<Arc<Allocation>> {
    let address = address.non_null()?;
    let allocation = memory::find(address).filter(|allocation| allocation.start == address);
    let allocation = allocation.ok_or_else(|| {
        refusal!(ERROR_INVALID_ARGUMENT, "{address:#x} is not the start of a live allocation")
    })?;
    let instead = match allocation.backing {
        Backing::Opened(_) => "closed",
        Backing::Physical { .. } => "unmapped",
        _ => return Ok(allocation),
    };
    Err(refusal!(ERROR_INVALID_ARGUMENT, "{allocation} is freed, but must be {instead}"))
}

pub fn free(_: Arc<Context>, address: Address) -> Result {
    free::plain(&*to_free(address)?)
}

pub fn free_with_policy(
    context: Arc<Context>,
    desc: &ze_memory_free_ext_desc_t,
    address: Address,
) -> Result {
    match desc.freePolicy {
        0 => free(context, address),
        ZE_DRIVER_MEMORY_FREE_POLICY_EXT_FLAG_BLOCKING_FREE => free::blocking(&*to_free(address)?),
        ZE_DRIVER_MEMORY_FREE_POLICY_EXT_FLAG_DEFER_FREE => free::deferred(to_free(address)?),
        policy => Err(error!(ERROR_INVALID_ENUMERATION, "{policy} is no policy for freeing")),
    }
}

pub fn properties(
    _: Arc<Context>,
    address: Address,
    out: &mut ze_memory_allocation_properties_t,
    device: Option<&mut ze_device_handle_t>,
) -> Result {
    let allocation = memory::find(address.0);
    let allocation = allocation.as_deref();
    out.type_ = allocation.map_or(ze_memory_type_t::UNKNOWN, |allocation| match allocation.kind {
        Kind::Host => ze_memory_type_t::HOST,
        Kind::Device(_) => ze_memory_type_t::DEVICE,
        Kind::Shared(_) => ze_memory_type_t::SHARED,
    });
    out.id = allocation.map_or(0, |allocation| allocation.id.number());
    out.pageSize = allocation.map_or(0, |allocation| page_size(&allocation.kind) as u64);
    if let Some(device) = device {
        let owner = allocation.and_then(|allocation| owner(&allocation.kind));
        *device = owner.map_or(ptr::null_mut(), |owner| owner.handle());
    }
    let Some(allocation) = allocation else { return Ok(()) };
    sharing::export_descriptor(out.chain(), || export::descriptor(allocation))
}

pub fn address_range(
    _: Arc<Context>,
    address: Address,
    base: Option<&mut *mut c_void>,
    size: Option<&mut usize>,
) -> Result {
    let unknown = || error!(ERROR_ADDRESS_NOT_FOUND, "{:#x} is in no allocation", address.0);
    let allocation = memory::find(address.0).ok_or_else(unknown)?;
    base.map_or(Ok(()), |base| answer(base, allocation.start as *mut c_void))?;
    size.map_or(Ok(()), |size| answer(size, allocation.size))
}

pub fn make_resident(
    context: Arc<Context>,
    device: Arc<Device>,
    address: Address,
    size: usize,
) -> Result {
    set_resident(&context, &device, address, size, true)
}

pub fn evict(context: Arc<Context>, device: Arc<Device>, address: Address, size: usize) -> Result {
    set_resident(&context, &device, address, size, false)
}

fn set_resident(
    context: &Context,
    device: &Device,
    address: Address,
    size: usize,
    resident: bool,
) -> Result {
    context.check_has(device)?;
    let address = address.non_null()?;
    let Some(allocation) = memory::find_range(address, size)? else {
        // An imported range is always resident.
        return memory::import_base(address).map(drop);
    };
    allocation.open_to(device)?;
    allocation.set_resident(device, resident);
    Ok(())
}

pub fn import(_: Arc<Driver>, address: Address, size: usize) -> Result {
    if size == 0 {
        return Err(error!(ERROR_INVALID_ARGUMENT, "the range is empty"));
    }
    memory::import(address.non_null()?, size)
}

pub fn release_import(_: Arc<Driver>, address: Address) -> Result {
    memory::release_import(address.0)
}

pub fn import_base(_: Arc<Driver>, address: Address, out: Option<&mut *mut c_void>) -> Result {
    let base = memory::import_base(address.0)?;
    out.map_or(Ok(()), |out| answer(out, base as *mut c_void))
}
