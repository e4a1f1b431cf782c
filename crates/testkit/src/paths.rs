//! Where the libraries under test and Intel's runtimes are.

use std::env;
use std::path::{Path, PathBuf};

pub(crate) const HINT: &str = "run the tests with `cargo xtask test`";

/// A cdylib of this workspace, in the profile of the running test: `built_library("ze_soft_gpu")`
/// is `target/<profile>/libze_soft_gpu.so`.
///
/// Plain `cargo test` doesn't rebuild that file; `cargo xtask test` does.
#[track_caller]
pub fn built_library(name: &str) -> PathBuf {
    let test = env::current_exe().expect("the test knows its own path");
    let profile = test.parent().and_then(Path::parent).expect("tests live in <profile>/deps");
    let library = profile.join(libloading::library_filename(name));
    assert!(library.is_file(), "{} is not built: {HINT}", library.display());
    library
}

/// The folder whose `lib` holds Intel's UR loader, adapters, SYCL runtime and OpenCL CPU runtime.
#[track_caller]
pub fn oneapi_prefix() -> PathBuf {
    let Some(prefix) = env::var_os("ONEAPI_PREFIX").map(PathBuf::from) else {
        panic!("ONEAPI_PREFIX is not set: {HINT}");
    };
    assert!(prefix.join("lib").is_dir(), "ONEAPI_PREFIX ({}) has no lib: {HINT}", prefix.display());
    prefix
}
