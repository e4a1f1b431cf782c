//! Everything that the library exports: UR's entry points, and the functions of our own header.

mod describe;
mod intercept;

use std::ffi::{CStr, c_char, c_void};

use crate::base::os::Module;

#[allow(non_snake_case, unused_parens, unused_unsafe, unused_variables, clippy::all)]
#[allow(clippy::undocumented_unsafe_blocks, reason = "the caller keeps ur_api.h's contract")]
mod generated {
    use ur_l0_sys::ur::*;

    use crate::abi::{Alias, Entry, FromC, Out, Releases, TableLayout, boundary};

    include!(concat!(env!("OUT_DIR"), "/entry.rs"));

    unsafe fn get_table(
        getter: &'static str,
        table: &str,
        version: ur_api_version_t,
        out: *mut Entry,
        caller: usize,
        alias: Alias,
    ) -> ur_result_t {
        // Declining is no failure of the adapter's, so it bypasses the log and the last error.
        let mut answer = ur_result_t::SUCCESS;
        let outcome = boundary::enter(getter, boundary::Call::Ordinary, || unsafe {
            answer = RELEASES.fill(table, version, Out::from_c(out)?, caller, alias)?;
            Ok(())
        });
        if outcome == ur_result_t::SUCCESS { answer } else { outcome }
    }

    /// For the placeholder alone, which passes on each request for a table, with the table's name
    /// and an address in the loader that asked.
    ///
    /// cbindgen:ignore
    #[unsafe(no_mangle)]
    unsafe extern "C" fn ur_l0_rs_placeholder_table(
        table: *const std::ffi::c_char,
        version: ur_api_version_t,
        out: *mut Entry,
        caller: usize,
    ) -> ur_result_t {
        let table = unsafe { std::ffi::CStr::from_ptr(table) }.to_string_lossy();
        unsafe { get_table("the placeholder", &table, version, out, caller, Alias::V2) }
    }

    pub fn implements(name: &[u8]) -> bool {
        IMPLEMENTED.iter().any(|implemented| implemented.as_bytes() == name)
    }
}

/// The adapter's version, such as "0.1.0". The string is static.
#[unsafe(no_mangle)]
pub extern "C" fn ur_l0_rs_version() -> *const c_char {
    concat!(env!("CARGO_PKG_VERSION"), "\0").as_ptr().cast()
}

/// The oneAPI releases whose loaders the adapter serves, such as "2026.1, 2026.2". The string is
/// static.
#[unsafe(no_mangle)]
pub extern "C" fn ur_l0_rs_releases() -> *const c_char {
    generated::RELEASES.names.as_ptr()
}

/// The oneAPI release of the UR loader in a loaded library, such as "2025.3", or "2026.0 or 2026.1"
/// where two are alike. Null if the library holds no loader that the adapter serves. The string is
/// static, and asking changes nothing.
///
/// # Safety
///
/// `symbol` is the address of any function of the library, which stays loaded during the call.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn ur_l0_rs_release_of(symbol: *const c_void) -> *const c_char {
    let layout = Module::at(symbol as usize).and_then(|it| generated::RELEASES.recognise(&it).ok());
    layout.map_or(std::ptr::null(), |layout| layout.name.as_ptr())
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

/// A JSON object that describes the settings, the platforms, the devices and how their queues
/// submit. It starts Level Zero. The string is static, or null if the adapter can't be used any more.
#[unsafe(no_mangle)]
pub extern "C" fn ur_l0_rs_describe() -> *const c_char {
    describe::json().map_or(std::ptr::null(), CStr::as_ptr)
}
