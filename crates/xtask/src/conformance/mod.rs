//! `cargo xtask conformance`: UR's conformance suite, on our adapter and on Intel's two.

pub mod contradictions;
mod gtest_output;
mod programs;
mod real_driver;
mod report;
pub mod results;
mod runner;
pub mod target;
mod test_id;
pub mod unsupported;
mod verdict;

use std::fs;
use std::num::NonZeroUsize;
use std::path::{self, Path, PathBuf};
use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};
use clap::ValueEnum;
use glob::Pattern;

use self::contradictions::Contradictions;
use self::programs::Program;
use self::results::{Results, Table};
use self::runner::Job;
use self::target::{Preset, Stages, Target};
use self::test_id::Filter;
use crate::real_driver::Product;
use crate::{checkout, parallel};

#[derive(clap::Args)]
pub struct Args {
    /// The suite's ready-built programs, named `*-test`, and its `device_binaries`
    #[arg(value_name = "DIR")]
    suite: PathBuf,
    /// Run only these; the others' stored results are used
    #[arg(long, alias = "adapters", value_enum, value_delimiter = ',', value_name = "TARGET")]
    targets: Vec<Target>,
    /// Run and judge these, in place of bmg, pvc-2x2 and tgllp
    #[arg(long, value_enum, value_delimiter = ',', value_name = "PRESET")]
    presets: Vec<Preset>,
    /// Run over Intel's GPU driver on these emulated products, against Intel's default adapter
    #[arg(long, value_enum, value_delimiter = ',', value_name = "PRODUCT")]
    #[arg(conflicts_with = "presets")]
    real_driver: Vec<Product>,
    /// Run and judge only these, such as `queue`
    #[arg(long, value_delimiter = ',', value_name = "PROGRAM")]
    programs: Vec<String>,
    /// Run and judge only the tests that match one of these, such as `urQueueFlush*`
    #[arg(long, value_delimiter = ',', value_name = "PATTERN")]
    filter: Vec<Pattern>,
    /// Run nothing, and judge the stored results
    #[arg(long, conflicts_with = "targets")]
    stored: bool,
    /// Where results and logs are stored [default: target/conformance]
    #[arg(long, value_name = "FOLDER")]
    results: Option<PathBuf>,
    /// The seed of the adversarial mode
    #[arg(long, default_value_t = 1)]
    seed: u64,
    /// The time after which a test counts as hung
    #[arg(long, default_value_t = 60, value_name = "SECONDS")]
    #[arg(value_parser = clap::value_parser!(u32).range(1..))]
    timeout: u32,
    /// How many processes run at once [default: one per core]
    #[arg(long, short)]
    jobs: Option<NonZeroUsize>,
    /// The cargo profile of our adapter and the software GPU
    #[arg(long, default_value = "release")]
    profile: String,
}

pub fn main(args: &Args) -> Result<()> {
    let contradictions = Contradictions::committed()?;
    let programs = programs::find(&args.suite, &args.programs)?;
    let folder = args.results.clone().unwrap_or(checkout().join("target/conformance"));
    let folder = path::absolute(folder)?;
    let filter = Filter(args.filter.clone());
    if !args.real_driver.is_empty() {
        return real_driver::main(args, &contradictions, &programs, &filter, &folder);
    }
    let fresh = if args.stored { Vec::new() } else { chosen(&args.targets) };
    if !args.stored {
        let start = Instant::now();
        run(args, &programs, &filter, &folder)?;
        println!(
            "\nRan for {} s. Results and logs: {}",
            start.elapsed().as_secs(),
            folder.display()
        );
    }

    let whole_suite = args.programs.is_empty() && args.filter.is_empty();
    let mut problems = Vec::new();
    let mut is_any_judged = false;
    for preset in Preset::named_or_usual(&args.presets) {
        for (part, names) in programs::PARTS {
            let programs = programs.iter().map(|program| program.name.clone());
            let programs = programs.filter(|name| names.contains(&name.as_str())).collect();
            let table = read_table(&folder, preset, programs, &filter)?;
            let has_tests = |target| table.tests(target).next().is_some();
            let is_filtered_out = !args.filter.is_empty()
                && !Target::value_variants().iter().copied().any(has_tests)
                && Target::OURS.iter().all(|&target| verdict::faults(&table, target).count() == 0);
            if table.programs.is_empty() || is_filtered_out {
                continue;
            }
            is_any_judged = true;
            let title = format!("{preset} {part}");
            report::print(&title, &table, &fresh, &contradictions);
            let found = verdict::problems(&table, &contradictions, whole_suite);
            problems.extend(found.into_iter().map(|problem| format!("{title}: {problem}")));
        }
    }
    println!();
    for problem in &problems {
        println!("FAILED: {problem}");
    }
    ensure!(is_any_judged, "no test is selected");
    ensure!(problems.is_empty(), "the conformance suite failed");
    if whole_suite && args.presets.is_empty() {
        println!(
            "Exceptions aside, ours fails no test and misses no pass of Intel's. It passes more."
        );
    } else {
        println!("No problem in this selection. `--stored` with no other option judges the whole.");
    }
    Ok(())
}

fn run(args: &Args, programs: &[Program], filter: &Filter, folder: &Path) -> Result<()> {
    fs::create_dir_all(folder).with_context(|| format!("can't create {}", folder.display()))?;
    let targets = chosen(&args.targets);
    let stages = Stages::build(&targets, &args.profile, folder)?;
    let mut jobs = Vec::new();
    for preset in Preset::named_or_usual(&args.presets) {
        for &target in &targets {
            jobs.extend(programs.iter().map(|program| Job {
                name: format!("{preset} {target} {}", program.name),
                program: program.clone(),
                environment: preset.select(stages.environment(target, args.seed)),
                launcher: None,
                filter: filter.clone(),
                results: stored(folder, preset, target, &program.name),
                timeout: Duration::from_secs(args.timeout.into()),
            }));
        }
    }

    parallel::map(&jobs, args.jobs, Job::run).map(drop)
}

fn read_table(
    folder: &Path,
    preset: Preset,
    programs: Vec<String>,
    filter: &Filter,
) -> Result<Table> {
    let mut table = Table { preset, programs, ..Table::default() };
    for &target in Target::value_variants() {
        for name in &table.programs {
            if let Some(mut results) = Results::read(&stored(folder, preset, target, name))? {
                results.tests.retain(|test, _| filter.admits(test));
                table.results.insert((target, name.clone()), results);
            }
        }
    }
    Ok(table)
}

fn stored(folder: &Path, preset: Preset, target: Target, program: &str) -> PathBuf {
    folder.join(format!("{preset}/{target}/{program}.json"))
}

/// Those that were named, or all.
fn chosen<T: ValueEnum + PartialEq>(named: &[T]) -> Vec<T> {
    let all = T::value_variants().iter();
    all.filter(|item| named.is_empty() || named.contains(item)).cloned().collect()
}
