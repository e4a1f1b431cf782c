//! Intel's real GPU driver, in simulation. `docs/real-driver.md` is the manual.

mod simulation;

pub use simulation::{Product, Simulation};
