//! Runs a case on each subject in turn, a process for each run.

use std::collections::BTreeMap;
use std::fs;
use std::process::Command;

use anyhow::{Context, Result};

use super::callgrind::{self, Counts};
use super::cases::{Case, Program, Table};
use super::subject::{Bench, Subject};
use crate::process::Checked;

/// A start is over in a moment, and varies more than a loop does.
const START_UP_ROUNDS: usize = 8;

#[derive(Default)]
pub struct Figures {
    /// For an operation, in each round.
    pub nanoseconds: Vec<f64>,
    pub resident_kib: Vec<f64>,
    pub counts: Option<Counts>,
}

pub struct Row {
    pub case: Case,
    /// A subject that can't run the case has none.
    pub figures: BTreeMap<Subject, Figures>,
}

/// The quartiles and the median.
pub fn spread(values: &[f64]) -> Option<[f64; 3]> {
    let mut sorted = values.to_vec();
    sorted.sort_by(f64::total_cmp);
    let last = sorted.len().checked_sub(1)?;
    Some([last / 4, last / 2, last - last / 4].map(|at| sorted[at]))
}

pub fn median(values: &[f64]) -> Option<f64> {
    spread(values).map(|[_, median, _]| median)
}

impl Row {
    pub fn measure(bench: &Bench, table: &Table, case: Case, rounds: usize) -> Result<Self> {
        let mut figures = BTreeMap::<_, Figures>::new();
        let subjects = [Subject::Ours, table.peer].into_iter().chain(table.others.iter().copied());
        let mut subjects: Vec<_> =
            subjects.filter_map(|it| Some((it, bench.file(it, case.program)?))).collect();
        let command = |subject, first: &_| match case.program {
            Program::Llama => bench.llama(subject, table.driver, first),
            _ => Ok(bench.command(subject, table.driver, case.program, first)),
        };
        let run = |subject: &Subject, mut command: Command, mode| -> Result<Option<(f64, f64)>> {
            let line = match command.arg(mode).arg(&bench.folder).arg(case.name).read() {
                // Intel's v1 crashes in some cases, which leaves a gap if it isn't the peer.
                Err(error) if table.others.contains(subject) => {
                    eprintln!("{error}");
                    return Ok(None);
                }
                line => line?,
            };
            let mut numbers = line.split(' ').filter_map(|word| word.parse().ok());
            Ok(numbers.next().zip(numbers.next()))
        };

        for (subject, file) in &subjects {
            if table.driver.is_intels() {
                // This run fills the driver's cache.
                run(subject, command(*subject, file)?, "time")?;
                continue;
            }
            let profile = bench.folder.join(format!("{}-{}-{subject:?}", table.name, case.name));
            let mut valgrind = command(*subject, "valgrind".as_ref())?;
            valgrind.args(callgrind::OPTIONS).envs([callgrind::NO_BATCH_TIMER]);
            valgrind.arg(format!("--callgrind-out-file={}", profile.display())).arg(file);
            if let Some((operations, _)) = run(subject, valgrind, "count")? {
                fs::rename(profile.with_extension("1"), &profile).context("no profile")?;
                let counts = Counts::read(&fs::read_to_string(&profile)?, operations);
                figures.entry(*subject).or_default().counts = Some(counts);
            }
        }
        for _ in 0..rounds * if case.is_start_up() { START_UP_ROUNDS } else { 1 } {
            for (subject, file) in &subjects {
                if let Some((nanoseconds, resident)) =
                    run(subject, command(*subject, file)?, "time")?
                {
                    let figures = figures.entry(*subject).or_default();
                    figures.nanoseconds.push(nanoseconds);
                    figures.resident_kib.push(resident);
                }
            }
            // So that none always follows the same other.
            subjects.rotate_left(1);
        }
        Ok(Self { case, figures })
    }

    /// Of our time to the subject's, round by round.
    pub fn ratio(&self, to: Subject) -> Option<[f64; 3]> {
        let times = |subject| self.figures.get(&subject).map(|figures| &figures.nanoseconds);
        let rounds = times(Subject::Ours)?.iter().zip(times(to)?);
        spread(&rounds.map(|(ours, theirs)| ours / theirs).collect::<Vec<_>>())
    }

    pub fn counts(&self, subject: Subject) -> Option<Counts> {
        self.figures.get(&subject)?.counts
    }

    pub fn resident_mib(&self, subject: Subject) -> Option<f64> {
        median(&self.figures.get(&subject)?.resident_kib).map(|kib| kib / 1024.0)
    }
}
