//! `cargo xtask test --real-driver`: Intel's real GPU driver, over an emulated device.
//! `docs/internals/intel-driver.md` is the manual.

mod cases;
mod emulation;
mod transcript;

use std::collections::{BTreeMap, BTreeSet};
use std::io::{self, Write};

use anyhow::{Result, ensure};
use cases::Case;
pub use emulation::{Emulation, Product};
use transcript::Transcript;

use crate::stack::{Adapter, Stack};
use crate::{cargo, checkout, value_name};

const PROFILE: &str = "dev";

/// A product, and the name and the variables of a way to use it.
struct Machine(Product, &'static str, &'static [(&'static str, &'static str)]);

const PEER_ACCESS: (&str, &str) = ("XE_DEVICE_PEER_ACCESS", "1");

const MACHINES: [Machine; 15] = [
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
    Machine(Product::TwoDg2, "-peers", &[PEER_ACCESS]),
    Machine(Product::Bmg, "", &[]),
    Machine(Product::TwoBmg, "", &[]),
    Machine(Product::TwoBmg, "-peers", &[PEER_ACCESS]),
    // The loader wraps the driver's handles, as it does beside an older driver.
    Machine(
        Product::Bmg,
        "-wrapped",
        &[("ZE_ENABLE_LOADER_INTERCEPT", "1"), ("ZE_ENABLE_LOADER_DDI_PATH", "0")],
    ),
    Machine(Product::Lnl, "", &[]),
    Machine(Product::Ptl, "", &[]),
    Machine(Product::Mtl, "", &[]),
    Machine(Product::Tgllp, "", &[]),
];

#[derive(Default)]
struct Tally {
    passed: usize,
    skipped: usize,
    failed: Vec<String>,
    functions: BTreeSet<String>,
    counts: BTreeMap<String, usize>,
}

/// Runs the cases whose name, as in `bmg/commands::launches`, has all the words. A word may list
/// alternatives, with commas between them.
pub fn main(adapter: Adapter, words: &[String]) -> Result<()> {
    let stack = Stack::install()?.with_headers()?;
    let cases = Case::all(PROFILE)?;
    // A case compares the software GPU's presets with the driver.
    let soft_gpu = cargo::build_library(cargo::SOFT_GPU, PROFILE)?;
    let emulate = |adapter| {
        let stage = checkout().join("target/stage/real-driver").join(value_name(&adapter));
        Emulation::new(&stack, Product::Bmg, adapter, PROFILE, &stage).map(|it| (it, stage))
    };
    let ((tested, stage), (intels, _)) = (emulate(adapter)?, emulate(Adapter::V2)?);
    let library = match adapter {
        Adapter::Rs => stage.join(adapter.file_name()),
        _ => stack.oneapi.prefix.join(format!("lib/{}.0", adapter.file_name())),
    };
    let mut tally = Tally::default();
    for Machine(product, variant, vars) in MACHINES {
        let name = |case: &Case| format!("{}{variant}/{}", value_name(&product), case.name);
        let is_chosen = |case: &&Case| {
            words.iter().all(|word| word.split(',').any(|part| name(case).contains(part)))
        };
        let [tested, intels] = [&tested, &intels].map(|emulation| {
            let mut emulation = emulation.on(product);
            emulation.environment = emulation.environment.with("REAL_DRIVER_SOFT_GPU", &soft_gpu);
            for (name, value) in vars {
                emulation.environment = emulation.environment.with(name, value);
            }
            emulation
        });
        for case in cases.iter().filter(is_chosen) {
            print!("{} ... ", name(case));
            io::stdout().flush()?;
            tally.add(name(case), case.run(&stack, &tested, &intels, &library)?);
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
