//! The Kernel table.

use std::ffi::{CStr, c_void};
use std::sync::Arc;

use ur_l0_sys::ur::*;
use ur_l0_sys::ze::{ZE_CACHE_CONFIG_FLAG_LARGE_DATA, ZE_CACHE_CONFIG_FLAG_LARGE_SLM};

use crate::abi::{Counted, FromC, InfoOut, Opaque, Out, Unsized, Written};
use crate::base::error::{Code, Error, Result};
use crate::context::Context;
use crate::device::Device;
use crate::program::{Argument, Kernel, Program, Range};
use crate::queue::Queue;
use crate::ze::{self, Adopted};

pub fn kernel_create(program: &Program, name: &CStr) -> Result<Arc<Kernel>> {
    Kernel::new(program, name)
}

pub fn kernel_retain(kernel: &Kernel) {
    kernel.retain();
}

pub fn kernel_release(_: Arc<Kernel>) {}

pub fn kernel_get_info(kernel: &Kernel, name: ur_kernel_info_t, out: InfoOut) -> Result<Written> {
    match name {
        ur_kernel_info_t::FUNCTION_NAME => out.text(kernel.name()?),
        ur_kernel_info_t::NUM_ARGS => out.value(kernel.first_info().parameters),
        ur_kernel_info_t::REFERENCE_COUNT => out.value(kernel.reference_count()),
        ur_kernel_info_t::CONTEXT => out.handle(&*kernel.context),
        ur_kernel_info_t::PROGRAM => {
            out.value(kernel.program.as_deref().map(Opaque::of).unwrap_or_default())
        }
        ur_kernel_info_t::ATTRIBUTES => out.text(kernel.with_first(ze::Kernel::source_attributes)?),
        ur_kernel_info_t::NUM_REGS => match kernel.first_info().registers {
            0 => Err(Error::unanswerable("the driver doesn't count registers")),
            registers => out.value(registers),
        },
        ur_kernel_info_t::SPILL_MEM_SIZE => {
            let devices =
                kernel.program.as_ref().map_or(&kernel.context.devices, |program| &program.devices);
            let spilled =
                |device: &&Device| kernel.variant_for(device).map_or(0, |it| it.info.spilled_bytes);
            out.array(&devices.iter().map(spilled).collect::<Vec<_>>())
        }
        _ => Err(Error::unknown_enumerator(name.0)),
    }
}

pub fn kernel_get_group_info(
    kernel: &Kernel,
    device: &Device,
    name: ur_kernel_group_info_t,
    out: InfoOut,
) -> Result<Written> {
    use ur_kernel_group_info_t as Info;
    let variant = kernel.variant_for(device)?;
    let (info, properties) = (&variant.info, &device.properties);
    match name {
        Info::GLOBAL_WORK_SIZE => {
            let (sizes, counts) = (properties.max_group_size(), properties.max_group_count());
            out.value([0, 1, 2].map(|axis| sizes[axis] as usize * counts[axis] as usize))
        }
        Info::WORK_GROUP_SIZE => out.value(info.max_group_items(device) as usize),
        Info::COMPILE_WORK_GROUP_SIZE => {
            out.value(info.required_group.unwrap_or_default().map(|size| size as usize))
        }
        Info::LOCAL_MEM_SIZE => out.value(variant.own_local_bytes()?),
        Info::PREFERRED_WORK_GROUP_SIZE_MULTIPLE => {
            out.value(properties.core.physicalEUSimdWidth as usize)
        }
        Info::PRIVATE_MEM_SIZE => out.value(info.private_bytes as usize),
        Info::COMPILE_MAX_WORK_GROUP_SIZE | Info::COMPILE_MAX_LINEAR_WORK_GROUP_SIZE => {
            Err(Error::unanswerable("Level Zero doesn't report this attribute"))
        }
        _ => Err(Error::unknown_enumerator(name.0)),
    }
}

pub fn kernel_get_sub_group_info(
    kernel: &Kernel,
    device: &Device,
    name: ur_kernel_sub_group_info_t,
    out: InfoOut,
) -> Result<Written> {
    let info = &kernel.variant_for(device)?.info;
    match name {
        ur_kernel_sub_group_info_t::MAX_SUB_GROUP_SIZE => out.value(info.max_sub_group_size),
        ur_kernel_sub_group_info_t::MAX_NUM_SUB_GROUPS => out.value(info.max_sub_groups),
        ur_kernel_sub_group_info_t::COMPILE_NUM_SUB_GROUPS => out.value(info.required_sub_groups),
        ur_kernel_sub_group_info_t::SUB_GROUP_SIZE_INTEL => out.value(info.required_sub_group_size),
        _ => Err(Error::unknown_enumerator(name.0)),
    }
}

pub fn kernel_set_exec_info(
    kernel: &Kernel,
    name: ur_kernel_exec_info_t,
    size: usize,
    _: Option<&ur_kernel_exec_info_properties_t>,
    value: *const c_void,
) -> Result {
    use ur_kernel_exec_info_t as Info;
    // SAFETY: the value has this size.
    let value = unsafe { <&[u8]>::from_c((value, size)) }?;
    let too_short = || Error::new(Code::ERROR_INVALID_SIZE, "the value is too short");
    match name {
        // Turning indirect access off is ignored, since leaving it on is never wrong.
        Info::USM_INDIRECT_ACCESS if *value.first().ok_or_else(too_short)? == 0 => Ok(()),
        // Level Zero takes no list of pointers, but indirect access to all memory covers them.
        Info::USM_INDIRECT_ACCESS | Info::USM_PTRS => kernel.allow_indirect_access(),
        Info::CACHE_CONFIG => {
            let config = u32::from_ne_bytes(*value.first_chunk().ok_or_else(too_short)?);
            kernel.set_cache_config(cache_flags(ur_kernel_cache_config_t(config))?)
        }
        _ => Err(Error::unknown_enumerator(name.0)),
    }
}

fn cache_flags(config: ur_kernel_cache_config_t) -> Result<u32> {
    match config {
        ur_kernel_cache_config_t::DEFAULT => Ok(0),
        ur_kernel_cache_config_t::LARGE_SLM => Ok(ZE_CACHE_CONFIG_FLAG_LARGE_SLM),
        ur_kernel_cache_config_t::LARGE_DATA => Ok(ZE_CACHE_CONFIG_FLAG_LARGE_DATA),
        _ => Err(Error::new(Code::ERROR_INVALID_VALUE, "the cache setting is unknown")),
    }
}

/// `ur_api.h` requires the offset, but the sanitizer layers pass none.
pub fn kernel_get_suggested_local_work_size(
    kernel: &Kernel,
    queue: &Queue,
    dimensions: u32,
    _offset: Option<Unsized<usize>>,
    global: Unsized<usize>,
    out: Out<usize>,
) -> Result {
    let dimensions = Range::check_dimensions(dimensions)?;
    // SAFETY: the array has an entry for each dimension.
    let range = Range::new(None, unsafe { global.first(dimensions) }?, None)?;
    let group = kernel.suggest_group_size(queue.device(), &range)?.map(|size| size as usize);
    // SAFETY: `out` has room for an entry for each dimension.
    unsafe { out.put_all(&group[..dimensions]) };
    Ok(())
}

pub fn kernel_get_suggested_local_work_size_with_args(
    kernel: &Kernel,
    queue: &Queue,
    dimensions: u32,
    offset: Option<Unsized<usize>>,
    global: Unsized<usize>,
    _: &[Argument],
    out: Out<usize>,
) -> Result {
    // A launch without a local size uses this very suggestion, whatever its arguments.
    kernel_get_suggested_local_work_size(kernel, queue, dimensions, offset, global, out)
}

pub fn kernel_suggest_max_cooperative_group_count(
    kernel: &Kernel,
    device: &Device,
    dimensions: u32,
    local: Unsized<usize>,
    local_bytes: usize,
) -> Result<u32> {
    // SAFETY: the array has an entry for each dimension.
    let local = unsafe { local.first(Range::check_dimensions(dimensions)?) }?;
    kernel.max_cooperative_groups(device, Range::group_size(local)?, local_bytes)
}

pub fn kernel_get_native_handle(kernel: &Kernel) -> ze::KernelHandle {
    kernel.export()
}

pub fn kernel_create_with_native_handle(
    native: Adopted<ze::KernelHandle>,
    context: &Context,
    program: Option<&Program>,
    properties: Option<&ur_kernel_native_properties_t>,
) -> Result<Arc<Kernel>> {
    let is_owned = properties.is_some_and(|p| p.isNativeHandleOwned);
    Kernel::adopt(context, program, native.owned_if(is_owned))
}
