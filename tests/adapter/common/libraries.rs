//! Finds, compiles and alters the libraries around the adapter.

use std::path::{Path, PathBuf};
use std::process::Command;
use std::{env, fs, mem};

use libloading::Library;
use tempfile::TempDir;

pub const ZE_LOADER_FILE: &str = "libze_loader.so.1";

pub fn adapter() -> PathBuf {
    testkit::built_library("ur_adapter_level_zero_rs")
}

pub fn open(file: impl AsRef<Path>) -> Library {
    // SAFETY: the tests open only libraries whose initialisers ask nothing of their caller.
    unsafe { Library::new(file.as_ref()) }.expect("the library can be opened")
}

/// Compiles C source to a library, and opens it.
pub fn compile(source: &str, linker_arguments: &[&str]) -> Library {
    let folder = TempDir::new().expect("a temporary folder");
    fs::write(folder.path().join("test.c"), source).expect("the source can be written");
    let status = Command::new("cc")
        .args(["-shared", "-fPIC", "-o", "libtest.so", "test.c"])
        .args(linker_arguments)
        .current_dir(&folder)
        .status();
    assert!(status.expect("a C compiler, `cc`").success(), "the C source doesn't compile");
    open(folder.path().join("libtest.so"))
}

/// Makes the process's Level Zero loader one that doesn't export `function`, as an older one.
pub fn load_ze_loader_without(function: &str) {
    let folder = TempDir::new().expect("a temporary folder");
    mem::forget(open(copy_ze_loader(&folder, function, &function.to_uppercase())));
}

/// Makes the process's Level Zero loader one with the functions of this C source in place of its
/// own. There, `REAL(function)` is the function that it replaces.
pub fn load_ze_loader_with(replacements: &str) {
    const PRELUDE: &str = "#define _GNU_SOURCE\n#include <dlfcn.h>\n#include <string.h>\n\
                           #define REAL(name) ((__typeof__(&name))dlsym(RTLD_NEXT, #name))\n";
    let folder = TempDir::new().expect("a temporary folder");
    let real = copy_ze_loader(&folder, ZE_LOADER_FILE, "libze_hidden.so.1");
    mem::forget(open(&real));
    let name = format!("-Wl,-soname,{ZE_LOADER_FILE},--no-as-needed");
    mem::forget(compile(&format!("{PRELUDE}{replacements}"), &[&name, &real.to_string_lossy()]));
}

/// Puts a Level Zero loader that exports none of `functions` in a folder, for another program.
pub fn write_ze_loader_without(functions: &[&str], folder: &Path) {
    let mut bytes = installed_ze_loader();
    for function in functions {
        replace_string(&mut bytes, function, &function.to_uppercase());
    }
    fs::write(folder.join(ZE_LOADER_FILE), bytes).expect("the copy can be written");
}

/// A copy of the installed loader, with one of its C strings replaced.
fn copy_ze_loader(folder: &TempDir, string: &str, replacement: &str) -> PathBuf {
    let mut bytes = installed_ze_loader();
    assert!(replace_string(&mut bytes, string, replacement), "the loader has no {string}");
    let copy = folder.path().join("libcopy.so");
    fs::write(&copy, bytes).expect("the copy can be written");
    copy
}

fn installed_ze_loader() -> Vec<u8> {
    let folders = env::var_os("LD_LIBRARY_PATH").unwrap_or_default();
    let mut files = env::split_paths(&folders).map(|folder| folder.join(ZE_LOADER_FILE));
    files.find_map(|file| fs::read(file).ok()).expect("a Level Zero loader")
}

/// Whether the C string was there. Its replacement is of equal length.
fn replace_string(bytes: &mut [u8], string: &str, replacement: &str) -> bool {
    let places: Vec<_> = memchr::memmem::find_iter(bytes, &format!("\0{string}\0")).collect();
    for place in &places {
        bytes[place + 1..][..string.len()].copy_from_slice(replacement.as_bytes());
    }
    !places.is_empty()
}
