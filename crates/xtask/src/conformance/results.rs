//! What a program's tests came to, and how that is stored.

use std::collections::BTreeMap;
use std::path::Path;
use std::{fs, io};

use anyhow::{Context, Result};
use serde::{Deserialize, Serialize};

use super::target::{Preset, Target};

#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Outcome {
    Passed,
    Skipped,
    Failed,
    Crashed,
    Hung,
    #[default]
    NotRun,
}

impl Outcome {
    pub fn is_failure(self) -> bool {
        matches!(self, Self::Failed | Self::Crashed | Self::Hung)
    }
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Test {
    pub outcome: Outcome,
    /// The first reason that it gave for failing or skipping.
    #[serde(default, skip_serializing_if = "String::is_empty")]
    pub message: String,
    /// The first misuse of Level Zero that the software GPU saw during the test, or the first
    /// error of the emulated device.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub breach: Option<String>,
}

/// One program on one target and preset.
#[derive(Default, Serialize, Deserialize)]
pub struct Results {
    pub tests: BTreeMap<String, Test>,
    /// Whether the program got as far as naming its tests.
    pub listed: bool,
    /// What went wrong outside any test.
    pub faults: Vec<String>,
}

impl Results {
    pub fn read(path: &Path) -> Result<Option<Self>> {
        let text = match fs::read_to_string(path) {
            Err(error) if error.kind() == io::ErrorKind::NotFound => return Ok(None),
            text => text.with_context(|| format!("can't read {}", path.display()))?,
        };
        serde_json::from_str(&text).with_context(|| format!("{} is damaged", path.display()))
    }

    /// In one step, since another run may be reading.
    pub fn write(&self, path: &Path) -> Result<()> {
        let new = path.with_extension("new");
        fs::write(&new, serde_json::to_string_pretty(self)?)
            .and_then(|()| fs::rename(&new, path))
            .with_context(|| format!("can't write {}", path.display()))
    }
}

/// Everything known of one preset.
#[derive(Default)]
pub struct Table {
    pub preset: Preset,
    pub programs: Vec<String>,
    /// A program that never ran on a target has no entry.
    pub results: BTreeMap<(Target, String), Results>,
}

/// A test with its place in the suite.
#[derive(Clone, Copy)]
pub struct Entry<'a> {
    pub program: &'a str,
    pub id: &'a str,
    pub test: &'a Test,
}

impl Table {
    pub fn of(&self, target: Target, program: &str) -> Option<&Results> {
        self.results.get(&(target, program.to_owned()))
    }

    pub fn tests(&self, target: Target) -> impl Iterator<Item = Entry<'_>> {
        let own = self.results.iter().filter(move |((each, _), _)| *each == target);
        own.flat_map(|((_, program), results)| {
            results.tests.iter().map(move |(id, test)| Entry { program, id, test })
        })
    }

    pub fn count(&self, target: Target, outcome: Outcome) -> usize {
        self.tests(target).filter(|entry| entry.test.outcome == outcome).count()
    }
}
