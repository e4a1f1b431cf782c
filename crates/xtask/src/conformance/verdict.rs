//! Decides whether our adapter passed one part of the suite on one preset.

use std::collections::BTreeMap;

use clap::ValueEnum;

use super::contradictions::Contradictions;
use super::results::{Entry, Outcome, Table};
use super::target::{Preset, Target};

/// It skips itself on a device that can update anything. Ours can update events where Intel's can
/// update nothing.
pub const NEEDS_NO_UPDATES: &str = "InvalidCreationTest.Update/";

/// These skip themselves unless the device reports host tasks. Before Battlemage ours reports none,
/// like Intel's default adapter there, so that SYCL runs host tasks itself.
const NEEDS_HOST_TASKS: &str = "urEnqueueHostTaskTest.";

/// Passing more tests than Intel's adapters is asked only of the `whole_suite`.
pub fn problems(table: &Table, contradictions: &Contradictions, whole_suite: bool) -> Vec<String> {
    let mut problems = Vec::new();
    for &target in Target::value_variants() {
        let absent =
            table.programs.iter().filter(|program| table.of(target, program).is_none()).count();
        let not_run = table.count(target, Outcome::NotRun);
        problems.extend(counted(target, absent, "programs have no results"));
        problems.extend(counted(target, not_run, "tests were not run"));
    }
    for target in Target::INTELS {
        // With no test to its name, an adapter would be beaten for nothing.
        let unlisted = faults(table, target).filter(|(program, _)| {
            !table.of(target, program).is_some_and(|results| results.listed)
        });
        problems.extend(counted(target, unlisted.count(), "programs could not list their tests"));
        if whole_suite && table.count(target, Outcome::Passed) == 0 {
            problems.push(format!("{target}: it passes nothing, so it is no measure"));
        }
    }
    if Target::OURS.iter().all(|&target| table.tests(target).next().is_none()) {
        problems.push("no test of ours is selected".into());
    }
    for target in Target::OURS {
        let failures = failures(table, target, contradictions).len();
        let missing = missing_passes(table, target).len();
        problems.extend(counted(target, failures, "tests fail"));
        problems.extend(counted(target, faults(table, target).count(), "faults outside the tests"));
        problems.extend(counted(target, missing, "tests that Intel's adapters pass are skipped"));
        for intel in Target::INTELS {
            let [ours, theirs] = [target, intel].map(|each| table.count(each, Outcome::Passed));
            if whole_suite && ours <= theirs {
                problems.push(format!("{target}: {ours} tests pass, against {theirs} on {intel}"));
            }
        }
    }
    problems
}

fn counted(target: Target, count: usize, what: &str) -> Option<String> {
    (count > 0).then(|| format!("{target}: {count} {what}"))
}

pub fn failures<'a>(
    table: &'a Table,
    target: Target,
    contradictions: &Contradictions,
) -> Vec<Entry<'a>> {
    let failed = table.tests(target).filter(|entry| entry.test.outcome.is_failure());
    failed.filter(|entry| !contradictions.excuse(entry.id)).collect()
}

/// Each with its program.
pub fn faults(table: &Table, target: Target) -> impl Iterator<Item = (&str, &str)> {
    table.programs.iter().flat_map(move |program| {
        let faults = table.of(target, program).into_iter().flat_map(|results| &results.faults);
        faults.map(move |fault| (program.as_str(), fault.as_str()))
    })
}

/// The tests that one of Intel's adapters passes and `target` skips or lacks, each with the reason.
pub fn missing_passes(table: &Table, target: Target) -> BTreeMap<(&str, &str), &str> {
    let intels = Target::INTELS.into_iter().flat_map(|intel| table.tests(intel));
    let passes = intels.filter(|entry| entry.test.outcome == Outcome::Passed);
    passes
        .filter_map(|Entry { program, id, .. }| {
            let reason = match table.of(target, program)?.tests.get(id) {
                None => "the program has no such test on this adapter",
                Some(_) if may_skip(table.preset, id) => return None,
                Some(test) if test.outcome == Outcome::Skipped => &test.message,
                Some(_) => return None,
            };
            Some(((program, id), reason))
        })
        .collect()
}

fn may_skip(preset: Preset, id: &str) -> bool {
    let is_before_battlemage = matches!(preset, Preset::Pvc2x2 | Preset::Tgllp | Preset::Mtl);
    id.starts_with(NEEDS_NO_UPDATES) || (is_before_battlemage && id.starts_with(NEEDS_HOST_TASKS))
}

#[cfg(test)]
mod tests {
    use super::Outcome::*;
    use super::*;
    use crate::conformance::results::{Results, Test};

    fn results(outcomes: &[Outcome]) -> Results {
        let test = |(index, &outcome)| (format!("A.{index}"), Test { outcome, ..Test::default() });
        let tests = outcomes.iter().enumerate().map(test).collect();
        Results { tests, listed: true, faults: Vec::new() }
    }

    fn table() -> Table {
        let mut table = Table { programs: vec!["queue".into()], ..Table::default() };
        for target in Target::OURS {
            table.results.insert((target, "queue".into()), results(&[Passed, Passed, Passed]));
        }
        table.results.insert((Target::V1, "queue".into()), results(&[Passed, Hung, Skipped]));
        table.results.insert((Target::V2, "queue".into()), results(&[Failed, Passed, Skipped]));
        table
    }

    fn problems_with(target: Target, results: Results, contradictions: &str) -> Vec<String> {
        let mut table = table();
        table.results.insert((target, "queue".into()), results);
        problems(&table, &Contradictions::parse(contradictions).unwrap(), true)
    }

    #[test]
    fn each_shortfall_is_the_only_problem() {
        let faulty = |results| Results { faults: vec!["crash".into()], ..results };
        let (ours, skipped) = (Target::RsAdversarial, "1 tests that Intel's adapters pass are");
        for (target, results, expected) in [
            (ours, results(&[Passed, Passed, Failed]), "1 tests fail"),
            (ours, results(&[Passed, Passed, Crashed]), "1 tests fail"),
            (ours, results(&[Passed, Passed, Hung]), "1 tests fail"),
            (ours, results(&[Passed, Passed, NotRun]), "1 tests were not run"),
            (ours, results(&[Skipped, Passed, Passed]), skipped),
            (Target::Rs, results(&[Passed, Skipped, Passed]), skipped),
            (ours, faulty(results(&[Passed; 3])), "1 faults outside"),
            (Target::V1, results(&[Passed, NotRun]), "1 tests were not run"),
            (Target::V2, results(&[Failed]), "it passes nothing"),
        ] {
            let problems = problems_with(target, results, "");
            let expected = format!("{target}: {expected}");
            assert!(matches!(&problems[..], [only] if only.starts_with(&expected)), "{problems:?}");
        }
    }

    #[test]
    fn ours_must_have_each_test_and_pass_more() {
        let absent = problems_with(Target::V1, results(&[Failed, Failed, Failed, Passed]), "");
        assert!(absent[0].starts_with("rs: 1 tests that Intel's adapters pass"), "{absent:?}");
        let tie = problems_with(Target::V2, results(&[Passed; 3]), "");
        assert_eq!(tie[0], "rs: 3 tests pass, against 3 on v2");
    }

    #[test]
    fn a_contradiction_excuses_only_its_own_failure() {
        let judge = |list| problems_with(Target::Rs, results(&[Passed, Passed, Failed]), list);
        assert_eq!(judge("A.2\n  why"), [""; 0]);
        assert_eq!(judge("A.1\n  why"), ["rs: 1 tests fail"]);
    }

    /// The number of problems if v1 passes the test `id` and ours skips, fails or lacks it.
    fn problems_if_skipped_failed_or_absent(preset: Preset, id: &str) -> [usize; 3] {
        [Some(Skipped), Some(Failed), None].map(|ours| {
            let mut table = Table { preset, ..table() };
            for (target, outcome) in [(Target::V1, Some(Passed)), (Target::Rs, ours)] {
                let test = |outcome| (id.to_owned(), Test { outcome, ..Test::default() });
                let results = table.results.get_mut(&(target, "queue".into())).unwrap();
                results.tests.extend(outcome.map(test));
            }
            missing_passes(&table, Target::Rs).len()
                + failures(&table, Target::Rs, &Contradictions(Vec::new())).len()
        })
    }

    #[test]
    fn the_test_for_devices_without_updates_may_be_skipped_but_not_fail_or_be_absent() {
        let id = "InvalidCreationTest.Update/device0";
        assert_eq!(problems_if_skipped_failed_or_absent(Preset::Bmg, id), [0, 1, 1]);
    }

    #[test]
    fn a_host_task_test_may_be_skipped_only_before_battlemage() {
        let id = "urEnqueueHostTaskTest.Multithreaded/device0";
        assert_eq!(problems_if_skipped_failed_or_absent(Preset::Bmg, id), [1, 1, 1]);
        for preset in [Preset::Pvc2x2, Preset::Tgllp] {
            assert_eq!(problems_if_skipped_failed_or_absent(preset, id), [0, 1, 1]);
            assert_eq!(problems_if_skipped_failed_or_absent(preset, "A.B/device0"), [1, 1, 1]);
        }
    }

    #[test]
    fn missing_results_are_no_pass() {
        let judge = |table: &Table| problems(table, &Contradictions(Vec::new()), false);
        let mut table = table();
        assert_eq!(judge(&table), [""; 0]);
        let unlisted = Results { faults: vec!["crash".into()], ..Results::default() };
        table.results.insert((Target::V1, "queue".into()), unlisted);
        assert_eq!(judge(&table), ["v1: 1 programs could not list their tests"]);
        table.results.remove(&(Target::V1, "queue".into()));
        assert_eq!(judge(&table), ["v1: 1 programs have no results"]);
        assert_eq!(judge(&Table::default()), ["no test of ours is selected"]);
    }
}
