//! Runs a program to its last case, whichever of its cases crash or hang.

use std::collections::BTreeMap;
use std::ffi::OsString;
use std::fs::{self, File};
use std::path::PathBuf;
use std::process::{Command, ExitStatus};
use std::time::{Duration, Instant};

use anyhow::{Context, Result};

use super::filter::Filter;
use super::harness::{Harness, Step};
use super::libraries::{Libraries, Record};
use super::preset::Preset;
use super::program::Program;
use crate::conformance::results::{Outcome, Test};
use crate::conformance::target::Target;
use crate::stack::Environment;
use crate::supervise;

/// The one case of a program without a harness. With a harness, whatever happens outside the cases.
pub const MAIN: &str = "main";

/// One program on one target and preset.
pub struct Job<'a> {
    pub program: &'a Program,
    pub preset: Preset,
    pub target: Target,
    pub environment: Environment,
    pub libraries: Libraries,
    pub filter: &'a Filter,
    pub arguments: &'a [OsString],
    pub log: PathBuf,
    pub timeout: Duration,
}

/// What a job came to.
pub struct Run {
    pub program: String,
    pub preset: Preset,
    pub target: Target,
    pub cases: BTreeMap<String, Test>,
    /// With a harness: the first thing that went wrong outside the cases.
    pub fault: Option<Test>,
    /// Without a harness: what the program printed.
    pub output: String,
    pub loaded_adapter: bool,
    /// The UR loaders and adapters that it loaded and wasn't meant to.
    pub strangers: Vec<PathBuf>,
}

/// What one process has printed so far.
#[derive(Default)]
struct Transcript {
    running: Option<(String, Test)>,
    finished: Vec<(String, Test)>,
    breach_outside: Option<String>,
    last_words: String,
}

impl Transcript {
    /// Whether the line starts or ends a case.
    fn read(&mut self, line: &str, step: Option<Step>) -> bool {
        if let Some((_, breach)) = line.split_once("soft-gpu: breach: ") {
            let first =
                self.running.as_mut().map_or(&mut self.breach_outside, |it| &mut it.1.breach);
            first.get_or_insert(breach.into());
        }
        match (step, self.running.take()) {
            (Some(Step::Start(name)), _) => {
                self.running = Some((name, Test::default()));
                self.last_words.clear();
                return true;
            }
            (Some(Step::End(outcome)), Some((name, test))) => {
                // Catch2 calls a case with the tag `[!mayfail]` a success, even if a check failed.
                let has_failed = outcome == Outcome::Passed && !test.message.is_empty();
                let outcome = if has_failed { Outcome::Failed } else { outcome };
                self.finished.push((name, Test { outcome, ..test }));
                return true;
            }
            (Some(Step::Reason(message)), Some((name, test))) if test.message.is_empty() => {
                self.running = Some((name, Test { message, ..test }));
            }
            (_, running) => self.running = running,
        }
        if !line.is_empty() && !line.starts_with("soft-gpu: leak") {
            self.last_words = line.trim().chars().take(300).collect();
        }
        false
    }
}

/// Numbers the repeats of a name, since Catch2 lets cases with different tags share one.
fn labels(names: &[String]) -> Vec<String> {
    let mut counts = BTreeMap::new();
    let label = |name| match *counts.entry(name).and_modify(|count| *count += 1).or_insert(1) {
        1 => String::clone(name),
        count => format!("{name} ({count})"),
    };
    names.iter().map(label).collect()
}

impl Job<'_> {
    pub fn run(&self) -> Result<Run> {
        let folder = self.log.parent().context("a file has a folder")?;
        fs::create_dir_all(folder).with_context(|| format!("can't create {}", folder.display()))?;
        let log = File::options().create(true).append(true).open(&self.log)?;
        // Another run of the same job would write into the log.
        log.lock()?;
        log.set_len(0)?;

        let (start, record) = (Instant::now(), Record::new()?);
        let Self { preset, target, .. } = *self;
        let mut run = Run {
            program: self.program.name.clone(),
            preset,
            target,
            cases: BTreeMap::new(),
            fault: None,
            output: String::new(),
            loaded_adapter: false,
            strangers: Vec::new(),
        };
        let result = match self.program.harness {
            Some(harness) => self.run_cases(harness, &record, &mut run),
            None => self.run_whole(&record, &mut run),
        };
        // A program that can't be started must not cost the results of the other programs.
        if let Err(error) = result {
            run.cases
                .insert(MAIN.into(), Test { message: format!("{error:#}"), ..Test::default() });
        }
        run.strangers = record.libraries()?;
        run.loaded_adapter = run.strangers.contains(&self.libraries.adapter);
        run.strangers.retain(|library| self.libraries.is_stranger(library));
        if Target::OURS.contains(&target) {
            for test in run.cases.values_mut().filter(|test| !test.outcome.is_failure()) {
                test.outcome = if test.breach.is_some() { Outcome::Failed } else { test.outcome };
            }
        }
        let passed = run.cases.values().filter(|test| test.outcome == Outcome::Passed).count();
        let (all, seconds) = (run.cases.len(), start.elapsed().as_secs());
        eprintln!("{preset} {target} {}: {passed} of {all} passed in {seconds} s", run.program);
        Ok(run)
    }

    fn command(&self, record: &Record) -> Command {
        let mut command = supervise::command(&self.program.path, &self.environment);
        record.switch_on(command.args(self.arguments));
        command
    }

    fn run_whole(&self, record: &Record, run: &mut Run) -> Result<()> {
        let mut transcript = Transcript::default();
        let exit = supervise::run(self.command(record), &self.log, self.timeout, |line| {
            // The log of an adapter is not the program's text, and has empty lines between entries.
            let is_log = line.starts_with("soft-gpu: ") || line.starts_with("<LEVEL_ZERO>[");
            // The limit is for a program that prints for ever.
            if !is_log && !line.is_empty() && run.output.len() < 1 << 20 {
                run.output.extend([line, "\n"]);
            }
            transcript.read(line, None)
        })?;
        run.cases.insert(MAIN.into(), self.ending(exit, &transcript));
        Ok(())
    }

    fn run_cases(&self, harness: Harness, record: &Record, run: &mut Run) -> Result<()> {
        let mut names = self.list(harness, run)?;
        names.retain(|case| self.filter.admits(&self.program.name, case));
        let mut pending: Vec<_> = labels(&names).into_iter().zip(names).collect();
        run.cases.extend(pending.iter().map(|(label, _)| (label.clone(), Test::default())));
        while !pending.is_empty() {
            let before = pending.len();
            let selectors: String =
                pending.iter().map(|(_, name)| harness.selector(name)).collect();
            let (names, tests): (Vec<_>, Vec<_>) =
                self.run_some(harness, record, &selectors, run)?.into_iter().unzip();
            for ((label, name), test) in labels(&names).into_iter().zip(names).zip(tests) {
                // Catch2 reads a final `*` as a wildcard, so it may run cases that weren't asked for.
                if pending.iter().any(|case| case.0 == label) {
                    // Selecting a later case of this name would run the fatal one again.
                    let is_fatal = matches!(test.outcome, Outcome::Crashed | Outcome::Hung);
                    pending.retain(|case| if is_fatal { case.1 != name } else { case.0 != label });
                    run.cases.insert(label, test);
                }
            }
            if pending.len() == before {
                break;
            }
        }
        Ok(())
    }

    fn list(&self, harness: Harness, run: &mut Run) -> Result<Vec<String>> {
        let (mut names, mut transcript) = (Vec::new(), Transcript::default());
        let mut command = supervise::command(&self.program.path, &self.environment);
        command.args(self.arguments).args(harness.list_arguments());
        let exit = supervise::run(command, &self.log, self.timeout, |line| {
            names.extend(harness.listed(line));
            transcript.read(line, None)
        })?;
        if names.is_empty() || !exit.is_some_and(|status| status.success()) {
            let message = format!("it lists no cases: {}", self.ending(exit, &transcript).message);
            run.cases.insert(MAIN.into(), Test { message, ..Test::default() });
            names.clear();
        }
        Ok(names)
    }

    /// Runs one process, and gives the cases that got a result.
    fn run_some(
        &self,
        harness: Harness,
        record: &Record,
        selectors: &str,
        run: &mut Run,
    ) -> Result<Vec<(String, Test)>> {
        let file = tempfile::NamedTempFile::new()?;
        fs::write(&file, selectors)?;
        let mut command = self.command(record);
        command.args(harness.run_arguments()).arg(file.path());
        let mut transcript = Transcript::default();
        let exit = supervise::run(command, &self.log, self.timeout, |line| {
            transcript.read(line, harness.step(line))
        })?;

        let mut ending = self.ending(exit, &transcript);
        for (_, test) in
            transcript.finished.iter_mut().filter(|it| it.1.outcome == Outcome::Crashed)
        {
            test.message = supervise::describe(exit, self.timeout);
        }
        if let Some((name, test)) = transcript.running.take() {
            let outcome = if exit.is_some() { Outcome::Crashed } else { Outcome::Hung };
            transcript.finished.push((name, Test { outcome, message: ending.message, ..test }));
            return Ok(transcript.finished);
        }
        let has = |outcome| transcript.finished.iter().any(|(_, test)| test.outcome == outcome);
        let is_explained = match ending.outcome {
            // Catch2 reports a fatal signal, and then dies of it.
            Outcome::Crashed => has(Outcome::Crashed),
            // Catch2's exit status is also not zero if it skipped every case.
            Outcome::Failed => {
                has(Outcome::Failed) || has(Outcome::Skipped) && !has(Outcome::Passed)
            }
            _ => false,
        };
        if is_explained {
            ending.outcome = Outcome::Passed;
        }
        if ending.outcome.is_failure()
            || ending.breach.is_some() && Target::OURS.contains(&self.target)
        {
            run.fault.get_or_insert(ending);
        }
        Ok(transcript.finished)
    }

    /// Judges a process by how it ended.
    fn ending(&self, exit: Option<ExitStatus>, transcript: &Transcript) -> Test {
        let outcome = match exit.map(|status| status.code()) {
            Some(Some(0)) => Outcome::Passed,
            Some(Some(_)) => Outcome::Failed,
            Some(None) => Outcome::Crashed,
            None => Outcome::Hung,
        };
        let cause = supervise::describe(exit, self.timeout);
        let message = format!("{cause}, after: {}", transcript.last_words);
        Test { outcome, message, breach: transcript.breach_outside.clone() }
    }
}
