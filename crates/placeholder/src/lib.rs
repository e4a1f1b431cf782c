//! The UR loader looks for two Level Zero adapters, and for each takes the first file that opens.
//! Our adapter has one of the names. This library takes the other, or the loader would go on to
//! find Intel's, and might list each GPU twice.
//!
//! It passes each request for a table to the adapter in its folder, which knows the loader's
//! release. That declines for a loader that it serves under the first name, and gives the tables
//! of Intel's second adapter to a loader that it doesn't serve.

use std::ffi::{CStr, c_char, c_void};
use std::sync::LazyLock;

use libloading::Library;
use ur_l0_sys::ur::{ur_api_version_t, ur_result_t};

type Fill =
    unsafe extern "C" fn(*const c_char, ur_api_version_t, *mut c_void, usize) -> ur_result_t;

static FILL: LazyLock<Option<Fill>> = LazyLock::new(|| {
    // SAFETY: the loader would open this file too, and our adapter gives the export this type. The
    // adapter is never unloaded.
    unsafe {
        let adapter = Library::new(adapter_file()?).ok()?;
        adapter.get("ur_l0_rs_placeholder_table").ok().map(|fill| *fill)
    }
});

/// `dlopen` replaces `$ORIGIN` with the folder of the name under which this library was opened.
#[cfg(unix)]
fn adapter_file() -> Option<&'static str> {
    Some("$ORIGIN/libur_adapter_level_zero.so.0")
}

#[cfg(windows)]
fn adapter_file() -> Option<std::path::PathBuf> {
    use std::os::windows::ffi::OsStringExt;

    use windows_sys::Win32::System::LibraryLoader::*;

    /// In UTF-16 units.
    const LONGEST_PATH: usize = 32768;
    let how = GET_MODULE_HANDLE_EX_FLAG_FROM_ADDRESS | GET_MODULE_HANDLE_EX_FLAG_UNCHANGED_REFCOUNT;
    let (mut this, mut path) = (std::ptr::null_mut(), vec![0; LONGEST_PATH]);
    // SAFETY: an address in this DLL, and a vector with the room that is passed.
    let length = unsafe {
        (GetModuleHandleExW(how, (&raw const FILL).cast(), &mut this) != 0).then_some(())?;
        GetModuleFileNameW(this, path.as_mut_ptr(), path.len() as u32)
    };
    let own = std::path::PathBuf::from(std::ffi::OsString::from_wide(&path[..length as usize]));
    Some(own.with_file_name("ur_adapter_level_zero.dll"))
}

/// # Safety
///
/// The arguments are those of a loader's call of the table's getter.
unsafe fn get(
    table: &CStr,
    version: ur_api_version_t,
    out: *mut c_void,
    caller: usize,
) -> ur_result_t {
    // SAFETY: the caller's promise is passed on.
    FILL.map_or(ur_result_t::ERROR_UNINITIALIZED, |fill| unsafe {
        fill(table.as_ptr(), version, out, caller)
    })
}

/// Exports a table's getter, which passes its return address on as a third argument.
macro_rules! getter {
    ($export:ident, $table:literal) => {
        const _: () = {
            unsafe extern "C" fn with_caller(
                version: ur_api_version_t,
                out: *mut c_void,
                caller: usize,
            ) -> ur_result_t {
                // SAFETY: only the export calls this, with the loader's arguments.
                unsafe { get($table, version, out, caller) }
            }

            #[unsafe(naked)]
            #[unsafe(no_mangle)]
            unsafe extern "C" fn $export() {
                #[cfg(unix)]
        core::arch::naked_asm!("mov rdx, [rsp]", "jmp {}", sym with_caller);
                #[cfg(windows)]
        core::arch::naked_asm!("mov r8, [rsp]", "jmp {}", sym with_caller);
            }
        };
    };
}
include!(concat!(env!("OUT_DIR"), "/getters.rs"));

/// By this export `ur-l0-rs` knows the files that it may replace.
#[unsafe(no_mangle)]
extern "C" fn ur_l0_rs_version() -> *const c_char {
    concat!(env!("CARGO_PKG_VERSION"), "\0").as_ptr().cast()
}
