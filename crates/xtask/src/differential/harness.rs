//! How a program of many cases lists them, runs some of them, and tells how each went.

use std::path::Path;
use std::process::Command;

use anyhow::{Context, Result};

use crate::conformance::results::Outcome;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Harness {
    /// Version 3, which Khronos' SYCL-CTS uses.
    Catch2,
    /// That of `tests/sycl/cases.hpp`.
    Own,
}

/// What a line of output says.
pub enum Step {
    Start(String),
    /// Why the running case fails or is skipped.
    Reason(String),
    End(Outcome),
}

impl Harness {
    /// Looks for the text that each harness leaves in a program.
    pub fn of(program: &Path) -> Result<Option<Self>> {
        for (harness, marks) in [(Self::Own, "--list-cases"), (Self::Catch2, "Catch2\n_ZN5Catch")] {
            let mut grep = Command::new("grep");
            grep.args(["--quiet", "--text", "--fixed-strings", "--regexp", marks, "--"]);
            if grep
                .arg(program)
                .env("LC_ALL", "C")
                .status()
                .context("can't start `grep`")?
                .success()
            {
                return Ok(Some(harness));
            }
        }
        Ok(None)
    }

    pub fn list_arguments(self) -> &'static [&'static str] {
        match self {
            Self::Catch2 => &["--list-tests", "--reporter", "xml", "--order", "decl"],
            Self::Own => &["--list-cases"],
        }
    }

    /// The case that a line of the list names.
    pub fn listed(self, line: &str) -> Option<String> {
        match self {
            // Catch2 trims a name when it runs the case, but not when it lists it.
            Self::Catch2 => between(line, "<Name>", "</Name>").map(|name| unescape(name.trim())),
            Self::Own => line.strip_prefix("[case] ").map(String::from),
        }
    }

    /// A file of [`Self::selector`]s follows them.
    pub fn run_arguments(self) -> &'static [&'static str] {
        match self {
            // Each adapter gets the same order and the same random input.
            Self::Catch2 => {
                &["--reporter", "xml", "--order", "decl", "--rng-seed", "1", "--input-file"]
            }
            Self::Own => &["--cases"],
        }
    }

    /// The line that selects `case`.
    pub fn selector(self, case: &str) -> String {
        let escape = |text: String, special| text.replace(special, &format!("\\{special}"));
        match self {
            Self::Catch2 => format!("\"{}\"\n", r#"\,[]""#.chars().fold(case.into(), escape)),
            Self::Own => format!("{case}\n"),
        }
    }

    pub fn step(self, line: &str) -> Option<Step> {
        match self {
            Self::Catch2 => catch2_step(line),
            Self::Own => match line.strip_prefix('[')?.split_once(']')? {
                ("case", name) => Some(Step::Start(name.trim().into())),
                ("reason", reason) => Some(Step::Reason(reason.trim().into())),
                ("passed", _) => Some(Step::End(Outcome::Passed)),
                ("skipped", _) => Some(Step::End(Outcome::Skipped)),
                ("failed", _) => Some(Step::End(Outcome::Failed)),
                _ => None,
            },
        }
    }
}

fn catch2_step(line: &str) -> Option<Step> {
    if let Some(name) = between(line, "<TestCase name=\"", "\"") {
        return Some(Step::Start(unescape(name)));
    }
    if let Some(success) = between(line, "<OverallResult success=\"", "\"") {
        return Some(Step::End(match (success, between(line, " skips=\"", "\"")) {
            ("true", None | Some("0")) => Outcome::Passed,
            ("true", _) => Outcome::Skipped,
            _ => Outcome::Failed,
        }));
    }
    if line.contains("<FatalErrorCondition ") {
        return Some(Step::End(Outcome::Crashed));
    }
    let kinds = ["Expression success=\"false\"", "Exception", "Failure", "Skip"];
    let kind = kinds.into_iter().find(|kind| line.contains(&format!("<{kind} ")))?;
    let file = between(line, " filename=\"", "\"")?.rsplit('/').next()?;
    let number = between(line, " line=\"", "\"")?;
    Some(Step::Reason(format!("{} at {file}:{number}", kind.split(' ').next()?)))
}

fn between<'a>(line: &'a str, start: &str, end: &str) -> Option<&'a str> {
    Some(line.split_once(start)?.1.split_once(end)?.0)
}

fn unescape(xml: &str) -> String {
    let entities = [("&lt;", "<"), ("&gt;", ">"), ("&quot;", "\""), ("&amp;", "&")];
    entities.into_iter().fold(xml.into(), |text, (entity, plain)| text.replace(entity, plain))
}
