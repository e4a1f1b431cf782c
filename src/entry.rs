//! Everything that the library exports: UR's entry points, and the functions of our own header.

use std::ffi::{CStr, c_char};

#[allow(non_snake_case, unused_parens, unused_unsafe, unused_variables, clippy::all)]
#[allow(clippy::undocumented_unsafe_blocks, reason = "the caller keeps ur_api.h's contract")]
mod generated {
    use ur_l0_sys::ur::*;

    use crate::abi::{FromC, Out, Release, boundary};

    include!(concat!(env!("OUT_DIR"), "/entry.rs"));

    pub fn implements(name: &[u8]) -> bool {
        IMPLEMENTED.iter().any(|implemented| implemented.as_bytes() == name)
    }
}

/// The adapter's version, such as "0.1.0". The string is static.
#[unsafe(no_mangle)]
pub extern "C" fn ur_l0_rs_version() -> *const c_char {
    concat!(env!("CARGO_PKG_VERSION"), "\0").as_ptr().cast()
}

/// Whether the adapter implements a UR entry point, such as "urQueueFinish". One that it lacks
/// returns UR_RESULT_ERROR_UNSUPPORTED_FEATURE on every device.
///
/// # Safety
///
/// `entry_point` is null or a C string.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn ur_l0_rs_implements(entry_point: *const c_char) -> bool {
    // SAFETY: by the caller's promise, a pointer that isn't null is a C string.
    !entry_point.is_null()
        && generated::implements(unsafe { CStr::from_ptr(entry_point) }.to_bytes())
}
