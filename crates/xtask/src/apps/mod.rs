//! `cargo xtask apps`: real applications, installed and run as a user would.

mod installation;
mod list;
mod outcome;

use anyhow::{Result, ensure};
use clap::ValueEnum;
pub use installation::Installation;
pub use list::App;
use outcome::Outcome;

use crate::real_driver::Product;
use crate::setup::cache::Cache;
use crate::{checkout, package, value_name};

#[derive(clap::Args)]
pub struct Args {
    /// By default, all
    #[arg(value_enum, value_name = "NAME")]
    apps: Vec<App>,
    /// What to run them on; by default, all
    #[arg(long, value_enum, value_delimiter = ',', conflicts_with = "real_driver")]
    targets: Vec<Target>,
    /// The software GPU's preset, in place of the one that `ur-l0-rs run` chooses
    #[arg(long, conflicts_with = "real_driver")]
    preset: Option<String>,
    /// Run only these checks of the application
    #[arg(long, value_delimiter = ',')]
    checks: Vec<String>,
    /// Compare how far llama.cpp and JAX get over Intel's GPU driver, on emulations of these
    /// products that skip kernels
    #[arg(long, value_enum, value_delimiter = ',', value_name = "PRODUCT")]
    real_driver: Vec<Product>,
    /// The cargo profile of the wheel
    #[arg(long, default_value = "release")]
    profile: String,
}

#[derive(Clone, Copy, PartialEq, ValueEnum)]
enum Target {
    /// Our adapter
    Rs,
    /// The same, with the software GPU delaying and reordering whatever it may
    RsAdversarial,
    /// The adapter that the application's runtime chooses by itself
    Intel,
}

pub fn main(args: &Args) -> Result<()> {
    let on_soft_gpu = args.real_driver.is_empty();
    let usual = if on_soft_gpu { App::value_variants() } else { &App::ON_REAL_DRIVER };
    let cache = Cache::open()?;
    let wheel = package::wheel(&args.profile, &checkout().join("target/apps"))?;
    let (mut passed, mut failed) = (0, Vec::new());
    let mut conclude = |name: String, problems: Vec<String>| match problems.is_empty() {
        true => passed += 1,
        false => failed.push(format!("{name}: {}", problems.join("; "))),
    };
    for &app in named_or(&args.apps, usual) {
        let installation = Installation::new(app, &cache, &wheel)?;
        if on_soft_gpu {
            check_results(args, &installation, &mut conclude)?;
        }
        for &product in &args.real_driver {
            let problems = compare_on_real_driver(args, &cache, &installation, product)?;
            conclude(format!("{} on {}", value_name(&app), value_name(&product)), problems);
        }
    }
    println!("\napps: {passed} passed, {} failed", failed.len());
    ensure!(failed.is_empty(), "these failed:\n  {}", failed.join("\n  "));
    Ok(())
}

fn named_or<'a, T>(named: &'a [T], usual: &'a [T]) -> &'a [T] {
    if named.is_empty() { usual } else { named }
}

fn check_results(
    args: &Args,
    installation: &Installation,
    mut conclude: impl FnMut(String, Vec<String>),
) -> Result<()> {
    // The first target compiles every kernel, as a user's first run does.
    let kernels = tempfile::tempdir()?;
    let mut first_exact = None;
    for &target in named_or(&args.targets, Target::value_variants()) {
        let name = format!("{} on {}", value_name(&installation.app), value_name(&target));
        println!("\n== {name}");
        let mut command = installation.ur_l0_rs_run()?;
        command.arg("--soft-gpu").args(target.arguments()).args(installation.checks());
        command.args(&args.checks).envs(installation.app.variables().iter().copied());
        command.env("SOFT_GPU_CACHE", kernels.path());
        command.envs(args.preset.iter().map(|preset| ("SOFT_GPU_PRESET", preset)));
        command.envs((target == Target::RsAdversarial).then_some(("SOFT_GPU_SEED", "1")));
        let log = installation.folder.join(format!("{}.log", value_name(&target)));
        let outcome = Outcome::of(command, &log)?.without_breach(installation.app.own_breach());
        let mut problems = outcome.problems(target != Target::Intel);
        if problems.is_empty() {
            let (first, exact) = first_exact.get_or_insert((name.clone(), outcome.exact.clone()));
            if outcome.exact != *exact {
                problems.push(format!("it gave {:?}, and {first} gave {exact:?}", outcome.exact));
            }
        }
        conclude(name, problems);
    }
    Ok(())
}

/// Kernels are skipped there, so a check counts if it runs to its end, with whatever result.
fn compare_on_real_driver(
    args: &Args,
    cache: &Cache,
    installation: &Installation,
    product: Product,
) -> Result<Vec<String>> {
    let run = |target: Target| {
        let name = format!("{}-{}", value_name(&target), value_name(&product));
        println!("\n== {} on {name}, where no result can be right", value_name(&installation.app));
        let mut command =
            installation.on_real_driver(cache, product, &args.profile, target.arguments())?;
        command.args(installation.checks()).args(&args.checks);
        Outcome::of(command, &installation.folder.join(format!("{name}.log")))
    };
    let (ours, intels) = (run(Target::Rs)?, run(Target::Intel)?);
    let missed = intels.finished().filter(|name| !ours.finished().any(|it| it == *name));
    let mut problems: Vec<_> = missed.map(|name| format!("only Intel's finishes {name}")).collect();
    problems.extend(intels.finished().next().is_none().then(|| "Intel's finishes no check".into()));
    problems
        .extend(ours.failed.iter().map(|name| format!("{name} failed")).chain(ours.crash.clone()));
    problems.extend(ours.other_adapter(true).into_iter().chain(intels.other_adapter(false)));
    Ok(problems)
}

impl Target {
    /// What stands between `ur-l0-rs run` and the program.
    fn arguments(self) -> &'static [&'static str] {
        match self {
            Self::Rs | Self::RsAdversarial => &["--"],
            Self::Intel => &["--adapter", "intel", "--"],
        }
    }
}
