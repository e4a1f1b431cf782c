//! `cargo xtask conformance --real-driver`. The emulated device skips kernels, so a test of a
//! kernel's result fails on every adapter. Ours must pass what Intel's default adapter passes.

use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};

use super::contradictions::Contradictions;
use super::programs::Program;
use super::results::{Outcome, Results};
use super::runner::Job;
use super::test_id::Filter;
use super::verdict::NEEDS_NO_UPDATES;
use super::{Args, chosen};
use crate::real_driver::{Emulation, Product};
use crate::stack::{Adapter, Stack};
use crate::{parallel, value_name};

/// On a second card, ours moves the image there with a kernel of the driver, which the emulated device
/// skips. Intel's v2 reads it in place, with a blit.
const NEED_IMAGE_KERNELS: [&str; 2] = [
    "urEnqueueMemImageCopyMultiDeviceTest.CopyReadDifferentQueues/",
    "urEnqueueMemImageReadMultiDeviceTest.WriteReadDifferentQueues/",
];

/// One adapter on one product.
struct Side {
    product: Product,
    adapter: Adapter,
    title: String,
    folder: PathBuf,
}

pub fn main(
    args: &Args,
    contradictions: &Contradictions,
    programs: &[Program],
    filter: &Filter,
    folder: &Path,
) -> Result<()> {
    let (start, mut problems) = (Instant::now(), 0);
    let targets = if args.stored { Vec::new() } else { chosen(&args.targets) };
    for &product in &args.real_driver {
        let [ours, intels] = [Adapter::Rs, product.default_adapter()].map(|adapter| {
            let title = format!("{} {}", value_name(&product), value_name(&adapter));
            let folder = folder.join("real-driver").join(title.replace(' ', "/"));
            Side { product, adapter, title, folder }
        });
        for side in [&ours, &intels] {
            if targets.iter().any(|target| target.adapter() == side.adapter) {
                side.run(args, programs, filter)?;
            }
        }
        let (found, wanted) = (ours.read(programs, filter)?, intels.read(programs, filter)?);
        for (side, results) in [(&ours, &found), (&intels, &wanted)] {
            println!("{}: {}", side.title, summary(results));
        }
        let has_passes = count(&wanted, Outcome::Passed) > 0;
        ensure!(has_passes, "{} passes nothing, so it is no measure", intels.title);
        for ((program, found), wanted) in programs.iter().zip(&found).zip(&wanted) {
            for problem in shortfalls(found, wanted, contradictions) {
                println!("FAILED: {} {}: {problem}", ours.title, program.name);
                problems += 1;
            }
        }
    }
    println!("\nRan for {} s. Results and logs: {}", start.elapsed().as_secs(), folder.display());
    ensure!(problems == 0, "the conformance suite failed");
    println!("Exceptions aside, ours misses no pass of Intel's default adapter.");
    Ok(())
}

impl Side {
    fn run(&self, args: &Args, programs: &[Program], filter: &Filter) -> Result<()> {
        let (stack, stage) = (Stack::install()?, self.folder.join("libraries"));
        let Emulation { environment, launcher } =
            Emulation::new(&stack, self.product, self.adapter, &args.profile, &stage)?;
        let environment = environment
            .with("ONEAPI_DEVICE_SELECTOR", "level_zero:*")
            // A lost device would fail the program's later tests too. The runner starts it anew.
            .with("XE_DEVICE_ABORT", "1")
            .with("UR_CTS_ALSO_RUN_KNOWN_FAILURES", "1");
        let job = |program: &Program| Job {
            name: format!("{} {}", self.title, program.name),
            program: program.clone(),
            environment: environment.clone(),
            launcher: Some(launcher.clone()),
            filter: filter.clone(),
            results: self.stored(program),
            timeout: Duration::from_secs(args.timeout.into()),
        };
        parallel::map(&Vec::from_iter(programs.iter().map(job)), args.jobs, Job::run).map(drop)
    }

    fn stored(&self, program: &Program) -> PathBuf {
        self.folder.join(format!("{}.json", program.name))
    }

    fn read(&self, programs: &[Program], filter: &Filter) -> Result<Vec<Results>> {
        let read = |program: &Program| {
            let absent = || format!("{} has no stored results of {}", self.title, program.name);
            let mut results = Results::read(&self.stored(program))?.with_context(absent)?;
            results.tests.retain(|test, _| filter.admits(test));
            let is_whole = results.tests.values().all(|test| test.outcome != Outcome::NotRun);
            ensure!(is_whole, "{} has not run each test of {}", self.title, program.name);
            Ok(results)
        };
        programs.iter().map(read).collect()
    }
}

fn count(all: &[Results], outcome: Outcome) -> usize {
    let tests = all.iter().flat_map(|results| results.tests.values());
    tests.filter(|test| test.outcome == outcome).count()
}

fn summary(all: &[Results]) -> String {
    use Outcome::*;
    let [passed, failed, crashed, hung, skipped] =
        [Passed, Failed, Crashed, Hung, Skipped].map(|outcome| count(all, outcome));
    format!("{passed} passed, {failed} failed, {crashed} crashed, {hung} hung, {skipped} skipped")
}

/// Our faults outside the tests, the device's errors, and each test that only Intel's adapter passes.
fn shortfalls(ours: &Results, intels: &Results, contradictions: &Contradictions) -> Vec<String> {
    let may_fail = |id: &str| {
        contradictions.excuse(id) || NEED_IMAGE_KERNELS.iter().any(|name| id.starts_with(name))
    };
    let passes = intels.tests.iter().filter(|(_, test)| test.outcome == Outcome::Passed);
    let missed = passes.filter_map(|(id, _)| match ours.tests.get(id) {
        Some(test) if test.outcome == Outcome::Passed => None,
        Some(test) if test.outcome == Outcome::Failed && may_fail(id) => None,
        Some(test) if test.outcome == Outcome::Skipped && id.starts_with(NEEDS_NO_UPDATES) => None,
        Some(test) => Some(format!("{id}: {:?}: {}", test.outcome, test.message)),
        None => Some(format!("{id}: the program has no such test on this adapter")),
    });
    let errors =
        ours.tests.iter().filter_map(|(id, test)| Some(format!("{id}: {}", test.breach.as_ref()?)));
    ours.faults.iter().cloned().chain(errors).chain(missed).collect()
}

#[cfg(test)]
mod tests {
    use super::Outcome::*;
    use super::*;
    use crate::conformance::results::Test;

    fn results(outcomes: &[Outcome]) -> Results {
        let test = |(index, &outcome)| (format!("A.{index}"), Test { outcome, ..Test::default() });
        Results { tests: outcomes.iter().enumerate().map(test).collect(), ..Results::default() }
    }

    #[test]
    fn only_what_intels_adapter_passes_is_asked_of_ours() {
        let excused = Contradictions::parse("A.[23]\n  why\n").unwrap();
        let (ours, intels) = ([Passed, Failed, Hung, Failed], [Passed, Failed, Passed, Passed]);
        assert_eq!(shortfalls(&results(&ours), &results(&intels), &excused), ["A.2: Hung: "]);
    }

    #[test]
    fn an_error_of_the_device_fails_even_a_test_that_passes() {
        let mut ours = results(&[Passed]);
        ours.tests.get_mut("A.0").unwrap().breach = Some("unknown command".into());
        let found = shortfalls(&ours, &results(&[Failed]), &Contradictions(Vec::new()));
        assert_eq!(found, ["A.0: unknown command"]);
    }
}
