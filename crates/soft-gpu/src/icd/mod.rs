//! An OpenCL driver (an ICD) that shows the same devices, and only builds programs for them.
//!
//! oneDNN and oneMKL write their portable kernels in OpenCL C, which Level Zero can't compile. So
//! they find the OpenCL device with their device's UUID, build the source there, and pass the
//! program's binary to `zeModuleCreate`.

mod context;
mod device;
mod object;
mod program;
mod refusal;
mod reply;

use std::ffi::{CStr, c_char, c_void};
use std::ptr::null_mut;
use std::sync::LazyLock;

use opencl_sys::cl_icd::cl_icd_dispatch;

use self::refusal::Refusal;

/// The one function that the ICD loader finds by its name.
///
/// # Safety
/// `name` is null or a C string.
#[unsafe(no_mangle)]
unsafe extern "C" fn clGetExtensionFunctionAddress(name: *const c_char) -> *mut c_void {
    // SAFETY: the caller's promise.
    match (!name.is_null()).then(|| unsafe { CStr::from_ptr(name) }.to_bytes()) {
        Some(b"clIcdGetPlatformIDsKHR") => device::platforms as _,
        Some(b"clGetPlatformInfo") => device::platform_info as _,
        _ => null_mut(),
    }
}

extern "C" fn no_extension_function(_: *mut c_void, _: *const c_char) -> *mut c_void {
    null_mut()
}

macro_rules! table {
    (served { $($served:ident: $function:path,)+ } refused { $($refused:ident)+ }) => {
        cl_icd_dispatch {
            $($served: Some($function),)+
            $($refused: Some(Refusal::FUNCTION),)+
            // SAFETY: each slot is an optional function. Those that stay empty are reached only
            // through kinds of object that this driver never creates, or are of other systems.
            ..unsafe { std::mem::zeroed() }
        }
    };
}

/// Every object starts with the address of this table.
struct Dispatch(#[expect(dead_code, reason = "the ICD loader reads it")] cl_icd_dispatch);

// SAFETY: the table is never changed, and its only pointers are null or point to functions.
unsafe impl Sync for Dispatch {}
// SAFETY: as above.
unsafe impl Send for Dispatch {}

static DISPATCH: LazyLock<Dispatch> = LazyLock::new(|| {
    Dispatch(table! {
        served {
            clGetPlatformInfo: device::platform_info,
            clGetExtensionFunctionAddressForPlatform: no_extension_function,
            clGetDeviceIDs: device::list,
            clGetDeviceInfo: device::info,
            clCreateSubDevices: device::sub_devices,
            clRetainDevice: device::retain_or_release,
            clReleaseDevice: device::retain_or_release,
            clCreateContext: context::create,
            clGetContextInfo: context::info,
            clRetainContext: object::retain::<context::Context>,
            clReleaseContext: object::release::<context::Context>,
            clCreateProgramWithSource: program::with_source,
            clCreateProgramWithBinary: program::with_binary,
            clCreateProgramWithIL: program::with_spirv,
            clBuildProgram: program::build,
            clGetProgramInfo: program::info,
            clGetProgramBuildInfo: program::build_info,
            clRetainProgram: object::retain::<program::Program>,
            clReleaseProgram: object::release::<program::Program>,
        }
        refused {
            clCreateContextFromType clCreateCommandQueue clCreateCommandQueueWithProperties
            clCreateBuffer clCreateBufferWithProperties clCreateImage clCreateImage2D
            clCreateImage3D clCreateImageWithProperties clGetSupportedImageFormats clCreatePipe
            clCreateSampler clCreateSamplerWithProperties clCreateUserEvent
            clCreateProgramWithBuiltInKernels clCompileProgram clLinkProgram
            clUnloadPlatformCompiler clSetProgramReleaseCallback
            clSetProgramSpecializationConstant clCreateKernel clCreateKernelsInProgram
            clGetDeviceAndHostTimer clGetHostTimer clSetDefaultDeviceCommandQueue
            clSetContextDestructorCallback clSVMAlloc clSVMFree
        }
    })
});
