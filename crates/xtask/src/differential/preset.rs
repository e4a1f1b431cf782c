//! The machines that the software GPU poses as.

use std::fmt;

use crate::conformance::target::Target;
use crate::stack::Environment;
use crate::value_name;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, clap::ValueEnum)]
pub enum Preset {
    /// Battlemage
    Bmg,
    /// Two Battlemage cards without peer access
    BmgNoPeers,
    /// Alchemist
    Dg2,
    /// Ponte Vecchio
    Pvc,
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
    /// Ours in both modes, and then the adapter that Intel defaults to on this GPU.
    pub fn targets(self) -> [Target; 3] {
        let intels = match self {
            Self::Bmg | Self::BmgNoPeers | Self::Lnl | Self::Ptl => Target::V2,
            Self::Dg2 | Self::Pvc | Self::Pvc2x2 | Self::Tgllp | Self::Mtl => Target::V1,
        };
        [Target::Rs, Target::RsAdversarial, intels]
    }

    pub fn select(self, environment: Environment) -> Environment {
        match self {
            Self::BmgNoPeers => Self::Bmg
                .select(environment)
                .with("SOFT_GPU_CARDS", "2")
                .with("SOFT_GPU_PEERS", "none"),
            _ => environment.with("SOFT_GPU_PRESET", self.to_string()),
        }
    }
}

impl fmt::Display for Preset {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.pad(&value_name(self))
    }
}
