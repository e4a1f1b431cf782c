//! Prints the counts.

use std::collections::BTreeSet;

use clap::ValueEnum;

use super::Table;
use super::areas::LEFT_OUT;
use super::journal::{Outcome, Results};
use super::target::Target;
use super::verdict::{of_target, passes};

/// `fresh` are the targets that this run was for.
pub fn print(table: &Table, fresh: &[Target]) {
    let total = |count: &dyn Fn(&Results) -> usize, target| -> usize {
        of_target(table, target).map(|(_, results)| count(results)).sum()
    };
    let outcomes = |name: &str, outcomes: &[Outcome]| {
        let count = |results: &Results| outcomes.iter().map(|&each| results.count(each)).sum();
        row(name, |target| total(&count, target));
    };

    println!();
    row("", |target| target);
    row("", |target| if fresh.contains(&target) { "" } else { "(stored)" });
    for area in table.keys().map(|&(_, area)| area).collect::<BTreeSet<_>>() {
        row(&format!("  {area}"), |target| table[&(target, area)].count(Outcome::Passed));
    }
    outcomes("passed", &[Outcome::Passed]);
    outcomes("failed", &[Outcome::Failed]);
    outcomes("crashed or hung", &[Outcome::Crashed, Outcome::Hung]);
    outcomes("not run", &[Outcome::NotRun]);
    outcomes("skipped", &[Outcome::Skipped]);
    outcomes("left out", &[Outcome::LeftOut]);
    row("other faults", |target| total(&|results| results.faults.len(), target));
    row("breaches", |target| total(&|results| results.breaches.len(), target));

    let (v2, cpu) = (passes(table, Target::V2), passes(table, Target::Cpu));
    if cpu > 0 {
        println!("\nv2 reaches {:.1}% of cpu.", 100.0 * v2 as f64 / cpu as f64);
    }
    print!("\nLeft out on every target:\n{LEFT_OUT}");
}

fn row<T: std::fmt::Display>(name: &str, cell: impl Fn(Target) -> T) {
    let cells = Target::value_variants().iter().map(|&target| format!("{:>16}", cell(target)));
    println!("{name:16}{}", cells.collect::<String>().trim_end());
}
