//! The environment in which Intel's driver plays a product: it checks calls and compiles kernels,
//! and executes nothing.

use std::ffi::OsStr;
use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Result, ensure};

use crate::setup::intel_gpu::IntelGpu;
use crate::setup::level_zero::loader_is_current;
use crate::stack::{Adapter, Environment, Stack};

#[derive(Clone, Copy, Debug, PartialEq, clap::ValueEnum)]
pub enum Product {
    /// Ponte Vecchio
    Pvc,
    /// Two Ponte Vecchio cards of two tiles
    #[value(name = "pvc-2x2")]
    Pvc2x2,
    /// DG2
    Dg2,
    /// Two DG2 cards
    #[value(name = "dg2-2")]
    TwoDg2,
    /// Battlemage
    Bmg,
    /// Two Battlemage cards
    #[value(name = "bmg-2")]
    TwoBmg,
}

#[derive(Clone)]
pub struct Simulation {
    pub environment: Environment,
    /// A program that loads the driver must be started through this, and so must its children.
    pub launcher: PathBuf,
}

impl Simulation {
    /// Makes `adapter` the only Level Zero adapter, over Intel's driver as the only driver.
    /// `profile` and `stage` are those of [`Stack::with_adapter`].
    pub fn new(
        stack: &Stack,
        product: Product,
        adapter: Adapter,
        profile: &str,
        stage: &Path,
    ) -> Result<Self> {
        ensure!(
            loader_is_current(),
            "Intel's driver needs a current Level Zero loader: put micromamba, mamba or conda on PATH"
        );
        let IntelGpu { driver, launcher } = IntelGpu::install(&stack.cache)?;
        let environment = stack
            .with_adapter(adapter, profile, stage)?
            .with("ZE_ENABLE_ALT_DRIVERS", driver)
            .with("NEOReadDebugKeys", "1")
            // This receiver drops all work. Some others open a socket.
            .with("SetCommandStreamReceiver", "5")
            .with("UseAubStream", "0")
            .with("NEO_CACHE_PERSISTENT", "0");
        Ok(Self { environment: product.select(environment), launcher })
    }

    pub fn command(&self, program: impl AsRef<OsStr>) -> Command {
        let mut command = self.environment.command(&self.launcher);
        command.arg(program);
        command
    }
}

impl Product {
    fn select(self, environment: Environment) -> Environment {
        let (family, layout) = match self {
            Self::Pvc | Self::Pvc2x2 => ("pvc", "8x8x8"),
            Self::Dg2 | Self::TwoDg2 => ("dg2", "8x4x16"),
            Self::Bmg | Self::TwoBmg => ("bmg", "5x4x8"),
        };
        let mut environment =
            environment.with("ProductFamilyOverride", family).with("HardwareInfoOverride", layout);
        if family != "pvc" {
            // The simulation of these needs it.
            environment = environment.with("UseBindlessMode", "0");
        }
        if matches!(self, Self::Pvc2x2 | Self::TwoDg2 | Self::TwoBmg) {
            environment = environment.with("CreateMultipleRootDevices", "2");
        }
        if self == Self::Pvc2x2 {
            environment = environment.with("CreateMultipleSubDevices", "2");
        }
        environment
    }
}
