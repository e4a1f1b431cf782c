//! OpenCL's platform and devices, which answer as their Level Zero devices do.

use std::ffi::c_void;
use std::sync::{Arc, LazyLock};

use opencl_sys::*;

use super::object::{Handle, Object};
use super::reply::{INVALID_VALUE, Info, Result, answer, enumerate, status};
use crate::api::properties;
use crate::compiler::opencl_c;
use crate::config::{self, settings};
use crate::object::device::{Device, VENDOR_ID, driver};

const VENDOR: &str = "Intel(R) Corporation";
const VERSION: &str = "OpenCL 3.0 ";
const PROFILE: &str = "FULL_PROFILE";

struct Platform;

impl Object for Platform {
    const INVALID: cl_int = CL_INVALID_PLATFORM;
}

/// The OpenCL device that stands for a Level Zero device.
pub struct Twin {
    device: Arc<Device>,
}

impl Object for Twin {
    const INVALID: cl_int = CL_INVALID_DEVICE;
}

static PLATFORM: LazyLock<Handle> = LazyLock::new(|| Platform.publish());
/// Each tile is listed beside its card, so that every UUID is found without partitioning.
static DEVICES: LazyLock<Vec<Handle>> = LazyLock::new(|| {
    let all = driver().cards.iter().flat_map(|card| card.sub_devices.iter().chain([card]));
    all.map(|device| Twin { device: device.clone() }.publish()).collect()
});

pub unsafe extern "C" fn platforms(
    room: cl_uint,
    out: *mut cl_platform_id,
    count: *mut cl_uint,
) -> cl_int {
    let find = || config::load().map(|_| vec![*PLATFORM]).ok_or(CL_PLATFORM_NOT_FOUND_KHR.into());
    // SAFETY: the arguments are those of `clGetPlatformIDs`.
    unsafe { enumerate((room, out, count), find) }
}

pub unsafe extern "C" fn platform_info(
    _: cl_platform_id,
    name: cl_platform_info,
    room: usize,
    out: *mut c_void,
    size: *mut usize,
) -> cl_int {
    let text = match name {
        // oneDNN passes over a platform without "Intel" in its name.
        CL_PLATFORM_NAME => Ok("Intel(R) OpenCL Graphics (software GPU)"),
        CL_PLATFORM_VENDOR => Ok(VENDOR),
        CL_PLATFORM_VERSION => Ok(VERSION),
        CL_PLATFORM_PROFILE => Ok(PROFILE),
        CL_PLATFORM_EXTENSIONS => Ok("cl_khr_icd"),
        CL_PLATFORM_ICD_SUFFIX_KHR => Ok("SOFT"),
        _ => Err(INVALID_VALUE),
    };
    // SAFETY: the arguments are those of `clGetPlatformInfo`.
    unsafe { answer((room, out, size), || text.map(Info::text)) }
}

/// The devices run nothing, so like OpenCL's custom devices they aren't among those of all types.
/// That hides them from SYCL, which would offer each as one more GPU.
pub unsafe extern "C" fn list(
    _: cl_platform_id,
    type_: cl_device_type,
    room: cl_uint,
    out: *mut cl_device_id,
    count: *mut cl_uint,
) -> cl_int {
    let find = || match type_ == CL_DEVICE_TYPE_GPU && !DEVICES.is_empty() {
        true => Ok(DEVICES.clone()),
        false => Err(CL_DEVICE_NOT_FOUND.into()),
    };
    // SAFETY: the arguments are those of `clGetDeviceIDs`.
    unsafe { enumerate((room, out, count), find) }
}

pub extern "C" fn sub_devices(
    _: cl_device_id,
    _: *const cl_device_partition_property,
    _: cl_uint,
    _: *mut cl_device_id,
    _: *mut cl_uint,
) -> cl_int {
    CL_DEVICE_PARTITION_FAILED
}

/// A root device has no reference count.
pub extern "C" fn retain_or_release(device: cl_device_id) -> cl_int {
    status(|| Twin::at(device as Handle).map(drop))
}

pub unsafe extern "C" fn info(
    device: cl_device_id,
    name: cl_device_info,
    room: usize,
    out: *mut c_void,
    size: *mut usize,
) -> cl_int {
    // SAFETY: the arguments are those of `clGetDeviceInfo`.
    unsafe { answer((room, out, size), || describe(&Twin::at(device as Handle)?.device, name)) }
}

fn describe(device: &Device, name: cl_device_info) -> Result<Info> {
    let gpu = &settings().gpu;
    let slices = gpu.slices * device.tile_count();
    let extensions = || opencl_c::extensions().chain(["cl_khr_device_uuid", "cl_khr_il_program"]);
    Ok(match name {
        CL_DEVICE_PLATFORM => Info::of(*PLATFORM),
        CL_DEVICE_PARENT_DEVICE => Info::of(0_usize),
        CL_DEVICE_TYPE => Info::of(CL_DEVICE_TYPE_GPU),
        CL_DEVICE_UUID_KHR => Info::list(&device.uuid()),
        CL_DEVICE_NAME => Info::text(&properties::name()),
        CL_DEVICE_VENDOR => Info::text(VENDOR),
        CL_DEVICE_VENDOR_ID => Info::of(cl_uint::from(VENDOR_ID)),
        CL_DEVICE_ID_INTEL => Info::of(cl_uint::from(gpu.device_id)),
        CL_DEVICE_IP_VERSION_INTEL => Info::of(gpu.ip_version),
        CL_DEVICE_VERSION => Info::text(VERSION),
        CL_DEVICE_PROFILE => Info::text(PROFILE),
        CL_DRIVER_VERSION => Info::text(&settings().driver_version.text),
        CL_DEVICE_OPENCL_C_VERSION => Info::text("OpenCL C 1.2 "),
        CL_DEVICE_EXTENSIONS => Info::text(&Vec::from_iter(extensions()).join(" ")),
        CL_DEVICE_AVAILABLE => Info::of(CL_FALSE),
        CL_DEVICE_COMPILER_AVAILABLE => Info::of(CL_TRUE),
        CL_DEVICE_ADDRESS_BITS => Info::of(u64::BITS),
        CL_DEVICE_MAX_CLOCK_FREQUENCY => Info::of(0_u32),
        CL_DEVICE_HOST_UNIFIED_MEMORY => Info::of(cl_bool::from(gpu.is_integrated())),
        CL_DEVICE_GLOBAL_MEM_SIZE => Info::of(device.memory_size()),
        CL_DEVICE_MAX_MEM_ALLOC_SIZE => Info::of(device.max_allocation()),
        CL_DEVICE_GLOBAL_MEM_CACHE_SIZE => Info::of(gpu.cache_size * device.tile_count() as usize),
        CL_DEVICE_LOCAL_MEM_SIZE => Info::of(u64::from(gpu.local_memory)),
        CL_DEVICE_MAX_PARAMETER_SIZE => Info::of(properties::MAX_ARGUMENTS_SIZE as usize),
        CL_DEVICE_MAX_WORK_GROUP_SIZE => Info::of(gpu.max_group_size as usize),
        CL_DEVICE_SUB_GROUP_SIZES_INTEL => {
            Info::list(&Vec::from_iter(gpu.subgroup_sizes.iter().map(|&size| size as usize)))
        }
        CL_DEVICE_MAX_COMPUTE_UNITS => {
            Info::of(slices * gpu.subslices_per_slice * gpu.eus_per_subslice)
        }
        CL_DEVICE_NUM_SLICES_INTEL => Info::of(slices),
        CL_DEVICE_NUM_SUB_SLICES_PER_SLICE_INTEL => Info::of(gpu.subslices_per_slice),
        CL_DEVICE_NUM_EUS_PER_SUB_SLICE_INTEL => Info::of(gpu.eus_per_subslice),
        CL_DEVICE_NUM_THREADS_PER_EU_INTEL => Info::of(gpu.threads_per_eu),
        CL_DEVICE_FEATURE_CAPABILITIES_INTEL | CL_DEVICE_SHARED_SYSTEM_MEM_CAPABILITIES_INTEL => {
            Info::of(0_u64)
        }
        _ => return Err(INVALID_VALUE),
    })
}
