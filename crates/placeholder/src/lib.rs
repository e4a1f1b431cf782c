//! The UR loader looks for two Level Zero adapters, and for each takes the first file that opens.
//! Our adapter has one of the names. This library takes the other and declines to start, or the
//! loader would go on to find Intel's, and might list each GPU twice.

use std::ffi::{c_char, c_void};

use ur_l0_sys::ur::{ur_api_version_t, ur_result_t};

/// The loader's first question. After a failure it asks no other.
#[unsafe(no_mangle)]
extern "C" fn urGetAdapterProcAddrTable(_: ur_api_version_t, _: *mut c_void) -> ur_result_t {
    ur_result_t::ERROR_UNINITIALIZED
}

/// By this export `ur-l0-rs` knows the files that it may replace.
#[unsafe(no_mangle)]
extern "C" fn ur_l0_rs_version() -> *const c_char {
    concat!(env!("CARGO_PKG_VERSION"), "\0").as_ptr().cast()
}
