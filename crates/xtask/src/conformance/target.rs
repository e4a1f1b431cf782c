//! What the conformance suite runs on.

use std::fmt;
use std::path::{Path, PathBuf};

use anyhow::Result;
use tempfile::TempDir;

use crate::stack::{Adapter, Environment, Stack};
use crate::value_name;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, clap::ValueEnum)]
pub enum Target {
    /// Our adapter
    Rs,
    /// The same, with the software GPU delaying and reordering whatever it may
    RsAdversarial,
    /// Intel's first adapter
    V1,
    /// Intel's second adapter
    V2,
}

impl Target {
    pub const OURS: [Self; 2] = [Self::Rs, Self::RsAdversarial];
    pub const INTELS: [Self; 2] = [Self::V1, Self::V2];

    pub fn adapter(self) -> Adapter {
        match self {
            Self::Rs | Self::RsAdversarial => Adapter::Rs,
            Self::V1 => Adapter::V1,
            Self::V2 => Adapter::V2,
        }
    }
}

#[derive(Clone, Copy, Debug, Default, PartialEq, clap::ValueEnum)]
pub enum Preset {
    /// Battlemage
    #[default]
    Bmg,
    /// Two Ponte Vecchio cards of two tiles
    #[value(name = "pvc-2x2")]
    Pvc2x2,
    /// Tiger Lake
    Tgllp,
    /// Meteor Lake
    Mtl,
    /// Lunar Lake
    Lnl,
    /// Panther Lake
    Ptl,
}

impl Preset {
    pub fn named_or_usual(named: &[Self]) -> Vec<Self> {
        if named.is_empty() {
            vec![Self::Bmg, Self::Pvc2x2, Self::Tgllp]
        } else {
            super::chosen(named)
        }
    }

    pub fn select(self, environment: Environment) -> Environment {
        environment
            .with("SOFT_GPU_PRESET", self.to_string())
            .with("ONEAPI_DEVICE_SELECTOR", "level_zero:*")
            // Otherwise the suite skips whatever Intel's adapter of the same version fails.
            .with("UR_CTS_ALSO_RUN_KNOWN_FAILURES", "1")
    }
}

/// One run's own copies of the libraries, which no other run replaces halfway.
pub struct Stages {
    environments: Vec<(Adapter, Environment)>,
    folder: TempDir,
}

impl Stages {
    pub fn build(targets: &[Target], profile: &str, parent: &Path) -> Result<Self> {
        let stack = Stack::install()?;
        let folder = TempDir::with_prefix_in("libraries-", parent)?;
        let mut adapters: Vec<_> = targets.iter().map(|target| target.adapter()).collect();
        adapters.dedup();
        let stage = |adapter| {
            let stage = folder.path().join(value_name(&adapter));
            Ok((adapter, stack.over_soft_gpu(adapter, profile, &stage)?))
        };
        let environments = adapters.into_iter().map(stage).collect::<Result<_>>()?;
        Ok(Self { environments, folder })
    }

    pub fn our_adapter(&self) -> PathBuf {
        self.folder.path().join(value_name(&Adapter::Rs)).join(Adapter::Rs.file_name())
    }

    pub fn environment(&self, target: Target, seed: u64) -> Environment {
        let staged = self.environments.iter().find(|(adapter, _)| *adapter == target.adapter());
        let (_, environment) = staged.expect("each target of the run was staged");
        let environment = environment.clone();
        match target {
            Target::RsAdversarial => environment.with("SOFT_GPU_SEED", seed.to_string()),
            _ => environment,
        }
    }
}

impl fmt::Display for Target {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.pad(&value_name(self))
    }
}

impl fmt::Display for Preset {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.pad(&value_name(self))
    }
}
