//! Intel's OpenCL CPU runtime, loaded when the first module is built.
//!
//! The runtime is called directly, so the ICD loader's settings, which a program may change for
//! SYCL's own OpenCL back end, make no difference.

use std::ffi::{c_char, c_void};
use std::path::Path;
use std::ptr::{null, null_mut};
use std::sync::atomic::{AtomicBool, Ordering::SeqCst};
use std::sync::{LazyLock, OnceLock};

use libloading::Library;

use crate::config::settings;
use crate::error::{Result, error};
use crate::report;

const LIBRARY: &str = "libintelocl.so";
const DEVICE_TYPE_CPU: u64 = 2;
const DEVICE_NAME: u32 = 0x102b;
const DRIVER_VERSION: u32 = 0x102d;
const QUEUE_PROPERTIES: u64 = 0x1093;
/// The enqueueing thread takes part in the work, which spares a hand-over for each kernel.
const QUEUE_THREAD_LOCAL_EXEC_INTEL: u64 = 1 << 31;
/// For a thread that enqueues kernels, which run on it with their private and local memory.
pub const STACK_SIZE: usize = 64 << 20;

/// Any OpenCL object. The runtime's objects may be used from any thread.
#[repr(transparent)]
#[derive(Clone, Copy, PartialEq)]
pub struct Raw(usize);

impl Raw {
    pub const NULL: Self = Self(0);
}

pub type Status = i32;
type Null = *const c_void;

macro_rules! functions {
    ($($name:ident($($argument:ty),*) -> $result:ty;)+) => {
        #[allow(non_snake_case)]
        pub struct Functions {
            $(pub $name: unsafe extern "C" fn($($argument),*) -> $result,)+
        }

        impl Functions {
            fn resolve(library: &'static Library) -> Result<Self, libloading::Error> {
                // SAFETY: the signatures are those of the OpenCL headers.
                unsafe { Ok(Self { $($name: *library.get(stringify!($name))?,)+ }) }
            }
        }
    };
}

functions! {
    clGetPlatformIDs(u32, *mut Raw, *mut u32) -> Status;
    clGetDeviceIDs(Raw, u64, u32, *mut Raw, *mut u32) -> Status;
    clGetDeviceInfo(Raw, u32, usize, *mut u8, *mut usize) -> Status;
    clCreateContext(Null, u32, *const Raw, Null, Null, *mut Status) -> Raw;
    clCreateCommandQueueWithProperties(Raw, Raw, *const u64, *mut Status) -> Raw;
    clCreateProgramWithIL(Raw, *const u8, usize, *mut Status) -> Raw;
    clCreateProgramWithBinary(
        Raw, u32, *const Raw, *const usize, *const *const u8, *mut Status, *mut Status
    ) -> Raw;
    clSetProgramSpecializationConstant(Raw, u32, usize, *const u8) -> Status;
    clBuildProgram(Raw, u32, *const Raw, *const c_char, Null, Null) -> Status;
    clCompileProgram(Raw, u32, *const Raw, *const c_char, u32, Null, Null, Null, Null) -> Status;
    clLinkProgram(
        Raw, u32, *const Raw, *const c_char, u32, *const Raw, Null, Null, *mut Status
    ) -> Raw;
    clGetProgramInfo(Raw, u32, usize, *mut c_void, *mut usize) -> Status;
    clGetProgramBuildInfo(Raw, Raw, u32, usize, *mut u8, *mut usize) -> Status;
    clGetDeviceGlobalVariablePointerINTEL(
        Raw, Raw, *const c_char, *mut usize, *mut usize
    ) -> Status;
    clGetDeviceFunctionPointerINTEL(Raw, Raw, *const c_char, *mut u64) -> Status;
    clReleaseProgram(Raw) -> Status;
    clCreateKernel(Raw, *const c_char, *mut Status) -> Raw;
    clGetKernelWorkGroupInfo(Raw, Raw, u32, usize, *mut u64, *mut usize) -> Status;
    clGetKernelSubGroupInfo(
        Raw, Raw, u32, usize, *const usize, usize, *mut usize, *mut usize
    ) -> Status;
    clSetKernelArg(Raw, u32, usize, *const u8) -> Status;
    clSetKernelArgMemPointerINTEL(Raw, u32, *const c_void) -> Status;
    clEnqueueNDRangeKernel(
        Raw, Raw, u32, *const usize, *const usize, *const usize, u32, Null, Null
    ) -> Status;
    clCreateImage(Raw, u64, *const [u32; 2], *const [usize; 9], *const u8, *mut Status) -> Raw;
    clEnqueueReadImage(
        Raw, Raw, u32, *const [usize; 3], *const [usize; 3], usize, usize, *mut u8, u32, Null, Null
    ) -> Status;
    clReleaseMemObject(Raw) -> Status;
    clCreateSampler(Raw, u32, u32, u32, *mut Status) -> Raw;
    clReleaseSampler(Raw) -> Status;
    clFinish(Raw) -> Status;
    clReleaseCommandQueue(Raw) -> Status;
    clReleaseKernel(Raw) -> Status;
}

pub struct Runtime {
    #[cfg_attr(windows, expect(dead_code, reason = "only the OpenCL driver needs it"))]
    pub library: &'static Library,
    pub cl: Functions,
    pub device: Raw,
    pub context: Raw,
    /// Used by the engine's thread alone.
    pub queue: Raw,
    /// The runtime's version and the processor's name, on which compiled code depends.
    pub fingerprint: String,
}

impl Runtime {
    /// The caller releases it.
    pub fn new_queue(&self) -> Result<Raw> {
        let (properties, mut status) = ([QUEUE_PROPERTIES, QUEUE_THREAD_LOCAL_EXEC_INTEL, 0], 0);
        let create = self.cl.clCreateCommandQueueWithProperties;
        // SAFETY: the context and its device are live, and the list ends in zero.
        let queue = unsafe { create(self.context, self.device, properties.as_ptr(), &mut status) };
        check(status, "creating a queue").map(|()| queue)
    }
}

static CLOSED: AtomicBool = AtomicBool::new(false);
static AFTER_LOAD: OnceLock<fn()> = OnceLock::new();

/// Has `callback` run once the OpenCL runtime is loaded and has registered its exit handlers.
pub fn after_load(callback: fn()) {
    AFTER_LOAD.get_or_init(|| callback);
}

/// Makes [`runtime`] fail from now on. The OpenCL runtime must not be called after its own exit
/// handlers have run.
pub fn close() {
    CLOSED.store(true, SeqCst);
}

pub fn runtime() -> Result<&'static Runtime> {
    static RUNTIME: LazyLock<Result<Runtime>> =
        LazyLock::new(|| load().inspect_err(|error| report::complain(&error.message)));
    if CLOSED.load(SeqCst) {
        return Err(error!(ERROR_UNINITIALIZED, "the OpenCL runtime has shut down for exit"));
    }
    RUNTIME.as_ref().map_err(Clone::clone)
}

pub fn check(status: Status, doing: &str) -> Result {
    match status {
        0 => Ok(()),
        _ => Err(error!(ERROR_UNKNOWN, "the OpenCL runtime failed with {status} when {doing}")),
    }
}

/// Reads a string through `query(size, buffer, size_needed)`.
pub fn text(query: impl Fn(usize, *mut u8, *mut usize) -> Status) -> String {
    let mut size = 0;
    query(0, null_mut(), &mut size);
    let mut bytes = vec![0; size];
    query(size, bytes.as_mut_ptr(), null_mut());
    String::from_utf8_lossy(&bytes).trim_end_matches('\0').to_owned()
}

fn load() -> Result<Runtime> {
    let path = match &settings().opencl {
        Some(folder) if folder.is_dir() => folder.join(LIBRARY),
        Some(file) => file.clone(),
        None => LIBRARY.into(),
    };
    let (library, cl) = open(&path).map_err(|cause| {
        let detail =
            std::error::Error::source(&cause).map_or(cause.to_string(), ToString::to_string);
        error!(
            ERROR_DEPENDENCY_UNAVAILABLE,
            "kernels need Intel's OpenCL CPU runtime (PyPI: intel-opencl-rt); put {LIBRARY} on \
             the library path, or name it in SOFT_GPU_OPENCL: {detail}"
        )
    })?;

    let (mut platform, mut device, mut status) = (Raw::NULL, Raw::NULL, 0);
    // SAFETY: each call gets objects from the one before, and room for the one result it asks for.
    let mut runtime = unsafe {
        check((cl.clGetPlatformIDs)(1, &mut platform, null_mut()), "finding its platform")?;
        let found = (cl.clGetDeviceIDs)(platform, DEVICE_TYPE_CPU, 1, &mut device, null_mut());
        check(found, "finding the CPU")?;
        let context = (cl.clCreateContext)(null(), 1, &device, null(), null(), &mut status);
        check(status, "creating a context")?;
        let info =
            |name| text(|size, to, needed| (cl.clGetDeviceInfo)(device, name, size, to, needed));
        let fingerprint = info(DRIVER_VERSION) + &info(DEVICE_NAME);
        Runtime { library, cl, device, context, queue: Raw::NULL, fingerprint }
    };
    runtime.queue = runtime.new_queue()?;
    if let Some(callback) = AFTER_LOAD.get() {
        callback();
    }
    Ok(runtime)
}

fn open(path: &Path) -> Result<(&'static Library, Functions), libloading::Error> {
    // SAFETY: the runtime's initialisers set up only its own state. It is never unloaded.
    let library = Box::leak(Box::new(unsafe { Library::new(path) }?));
    Ok((library, Functions::resolve(library)?))
}
