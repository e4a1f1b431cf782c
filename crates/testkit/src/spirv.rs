//! Compiles test kernels with the front end of Intel's OpenCL CPU runtime.

use std::collections::HashMap;
use std::sync::{LazyLock, Mutex, PoisonError};

use libloading::Library;

use crate::paths::{HINT, oneapi_prefix};

const OPTIONS: &str = "-cl-std=CL2.0 -Dcl_khr_fp64";
/// Left to itself, the front end uses extensions that few readers know, such as untyped pointers.
const BACK_END_OPTIONS: &str = "-emit-spirv -cl-ext=+all -spirv-ext=-all";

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
    let path = oneapi_prefix().join("lib/libcommon_clang.so");
    // SAFETY: the library's initialisers only set up its own copy of LLVM.
    let library = unsafe { Library::new(&path) }
        .unwrap_or_else(|error| panic!("can't load {}: {error:?}: {HINT}", path.display()));
    // SAFETY: this is opencl-clang's library.
    unsafe {
        opencl_clang::compile(&library, opencl_c.as_bytes(), OPTIONS, BACK_END_OPTIONS, c"200")
    }
}
