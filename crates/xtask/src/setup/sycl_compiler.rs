//! Intel's SYCL compiler, which compiles device code as g++ can't.

use std::path::PathBuf;

use anyhow::Result;

use super::cache::Cache;
use super::level_zero::{conda_client, conda_create};

pub const RELEASE: &str = "2025.3.2";
/// It takes the C++ library of this GCC, and the newest is too new for it.
const PACKAGES: [&str; 2] = ["dpcpp_linux-64=2025.3.2", "gxx_linux-64=13"];

/// The folder with the compiler and its own runtime, if there is a conda client.
pub fn install(cache: &Cache) -> Result<Option<PathBuf>> {
    let install = |client| {
        let create = |prefix: &_| conda_create(client, &PACKAGES, prefix);
        cache.installed("sycl-compiler", &PACKAGES.join(" "), create)
    };
    conda_client().map(install).transpose()
}
