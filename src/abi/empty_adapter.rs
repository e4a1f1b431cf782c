//! An adapter with no platform, for the loaders up to oneAPI 2025.2, which can't be refused.

use std::ffi::{c_char, c_void};

use ur_l0_sys::ur::{ur_adapter_info_t, ur_backend_t};

use super::release::GLOBAL;
use super::{Entry, FromC, InfoOut, Out, boundary};
use crate::base::error::{Code, Error};

/// Its address is the adapter's handle.
static ADAPTER: u8 = 0;

static GLOBAL_TABLE: [Entry; 5] = [
    Entry(adapter_get as _),
    Entry(retain_or_release as _),
    Entry(retain_or_release as _),
    Entry(adapter_get_last_error as _),
    Entry(adapter_get_info as _),
];
static PLATFORM_TABLE: [Entry; 1] = [Entry(platform_get as _)];

/// The first entries of a table. No handle exists with which the others could be called.
pub fn table(name: &str) -> &'static [Entry] {
    match name {
        GLOBAL => &GLOBAL_TABLE,
        "Platform" => &PLATFORM_TABLE,
        _ => &[],
    }
}

/// # Safety
///
/// `out` is null, or has room for the value.
unsafe fn put<T>(out: *mut T, value: T) {
    // SAFETY: the caller's promise is passed on.
    if let Ok(out) = unsafe { Out::from_c(out) } {
        Out::<T>::put(&out, value);
    }
}

unsafe extern "C" fn adapter_get(capacity: u32, adapters: *mut *const u8, count: *mut u32) -> Code {
    // SAFETY: `ur_api.h` makes both outputs optional, and the array as long as `capacity`.
    unsafe {
        if capacity > 0 {
            put(adapters, &raw const ADAPTER);
        }
        put(count, 1);
    }
    Code::SUCCESS
}

extern "C" fn retain_or_release(_: *const u8) -> Code {
    Code::SUCCESS
}

unsafe extern "C" fn adapter_get_last_error(
    _: *const u8,
    message: *mut *const c_char,
    code: *mut i32,
) -> Code {
    // SAFETY: `ur_api.h` gives the outputs these types.
    unsafe {
        put(message, boundary::last_error().0);
        put(code, 0);
    }
    Code::SUCCESS
}

unsafe extern "C" fn adapter_get_info(
    _: *const u8,
    name: ur_adapter_info_t,
    capacity: usize,
    buffer: *mut c_void,
    size: *mut usize,
) -> Code {
    boundary::run("urAdapterGetInfo", boundary::Call::Diagnostic, || {
        // SAFETY: these are the three arguments of a query.
        let out = unsafe { InfoOut::from_c((capacity, buffer, size)) }?;
        match name {
            ur_adapter_info_t::BACKEND => out.value(ur_backend_t::LEVEL_ZERO),
            ur_adapter_info_t::REFERENCE_COUNT | ur_adapter_info_t::VERSION => out.value(1u32),
            _ => Err(Error::unknown_enumerator(name.0)),
        }
        .map(drop)
    })
}

unsafe extern "C" fn platform_get(
    _adapters: *const *const u8,
    _adapter_count: u32,
    _capacity: u32,
    _platforms: *mut *const u8,
    count: *mut u32,
) -> Code {
    // SAFETY: `ur_api.h` makes the count optional.
    unsafe { put(count, 0) };
    Code::SUCCESS
}
