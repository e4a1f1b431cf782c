//! The file in which `python/suite_journal.py` records a run, one JSON object a line.

use std::collections::{BTreeMap, BTreeSet};
use std::fs::{self, File};
use std::io::{ErrorKind, Write};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use serde::{Deserialize, Serialize};

#[derive(Clone, Copy, Debug, PartialEq, Deserialize, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Outcome {
    Passed,
    Failed,
    Skipped,
    LeftOut,
    Crashed,
    Hung,
    NotRun,
}

#[derive(Deserialize, Serialize)]
#[serde(tag = "event", rename_all = "snake_case")]
pub enum Record {
    Served {
        device: String,
        adapters: Vec<String>,
    },
    Uncollected {
        file: String,
        message: String,
    },
    Collected {
        tests: Vec<String>,
    },
    Started {
        test: String,
    },
    /// The software GPU reported something while this test ran.
    Flagged {
        test: String,
    },
    Finished {
        test: String,
        outcome: Outcome,
        message: String,
    },
    /// The process crashed or hung outside any test.
    Fault {
        message: String,
    },
    Complete,
}

impl Record {
    pub fn append_to(&self, journal: &Path) -> Result<()> {
        let line = serde_json::to_string(self)? + "\n";
        Ok(File::options().create(true).append(true).open(journal)?.write_all(line.as_bytes())?)
    }
}

/// Where the software GPU reports during the run of this journal.
pub fn soft_gpu_report(journal: &Path) -> PathBuf {
    journal.with_extension("soft-gpu.txt")
}

/// What a journal amounts to.
#[derive(Default)]
pub struct Results {
    /// Each test's outcome, and the message of a failure.
    pub tests: BTreeMap<String, (Outcome, String)>,
    pub tests_started: usize,
    /// The test that has started and not finished.
    pub running: Option<String>,
    /// The device and the loaded adapters of each process.
    pub served_by: BTreeSet<(String, Vec<String>)>,
    pub uncollected: BTreeSet<String>,
    pub faults: BTreeSet<String>,
    pub breaches: Vec<String>,
    pub flagged: Vec<String>,
    pub complete: bool,
}

impl Results {
    /// A missing journal is an empty one.
    pub fn read(journal: &Path) -> Result<Self> {
        let mut results = Self::default();
        for line in read_or_empty(journal)?.lines() {
            let damaged = || format!("{} is damaged: run its target again", journal.display());
            results.add(serde_json::from_str(line).with_context(damaged)?);
        }
        let report = read_or_empty(&soft_gpu_report(journal))?;
        let breaches = report.lines().filter(|line| line.starts_with("soft-gpu: breach:"));
        results.breaches = breaches.map(String::from).collect();
        Ok(results)
    }

    fn add(&mut self, record: Record) {
        match record {
            Record::Served { device, adapters } => {
                self.served_by.insert((device, adapters));
                self.running = None;
            }
            Record::Uncollected { file, message } => {
                let cause = message.lines().last().unwrap_or_default();
                self.uncollected.insert(format!("{file}: {cause}"));
            }
            Record::Collected { tests } => {
                let not_run = |test| (test, (Outcome::NotRun, String::new()));
                self.tests.extend(tests.into_iter().map(not_run));
            }
            Record::Started { test } => {
                self.running = Some(test);
                self.tests_started += 1;
            }
            Record::Flagged { test } => self.flagged.push(test),
            Record::Finished { test, outcome, message } => {
                self.tests.insert(test, (outcome, message));
                self.running = None;
            }
            Record::Fault { message } => {
                self.faults.insert(message);
            }
            Record::Complete => self.complete = true,
        }
    }

    pub fn with_outcome(&self, wanted: Outcome) -> impl Iterator<Item = &str> {
        let matching = self.tests.iter().filter(move |(_, (outcome, _))| *outcome == wanted);
        matching.map(|(test, _)| test.as_str())
    }

    pub fn count(&self, outcome: Outcome) -> usize {
        self.with_outcome(outcome).count()
    }
}

fn read_or_empty(path: &Path) -> Result<String> {
    match fs::read_to_string(path) {
        Err(error) if error.kind() == ErrorKind::NotFound => Ok(String::new()),
        text => text.with_context(|| format!("can't read {}", path.display())),
    }
}
