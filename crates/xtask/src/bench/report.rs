//! The figures as Markdown.

use super::callgrind::Counts;
use super::cases::Table;
use super::measure::{Row, median};
use super::subject::Subject;

const HEADINGS: [&str; 8] = [
    "Case",
    "Ratio",
    "Target",
    "Nanoseconds",
    "Instructions",
    "Driver calls",
    "Allocations",
    "Resident MiB",
];

/// A table of the page, and the targets that its figures miss.
pub struct Section {
    pub text: String,
    pub misses: Vec<String>,
}

pub fn table(table: &Table, rows: &[Row]) -> String {
    let subjects = [&[Subject::Ours, table.peer], table.others].concat();
    let titles: Vec<_> = subjects.iter().map(|subject| subject.title()).collect();
    let mut text = format!(
        "### {}\n\nThe ratio is to {}. Each cell has: {}.\n\n| {} |\n|---|{}\n",
        table.title,
        table.peer.title(),
        titles.join(" / "),
        HEADINGS.join(" | "),
        "---:|".repeat(HEADINGS.len() - 1),
    );
    for row in rows {
        let each = |figure: &dyn Fn(Subject) -> Option<f64>| {
            let mut figures: Vec<_> = subjects.iter().map(|subject| figure(*subject)).collect();
            while figures.pop_if(|last| last.is_none()).is_some() {}
            let cells = figures.iter().map(|figure| figure.map_or("-".into(), rounded));
            cells.collect::<Vec<_>>().join(" / ")
        };
        let count = |pick: fn(Counts) -> f64| each(&|subject| row.counts(subject).map(pick));
        let ratio = row.ratio(table.peer);
        let cells = [
            row.case.title.to_owned(),
            ratio.map_or(String::new(), |[low, mid, high]| {
                format!("**{mid:.2}** ({low:.2}-{high:.2})")
            }),
            row.case.target.map_or(String::new(), |target| target.to_string()),
            each(&|subject| median(&row.figures.get(&subject)?.nanoseconds)),
            count(|counts| counts.instructions),
            count(|counts| counts.driver_calls),
            count(|counts| counts.allocations),
            each(&|subject| row.resident_mib(subject)),
        ];
        text += &format!("| {} |\n", cells.join(" | "));
    }
    text
}

fn rounded(figure: f64) -> String {
    match figure {
        ..10.0 => format!("{figure:.1}").trim_end_matches(".0").to_owned(),
        ..100_000.0 => format!("{figure:.0}"),
        _ => format!("{:.0}k", figure / 1000.0),
    }
}
