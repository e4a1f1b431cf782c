//! Compiles test kernels with the front end of Intel's OpenCL CPU runtime.

use std::collections::HashMap;
use std::ffi::{CStr, CString, c_char, c_int, c_uint};
use std::sync::{LazyLock, Mutex, PoisonError};
use std::{ptr, slice};

use libloading::Library;

use crate::paths::{HINT, oneapi_prefix};

const OPTIONS: &CStr = c"-cl-std=CL2.0 -Dcl_khr_fp64";
/// Left to itself, the front end uses extensions that few readers know, such as untyped pointers.
const BACK_END_OPTIONS: &CStr = c"-emit-spirv -cl-ext=+all -spirv-ext=-all";
const OPENCL_VERSION: &CStr = c"200";

type Compile = unsafe extern "C" fn(
    source: *const c_char,
    headers: *const *const c_char,
    header_count: c_uint,
    header_names: *const *const c_char,
    precompiled_header: *const c_char,
    precompiled_header_size: usize,
    options: *const c_char,
    back_end_options: *const c_char,
    opencl_version: *const c_char,
    result: *mut *mut CompileResult,
) -> c_int;

/// opencl-clang's C++ interface `IOCLFEBinaryResult`.
#[repr(C)]
struct CompileResult {
    methods: *const Methods,
}

#[repr(C)]
struct Methods {
    size: unsafe extern "C" fn(*mut CompileResult) -> usize,
    bytes: unsafe extern "C" fn(*mut CompileResult) -> *const u8,
    _name: usize,
    _kind: usize,
    log: unsafe extern "C" fn(*mut CompileResult) -> *const c_char,
    release: unsafe extern "C" fn(*mut CompileResult),
}

/// Compiles OpenCL C 2.0 to core SPIR-V, once per source and process. Panics with the compiler's
/// log on an error.
///
/// A function that is declared but not defined becomes an import, to be linked. A specialization
/// constant is a call to this built-in, which has an overload for each scalar type:
///
/// ```c
/// int __attribute__((overloadable)) __spirv_SpecConstant(int id, int default_value);
/// kernel void answer(global int *out) { *out = __spirv_SpecConstant(7, 42); }
/// ```
#[track_caller]
pub fn spirv(opencl_c: &str) -> Vec<u8> {
    static MODULES: LazyLock<Mutex<HashMap<String, Vec<u8>>>> = LazyLock::new(Mutex::default);
    let mut modules = MODULES.lock().unwrap_or_else(PoisonError::into_inner);
    if !modules.contains_key(opencl_c) {
        match compile(opencl_c) {
            Ok(module) => modules.insert(opencl_c.to_owned(), module),
            Err(log) => panic!("the kernel does not compile:\n{log}"),
        };
    }
    modules[opencl_c].clone()
}

fn compile(opencl_c: &str) -> Result<Vec<u8>, String> {
    let source = CString::new(opencl_c).map_err(|error| error.to_string())?;
    let path = oneapi_prefix().join("lib/libcommon_clang.so");
    // SAFETY: the library's initialisers only set up its own copy of LLVM.
    let library = unsafe { Library::new(&path) }
        .unwrap_or_else(|error| panic!("can't load {}: {error:?}: {HINT}", path.display()));
    // SAFETY: `Compile` is the signature in opencl-clang's header.
    let compile = unsafe { library.get::<Compile>("Compile") }.expect("opencl-clang's entry point");

    let mut result = ptr::null_mut();
    // SAFETY: the strings end in NUL, and the optional arrays are null with a length of zero.
    let status = unsafe {
        compile(
            source.as_ptr(),
            ptr::null(),
            0,
            ptr::null(),
            ptr::null(),
            0,
            OPTIONS.as_ptr(),
            BACK_END_OPTIONS.as_ptr(),
            OPENCL_VERSION.as_ptr(),
            &mut result,
        )
    };
    if result.is_null() {
        return Err(format!("status {status}, and no log"));
    }
    // SAFETY: `result` is a live object with these methods. It holds a module on success and a log
    // otherwise, and either is copied before the release.
    unsafe {
        let methods = &*(*result).methods;
        let outcome = match status {
            0 => Ok(slice::from_raw_parts((methods.bytes)(result), (methods.size)(result)).into()),
            _ => Err(CStr::from_ptr((methods.log)(result)).to_string_lossy().into_owned()),
        };
        (methods.release)(result);
        outcome
    }
}
