//! Calls opencl-clang, the compiler for OpenCL C that comes with Intel's OpenCL CPU runtime.

use std::ffi::{CStr, CString, c_char, c_int, c_uint};
use std::{ptr, slice};

use libloading::Library;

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

/// Gives the compiler's output, or its log. `options` are OpenCL's, `back_end_options` are
/// clang's, and `opencl_version` is the device's, such as `300`.
///
/// # Safety
/// `library` is `libcommon_clang.so`, or links to it.
pub unsafe fn compile(
    library: &Library,
    source: &[u8],
    options: &str,
    back_end_options: &str,
    opencl_version: &CStr,
) -> Result<Vec<u8>, String> {
    let text = |bytes: &[u8]| CString::new(bytes).map_err(|error| error.to_string());
    let (source, options) = (text(source)?, text(options.as_bytes())?);
    let back_end_options = text(back_end_options.as_bytes())?;
    // SAFETY: `Compile` is the signature in opencl-clang's header.
    let compile =
        unsafe { library.get::<Compile>("Compile") }.map_err(|error| error.to_string())?;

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
            options.as_ptr(),
            back_end_options.as_ptr(),
            opencl_version.as_ptr(),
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
