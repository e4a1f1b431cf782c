//! The OpenCL device, through the real ICD loader, as oneDNN and oneMKL use it.

use std::ffi::{CStr, CString, c_char, c_void};
use std::ptr::{null, null_mut};
use std::sync::LazyLock;

use libloading::Library;
use opencl_sys::*;

use crate::subgroups::counts;
use crate::support::*;

type Raw = *mut c_void;

// SAFETY: the ICD loader's initialisers set up only its own state.
static ICD_LOADER: LazyLock<Library> =
    LazyLock::new(|| unsafe { Library::new("libOpenCL.so.1") }.unwrap());

/// Calls one of the ICD loader's functions, given each argument's type and the result's.
macro_rules! cl {
    ($name:ident($($argument:expr => $type:ty),*) -> $result:ty) => {
        call!(*symbol::<unsafe extern "C" fn($($type),*) -> $result>(&ICD_LOADER, stringify!($name)), $($argument),*)
    };
}

#[track_caller]
fn with_opencl(vars: Vars, body: impl FnOnce(Gpu, Raw)) -> Output {
    let driver = testkit::built_library("ze_soft_gpu");
    let only_ours = [("OCL_ICD_FILENAMES", driver.to_str().unwrap()), ("OCL_ICD_VENDORS", "/none")];
    correct(&[vars, &only_ours].concat(), |gpu| {
        let mut platform = null_mut();
        let status =
            cl!(clGetPlatformIDs(1 => u32, &mut platform => *mut Raw, null_mut() => Raw) -> i32);
        assert_eq!(status, CL_SUCCESS);
        body(gpu, platform);
    })
}

fn devices(platform: Raw, type_: u64) -> Vec<Raw> {
    let (mut all, mut count) = ([null_mut(); 8], 0);
    let to = all.as_mut_ptr();
    cl!(clGetDeviceIDs(platform => Raw, type_ => u64, 8 => u32, to => *mut Raw, &mut count => *mut u32) -> i32);
    all[..count as usize].to_vec()
}

/// The answer of a function such as `clGetDeviceInfo`, which `out` is given to.
fn ask<T>(function: &str, object: Raw, name: u32, mut out: T) -> T {
    type Query = unsafe extern "C" fn(Raw, u32, usize, Raw, *mut usize) -> i32;
    let (query, to) = (*symbol::<Query>(&ICD_LOADER, function), (&raw mut out).cast());
    assert_eq!(call!(query, object, name, size_of::<T>(), to, null_mut()), CL_SUCCESS);
    out
}

fn context(device: Raw) -> Raw {
    let none = null_mut();
    cl!(clCreateContext(none => Raw, 1 => u32, &device => *const Raw, none => Raw, none => Raw, none => Raw) -> Raw)
}

/// The program's binary, or its log.
fn build(platform: Raw, source: &str, options: &CStr) -> Result<Vec<u8>, String> {
    let (device, source) =
        (devices(platform, CL_DEVICE_TYPE_GPU)[0], CString::new(source).unwrap());
    let (parts, options, none) = ([source.as_ptr()], options.as_ptr(), null_mut());
    let program = cl!(clCreateProgramWithSource(
        context(device) => Raw, 1 => u32, parts.as_ptr() => *const *const c_char, none => Raw, none => Raw
    ) -> Raw);
    let status = cl!(clBuildProgram(
        program => Raw, 0 => u32, null() => *const Raw, options => *const c_char, none => Raw, none => Raw
    ) -> i32);
    if status != CL_SUCCESS {
        let mut log = [0; 4096];
        cl!(clGetProgramBuildInfo(
            program => Raw, device => Raw, CL_PROGRAM_BUILD_LOG => u32, log.len() => usize,
            log.as_mut_ptr() => *mut c_char, none => Raw
        ) -> i32);
        return Err(text(&log));
    }
    let mut binary = vec![0; ask("clGetProgramInfo", program, CL_PROGRAM_BINARY_SIZES, 0)];
    ask("clGetProgramInfo", program, CL_PROGRAM_BINARIES, binary.as_mut_ptr());
    Ok(binary)
}

/// The kernel named `k`, built as the libraries build theirs.
fn kernel(gpu: Gpu, platform: Raw, source: &str, options: &CStr) -> Kernel {
    let binary = build(platform, source, options).unwrap();
    let desc = ze_module_desc_t { format: ze_module_format_t::NATIVE, ..module_desc(&binary) };
    Kernel::of(gpu.try_module(&desc).unwrap(), "k")
}

#[test]
fn each_device_is_found_by_its_uuid_but_not_listed_as_one_that_runs_kernels() {
    with_opencl(&[("SOFT_GPU_CARDS", "2"), ("SOFT_GPU_TILES", "2")], |gpu, platform| {
        let uuid = |device| ask("clGetDeviceInfo", device, CL_DEVICE_UUID_KHR, [0_u8; 16]);
        let uuids = Vec::from_iter(devices(platform, CL_DEVICE_TYPE_GPU).into_iter().map(uuid));
        let found = gpu.devices().into_iter().filter(|it| uuids.contains(&it.properties().uuid.id));
        assert_eq!((found.count(), uuids.len()), (4, 6));
        assert_eq!(devices(platform, CL_DEVICE_TYPE_ALL), []);
    });
}

#[test]
fn a_program_in_opencl_c_runs_through_level_zero() {
    const SOURCE: &str = "__attribute__((intel_reqd_sub_group_size(16)))
        kernel void k(global int *out) {
            half factor = FACTOR;
            out[get_global_id(0)] = factor * intel_sub_group_shuffle((int)get_global_id(0), 1);
        }";
    with_opencl(&[], |gpu, platform| {
        let options = c"-cl-std=CL2.0 -DFACTOR=3 -cl-intel-256-GRF-per-thread";
        let expected = Vec::from_iter((0..64).map(|id| 3 * (id / 16 * 16 + 1)));
        assert_eq!(counts(gpu, kernel(gpu, platform, SOURCE, options)), expected);
        assert!(build(platform, SOURCE, c"").unwrap_err().contains("'FACTOR'"));
    });
}

/// The runtime of oneAPI 2025.1 gets this wrong by itself.
#[test]
fn a_shuffle_down_reads_a_higher_lane() {
    with_opencl(&[], |gpu, platform| {
        for delta in ["3", "3 + get_sub_group_local_id() / 32"] {
            let source = format!(
                "kernel void k(global int *out) {{
                    int id = get_global_id(0), i = sub_group_shuffle_down(id, {delta});
                    float f = sub_group_shuffle_down((float)id, 1);
                    out[id] = id % 32 < 29 ? 100 * i + f : 0;
                }}"
            );
            let expected = (0..64).map(|id| if id % 32 < 29 { 101 * id + 301 } else { 0 });
            let kernel = kernel(gpu, platform, &source, c"-cl-std=CL2.0");
            assert_eq!(counts(gpu, kernel), Vec::from_iter(expected));
        }
    });
}

#[test]
fn structures_arrive_whole_with_the_runtime_of_2025_3_too() {
    const SOURCE: &str = "typedef struct { long a[3]; int b; } Terms;
        int sum(Terms terms) { return terms.a[2] + terms.b; }
        kernel void k(global int *out, Terms terms) {
            Terms own = { { 0, 0, 300 }, 4000 };
            *out = sum(terms) + sum(own);
        }";
    let old = testkit::releases::compiler_prefix().join("lib/intel-ocl-cpu");
    for runtime in ["", old.to_str().unwrap()] {
        with_opencl(&[("SOFT_GPU_OPENCL", runtime)], |gpu, platform| {
            let kernel = kernel(gpu, platform, SOURCE, c"-cl-std=CL2.0");
            assert_eq!(gpu.result_of(kernel.with(1, [0_i64, 0, 1, 20])), 4321);
        });
    }
}

#[test]
fn a_queue_is_refused_with_the_reason() {
    let output = with_opencl(&[], |_, platform| {
        let (device, mut status) = (devices(platform, CL_DEVICE_TYPE_GPU)[0], 0);
        let queue = cl!(clCreateCommandQueue(
            context(device) => Raw, device => Raw, 0 => u64, &mut status => *mut i32
        ) -> Raw);
        assert_eq!((queue, status), (null_mut(), CL_INVALID_OPERATION));
    });
    assert!(output.stderr.contains("only builds programs"));
}
