//! A DLL for a runtime to link to, so that Unified Runtime outlives the runtime's `DllMain`.
//!
//! Windows attaches a DLL's imports before it, and detaches in the reverse order. So what is loaded
//! while this DLL attaches is still whole when the runtime detaches. See docs/internals/windows.md.

#![cfg(windows)]

use std::ffi::{OsString, c_void};
use std::os::windows::ffi::OsStringExt;
use std::path::{Path, PathBuf};
use std::sync::OnceLock;

use libloading::os::windows::{
    LOAD_LIBRARY_SEARCH_DLL_LOAD_DIR, LOAD_LIBRARY_SEARCH_SYSTEM32, Library,
};
use windows_sys::Win32::Foundation::{HMODULE, TRUE};
use windows_sys::Win32::System::LibraryLoader::GetModuleFileNameW;
use windows_sys::Win32::System::SystemServices::DLL_PROCESS_ATTACH;
use windows_sys::core::BOOL;

const ADAPTER: &str = "ur_adapter_level_zero_rs.dll";
/// The names that the UR loader looks for, under which the adapter may be installed.
const ADAPTER_ALIASES: [&str; 2] = ["ur_adapter_level_zero.dll", "ur_adapter_level_zero_v2.dll"];
/// Its name from oneAPI 2026.2 on, and before.
const UR_LOADERS: [&str; 2] = ["ur_loader_shared.dll", "ur_loader.dll"];

/// In UTF-16 units.
const LONGEST_PATH: usize = 32768;

static LIBRARY: OnceLock<Option<isize>> = OnceLock::new();

/// The library that exports UR's functions: the loader, or without one the adapter. It is null if
/// neither could be loaded from this DLL's folder, and must not be freed.
#[unsafe(no_mangle)]
pub extern "C" fn ur_l0_rs_proxy_library() -> HMODULE {
    LIBRARY.get().copied().flatten().unwrap_or(0) as HMODULE
}

/// Succeeds whatever is missing, since a runtime must start on a machine without a GPU.
#[unsafe(no_mangle)]
extern "system" fn DllMain(this: HMODULE, reason: u32, _: *mut c_void) -> BOOL {
    if reason == DLL_PROCESS_ATTACH {
        LIBRARY.get_or_init(|| preload(path_of(this).parent()?));
    }
    TRUE
}

/// Each library comes before those that call it, and so is detached after them.
fn preload(folder: &Path) -> Option<isize> {
    load(Path::new("ze_loader.dll"), LOAD_LIBRARY_SEARCH_SYSTEM32);
    let dependencies = LOAD_LIBRARY_SEARCH_DLL_LOAD_DIR | LOAD_LIBRARY_SEARCH_SYSTEM32;
    let beside_us = |name| load(&folder.join(name), dependencies);
    let adapter = beside_us(ADAPTER);
    for alias in ADAPTER_ALIASES {
        beside_us(alias);
    }
    UR_LOADERS.into_iter().find_map(beside_us).or(adapter)
}

/// For good: a `DllMain` may not free a library.
fn load(file: &Path, search: u32) -> Option<isize> {
    // SAFETY: these libraries wait for no thread as they attach; Intel's proxy loads them likewise.
    unsafe { Library::load_with_flags(file, search) }.ok().map(Library::into_raw)
}

fn path_of(module: HMODULE) -> PathBuf {
    let mut path = vec![0; LONGEST_PATH];
    // SAFETY: the vector has the room that is passed.
    let length = unsafe { GetModuleFileNameW(module, path.as_mut_ptr(), path.len() as u32) };
    OsString::from_wide(&path[..length as usize]).into()
}
