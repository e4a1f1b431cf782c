//! The `zeKernel` functions.

use std::ffi::{CStr, c_char, c_void};
use std::sync::Arc;

use ur_l0_sys::ze::*;

use super::answer;
use crate::abi::argument::{Array, FromC};
use crate::abi::chain::Extensible;
use crate::compiler::{Argument, Parameter};
use crate::config::settings;
use crate::error::{Result, error};
use crate::handle::Object;
use crate::object::image::{Image, Sampler};
use crate::object::kernel::Kernel;
use crate::object::module::Module;
use crate::report::{breach, refusal, unsupported};

/// The CPU runs groups one after another, so no two can wait for each other.
pub const MAX_COOPERATIVE_GROUPS: u32 = 1;

pub fn create(
    module: Arc<Module>,
    desc: &ze_kernel_desc_t,
    out: &mut ze_kernel_handle_t,
) -> Result {
    // SAFETY: the descriptor holds the name as a C string.
    let name = unsafe { <&CStr>::from_c(desc.pKernelName) }?;
    answer(out, Kernel::new(module, name)?.publish())
}

pub fn destroy(kernel: Arc<Kernel>) -> Result {
    kernel.destroy()
}

pub fn set_argument(kernel: Arc<Kernel>, index: u32, size: usize, value: Array<c_void>) -> Result {
    let (index, parameters) = (index as usize, &kernel.signature.parameters);
    let parameter = parameters.get(index).ok_or_else(|| {
        error!(ERROR_INVALID_KERNEL_ARGUMENT_INDEX, "the kernel has {} arguments", parameters.len())
    })?;
    let argument = read_argument(parameter, size, &value.bytes())?;
    kernel.lock().set_argument(index, argument);
    Ok(())
}

pub fn argument_size(kernel: Arc<Kernel>, index: u32, out: &mut u32) -> Result {
    let size = match kernel.signature.parameters.get(index as usize) {
        Some(Parameter::Value { size, .. }) => *size,
        // Intel's driver leaves it undefined.
        Some(Parameter::Sampler) => u8::MAX.into(),
        Some(_) => size_of::<usize>(),
        None => {
            return Err(error!(
                ERROR_INVALID_KERNEL_ARGUMENT_INDEX,
                "there is no argument {index}"
            ));
        }
    };
    answer(out, size as u32)
}

/// A null `value` stands for zeros.
pub fn read_argument(
    parameter: &Parameter,
    given_size: usize,
    value: &Array<u8>,
) -> Result<Argument> {
    match *parameter {
        Parameter::Local if given_size > u32::MAX as usize => {
            Err(refusal!(ERROR_INVALID_SIZE, "{given_size} bytes of local memory pass 32 bits"))
        }
        Parameter::Local => Ok(Argument::Local(given_size)),
        Parameter::Pointer if value.is_null() => Ok(Argument::Pointer(0)),
        Parameter::Pointer => read_word(value).map(Argument::Pointer),
        Parameter::Value { size, .. } if given_size == 0 && size > 0 => Err(refusal!(
            ERROR_INVALID_KERNEL_ARGUMENT_SIZE,
            "an argument of {size} bytes is given none"
        )),
        Parameter::Value { size, .. } => {
            if given_size < size {
                breach!("an argument of {size} bytes is given only {given_size}");
            }
            let mut bytes = if value.is_null() {
                Vec::new()
            } else {
                value.read(size.min(given_size))?.to_vec()
            };
            bytes.resize(size, 0);
            Ok(Argument::Value(bytes))
        }
        Parameter::Image { type_, is_written } => {
            let handle = read_word(value)?;
            let surface = Image::from_handle(handle as _)?.surface.clone();
            if surface.type_ != type_ {
                return Err(refusal!(
                    ERROR_INVALID_ARGUMENT,
                    "image {handle:#x} is not of the type that the kernel takes"
                ));
            }
            Ok(Argument::Image { handle, surface, is_written })
        }
        Parameter::Sampler => {
            let handle = read_word(value)?;
            Ok(Argument::Sampler { handle, sampling: Sampler::from_handle(handle as _)?.sampling })
        }
        Parameter::Opaque => {
            Err(unsupported!("a kernel has an argument of a type that can't be passed"))
        }
    }
}

pub fn read_word(value: &Array<u8>) -> Result<usize> {
    let mut word = [0; size_of::<usize>()];
    word.copy_from_slice(value.read(size_of::<usize>())?);
    Ok(usize::from_ne_bytes(word))
}

pub fn set_group_size(kernel: Arc<Kernel>, x: u32, y: u32, z: u32) -> Result {
    kernel.set_group_size(&mut kernel.lock(), [x, y, z])
}

pub fn set_global_offset(kernel: Arc<Kernel>, x: u32, y: u32, z: u32) -> Result {
    kernel.lock().set_offset([x, y, z]);
    Ok(())
}

/// The largest sizes that divide the range, the first axis first. Like Intel's driver, this takes
/// an empty range.
pub fn suggest_group_size(
    kernel: Arc<Kernel>,
    x: u32,
    y: u32,
    z: u32,
    out_x: &mut u32,
    out_y: &mut u32,
    out_z: &mut u32,
) -> Result {
    // Intel's driver keeps its suggestions in the kernel.
    let state = kernel.lock();
    kernel.check_local_memory(&state)?;
    let mut room = settings().gpu.max_group_size;
    let largest_divisors = [x, y, z].map(|length| {
        let size = (1..=room.min(length)).rfind(|&size| length.is_multiple_of(size)).unwrap_or(1);
        room /= size;
        size
    });
    [*out_x, *out_y, *out_z] = kernel.signature.required_group_size.unwrap_or(largest_divisors);
    Ok(())
}

/// As in Intel's driver, the local arguments that were last set count.
pub fn max_cooperative_groups(kernel: Arc<Kernel>, out: &mut u32) -> Result {
    let fits = kernel.local_memory_now() <= settings().gpu.local_memory as usize;
    answer(out, if fits { MAX_COOPERATIVE_GROUPS } else { 0 })
}

pub fn set_indirect_access(
    kernel: Arc<Kernel>,
    flags: ze_kernel_indirect_access_flags_t,
) -> Result {
    let known = ZE_KERNEL_INDIRECT_ACCESS_FLAG_HOST
        | ZE_KERNEL_INDIRECT_ACCESS_FLAG_DEVICE
        | ZE_KERNEL_INDIRECT_ACCESS_FLAG_SHARED;
    if flags & !known != 0 {
        return Err(error!(ERROR_INVALID_ENUMERATION, "{flags:#x} holds unknown flags"));
    }
    // Intel's driver never clears one.
    kernel.lock().indirect_access |= flags;
    Ok(())
}

pub fn indirect_access(kernel: Arc<Kernel>, out: &mut ze_kernel_indirect_access_flags_t) -> Result {
    answer(out, kernel.lock().indirect_access)
}

/// A hint, which is checked and changes no result.
pub fn set_cache_config(_: Arc<Kernel>, flags: ze_cache_config_flags_t) -> Result {
    if flags & !(ZE_CACHE_CONFIG_FLAG_LARGE_SLM | ZE_CACHE_CONFIG_FLAG_LARGE_DATA) != 0 {
        return Err(error!(ERROR_INVALID_ENUMERATION, "{flags:#x} holds unknown flags"));
    }
    Ok(())
}

pub fn properties(kernel: Arc<Kernel>, out: &mut ze_kernel_properties_t) -> Result {
    let (signature, code) = (&kernel.signature, &kernel.code);
    let max_group_size = settings().gpu.max_group_size;
    let subgroup_size = signature.subgroup_size();
    out.numKernelArgs = signature.parameters.len() as u32;
    [out.requiredGroupSizeX, out.requiredGroupSizeY, out.requiredGroupSizeZ] =
        signature.required_group_size.unwrap_or_default();
    out.requiredNumSubGroups = 0;
    out.requiredSubgroupSize = signature.required_subgroup_size.unwrap_or(0);
    out.maxSubgroupSize = subgroup_size;
    out.maxNumSubgroups = max_group_size / subgroup_size;
    let local_memory = kernel.local_memory_now() as u32;
    (out.localMemSize, out.privateMemSize, out.spillMemSize) =
        (local_memory, code.private_memory, 0);
    out.uuid = ze_kernel_uuid_t::default();
    out.chain().fill(|out: &mut ze_kernel_max_group_size_properties_ext_t| {
        out.maxGroupSize = max_group_size
    });
    out.chain().fill(|out: &mut ze_kernel_preferred_group_size_properties_t| {
        out.preferredMultiple = subgroup_size
    });
    // What Intel's compiler gives a kernel that asks for nothing else.
    out.chain().fill(|out: &mut zex_kernel_register_file_size_exp_t| out.registerFileSize = 128);
    Ok(())
}

pub fn name(kernel: Arc<Kernel>, size: &mut usize, out: Array<c_char>) -> Result {
    out.write_text(size, &kernel.signature.name.to_string_lossy());
    Ok(())
}

pub fn source_attributes(
    kernel: Arc<Kernel>,
    size: &mut u32,
    buffer: Option<&mut *mut c_char>,
) -> Result {
    let signature = &kernel.signature;
    let group =
        signature.required_group_size.map(|[x, y, z]| format!("reqd_work_group_size({x},{y},{z})"));
    let subgroup =
        signature.required_subgroup_size.map(|size| format!("intel_reqd_sub_group_size({size})"));
    let attributes: Vec<_> = group.into_iter().chain(subgroup).collect();
    // SAFETY: the caller's buffer, if there is one, has the size that it gave.
    let buffer =
        unsafe { Array::new(buffer.map_or(std::ptr::null(), |buffer| buffer.cast_const())) };
    let mut length = *size as usize;
    buffer.write_text(&mut length, &attributes.join(" "));
    answer(size, length as u32)
}
