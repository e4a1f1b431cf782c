//! Where the runtimes of each oneAPI release are.

use std::env;
use std::path::PathBuf;

use crate::paths::HINT;

pub struct Release {
    /// Of its wheels, such as `[2026, 1, 2]`.
    pub version: [u32; 3],
    /// Its `lib` has the UR loader and the SYCL runtime, and its `include` their headers.
    pub prefix: PathBuf,
}

/// Those that the adapter serves, oldest first.
pub fn served() -> Vec<Release> {
    let release = |(name, prefix): (std::ffi::OsString, _)| {
        let numbers = name.to_str()?.strip_prefix("ONEAPI_RELEASE_")?.split('_');
        let version = numbers.flat_map(str::parse).collect::<Vec<_>>().try_into().ok()?;
        Some(Release { version, prefix: PathBuf::from(prefix) })
    };
    let mut releases: Vec<_> = env::vars_os().filter_map(release).collect();
    assert!(!releases.is_empty(), "no oneAPI release is installed: {HINT}");
    releases.sort_by_key(|release| release.version);
    releases
}

/// The UR loader of oneAPI 2025.0, which the adapter doesn't serve. Its SYCL runtime, Intel's adapters
/// and UMF lie beside it.
pub fn unserved_loader() -> PathBuf {
    folder("ONEAPI_UNSERVED").join("lib/libur_loader.so.0")
}

/// The conda environment with the SYCL compiler of oneAPI 2025.3.
pub fn compiler_prefix() -> PathBuf {
    folder("ONEAPI_COMPILER")
}

fn folder(variable: &str) -> PathBuf {
    env::var_os(variable).unwrap_or_else(|| panic!("{variable} is not set: {HINT}")).into()
}

impl Release {
    pub fn loader(&self) -> PathBuf {
        self.prefix.join("lib/libur_loader.so.0")
    }

    /// Such as "2026.1".
    pub fn name(&self) -> String {
        format!("{}.{}", self.version[0], self.version[1])
    }

    /// One of UR's headers.
    pub fn header(&self, file: &str) -> String {
        let read = |folder| std::fs::read_to_string(self.prefix.join(folder).join(file));
        read("include/unified-runtime").or_else(|_| read("include")).expect(file)
    }
}
