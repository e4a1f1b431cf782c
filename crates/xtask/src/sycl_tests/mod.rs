//! `cargo xtask test --sycl`: the programs of `tests/sycl`, on our adapter and on Intel's.

mod source;

use std::collections::BTreeMap;
use std::fs;

use anyhow::{Context, Result};
use clap::Parser;

use self::source::Source;
use crate::conformance::contradictions::Contradictions;
use crate::conformance::results::Outcome;
use crate::differential::{self, Comparison, Filter, Options, Preset, Row};
use crate::stack::Stack;
use crate::{checkout, parallel};

const KNOWN_FAILURES: &str = "tests/sycl/known-failures.txt";

#[derive(Parser)]
#[command(bin_name = "cargo xtask test --sycl")]
struct Args {
    /// Run only what has these words in its name
    #[arg(value_name = "PROGRAM[::CASE]")]
    wanted: Vec<String>,
    /// Leave out what has these words in its name. May be repeated
    #[arg(long, value_name = "PROGRAM[::CASE]")]
    skip: Vec<String>,
    /// Run only on these, of the presets that each program names
    #[arg(long, value_enum, value_delimiter = ',', value_name = "PRESET")]
    presets: Vec<Preset>,
    #[command(flatten)]
    options: Options,
}

pub fn main(words: &[String]) -> Result<()> {
    let args = Args::parse_from([""].into_iter().chain(words.iter().map(String::as_str)));
    let filter = Filter { wanted: args.wanted, unwanted: args.skip };
    let known = fs::read_to_string(checkout().join(KNOWN_FAILURES))?;
    let known = Contradictions::parse(&known).context(KNOWN_FAILURES)?;

    let (stack, sources) = (Stack::install()?, Source::all(&checkout().join("tests/sycl"))?);
    let mut builds = Vec::new();
    for source in &sources {
        let mut presets = source.presets.clone();
        presets.retain(|preset| args.presets.is_empty() || args.presets.contains(preset));
        for &compiler in &source.compilers {
            if !presets.is_empty() && filter.admits_program(&source.name(compiler)) {
                builds.push((source, compiler, presets.clone()));
            }
        }
    }
    let programs = parallel::map(&builds, args.options.jobs, |(source, compiler, presets)| {
        source.build(*compiler, &stack, presets)
    })?;

    let comparisons = differential::compare(&programs, &filter, &args.options, "target/sycl")?;
    let mut problems: Vec<_> = comparisons.iter().flat_map(Comparison::problems).collect();
    let rows = comparisons.iter().flat_map(|it| it.rows().into_iter().map(|row| (it.preset, row)));
    let rows: Vec<_> = rows.collect();
    problems.extend(shared_failures(&rows, &known));
    if args.presets.is_empty() {
        problems.extend(always_skipped(&rows));
    }
    differential::conclude(&comparisons, problems)
}

/// These cases are legal SYCL, so a failure on Intel's adapter is no excuse for one on ours.
fn shared_failures(rows: &[(Preset, Row)], known: &Contradictions) -> Vec<String> {
    let fails = |row: &Row| row.ours().iter().any(|test| test.outcome.is_failure());
    let failed = rows.iter().filter(|(_, row)| fails(row) && !row.passes_only_on_intels());
    let names = failed.map(|(preset, row)| format!("{preset} {}", row.name));
    let unknown = names.filter(|name| !known.excuse(name));
    unknown.map(|name| format!("{name}: fails on ours, and is not in {KNOWN_FAILURES}")).collect()
}

fn always_skipped(rows: &[(Preset, Row)]) -> Vec<String> {
    let mut ran = BTreeMap::<_, bool>::new();
    for (_, row) in rows {
        *ran.entry(&row.name).or_default() |= row.tests[0].outcome != Outcome::Skipped;
    }
    ran.retain(|_, ran| !*ran);
    ran.into_keys().map(|name| format!("{name}: skipped on every preset")).collect()
}

#[cfg(test)]
mod tests {
    use super::Outcome::*;
    use super::*;
    use crate::conformance::results::Test;

    fn row(preset: Preset, name: &str, outcomes: [Outcome; 3]) -> (Preset, Row) {
        let tests = outcomes.map(|outcome| Test { outcome, ..Test::default() });
        (preset, Row { name: name.into(), tests })
    }

    #[test]
    fn a_failure_that_intels_adapter_shares_needs_a_reason() {
        let rows = [Preset::Bmg, Preset::Dg2].map(|it| row(it, "a::b", [Passed, Hung, Failed]));
        let problems = shared_failures(&rows, &Contradictions::parse("bmg a::*\n  why").unwrap());
        assert!(matches!(&problems[..], [only] if only.starts_with("dg2 a::b: fails")));
    }

    #[test]
    fn each_case_must_run_on_some_preset() {
        let rows = [
            row(Preset::Bmg, "a::b", [Skipped; 3]),
            row(Preset::Bmg, "a::c", [Skipped; 3]),
            row(Preset::Dg2, "a::c", [Passed; 3]),
        ];
        assert_eq!(always_skipped(&rows), ["a::b: skipped on every preset"]);
    }
}
