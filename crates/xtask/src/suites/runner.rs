//! Runs pytest to the end of an area, whichever of its tests crash or hang.

use std::collections::BTreeSet;
use std::fs::{self, File};
use std::path::{Path, PathBuf};
use std::process::{Child, ExitStatus, Stdio};
use std::time::{Duration, Instant};

use anyhow::{Context, Result};
use wait_timeout::ChildExt;

use super::areas::left_out;
use super::journal::{Outcome, Record, Results, soft_gpu_report};
use crate::process::cannot_start;
use crate::python_folder;
use crate::stack::Environment;

/// A restart takes seconds. After this many crashes and hangs, the other tests count as not run.
const MAX_CASUALTIES: usize = 25;
/// SYCL keeps each kernel that it has built, at some megabytes apiece.
pub const MEMORY_LIMIT_MIB: u32 = 3072;
const POLL_INTERVAL: Duration = Duration::from_millis(500);
const PROGRESS_INTERVAL: Duration = Duration::from_secs(120);
/// pytest's codes for "all passed", "some failed" and "none was selected".
const ORDERLY_EXITS: [i32; 3] = [0, 1, 5];

/// One area on one target.
pub struct Job {
    pub name: String,
    pub python: PathBuf,
    pub environment: Environment,
    /// The folder that `paths` and the tests' ids are relative to.
    pub root: PathBuf,
    pub paths: Vec<String>,
    /// Runs about one test in this many.
    pub every: u32,
    pub journal: PathBuf,
    pub timeout: Duration,
    /// A process that has grown past this hands over to a new one.
    pub memory_limit_mib: u32,
}

impl Job {
    fn log(&self) -> PathBuf {
        self.journal.with_extension("log")
    }

    pub fn forget_results(&self) -> Result<()> {
        for file in [self.journal.clone(), self.log(), soft_gpu_report(&self.journal)] {
            fs::write(&file, "").with_context(|| format!("can't write {}", file.display()))?;
        }
        Ok(())
    }

    pub fn run(&self) -> Result<()> {
        let Results { complete, mut tests_started, .. } = Results::read(&self.journal)?;
        if complete {
            return Ok(());
        }
        let start = Instant::now();
        let mut paths = BTreeSet::from_iter(self.paths.iter().cloned());
        let mut casualties = 0;
        while !paths.is_empty() && casualties < MAX_CASUALTIES {
            let exit = self.run_pytest(&paths)?;
            let results = Results::read(&self.journal)?;
            let (outcome, message) = match exit {
                Some(status) => (Outcome::Crashed, format!("the process ended ({status})")),
                None => (Outcome::Hung, format!("no progress for {:?}", self.timeout)),
            };
            let code = exit.and_then(|status| status.code());
            if let Some(test) = results.running.clone() {
                eprintln!("{}: {test}: {message}", self.name);
                Record::Finished { test, outcome, message }.append_to(&self.journal)?;
                casualties += 1;
            } else if !code.is_some_and(|code| ORDERLY_EXITS.contains(&code)) {
                let message = format!("outside any test, {message}");
                Record::Fault { message }.append_to(&self.journal)?;
            }
            if results.tests_started == tests_started {
                break;
            }
            tests_started = results.tests_started;
            paths = results
                .with_outcome(Outcome::NotRun)
                .filter(|&test| Some(test) != results.running.as_deref())
                .filter_map(|test| test.split("::").next().map(String::from))
                .collect();
        }
        Record::Complete.append_to(&self.journal)?;
        self.show_progress(&format!("done in {} s", start.elapsed().as_secs()))
    }

    /// Gives no status where the process hung.
    fn run_pytest(&self, paths: &BTreeSet<String>) -> Result<Option<ExitStatus>> {
        let append_to = |path: &Path| File::options().create(true).append(true).open(path);
        let log = append_to(&self.log())?;
        let report = soft_gpu_report(&self.journal);
        append_to(&report)?;
        let journal = append_to(&self.journal)?;

        let mut command = self.environment.command(&self.python);
        command
            .args(["-m", "pytest", "-p", "suite_journal", "-p", "no:cacheprovider"])
            .args([
                "--quiet",
                "--tb=short",
                "--disable-warnings",
                "--continue-on-collection-errors",
            ])
            // Uncaptured, a library's last words before a crash reach the log.
            .args(["--capture=sys", "--config-file=/dev/null", "--rootdir=."])
            .arg(format!("--journal={}", self.journal.display()))
            .arg(format!("--every={}", self.every))
            .arg(format!("--pause-above={}", self.memory_limit_mib))
            .args(left_out().map(|pattern| format!("--leave-out={pattern}")))
            .args(paths)
            .current_dir(&self.root)
            .env("PYTHONPATH", python_folder())
            // Some tests' ids follow the order of a set.
            .env("PYTHONHASHSEED", "0")
            .env("SOFT_GPU_REPORT", report)
            .stdin(Stdio::null())
            .stdout(log.try_clone()?)
            .stderr(log);
        let mut child = command.spawn().with_context(|| cannot_start(&command))?;
        let exit = self.wait_while_growing(&mut child, &journal);
        child.kill()?;
        child.wait()?;
        exit
    }

    fn wait_while_growing(&self, child: &mut Child, journal: &File) -> Result<Option<ExitStatus>> {
        let (mut length, mut last_growth, mut last_shown) = (0, Instant::now(), Instant::now());
        while last_growth.elapsed() < self.timeout {
            if let Some(status) = child.wait_timeout(POLL_INTERVAL)? {
                return Ok(Some(status));
            }
            let new_length = journal.metadata()?.len();
            if new_length != length {
                (length, last_growth) = (new_length, Instant::now());
            }
            // This fails, harmlessly, while a line is half written.
            if last_shown.elapsed() > PROGRESS_INTERVAL && self.show_progress("running").is_ok() {
                last_shown = Instant::now();
            }
        }
        Ok(None)
    }

    fn show_progress(&self, state: &str) -> Result<()> {
        let results = Results::read(&self.journal)?;
        let (all, passed) = (results.tests.len(), results.count(Outcome::Passed));
        let settled = all - results.count(Outcome::NotRun);
        eprintln!("{}: {state}; {settled} of {all} tests, {passed} pass", self.name);
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::stack::Stack;

    fn results_of(source: &str) -> Results {
        results_within(MEMORY_LIMIT_MIB, source)
    }

    fn results_within(memory_limit_mib: u32, source: &str) -> Results {
        let stack = Stack::install().unwrap();
        let root = tempfile::tempdir().unwrap();
        fs::write(root.path().join("test_it.py"), source).unwrap();
        let job = Job {
            name: "test".into(),
            python: stack.oneapi.python(),
            environment: stack.environment.with("ONEAPI_DEVICE_SELECTOR", "opencl:cpu"),
            root: root.path().into(),
            paths: vec!["test_it.py".into()],
            every: 1,
            journal: root.path().join("journal.jsonl"),
            timeout: Duration::from_secs(15),
            memory_limit_mib,
        };
        job.run().unwrap();
        Results::read(&job.journal).unwrap()
    }

    #[test]
    fn a_crash_or_a_hang_costs_only_its_own_test() {
        let results = results_of(
            "import os, time, pytest\n\
             def test_a(): pass\n\
             def test_b(): os.abort()\n\
             def test_c(): assert False\n\
             def test_d(): time.sleep(600)\n\
             def test_e(): pytest.skip()\n\
             def test_f(): os._exit(0)\n\
             def test_g(): pass\n",
        );
        let outcomes: Vec<_> = results.tests.values().map(|(outcome, _)| *outcome).collect();
        use Outcome::*;
        assert_eq!(outcomes, [Passed, Crashed, Failed, Hung, Skipped, Crashed, Passed]);
        assert!(results.complete && results.faults.is_empty());
    }

    #[test]
    fn a_process_that_has_grown_too_large_hands_over_to_a_new_one() {
        let source = "seen = []\ndef test_a(): seen.append(1)\ndef test_b(): assert not seen\n";
        let results = results_within(1, source);
        assert_eq!(results.count(Outcome::Passed), 2);
        assert!(results.faults.is_empty());
    }

    #[test]
    fn a_crash_at_exit_is_a_fault() {
        let results = results_of("import atexit, os\ndef test_a(): atexit.register(os.abort)\n");
        assert_eq!(results.count(Outcome::Passed), 1);
        assert!(results.faults.first().unwrap().contains("SIGABRT"));
    }

    #[test]
    fn a_file_that_cannot_be_imported_is_recorded() {
        let results = results_of("import no_such_module\n");
        assert!(results.uncollected.first().unwrap().contains("no_such_module"));
    }
}
