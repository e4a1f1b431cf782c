//! One run of an application's checks, read from the lines of `python/apps/checks.py`.

use std::fs;
use std::path::Path;
use std::process::Command;
use std::time::{Duration, Instant};

use anyhow::Result;

use crate::stack::Adapter;
use crate::supervise;

/// For one check, with the kernels that it compiles.
const TIME_LIMIT: Duration = Duration::from_secs(900);

#[derive(Default)]
pub struct Outcome {
    pub right: Vec<String>,
    pub wrong: Vec<String>,
    /// The checks that gave no result.
    pub failed: Vec<String>,
    /// Results that every adapter must give exactly alike.
    pub exact: Vec<String>,
    breaches: Vec<String>,
    /// How the process ended, unless it ran every check and exited as they say.
    pub crash: Option<String>,
    adapters: Option<String>,
    /// Our adapter was loaded, but left the program to Intel's.
    is_handed_on: bool,
}

impl Outcome {
    /// Prints each check as it ends.
    pub fn of(command: Command, log: &Path) -> Result<Self> {
        fs::write(log, format!("{command:?}\n"))?;
        let (mut outcome, start) = (Self::default(), Instant::now());
        let exit = supervise::run(command, log, TIME_LIMIT, |line| {
            let check = outcome.read(line);
            check.inspect(|(kind, text)| println!("  {kind:6} {text}")).is_some()
        })?;
        let expected = i32::from(!outcome.wrong.is_empty() || !outcome.failed.is_empty());
        if outcome.adapters.is_none() || exit.and_then(|exit| exit.code()) != Some(expected) {
            outcome.crash = Some(supervise::describe(exit, TIME_LIMIT));
        }
        println!("  {:.0?}; the log is {}", start.elapsed(), log.display());
        Ok(outcome)
    }

    /// Gives the verdict and the text, if the line ends a check.
    fn read<'a>(&mut self, line: &'a str) -> Option<(&'a str, &'a str)> {
        self.breaches.extend(line.strip_prefix("soft-gpu: breach: ").map(String::from));
        self.is_handed_on |= line.starts_with("ur-l0-rs: using Intel's adapter");
        let report = line.strip_prefix("app: ")?;
        let (kind, text) = report.split_once(' ').unwrap_or((report, ""));
        let name = text.split_once(": ").map_or(text, |(name, _)| name).to_owned();
        match kind {
            "ok" => self.right.push(name),
            "wrong" => self.wrong.push(name),
            "failed" => self.failed.push(name),
            "exact" => self.exact.push(text.into()),
            "adapters" => self.adapters = Some(text.into()),
            _ => {}
        }
        ["ok", "wrong", "failed"].contains(&kind).then_some((kind, text))
    }

    /// The checks that ran to their end, whatever they found.
    pub fn finished(&self) -> impl Iterator<Item = &String> {
        self.right.iter().chain(&self.wrong)
    }

    /// A complaint, if the process ended on other Level Zero adapters than were meant.
    pub fn other_adapter(&self, is_ours: bool) -> Option<String> {
        if self.is_handed_on {
            return Some("our adapter doesn't serve its runtime".into());
        }
        let (loaded, ours) = (self.adapters.as_deref()?, Adapter::Rs.file_name());
        let is_meant =
            if is_ours { loaded == ours } else { !loaded.is_empty() && !loaded.contains(ours) };
        (!is_meant).then(|| format!("it loaded the adapters [{loaded}]"))
    }

    /// Forgets the breaches that start so.
    pub fn without_breach(mut self, start: Option<&str>) -> Self {
        self.breaches.retain(|breach| start.is_none_or(|start| !breach.starts_with(start)));
        self
    }

    /// On the software GPU. The breaches of Intel's adapters are not ours to judge.
    pub fn problems(&self, is_ours: bool) -> Vec<String> {
        let wrong = self.wrong.iter().map(|name| format!("{name} is wrong"));
        let failed = self.failed.iter().map(|name| format!("{name} failed"));
        let mut problems: Vec<_> = wrong.chain(failed).chain(self.crash.clone()).collect();
        problems
            .extend(self.breaches.first().filter(|_| is_ours).map(|it| format!("breach: {it}")));
        problems.extend(self.other_adapter(is_ours));
        if problems.is_empty() && self.right.is_empty() {
            problems.push("no check ran".into());
        }
        problems
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const OURS: &str = "echo app: adapters libur_adapter_level_zero_rs.so";

    fn problems(script: &str, is_ours: bool) -> String {
        let (mut command, log) = (Command::new("sh"), tempfile::NamedTempFile::new().unwrap());
        command.args(["-c", script]);
        Outcome::of(command, log.path())
            .unwrap()
            .without_breach(Some("own"))
            .problems(is_ours)
            .join("; ")
    }

    #[test]
    fn a_run_passes_only_with_right_results_on_the_meant_adapter_and_a_clean_end() {
        let right = format!("echo app: ok a: fine; {OURS}");
        for (script, expected) in [
            (right.clone(), ""),
            (format!("echo app: wrong b: off; {right}; exit 1"), "b is wrong"),
            (format!("echo app: failed b: error; {right}; exit 1"), "b failed"),
            (format!("echo soft-gpu: breach: own x; {right}"), ""),
            (format!("echo soft-gpu: breach: x; {right}"), "breach: x"),
            (
                format!("echo \"ur-l0-rs: using Intel's adapter\"; {right}"),
                "our adapter doesn't serve its runtime",
            ),
            (format!("{right}; exit 3"), "the process ended (exit status: 3)"),
            ("echo app: ok a: fine".into(), "the process ended (exit status: 0)"),
            ("echo app: ok a: fine; echo app: adapters".into(), "it loaded the adapters []"),
            (OURS.into(), "no check ran"),
        ] {
            assert_eq!(problems(&script, true), expected);
        }
        assert!(problems(&right, false).starts_with("it loaded the adapters [libur_"));
    }
}
