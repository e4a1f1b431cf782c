//! Intel's GPU driver and compiler, and the C library that they need.

use std::fs;
use std::os::unix::fs::PermissionsExt;
use std::path::PathBuf;

use anyhow::Result;

use super::cache::Cache;
use super::level_zero;

/// The system libraries aren't pinned: any that are as new as the driver will do.
const PACKAGES: [&str; 9] = [
    "libze-intel-gpu1=26.27.39122.14-1",
    "intel-ocloc=26.27.39122.14-1",
    "libigc2=2.40.14-1",
    "libigdfcl2=2.40.14-1",
    "libigdgmm12=22.10.2+ds1-1",
    "libc6",
    "libstdc++6",
    "libgcc-s1",
    "zlib1g",
];
const LAUNCHER: &str = include_str!("intel_gpu_launcher.sh");

pub struct IntelGpu {
    /// For `ZE_ENABLE_ALT_DRIVERS`.
    pub driver: PathBuf,
    /// Runs its arguments as a command, on the driver's C library and with `XE_DEVICE_LIBRARY`
    /// preloaded.
    pub launcher: PathBuf,
}

impl IntelGpu {
    pub fn install(cache: &Cache) -> Result<Self> {
        let root = cache.installed("intel-gpu", &PACKAGES.join(" "), |root| {
            level_zero::unpack_from_testing(&PACKAGES, root, file!())
        })?;
        let libraries = root.join("usr/lib/x86_64-linux-gnu");
        let recipe = format!("{}\n{LAUNCHER}", libraries.display());
        let folder = cache.installed("intel-gpu-launcher", &recipe, |folder| {
            fs::create_dir(folder)?;
            std::os::unix::fs::symlink(&libraries, folder.join("lib"))?;
            fs::write(folder.join("launch"), LAUNCHER)?;
            Ok(fs::set_permissions(folder.join("launch"), fs::Permissions::from_mode(0o755))?)
        })?;
        Ok(Self { driver: libraries.join("libze_intel_gpu.so.1"), launcher: folder.join("launch") })
    }
}
