//! Decides whether the results are good enough.

use super::Table;
use super::areas::Area;
use super::journal::{Outcome, Results};
use super::target::Target;
use crate::listing::listing;

/// Below this share of the CPU's passes, the software GPU is too weak to judge by.
const REQUIRED_PERCENT: usize = 95;

pub fn passes(table: &Table, target: Target) -> usize {
    of_target(table, target).map(|(_, results)| results.count(Outcome::Passed)).sum()
}

pub fn of_target(table: &Table, target: Target) -> impl Iterator<Item = (Area, &Results)> {
    let matching = table.iter().filter(move |((other, _), _)| *other == target);
    matching.map(|((_, area), results)| (*area, results))
}

/// Every reason to fail.
pub fn problems(table: &Table) -> Vec<String> {
    let unusable = table.iter().filter_map(|(&(target, area), results)| {
        why_unusable(target, results).map(|reason| format!("{target} {area}: {reason}"))
    });
    let mut problems = Vec::from_iter(listing("runs can't be judged by", unusable.collect()));

    let (v2, cpu) = (passes(table, Target::V2), passes(table, Target::Cpu));
    if v2 * 100 < cpu * REQUIRED_PERCENT {
        problems.push(format!("v2 passes {v2} tests, under {REQUIRED_PERCENT}% of cpu's {cpu}"));
    }
    for target in Target::OURS {
        let (mut regressions, mut breaches, mut faults) = (Vec::new(), Vec::new(), Vec::new());
        for (area, ours) in of_target(table, target).filter(|(_, results)| results.complete) {
            regressions.extend(regressions_from(&table[&(Target::V2, area)], ours));
            breaches.extend(ours.breaches.iter().map(|breach| format!("{area}: {breach}")));
            faults.extend(ours.faults.iter().map(|fault| format!("{area}: {fault}")));
        }
        problems.extend(listing(&format!("tests pass on v2 and not on {target}"), regressions));
        problems.extend(listing(&format!("breaches by {target}"), breaches));
        let flagged = of_target(table, target).filter(|(_, results)| !results.breaches.is_empty());
        let flagged = flagged.flat_map(|(_, results)| results.flagged.clone()).collect();
        problems.extend(listing("tests were running during those breaches", flagged));
        problems.extend(listing(&format!("faults on {target}"), faults));
    }
    problems
}

fn why_unusable(target: Target, results: &Results) -> Option<String> {
    let expected = Vec::from_iter(target.adapter().map(|adapter| adapter.file_name()));
    let stranger = results
        .served_by
        .iter()
        .find(|(device, adapters)| !device.starts_with(target.device()) || *adapters != expected);
    let not_run = results.count(Outcome::NotRun);
    if !results.complete {
        Some("there is no finished run".into())
    } else if let Some((device, adapters)) = stranger {
        Some(format!("it ran on {device} with {adapters:?}"))
    } else if results.count(Outcome::Passed) == 0 {
        Some("no test passed; see its log".into())
    } else if not_run > 0 {
        Some(format!("{not_run} tests never ran; see its log"))
    } else {
        results.uncollected.first().map(|file| format!("can't collect {file}"))
    }
}

fn regressions_from(reference: &Results, ours: &Results) -> Vec<String> {
    let regression = |test: &str| match ours.tests.get(test) {
        Some((Outcome::Passed, _)) => None,
        Some((outcome, message)) => {
            Some(format!("{test}: {outcome:?} {}", message.lines().next().unwrap_or_default()))
        }
        None => Some(format!("{test}: not collected")),
    };
    reference.with_outcome(Outcome::Passed).filter_map(regression).collect()
}

#[cfg(test)]
mod tests {
    use clap::ValueEnum;

    use super::*;

    /// A hundred passes on each target, and then `change`.
    fn problems_after(targets: &[Target], change: impl Fn(&mut Results)) -> String {
        let results = |&target: &Target| {
            let adapters = target.adapter().map(|adapter| adapter.file_name().to_owned());
            let mut results = Results {
                tests: (0..100).map(|n| (format!("t{n}"), (Outcome::Passed, "".into()))).collect(),
                served_by: [(format!("{}:0", target.device()), Vec::from_iter(adapters))].into(),
                complete: true,
                ..Results::default()
            };
            if targets.contains(&target) {
                change(&mut results);
            }
            ((target, Area::Sorting), results)
        };
        problems(&Target::value_variants().iter().map(results).collect()).join("\n")
    }

    fn first_become(count: usize, outcome: Outcome) -> impl Fn(&mut Results) {
        move |results| results.tests.values_mut().take(count).for_each(|test| test.0 = outcome)
    }

    #[test]
    fn whatever_passes_on_v2_must_pass_on_ours_in_both_modes() {
        for target in Target::OURS {
            let expected = format!("1 tests pass on v2 and not on {target}:\n  t0");
            for outcome in [Outcome::Failed, Outcome::Skipped, Outcome::Crashed, Outcome::Hung] {
                assert!(problems_after(&[target], first_become(1, outcome)).contains(&expected));
            }
            let missing = problems_after(&[target], |results| drop(results.tests.pop_first()));
            assert!(missing.contains(&expected));
        }
        let on_gpu = [Target::Rs, Target::RsAdversarial, Target::V2];
        assert_eq!(problems_after(&on_gpu, first_become(1, Outcome::Failed)), "");
    }

    #[test]
    fn v2_must_reach_95_percent_of_the_cpu() {
        assert_eq!(problems_after(&[Target::V2], first_become(5, Outcome::Failed)), "");
        assert!(problems_after(&[Target::V2], first_become(6, Outcome::Failed)).contains("95%"));
    }

    #[test]
    fn only_our_breaches_and_faults_count() {
        let breach = |results: &mut Results| results.breaches.push("a breach".into());
        let fault = |results: &mut Results| _ = results.faults.insert("a fault".into());
        assert!(problems_after(&[Target::Rs], breach).contains("a breach"));
        assert!(problems_after(&[Target::Rs], fault).contains("a fault"));
        assert_eq!(problems_after(&[Target::V2], breach), "");
        assert_eq!(problems_after(&[Target::V2], fault), "");
    }

    #[test]
    fn a_run_on_another_adapter_is_refused() {
        let on_v2 = |results: &mut Results| {
            let adapters = vec!["libur_adapter_level_zero_v2.so".into()];
            results.served_by = [("level_zero:gpu:0".into(), adapters)].into();
        };
        assert!(problems_after(&[Target::Rs], on_v2).contains("it ran on"));
    }

    #[test]
    fn a_reference_that_is_missing_or_cut_short_is_refused() {
        let after = |change: &dyn Fn(&mut Results)| problems_after(&[Target::Cpu], change);
        assert!(after(&|results| *results = Results::default()).contains("no finished run"));
        assert!(after(&|results| results.tests.clear()).contains("no test passed"));
        assert!(after(&first_become(1, Outcome::NotRun)).contains("never ran"));
        assert!(after(&|results| _ = results.uncollected.insert("x.py".into())).contains("x.py"));
    }
}
