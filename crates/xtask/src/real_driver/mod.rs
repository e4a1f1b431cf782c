//! `cargo xtask test --real-driver`: Intel's real GPU driver, in simulation.
//! `docs/internals/intel-driver.md` is the manual.

mod cases;
mod simulation;
mod transcript;

use std::collections::{BTreeMap, BTreeSet};
use std::io::{self, Write};

use anyhow::{Result, ensure};
use cases::Case;
pub use simulation::{Product, Simulation};
use transcript::Transcript;

use crate::stack::{Adapter, Stack};
use crate::{checkout, value_name};

const PROFILE: &str = "dev";

/// A product, and the name and the variables of a way to use it.
struct Machine(Product, &'static str, &'static [(&'static str, &'static str)]);

const MACHINES: [Machine; 10] = [
    Machine(Product::Pvc, "", &[]),
    Machine(Product::Pvc2x2, "", &[]),
    // A card is one device, and the driver spreads its work over the tiles.
    Machine(Product::Pvc2x2, "-composite", &[("ZE_FLAT_DEVICE_HIERARCHY", "COMPOSITE")]),
    // With no other card to be cut off from, its queues have counter-based events.
    Machine(
        Product::Pvc2x2,
        "-one-card",
        &[("ZE_FLAT_DEVICE_HIERARCHY", "COMPOSITE"), ("ZE_AFFINITY_MASK", "0")],
    ),
    Machine(Product::Dg2, "", &[]),
    Machine(Product::TwoDg2, "", &[]),
    Machine(Product::Bmg, "", &[]),
    Machine(Product::TwoBmg, "", &[]),
    Machine(Product::TwoBmg, "-peers", &[("ForceZeDeviceCanAccessPerReturnValue", "1")]),
    // The loader wraps the driver's handles, as it does beside an older driver.
    Machine(
        Product::Bmg,
        "-wrapped",
        &[("ZE_ENABLE_LOADER_INTERCEPT", "1"), ("ZE_ENABLE_LOADER_DDI_PATH", "0")],
    ),
];

#[derive(Default)]
struct Tally {
    passed: usize,
    skipped: usize,
    failed: Vec<String>,
    functions: BTreeSet<String>,
    counts: BTreeMap<String, usize>,
}

/// Runs the cases whose name, as in `bmg/commands::launches`, has all the words.
pub fn main(words: &[String]) -> Result<()> {
    let stack = Stack::install()?.with_headers()?;
    let cases = Case::all(&stack, PROFILE)?;
    let stage = checkout().join("target/stage/real-driver");
    let mut tally = Tally::default();
    for Machine(product, variant, vars) in MACHINES {
        let name = |case: &Case| format!("{}{variant}/{}", value_name(&product), case.name);
        let is_chosen = |case: &&Case| words.iter().all(|word| name(case).contains(word));
        let chosen: Vec<_> = cases.iter().filter(is_chosen).collect();
        if chosen.is_empty() {
            continue;
        }
        let simulate = |adapter| -> Result<Simulation> {
            let stage = stage.join(value_name(&adapter));
            let mut simulation = Simulation::new(&stack, product, adapter, PROFILE, &stage)?;
            for (name, value) in vars {
                simulation.environment = simulation.environment.with(name, value);
            }
            Ok(simulation)
        };
        let (ours, intels) = (simulate(Adapter::Rs)?, simulate(Adapter::V2)?);
        for case in chosen {
            print!("{} ... ", name(case));
            io::stdout().flush()?;
            tally.add(name(case), case.run(&ours, &intels, &stage.join("rs"))?);
        }
    }
    tally.conclude()
}

impl Tally {
    fn add(&mut self, name: String, transcript: Transcript) {
        if !transcript.problems.is_empty() {
            println!("FAILED\n{}\n{}\n", transcript.output, transcript.problems.join("\n"));
            self.failed.push(name);
        } else if let Some(why) = transcript.skipped {
            println!("skipped: {why}");
            self.skipped += 1;
        } else {
            println!("ok");
            self.passed += 1;
        }
        self.functions.extend(transcript.functions);
        for (what, count) in transcript.counts {
            *self.counts.entry(what).or_default() += count;
        }
    }

    fn conclude(self) -> Result<()> {
        let Self { passed, skipped, failed, functions, counts } = self;
        println!("\n{passed} passed, {skipped} skipped, {} failed", failed.len());
        counts.iter().for_each(|(what, count)| println!("{count} {what}"));
        let count = functions.len();
        println!("{count} Level Zero functions: {}", Vec::from_iter(functions).join(" "));
        ensure!(failed.is_empty(), "on Intel's driver, these failed: {}", failed.join(", "));
        ensure!(passed + skipped > 0, "no case has those words in its name");
        Ok(())
    }
}
