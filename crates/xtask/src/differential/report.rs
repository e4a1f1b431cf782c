//! Describes one preset's counts and differences.

use super::verdict::{Comparison, Row};
use crate::conformance::results::{Outcome, Test};

pub fn describe(comparison: &Comparison) -> String {
    let Comparison { preset, programs } = comparison;
    let (targets, rows) = (preset.targets(), comparison.rows());
    let line = |name: String, cells: [String; 3]| {
        format!("{name:20}{}\n", cells.map(|cell| format!("{cell:>16}")).concat())
    };
    let mut text = line(preset.to_string(), targets.map(|target| target.to_string()));
    for outcome in [
        Outcome::Passed,
        Outcome::Skipped,
        Outcome::Failed,
        Outcome::Crashed,
        Outcome::Hung,
        Outcome::NotRun,
    ] {
        let count = |column: usize| {
            let cases = programs.iter().flat_map(|runs| runs[column].cases.values());
            cases.filter(|test| test.outcome == outcome).count().to_string()
        };
        text += &line(word(outcome).into(), [0, 1, 2].map(count));
    }

    let is_notable = |row: &&Row| {
        let first = row.tests[0].outcome;
        !matches!(first, Outcome::Passed | Outcome::Skipped)
            || row.tests.iter().any(|test| test.outcome != first)
    };
    for row in rows.iter().filter(is_notable) {
        text += &format!("{}\n", row.name);
        for (target, test) in targets.iter().zip(&row.tests) {
            text += &format!("  {target:16}{}\n", account(test));
        }
    }

    let mut list = |title: &str, names: Vec<&str>| {
        if !names.is_empty() {
            text += &format!("{} programs {title}: {}\n", names.len(), names.join(" "));
        }
    };
    let idle = programs.iter().filter(|runs| runs.iter().all(|run| !run.loaded_adapter));
    list("load no adapter", idle.map(|runs| runs[0].program.as_str()).collect());
    // Times, addresses and the adapter's name differ in any case.
    let differing =
        programs.iter().filter(|runs| runs.iter().any(|run| run.output != runs[0].output));
    list(
        "print different text, which is no failure",
        differing.map(|runs| runs[0].program.as_str()).collect(),
    );
    text
}

fn account(Test { outcome, message, breach }: &Test) -> String {
    match (outcome, breach) {
        (Outcome::Passed, _) => word(*outcome).into(),
        (_, Some(breach)) => format!("{}: breach: {breach}; {message}", word(*outcome)),
        (_, None) => format!("{}: {message}", word(*outcome)),
    }
}

fn word(outcome: Outcome) -> &'static str {
    match outcome {
        Outcome::Passed => "passed",
        Outcome::Skipped => "skipped",
        Outcome::Failed => "failed",
        Outcome::Crashed => "crashed",
        Outcome::Hung => "hung",
        Outcome::NotRun => "not run",
    }
}
