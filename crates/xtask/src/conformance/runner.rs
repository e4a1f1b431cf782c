//! Runs a GoogleTest program to its end, whichever of its tests crash or hang.

use std::collections::BTreeMap;
use std::fs::{self, File};
use std::path::PathBuf;
use std::process::ExitStatus;
use std::time::{Duration, Instant};

use anyhow::{Context, Result};

use super::gtest_output::{Progress, listed_tests};
use super::programs::Program;
use super::results::{Outcome, Results, Test};
use super::test_id::{self, Filter};
use crate::stack::Environment;
use crate::supervise;

/// One program on one target and preset.
pub struct Job {
    pub name: String,
    pub program: Program,
    pub environment: Environment,
    /// A program that starts the test program, which is its first argument.
    pub launcher: Option<PathBuf>,
    pub filter: Filter,
    pub results: PathBuf,
    pub timeout: Duration,
}

impl Job {
    /// Replaces the stored results of the tests that the filter admits.
    pub fn run(&self) -> Result<()> {
        let folder = self.results.parent().context("a file has a folder")?;
        fs::create_dir_all(folder).with_context(|| format!("can't create {}", folder.display()))?;
        let log = File::options().create(true).append(true).open(self.log())?;
        // Another run of the same job would overwrite the log and the results.
        log.lock()?;
        log.set_len(0)?;

        let start = Instant::now();
        let mut results = Results::default();
        let mut pending = self.list(&log, &mut results)?;
        if !self.filter.0.is_empty() {
            self.keep_the_rest(&mut results)?;
            pending.retain(|_, id| self.filter.admits(id));
        }
        let selected = pending.len();
        while !pending.is_empty() {
            let before = pending.len();
            for (name, test) in self.run_tests(&pending, &mut results.faults)? {
                if let Some(id) = pending.remove(&name) {
                    results.tests.insert(id, test);
                }
            }
            if pending.len() == before {
                break;
            }
        }
        results.faults.sort();
        results.faults.dedup();
        if selected > 0 {
            let (ran, seconds) = (selected - pending.len(), start.elapsed().as_secs());
            eprintln!("{}: ran {ran} of {selected} tests in {seconds} s", self.name);
        }
        results.write(&self.results)
    }

    fn log(&self) -> PathBuf {
        self.results.with_extension("log")
    }

    /// Enters each test as not run, and gives the id for each of GoogleTest's names.
    fn list(&self, log: &File, results: &mut Results) -> Result<BTreeMap<String, String>> {
        let (exit, progress) = self.execute("--gtest_list_tests")?;
        let mut ids = BTreeMap::new();
        if !exit.is_some_and(|status| status.success()) {
            let cause = format!("while listing the tests, {}", self.describe(exit));
            results.faults.push(progress.explain_fault(&cause));
            return Ok(ids);
        }
        for name in listed_tests(&String::from_utf8_lossy(&fs::read(self.log())?)) {
            let id = test_id::from_gtest_name(&name);
            if results.tests.insert(id.clone(), Test::default()).is_some() {
                results.faults.push(format!("two tests have the id {id}"));
            }
            ids.insert(name, id);
        }
        results.listed = !ids.is_empty();
        if !results.listed {
            results.faults.push("it lists no test".into());
        }
        log.set_len(0)?;
        Ok(ids)
    }

    fn keep_the_rest(&self, results: &mut Results) -> Result<()> {
        let mut stored = Results::read(&self.results)?.unwrap_or_default();
        for (id, test) in results.tests.iter_mut().filter(|(id, _)| !self.filter.admits(id)) {
            *test = stored.tests.remove(id).unwrap_or_default();
        }
        // Only a run of every test can show that a fault is gone.
        results.faults.append(&mut stored.faults);
        Ok(())
    }

    /// Runs one process, and gives the tests that it settled.
    fn run_tests(
        &self,
        pending: &BTreeMap<String, String>,
        faults: &mut Vec<String>,
    ) -> Result<Vec<(String, Test)>> {
        // The names are too long for a command line.
        let flags = tempfile::NamedTempFile::new()?;
        let names: Vec<_> = pending.keys().map(String::as_str).collect();
        fs::write(&flags, format!("--gtest_filter={}\n", names.join(":")))?;
        let flag = format!("--gtest_flagfile={}", flags.path().display());
        let (exit, mut progress) = self.execute(&flag)?;

        let cause = self.describe(exit);
        let outcome = if exit.is_some() { Outcome::Crashed } else { Outcome::Hung };
        let failed = progress.finished.iter().any(|(_, test)| test.outcome == Outcome::Failed);
        let orderly = exit.and_then(|status| status.code()) == Some(i32::from(failed));
        if progress.interrupt(outcome, &cause) {
            if let (None, Some((name, _))) = (exit, progress.finished.last()) {
                eprintln!("{}: {} hung", self.name, test_id::from_gtest_name(name));
            }
        } else if !orderly || progress.failed_outside_tests() {
            faults.push(progress.explain_fault(&format!("outside any test, {cause}")));
        }
        Ok(progress.finished)
    }

    /// Gives no status where the process hung.
    fn execute(&self, argument: &str) -> Result<(Option<ExitStatus>, Progress)> {
        let first = self.launcher.as_ref().unwrap_or(&self.program.path);
        let mut command = supervise::command(first, &self.environment);
        command.args(self.launcher.is_some().then_some(&self.program.path));
        command.args([argument, &format!("--kernel_directory={}", self.program.kernels.display())]);
        let mut progress = Progress::default();
        let exit = supervise::run(command, &self.log(), self.timeout, |line| {
            let steps = progress.steps();
            progress.read_line(line);
            progress.steps() != steps
        })?;
        Ok((exit, progress))
    }

    fn describe(&self, exit: Option<ExitStatus>) -> String {
        supervise::describe(exit, self.timeout)
    }
}

#[cfg(test)]
mod tests {
    use std::path::Path;

    use glob::Pattern;

    use super::Outcome::*;
    use super::*;

    /// Runs `fake_gtest.sh`, whose tests do what their names say.
    fn run_in(folder: &Path, tests: &str, filter: &[&str]) -> Results {
        let path = Path::new(env!("CARGO_MANIFEST_DIR")).join("src/conformance/fake_gtest.sh");
        let job = Job {
            name: "fake".into(),
            program: Program { name: "fake".into(), path, kernels: folder.into() },
            environment: Environment::default().with("TESTS", tests),
            launcher: None,
            filter: Filter(filter.iter().map(|text| Pattern::new(text).unwrap()).collect()),
            results: folder.join("fake.json"),
            timeout: Duration::from_secs(3),
        };
        job.run().unwrap();
        Results::read(&job.results).unwrap().unwrap()
    }

    fn run(tests: &str) -> Results {
        run_in(tempfile::tempdir().unwrap().path(), tests, &[])
    }

    fn outcomes(results: &Results) -> Vec<Outcome> {
        results.tests.values().map(|test| test.outcome).collect()
    }

    #[test]
    fn a_crash_or_a_hang_costs_only_its_own_test() {
        let results = run("a_pass b_crash c_fail d_hang e_skip f_exit_early g_pass");
        assert_eq!(outcomes(&results), [Passed, Crashed, Failed, Hung, Skipped, Crashed, Passed]);
        assert!(results.tests["Fake.b_crash"].message.ends_with("(SIGKILL)), after: last words"));
        assert_eq!(results.tests["Fake.c_fail"].message, "fake.cpp:1: wrong");
        assert_eq!(results.faults, [""; 0]);
    }

    #[test]
    fn trouble_outside_the_tests_is_a_fault() {
        for (tests, fault) in [
            ("a_crash_at_exit", "SIGKILL"),
            ("a_fail b_fail_at_exit", "fake.cpp:2: tear-down"),
            ("a_pass b_crash_in_listing", "while listing"),
            ("", "lists no test"),
        ] {
            let faults = run(tests).faults;
            assert!(matches!(&faults[..], [only] if only.contains(fault)), "{tests}: {faults:?}");
        }
    }

    #[test]
    fn a_test_that_never_starts_counts_as_not_run() {
        assert_eq!(outcomes(&run("a_vanish b_pass")), [NotRun, Passed]);
    }

    #[test]
    fn a_filtered_run_keeps_the_other_results() {
        let folder = tempfile::tempdir().unwrap();
        let run = |filter| outcomes(&run_in(folder.path(), "a_pass b_fail c_skip", &[filter]));
        assert_eq!(run("*.a_*"), [Passed, NotRun, NotRun]);
        assert_eq!(run("*fail"), [Passed, Failed, NotRun]);
    }
}
