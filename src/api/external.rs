//! Memory that crosses to other APIs: the MemoryExportExp table, and host registration.

use ur_l0_sys::ur::*;
use ur_l0_sys::ze::*;

use crate::abi::{Address, DescriptorOut};
use crate::base::error::{Code, Error, Result, require, require_known_flags};
use crate::base::limits::MAX_BYTES;
use crate::base::os::USES_WIN32_HANDLES;
use crate::base::settings::settings;
use crate::context::Context;
use crate::device::Device;
use crate::usm::sharing::Region;
use crate::usm::{Kind, Waiting, free_unused, require_alignment, too_large};
use crate::ze::Unpooled;

/// The only base page size on x86-64.
const HOST_PAGE_SIZE: usize = 4096;

pub(super) fn native_type(
    kind: ur_exp_external_mem_type_t,
) -> Result<ze_external_memory_type_flags_t> {
    use ur_exp_external_mem_type_t as Type;
    let native = match kind {
        Type::OPAQUE_FD => ZE_EXTERNAL_MEMORY_TYPE_FLAG_OPAQUE_FD,
        Type::DMA_BUF => ZE_EXTERNAL_MEMORY_TYPE_FLAG_DMA_BUF,
        Type::WIN32_NT => ZE_EXTERNAL_MEMORY_TYPE_FLAG_OPAQUE_WIN32,
        Type::WIN32_NT_DX12_RESOURCE => ZE_EXTERNAL_MEMORY_TYPE_FLAG_D3D12_RESOURCE,
        Type::WIN32_NT_DX11_RESOURCE => ZE_EXTERNAL_MEMORY_TYPE_FLAG_D3D11_TEXTURE,
        _ => return Err(Error::unknown_enumerator(kind.0)),
    };
    require_handle_type_of_this_os(!matches!(kind, Type::OPAQUE_FD | Type::DMA_BUF))
        .map(|()| native)
}

pub(super) fn require_handle_type_of_this_os(type_is_win32: bool) -> Result {
    let why = match USES_WIN32_HANDLES {
        true => "on Windows, objects are shared as Win32 handles",
        false => "on Linux, objects are shared as file descriptors",
    };
    require(type_is_win32 == USES_WIN32_HANDLES, Code::ERROR_UNSUPPORTED_FEATURE, why)
}

pub fn memory_export_alloc_exportable_memory_exp(
    context: &Context,
    device: &'static Device,
    alignment: usize,
    size: usize,
    kind: ur_exp_external_mem_type_t,
) -> Result<Address> {
    let kind = native_type(kind)?;
    context.member_for(device)?;
    let is_aligned = alignment == 0 || u32::try_from(alignment).is_ok_and(u32::is_power_of_two);
    let why = "the alignment is not a power of two within 32 bits";
    require(is_aligned, Code::ERROR_UNSUPPORTED_ALIGNMENT, why)?;
    require(size > 0, Code::ERROR_INVALID_USM_SIZE, "the size is zero")?;
    if size as u64 > device.properties.max_allocation() {
        let why = too_large(size, device.properties.max_relaxed_allocation());
        return Err(Error::new(Code::ERROR_UNSUPPORTED_SIZE, why));
    }
    let relaxed = settings().relaxed_allocation_limits
        && size as u64 > device.properties.core.maxMemAllocSize;
    let create = || {
        let (on, free) = (device.native, |from: &_, start| free_unused(from, device, start));
        let region =
            Unpooled::exportable(&context.native, on, size, alignment, kind, relaxed, free)?;
        require_alignment(region.start, alignment)?;
        let mut region = Region::new(&context.heap, region);
        region.footprint = Some(context.heap.count(Kind::Device(device).memory(), size));
        region.make_resident_now(&context.heap, device).map(|()| region)
    };
    let region = create().map_err(|error| error.wanting(Kind::Device(device).shortage(size)))?;
    Ok(context.exportable.add(region))
}

pub fn memory_export_free_exportable_memory_exp(
    context: &Context,
    _: &Device,
    start: Address,
) -> Result {
    context.exportable.remove(&context.heap, start, Waiting::Never)
}

pub fn memory_export_export_memory_handle_exp(
    context: &Context,
    _: &Device,
    kind: ur_exp_external_mem_type_t,
    start: Address,
    out: DescriptorOut,
) -> Result {
    let kind = native_type(kind)?;
    context.exportable.require(start)?;
    context.native.descriptor_of(start, kind).map(|descriptor| out.put(descriptor))
}

pub fn usm_host_alloc_register_exp(
    context: &Context,
    start: Address,
    size: usize,
    properties: Option<&ur_exp_usm_host_alloc_register_properties_t>,
) -> Result {
    let flags = properties.map_or(0, |properties| properties.flags);
    require_known_flags(flags, UR_EXP_USM_HOST_ALLOC_REGISTER_FLAGS_MASK)?;
    let are_pages = size <= MAX_BYTES
        && start + size > start
        && (start.0 | size).is_multiple_of(HOST_PAGE_SIZE);
    require(are_pages, Code::ERROR_INVALID_VALUE, "the range is not one or more whole pages")?;
    require_registration(context)?;
    // An earlier registration of the range may have been waiting for its commands.
    context.heap.deferred.poll_all()?;
    let is_new = !context.registered.overlaps(start, size)
        && context.native.memory_at(start)?.0 == ze_memory_type_t::UNKNOWN;
    require(is_new, Code::ERROR_INVALID_VALUE, "a part of the range is USM already")?;
    let read_only = flags & UR_EXP_USM_HOST_ALLOC_REGISTER_FLAG_READ_ONLY != 0;
    let memory = Unpooled::register(&context.native, start, size, read_only)?;
    context.registered.add(Region::new(&context.heap, memory));
    Ok(())
}

pub fn usm_host_alloc_unregister_exp(context: &Context, start: Address) -> Result {
    require_registration(context)?;
    // The program may free the pages next, and the driver would take new ones there for the old.
    context.registered.remove(&context.heap, start, Waiting::Always)
}

fn require_registration(context: &Context) -> Result {
    let can = context.devices[0].driver.has_extension(ZE_EXTERNAL_MEMORY_MAPPING_EXT_NAME);
    require(can, Code::ERROR_UNSUPPORTED_FEATURE, "the driver can't map the host's memory")
}
