//! `releases.txt`: the releases served, and the differences of each that have been dealt with.

use std::collections::{BTreeMap, BTreeSet};
use std::fmt::Write;
use std::fs;

use anyhow::{Context, Result, ensure};

use super::header::Change;
use super::layout::Homes;
use crate::checkout;

pub const FILE: &str = "crates/xtask/releases.txt";

const UNUSED_SLOT: &str = "unused slot before ";
const TABLE: &str = "table ";

pub struct List(pub String);

impl List {
    pub fn read() -> Result<Self> {
        Ok(Self(fs::read_to_string(checkout().join(FILE))?))
    }

    /// The wheels' versions, newest first.
    pub fn versions(&self) -> Vec<&str> {
        self.0.lines().filter_map(heading).collect()
    }

    pub fn add(&mut self, version: &str) -> Result<()> {
        let new = numbers(version).context("a release is its wheel's version, like 2026.2.1")?;
        let next = self.versions().into_iter().find(|listed| numbers(listed) <= Some(new));
        match next {
            Some(next) if next == version => {}
            Some(next) => {
                let older = format!("\n[{next}]\n");
                self.0 = self.0.replace(&older, &format!("\n[{version}]\n{older}"));
            }
            None => write!(self.0, "\n[{version}]\n")?,
        }
        Ok(())
    }

    fn section(&self, version: &str) -> impl Iterator<Item = &str> {
        let lines = self.0.lines().skip_while(move |line| heading(line) != Some(version)).skip(1);
        lines.take_while(|line| heading(line).is_none()).filter(|line| !line.starts_with('#'))
    }

    /// The functions that come after a slot which no header shows.
    pub fn after_unused_slots(&self, version: &str) -> impl Iterator<Item = &str> {
        self.section(version).filter_map(|line| line.strip_prefix(UNUSED_SLOT))
    }

    /// The functions that the next release has in another table, or lacks.
    pub fn homes(&self, version: &str) -> Homes<'_> {
        let lines = self.section(version).filter_map(|it| it.strip_prefix(TABLE)?.split_once(':'));
        lines.flat_map(|(table, all)| all.split_whitespace().map(move |it| (it, table))).collect()
    }

    /// Fails unless the names under `version` are exactly those of `changes`.
    pub fn account_for(&self, version: &str, changes: &BTreeMap<&str, Change>) -> Result<()> {
        let is_layout = |line: &str| line.starts_with(UNUSED_SLOT) || line.starts_with(TABLE);
        let names = self.section(version).filter(|line| !is_layout(line));
        let listed: BTreeSet<_> = names.flat_map(str::split_whitespace).collect();
        let mut problems = String::new();
        for (name, change) in changes.iter().filter(|(name, _)| !listed.contains(*name)) {
            write!(problems, "\n  {name}: {change:?} in the next release, and nothing handles it")?;
        }
        for name in listed.iter().filter(|name| !changes.contains_key(*name)) {
            write!(problems, "\n  {name}: listed, but the next release doesn't change it")?;
        }
        ensure!(
            problems.is_empty(),
            "[{version}] in {FILE} (see docs/internals/releases.md):{problems}"
        );
        Ok(())
    }
}

fn heading(line: &str) -> Option<&str> {
    line.strip_prefix('[')?.strip_suffix(']')
}

fn numbers(version: &str) -> Option<[u32; 3]> {
    let numbers: Option<Vec<_>> = version.split('.').map(|number| number.parse().ok()).collect();
    numbers?.try_into().ok()
}

#[cfg(test)]
mod tests {
    use super::*;

    fn list() -> List {
        List("# Releases\n\n[2026.2.1]\n\n[2025.3.2]\n# Handled.\nurA urB\n".into())
    }

    #[test]
    fn a_release_is_added_once_and_in_its_place() {
        let mut list = list();
        for version in ["2026.10.0", "2026.0.0", "2025.2.2", "2026.0.0"] {
            list.add(version).unwrap();
        }
        assert_eq!(list.versions(), ["2026.10.0", "2026.2.1", "2026.0.0", "2025.3.2", "2025.2.2"]);
        assert!(list.add("2026.3").is_err());
    }

    #[test]
    fn a_difference_that_is_not_listed_is_refused_and_so_is_a_stale_name() {
        let account = |names: &[&str]| {
            let changes = names.iter().map(|name| (*name, Change::Removed)).collect();
            list().account_for("2025.3.2", &changes).map_err(|error| error.to_string())
        };
        assert_eq!(account(&["urA", "urB"]), Ok(()));
        assert!(account(&["urA", "urB", "urC"]).unwrap_err().contains("urC: Removed"));
        assert!(account(&["urA"]).unwrap_err().contains("urB: listed"));
    }
}
