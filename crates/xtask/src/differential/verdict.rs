//! Lays the runs of one preset side by side, and decides whether ours passed.

use std::collections::{BTreeMap, BTreeSet};

use super::preset::Preset;
use super::runner::{MAIN, Run};
use crate::conformance::results::{Outcome, Test};

pub struct Comparison {
    pub preset: Preset,
    /// Each program's runs, in the order of [`Preset::targets`].
    pub(super) programs: Vec<[Run; 3]>,
}

/// One case on all targets.
pub struct Row {
    /// `PROGRAM::CASE`
    pub name: String,
    /// In the order of [`Preset::targets`].
    pub tests: [Test; 3],
}

/// `runs` has each program's three targets in a row.
pub fn comparisons(runs: Vec<Run>) -> Vec<Comparison> {
    let (mut presets, mut runs) = (BTreeMap::<_, Vec<_>>::new(), runs.into_iter());
    while let (Some(ours), Some(adversarial), Some(intels)) =
        (runs.next(), runs.next(), runs.next())
    {
        presets.entry(ours.preset).or_default().push([ours, adversarial, intels]);
    }
    presets.into_iter().map(|(preset, programs)| Comparison { preset, programs }).collect()
}

impl Row {
    pub fn ours(&self) -> &[Test] {
        &self.tests[..2]
    }

    pub fn passes_only_on_intels(&self) -> bool {
        let passes = |test: &Test| test.outcome == Outcome::Passed;
        passes(&self.tests[2]) && !self.ours().iter().all(passes)
    }
}

impl Comparison {
    /// The cases, and a row for each program that went wrong outside its cases.
    pub fn rows(&self) -> Vec<Row> {
        let mut rows = Vec::new();
        for runs in &self.programs {
            let name = |case: &str| format!("{}::{case}", runs[0].program);
            for case in runs.iter().flat_map(|run| run.cases.keys()).collect::<BTreeSet<_>>() {
                let tests =
                    runs.each_ref().map(|run| run.cases.get(case).cloned().unwrap_or_default());
                rows.push(Row { name: name(case), tests });
            }
            if runs.iter().any(|run| run.fault.is_some()) {
                let fine = Test { outcome: Outcome::Passed, ..Test::default() };
                let tests = runs.each_ref().map(|run| match run.fault.clone() {
                    Some(fault) if fault.outcome.is_failure() => fault,
                    Some(breach) => Test { outcome: Outcome::Failed, ..breach },
                    None => fine.clone(),
                });
                rows.push(Row { name: name(MAIN), tests });
            }
        }
        rows
    }

    pub fn problems(&self) -> Vec<String> {
        let mut problems = self.doubts();
        for row in self.rows() {
            if row.ours().iter().any(|test| test.breach.is_some()) {
                problems.push(format!("{} {}: ours misuses Level Zero", self.preset, row.name));
            } else if row.passes_only_on_intels() {
                problems.push(format!("{} {}: passes only on Intel's", self.preset, row.name));
            }
        }
        problems
    }

    /// The reasons why the comparison shows nothing.
    pub fn doubts(&self) -> Vec<String> {
        let (preset, mut doubts) = (self.preset, Vec::new());
        for runs in &self.programs {
            for Run { program, target, cases, strangers, loaded_adapter, .. } in runs {
                let mut doubt = |text| doubts.push(format!("{preset} {target} {program}: {text}"));
                strangers.iter().for_each(|it| doubt(format!("it loaded {}", it.display())));
                if !loaded_adapter && runs.iter().any(|run| run.loaded_adapter) {
                    doubt("it didn't load the adapter".into());
                }
                let not_run = cases.values().filter(|test| test.outcome == Outcome::NotRun).count();
                if not_run > 0 {
                    doubt(format!("{not_run} cases were not run"));
                }
            }
        }
        let is_a_measure = |[_, _, intels]: &[Run; 3]| {
            intels.loaded_adapter && intels.cases.values().any(|it| it.outcome == Outcome::Passed)
        };
        if !self.programs.iter().any(is_a_measure) {
            doubts.push(format!("{preset}: nothing loads Intel's adapter and passes on it"));
        }
        doubts
    }
}
