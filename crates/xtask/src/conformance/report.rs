//! Prints one title's counts, and what our adapter has left to fix.

use std::collections::BTreeMap;
use std::fmt::Display;

use clap::ValueEnum;

use super::contradictions::Contradictions;
use super::results::{Entry, Outcome, Table};
use super::target::Target;
use super::{test_id, verdict};

/// The message of each test, by program and id.
type Findings<'a> = BTreeMap<(&'a str, &'a str), &'a str>;

/// `fresh` are the targets that this run was for.
pub fn print(title: &str, table: &Table, fresh: &[Target], contradictions: &Contradictions) {
    println!();
    row(title, |target| target);
    if fresh != Target::value_variants() {
        row("", |target| if fresh.contains(&target) { "" } else { "(stored)" });
    }
    counts(table, contradictions);

    let failures = |target| {
        let failures = verdict::failures(table, target, contradictions).into_iter();
        failures.map(|entry| ((entry.program, entry.id), entry.test.message.as_str())).collect()
    };
    let breaches = |target| {
        let breach = |Entry { program, id, test }| Some(((program, id), test.breach.as_deref()?));
        table.tests(target).filter_map(breach).collect()
    };
    list(title, "fail", failures);
    list(title, "pass on Intel's adapters and are skipped", |target| {
        verdict::missing_passes(table, target)
    });
    list(title, "misuse Level Zero, which is no failure", breaches);
    for target in Target::OURS {
        for (program, fault) in verdict::faults(table, target) {
            println!("\n{title} {target} {program}: {fault}");
        }
    }
}

fn counts(table: &Table, contradictions: &Contradictions) {
    let count = |name, counted: &dyn Fn(Outcome, &str) -> bool| {
        row(name, |target| {
            table.tests(target).filter(|entry| counted(entry.test.outcome, entry.id)).count()
        });
    };
    count("passed", &|outcome, _| outcome == Outcome::Passed);
    count("failed", &|outcome, _| outcome.is_failure());
    count("  crashed or hung", &|outcome, _| matches!(outcome, Outcome::Crashed | Outcome::Hung));
    count("  excepted", &|outcome, id| outcome.is_failure() && contradictions.excuse(id));
    count("skipped", &|outcome, _| outcome == Outcome::Skipped);
    count("not run", &|outcome, _| outcome == Outcome::NotRun);
}

fn row<T: Display>(name: impl Display, cell: impl Fn(Target) -> T) {
    let cells = Target::value_variants().iter().map(|&target| format!("{:>16}", cell(target)));
    println!("{name:20}{}", cells.collect::<String>().trim_end());
}

/// Most findings are the same in both modes, so the adversarial one shows only its own.
fn list<'a>(title: &str, what: &str, find: impl Fn(Target) -> Findings<'a>) {
    let [plain, mut adversarial] = Target::OURS.map(find);
    adversarial.retain(|test, _| !plain.contains_key(test));
    for (findings, mode) in [(plain, "rs"), (adversarial, "rs-adversarial only")] {
        if !findings.is_empty() {
            println!("\n{title} {mode}: {} tests {what}", findings.len());
            print!("{}", by_suite(&findings));
        }
    }
}

/// For each test suite, the count, the first test and its message.
fn by_suite(findings: &Findings) -> String {
    let mut suites = BTreeMap::new();
    for (&(program, id), message) in findings {
        suites.entry((program, test_id::suite(id))).or_insert((0, id, message)).0 += 1;
    }
    let describe = |((program, _), (count, id, message))| {
        format!("{count:>6} in {program}: {id}\n         {message}\n")
    };
    suites.into_iter().map(describe).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_suite_shows_its_count_and_its_first_message() {
        let findings =
            [(("usm", "A.x"), "one"), (("usm", "A.y"), "two"), (("usm", "B.x"), "three")];
        assert_eq!(
            by_suite(&findings.into()).split_whitespace().collect::<Vec<_>>().join(" "),
            "2 in usm: A.x one 1 in usm: B.x three"
        );
    }
}
