//! `cargo xtask conformance --real-driver`. The emulated device skips kernels, so a test of a
//! kernel's result fails on every adapter. Ours must pass what Intel's default adapter passes.

use std::path::Path;
use std::time::Duration;

use anyhow::{Result, ensure};

use super::Args;
use super::programs::Program;
use super::results::{Outcome, Results};
use super::runner::Job;
use super::test_id::Filter;
use crate::real_driver::Emulation;
use crate::stack::{Adapter, Stack};
use crate::{parallel, value_name};

pub fn main(args: &Args, programs: &[Program], filter: &Filter, folder: &Path) -> Result<()> {
    let (stack, mut problems) = (Stack::install()?, 0);
    for &product in &args.real_driver {
        let jobs = |adapter| -> Result<Vec<Job>> {
            let title = format!("{} {}", value_name(&product), value_name(&adapter));
            let folder = folder.join("real-driver").join(title.replace(' ', "/"));
            let Emulation { environment, launcher } =
                Emulation::new(&stack, product, adapter, &args.profile, &folder.join("libraries"))?;
            let environment = environment
                .with("ONEAPI_DEVICE_SELECTOR", "level_zero:*")
                .with("UR_CTS_ALSO_RUN_KNOWN_FAILURES", "1");
            let job = |program: &Program| Job {
                name: format!("{title} {}", program.name),
                program: program.clone(),
                environment: environment.clone(),
                launcher: Some(launcher.clone()),
                filter: filter.clone(),
                results: folder.join(format!("{}.json", program.name)),
                timeout: Duration::from_secs(args.timeout.into()),
            };
            Ok(programs.iter().map(job).collect())
        };
        let run = |job: &Job| {
            job.run()?;
            let mut results = Results::read(&job.results)?.unwrap_or_default();
            results.tests.retain(|test, _| filter.admits(test));
            Ok(results)
        };
        let ours = parallel::map(&jobs(Adapter::Rs)?, args.jobs, run)?;
        let intels = parallel::map(&jobs(product.default_adapter())?, args.jobs, run)?;
        let passes = |all: &[Results]| {
            let tests = all.iter().flat_map(|results| results.tests.values());
            tests.filter(|test| test.outcome == Outcome::Passed).count()
        };
        let (name, intel) = (value_name(&product), value_name(&product.default_adapter()));
        println!(
            "{name}: {} tests pass on ours, and {} on {intel}",
            passes(&ours),
            passes(&intels)
        );
        ensure!(passes(&intels) > 0, "{intel} passes nothing on {name}, so it is no measure");
        for problem in ours.iter().zip(&intels).flat_map(|(ours, intels)| shortfalls(ours, intels))
        {
            println!("FAILED: {name}: {problem}");
            problems += 1;
        }
    }
    ensure!(problems == 0, "the conformance suite failed. Results and logs: {}", folder.display());
    Ok(())
}

/// Our faults outside the tests, and each test that only Intel's adapter passes.
fn shortfalls(ours: &Results, intels: &Results) -> Vec<String> {
    let passes = intels.tests.iter().filter(|(_, test)| test.outcome == Outcome::Passed);
    let missed = passes.filter_map(|(id, _)| match ours.tests.get(id) {
        Some(test) if test.outcome == Outcome::Passed => None,
        Some(test) => Some(format!("{id}: {:?}: {}", test.outcome, test.message)),
        None => Some(format!("{id}: the program has no such test on this adapter")),
    });
    ours.faults.iter().cloned().chain(missed).collect()
}

#[cfg(test)]
mod tests {
    use super::Outcome::*;
    use super::*;
    use crate::conformance::results::Test;

    #[test]
    fn only_what_intels_adapter_passes_is_asked_of_ours() {
        let results = |outcomes: [Outcome; 3]| {
            let test =
                |(index, outcome)| (format!("A.{index}"), Test { outcome, ..Test::default() });
            Results {
                tests: outcomes.into_iter().enumerate().map(test).collect(),
                ..Results::default()
            }
        };
        let found =
            shortfalls(&results([Passed, Failed, Hung]), &results([Passed, Failed, Passed]));
        assert_eq!(found, ["A.2: Hung: "]);
    }
}
