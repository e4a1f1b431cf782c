//! `cargo xtask suites`: dpctl's and dpnp's own tests, on our adapter and on two references.

mod areas;
mod journal;
mod report;
mod runner;
mod target;
mod verdict;

use std::collections::BTreeMap;
use std::num::NonZeroUsize;
use std::path::{self, PathBuf};
use std::sync::Mutex;
use std::time::{Duration, Instant};
use std::{fs, thread};

use anyhow::{Context, Result, ensure};
use clap::{Parser, ValueEnum};

use self::areas::Area;
use self::journal::Results;
use self::runner::Job;
use self::target::Target;
use crate::checkout;
use crate::stack::Stack;

#[derive(Parser)]
pub struct Args {
    /// Run a fixed sample of each area, as CI does
    #[arg(long)]
    quick: bool,
    /// Run only these; the others' stored results are used
    #[arg(long, value_enum, value_delimiter = ',', value_name = "TARGET")]
    targets: Vec<Target>,
    /// Run and judge only these
    #[arg(long, value_enum, value_delimiter = ',', value_name = "AREA")]
    areas: Vec<Area>,
    /// Keep the stored results, and run only the tests that they lack
    #[arg(long)]
    resume: bool,
    /// Where results are stored [default: target/suites/full or target/suites/quick]
    #[arg(long, value_name = "FOLDER")]
    results: Option<PathBuf>,
    /// The seed of the adversarial mode
    #[arg(long, default_value_t = 1)]
    seed: u64,
    /// The time after which a test counts as hung. One convolution keeps a core busy for four minutes
    #[arg(long, default_value_t = 600, value_name = "SECONDS")]
    timeout: u64,
    /// How many processes run at once [default: one per core]
    #[arg(long, short)]
    jobs: Option<NonZeroUsize>,
    /// The cargo profile of our adapter and the software GPU
    #[arg(long, default_value = "release")]
    profile: String,
}

impl Args {
    pub fn quick() -> Self {
        Self::parse_from(["suites", "--quick"])
    }
}

/// The results of each target in each area.
type Table = BTreeMap<(Target, Area), Results>;

pub fn main(args: &Args) -> Result<()> {
    let default_folder = if args.quick { "target/suites/quick" } else { "target/suites/full" };
    let folder = path::absolute(args.results.clone().unwrap_or(checkout().join(default_folder)))?;
    let journal = |target: Target, area: Area| folder.join(format!("{target}/{area}.jsonl"));
    let areas = chosen(&args.areas);

    let stack = Stack::install()?;
    let mut jobs = Vec::new();
    for target in chosen(&args.targets) {
        let own_folder = folder.join(target.to_string());
        fs::create_dir_all(&own_folder)
            .with_context(|| format!("can't create {}", own_folder.display()))?;
        let stage = own_folder.join("libraries");
        let environment = target.environment(&stack, &args.profile, args.seed, &stage)?;
        for &area in &areas {
            jobs.push(Job {
                name: format!("{target} {area}"),
                python: stack.oneapi.python(),
                environment: environment.clone(),
                root: stack.oneapi.site_packages.clone(),
                paths: area.paths(),
                every: if args.quick { area.quick_sample() } else { 1 },
                journal: journal(target, area),
                timeout: Duration::from_secs(args.timeout),
                memory_limit_mib: runner::MEMORY_LIMIT_MIB,
            });
        }
    }
    if !args.resume {
        jobs.iter().try_for_each(Job::forget_results)?;
    }
    let start = Instant::now();
    run_all(&jobs, args.jobs.map_or_else(thread::available_parallelism, Ok)?)?;
    println!("\nRan for {} s. Results and logs: {}", start.elapsed().as_secs(), folder.display());

    let mut table = Table::new();
    for &target in Target::value_variants() {
        for &area in &areas {
            table.insert((target, area), Results::read(&journal(target, area))?);
        }
    }
    report::print(&table, &chosen(&args.targets));
    let problems = verdict::problems(&table);
    for problem in &problems {
        println!("\nFAILED: {problem}");
    }
    ensure!(problems.is_empty(), "the suites failed");
    println!("\nEvery test that passes on Intel's v2 adapter passes on ours, in both modes.");
    Ok(())
}

/// Those that were named, or all.
fn chosen<T: ValueEnum + PartialEq>(named: &[T]) -> Vec<T> {
    let all = T::value_variants().iter();
    all.filter(|item| named.is_empty() || named.contains(item)).cloned().collect()
}

fn run_all(jobs: &[Job], workers: NonZeroUsize) -> Result<()> {
    let queue = Mutex::new(jobs.iter());
    let next = || queue.lock().expect("taking a job doesn't panic").next();
    let work = || std::iter::from_fn(next).try_for_each(Job::run);
    thread::scope(|scope| {
        let workers: Vec<_> = (0..workers.get()).map(|_| scope.spawn(work)).collect();
        workers.into_iter().try_for_each(|worker| worker.join().expect("a worker panicked"))
    })
}
