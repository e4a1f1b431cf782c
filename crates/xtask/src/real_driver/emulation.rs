//! The environment in which Intel's driver runs over the emulated device of `crates/xe-device`.

use std::ffi::OsStr;
use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Result, ensure};

use crate::cargo;
use crate::setup::cache::Cache;
use crate::setup::intel_gpu::IntelGpu;
use crate::setup::level_zero::loader_is_current;
use crate::stack::{Adapter, Environment, Stack, stage_library};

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
    /// Lunar Lake
    Lnl,
    /// Panther Lake
    Ptl,
    /// Meteor Lake
    Mtl,
    /// Tiger Lake
    Tgllp,
}

#[derive(Clone)]
pub struct Emulation {
    pub environment: Environment,
    /// A program that loads the driver must be started through this, and so must its children.
    pub launcher: PathBuf,
}

impl Emulation {
    /// Makes `adapter` the only Level Zero adapter, over Intel's driver as the only driver.
    /// `profile` and `stage` are those of [`Stack::with_adapter`].
    pub fn new(
        stack: &Stack,
        product: Product,
        adapter: Adapter,
        profile: &str,
        stage: &Path,
    ) -> Result<Self> {
        let environment = stack.with_adapter(adapter, profile, stage)?;
        Self::under(environment, &stack.cache, product, profile, stage)
    }

    /// Adds the driver and the device to an environment that has its own runtime and adapter.
    pub fn under(
        environment: Environment,
        cache: &Cache,
        product: Product,
        profile: &str,
        stage: &Path,
    ) -> Result<Self> {
        ensure!(
            loader_is_current(),
            "Intel's driver needs a current Level Zero loader: put micromamba, mamba or conda on PATH"
        );
        let IntelGpu { driver, launcher } = IntelGpu::install(cache)?;
        let environment = environment
            .with("ZE_ENABLE_ALT_DRIVERS", driver)
            .with("XE_DEVICE_LIBRARY", stage_library(cargo::XE_DEVICE, profile, stage)?)
            .with("XE_DEVICE_FOLDER", stage)
            .with("NEO_CACHE_PERSISTENT", "0");
        Ok(Self { environment, launcher }.on(product))
    }

    /// Turns the driver's cache on. Intel's compiler takes minutes over llama.cpp's kernels.
    pub fn keeping_kernels(self, cache: &Cache) -> Result<Self> {
        let environment = (self.environment.with("NEO_CACHE_PERSISTENT", "1"))
            .with("NEO_CACHE_DIR", cache.folder("kernels/intel-gpu")?);
        Ok(Self { environment, ..self })
    }

    /// The same libraries, on another product.
    pub fn on(&self, product: Product) -> Self {
        let (part, cards, tiles) = product.layout();
        let environment = (self.environment.clone())
            .with("XE_DEVICE_PART", part)
            .with("XE_DEVICE_CARDS", cards)
            .with("XE_DEVICE_TILES", tiles);
        Self { environment, launcher: self.launcher.clone() }
    }

    pub fn command(&self, program: impl AsRef<OsStr>) -> Command {
        let mut command = self.environment.command(&self.launcher);
        command.arg(program);
        command
    }
}

impl Product {
    /// The adapter that Intel's runtime chooses.
    pub fn default_adapter(self) -> Adapter {
        match self {
            Self::Bmg | Self::TwoBmg | Self::Lnl | Self::Ptl => Adapter::V2,
            _ => Adapter::V1,
        }
    }

    /// The part, and the numbers of cards and of tiles on each.
    fn layout(self) -> (&'static str, &'static str, &'static str) {
        match self {
            Self::Pvc => ("pvc", "1", "1"),
            Self::Pvc2x2 => ("pvc", "2", "2"),
            Self::Dg2 => ("dg2", "1", "1"),
            Self::TwoDg2 => ("dg2", "2", "1"),
            Self::Bmg => ("bmg", "1", "1"),
            Self::TwoBmg => ("bmg", "2", "1"),
            Self::Lnl => ("lnl", "1", "1"),
            Self::Ptl => ("ptl", "1", "1"),
            Self::Mtl => ("mtl", "1", "1"),
            Self::Tgllp => ("tgllp", "1", "1"),
        }
    }
}
