//! What the suites run on.

use std::fmt;
use std::path::Path;

use anyhow::Result;

use crate::stack::{Adapter, Environment, Stack};

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, clap::ValueEnum)]
pub enum Target {
    /// Our adapter on the software GPU
    Rs,
    /// The same, with the software GPU delaying and reordering whatever it may
    RsAdversarial,
    /// Intel's v2 adapter on the software GPU
    V2,
    /// Intel's OpenCL CPU runtime, with no Level Zero
    Cpu,
}

impl Target {
    pub const OURS: [Self; 2] = [Self::Rs, Self::RsAdversarial];

    pub fn adapter(self) -> Option<Adapter> {
        match self {
            Self::Rs | Self::RsAdversarial => Some(Adapter::Rs),
            Self::V2 => Some(Adapter::V2),
            Self::Cpu => None,
        }
    }

    pub fn device(self) -> &'static str {
        if self == Self::Cpu { "opencl:cpu" } else { "level_zero:gpu" }
    }

    /// The tests see this target's device and no other, so a pass can't come from elsewhere.
    pub fn environment(
        self,
        stack: &Stack,
        profile: &str,
        seed: u64,
        stage: &Path,
    ) -> Result<Environment> {
        let environment = match self.adapter() {
            Some(adapter) => stack.over_soft_gpu(adapter, profile, stage)?,
            None => stack
                .environment
                .clone()
                .with("SYCL_CACHE_PERSISTENT", "1")
                .with("SYCL_CACHE_DIR", stack.cache.folder("kernels/opencl-cpu")?),
        };
        let environment = match self {
            Self::RsAdversarial => environment.with("SOFT_GPU_SEED", seed.to_string()),
            _ => environment.without("SOFT_GPU_SEED"),
        };
        Ok(environment.with("ONEAPI_DEVICE_SELECTOR", self.device()))
    }
}

impl fmt::Display for Target {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.pad(&crate::value_name(self))
    }
}
