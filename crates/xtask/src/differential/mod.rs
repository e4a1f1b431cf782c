//! `cargo xtask differential`: SYCL programs, on our adapter and on the one that Intel defaults to.

mod filter;
mod harness;
mod libraries;
mod preset;
mod program;
mod report;
mod runner;
#[cfg(test)]
mod tests;
mod verdict;

use std::ffi::OsString;
use std::fs;
use std::num::NonZeroUsize;
use std::path::{self, Path, PathBuf};
use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};

pub use self::filter::Filter;
use self::libraries::Libraries;
pub use self::preset::Preset;
pub use self::program::Program;
use self::runner::Job;
pub use self::verdict::{Comparison, Row};
use crate::conformance::target::{Stages, Target};
use crate::setup::{level_zero, sycl_compiler};
use crate::stack::Stack;
use crate::{checkout, parallel};

#[derive(clap::Args)]
pub struct Args {
    /// The ready-built programs
    #[arg(value_name = "DIR")]
    folder: PathBuf,
    /// What the software GPU poses as
    #[arg(long, value_enum, value_delimiter = ',', value_name = "PRESET", default_value = "bmg")]
    presets: Vec<Preset>,
    /// The oneAPI release whose SYCL runtime and adapters the programs run on
    #[arg(long, default_value = sycl_compiler::RELEASE, value_name = "VERSION")]
    release: String,
    #[command(flatten)]
    filter: Filter,
    #[command(flatten)]
    options: Options,
}

#[derive(clap::Args)]
pub struct Options {
    /// The devices that the programs see, as in ONEAPI_DEVICE_SELECTOR
    #[arg(long, default_value = "level_zero:gpu", value_name = "SELECTOR")]
    pub devices: String,
    /// Where logs are stored [default: under target]
    #[arg(long, value_name = "FOLDER")]
    pub logs: Option<PathBuf>,
    /// The seed of the adversarial mode
    #[arg(long, default_value_t = 1)]
    pub seed: u64,
    /// The time after which a case counts as hung
    #[arg(long, default_value_t = 120, value_name = "SECONDS")]
    #[arg(value_parser = clap::value_parser!(u32).range(1..))]
    pub timeout: u32,
    /// How many processes run at once [default: one per core]
    #[arg(long, short)]
    pub jobs: Option<NonZeroUsize>,
    /// The cargo profile of our adapter and the software GPU
    #[arg(long, default_value = "release")]
    pub profile: String,
    /// Arguments for each program
    #[arg(last = true)]
    pub arguments: Vec<OsString>,
}

pub fn main(args: &Args) -> Result<()> {
    let paths = program::find(&args.folder)?;
    let programs = paths.iter().map(|path| Program::new(path, &args.presets, &args.release));
    let comparisons = compare(
        &programs.collect::<Result<Vec<_>>>()?,
        &args.filter,
        &args.options,
        "target/differential",
    )?;
    conclude(&comparisons, comparisons.iter().flat_map(Comparison::problems).collect())
}

/// Runs each program on each of its presets, and prints the counts and the differences.
pub fn compare(
    programs: &[Program],
    filter: &Filter,
    options: &Options,
    default_logs: &str,
) -> Result<Vec<Comparison>> {
    ensure!(
        level_zero::loader_is_current(),
        "Intel's adapters need a current Level Zero loader: put micromamba, mamba or conda on PATH"
    );
    let logs = path::absolute(options.logs.clone().unwrap_or(checkout().join(default_logs)))?;
    fs::create_dir_all(&logs).with_context(|| format!("can't create {}", logs.display()))?;
    let stack = Stack::install()?;
    let stages = Stages::build(&[Target::Rs, Target::V1, Target::V2], &options.profile, &logs)?;

    let mut jobs = Vec::new();
    for program in programs.iter().filter(|it| filter.admits_program(&it.name)) {
        let runtime = libraries::runtime(&stack, &program.release)?;
        let folders =
            [level_zero::loader(&stack.cache)?, runtime.clone(), stack.oneapi.prefix.join("lib")];
        for &preset in &program.presets {
            for target in preset.targets() {
                let environment = preset
                    .select(stages.environment(target, options.seed))
                    .with("ONEAPI_DEVICE_SELECTOR", &options.devices)
                    .with_first("LD_LIBRARY_PATH", &folders)?;
                let libraries = Libraries::new(target, &stages.our_adapter(), &runtime)?;
                let log = log(&logs, preset, target, program);
                let timeout = Duration::from_secs(options.timeout.into());
                let arguments = &options.arguments;
                jobs.push(Job {
                    program,
                    preset,
                    target,
                    environment,
                    libraries,
                    filter,
                    arguments,
                    log,
                    timeout,
                });
            }
        }
    }
    let start = Instant::now();
    let comparisons = verdict::comparisons(parallel::map(&jobs, options.jobs, Job::run)?);
    println!("\nRan for {} s. Logs: {}", start.elapsed().as_secs(), logs.display());
    comparisons.iter().for_each(|comparison| print!("\n{}", report::describe(comparison)));
    Ok(comparisons)
}

fn log(logs: &Path, preset: Preset, target: Target, program: &Program) -> PathBuf {
    logs.join(format!("{preset}/{target}/{}.log", program.name))
}

/// Fails on any of `problems`, and if nothing ran.
pub fn conclude(comparisons: &[Comparison], problems: Vec<String>) -> Result<()> {
    println!();
    for problem in &problems {
        println!("FAILED: {problem}");
    }
    ensure!(problems.is_empty(), "problems with the SYCL programs: {}", problems.len());
    ensure!(!comparisons.is_empty(), "no program is selected");
    println!("All that passes on Intel's adapter passes on ours.");
    Ok(())
}
