//! The comparison as Markdown that also reads well in a terminal.

use std::io::{self, Write};
use std::process::ExitStatus;
use std::time::Duration;

use super::output::{self, Difference};
use super::{Args, Side, Usage};
use crate::selftest;

type Measure = fn(&(Duration, Usage)) -> f64;

/// The name, the decimal places and the value of each row.
const MEASURES: [(&str, usize, Measure); 3] = [
    ("Wall time, s", 3, |(wall, _)| wall.as_secs_f64()),
    ("CPU time, s", 3, |(_, usage)| usage.cpu.as_secs_f64()),
    ("Peak memory, MiB", 1, |(_, usage)| usage.peak_memory as f64 / f64::from(1 << 20)),
];

/// Returns whether every run succeeded, with the same output.
pub fn print(
    args: &Args,
    sides: &[Side; 2],
    interrupted: Option<&str>,
    out: &mut impl Write,
) -> io::Result<bool> {
    writeln!(out, "### ur-l0-rs and Intel's adapter\n")?;
    quote(out, setting(args, sides))?;
    if let Some(run) = interrupted {
        writeln!(out, "**Interrupted** during {run}, which is left out.\n")?;
    }
    for Side { adapter, evidence, .. } in sides {
        if let Some((why, lines)) = evidence.as_ref().and_then(|it| it.fault.as_ref()) {
            writeln!(out, "**No comparison:** a run on {adapter} doesn't count, as {why}.\n")?;
            quote(out, lines)?;
        }
    }
    let mut is_well = false;
    if let [Some(ours), Some(intels)] = sides.each_ref().map(|side| side.output.as_ref())
        && sides.iter().all(Side::is_genuine)
    {
        print_table(sides, out)?;
        is_well = print_output(sides, output::first_difference([ours, intels])?, out)?;
    }
    is_well &= print_statuses(sides, out)?;
    for Side { adapter, last_words, .. } in sides {
        if let Some(lines) = last_words.as_ref().filter(|lines| !lines.is_empty()) {
            writeln!(out, "The end of stderr on {adapter}:\n")?;
            quote(out, lines)?;
        }
    }
    Ok(is_well)
}

fn setting(args: &Args, sides: &[Side; 2]) -> Vec<String> {
    let is_plain = |it: char| it.is_alphanumeric() || "-_./=:,+@".contains(it);
    let words = args.command.iter().map(|word| match word.to_str() {
        Some(word) if !word.is_empty() && word.chars().all(is_plain) => word.into(),
        _ => format!("{word:?}"),
    });
    let mut lines = vec![format!("Command: {}", Vec::from_iter(words).join(" "))];
    for (title, side) in ["GPU", "Intel's adapter"].iter().zip(sides) {
        let identity = side.evidence.as_ref().and_then(|it| it.identity.as_ref());
        lines.extend(identity.map(|identity| format!("{title}: {identity}")));
    }
    lines.extend(args.soft_gpu.then(|| "On the software GPU, which is no guide to speed".into()));
    lines.extend(selftest::setting());
    lines
}

/// As an indented code block, which no text of the user's can end.
fn quote(out: &mut impl Write, lines: impl AsRef<[String]>) -> io::Result<()> {
    let shown = |it: char| if it.is_control() { it.escape_debug().to_string() } else { it.into() };
    for line in lines.as_ref() {
        writeln!(out, "    {}", String::from_iter(line.chars().map(shown)))?;
    }
    if lines.as_ref().is_empty() { Ok(()) } else { writeln!(out) }
}

#[derive(Debug, PartialEq)]
struct Spread {
    median: f64,
    least: f64,
    most: f64,
}

impl Spread {
    /// There is at least one value.
    fn of(mut values: Vec<f64>) -> Self {
        values.sort_by(f64::total_cmp);
        let last = values.len() - 1;
        let median = values[last / 2].midpoint(values[last.div_ceil(2)]);
        Self { median, least: values[0], most: values[last] }
    }

    fn ratio_to(&self, other: &Self) -> String {
        let overlaps = self.least <= other.most && other.least <= self.most;
        let note = if overlaps { ", within the spread" } else { "" };
        match other.median > 0.0 {
            true => format!("{:.2}{note}", self.median / other.median),
            false => "-".into(),
        }
    }
}

fn print_table(sides: &[Side; 2], out: &mut impl Write) -> io::Result<()> {
    let [ours, intels] = sides.each_ref().map(|side| match side.measured.len() {
        1 => format!("{}, 1 run", side.adapter),
        runs => format!("{}, {runs} runs", side.adapter),
    });
    let mut rows = vec![["Median (range)".into(), ours, intels, "ur-l0-rs / Intel's".into()]];
    for (name, places, measure) in MEASURES {
        let spread = |side: &Side| Spread::of(side.measured.iter().map(measure).collect());
        let [ours, intels] = sides.each_ref().map(spread);
        let cell = |&Spread { median, least, most }| {
            format!("{median:.places$} ({least:.places$} to {most:.places$})")
        };
        rows.push([name.into(), cell(&ours), cell(&intels), ours.ratio_to(&intels)]);
    }
    let widest = |column: usize| rows.iter().map(|row| row[column].len()).max().unwrap_or(0);
    let widths: [_; 4] = std::array::from_fn(widest);
    rows.insert(1, widths.map(|width| "-".repeat(width)));
    for row in rows {
        let cells = row.iter().zip(widths).map(|(cell, width)| format!("| {cell:width$} "));
        writeln!(out, "{}|", String::from_iter(cells))?;
    }
    writeln!(out)
}

/// Returns whether all runs agree. `between` compares the adapters' first runs.
fn print_output(
    sides: &[Side; 2],
    between: Option<Difference>,
    out: &mut impl Write,
) -> io::Result<bool> {
    let mut show = |fact: &str, labels: [String; 2], Difference { line, excerpts }: &Difference| {
        writeln!(out, "**The output {fact}**, first in line {line}:\n")?;
        quote(out, [0, 1].map(|index| format!("{:10} {}", labels[index], excerpts[index])))
    };
    // A difference between the adapters means nothing if one differs from itself.
    let mut is_steady = true;
    for Side { adapter, variation, .. } in sides {
        if let Some(variation) = variation {
            let fact = format!("varies from run to run on {adapter}");
            show(&fact, ["first run:".into(), "later run:".into()], variation)?;
            is_steady = false;
        }
    }
    match (&between, &sides[0].output) {
        _ if !is_steady => {}
        (Some(difference), _) => {
            let labels = sides.each_ref().map(|side| format!("{}:", side.adapter));
            show("differs between the adapters", labels, difference)?;
        }
        (None, Some(file)) if file.metadata()?.len() > 0 => {
            writeln!(out, "The output is the same in every run.\n")?;
        }
        (None, _) => writeln!(out, "No run had output to compare.\n")?,
    }
    Ok(is_steady && between.is_none())
}

/// Returns whether every run succeeded.
fn print_statuses(sides: &[Side; 2], out: &mut impl Write) -> io::Result<bool> {
    let all = || sides.iter().flat_map(|side| &side.statuses);
    match all().next() {
        None => {}
        Some(_) if all().all(ExitStatus::success) => {
            writeln!(out, "The exit status is 0 in every run.\n")?;
        }
        Some(first) if all().all(|status| status == first) => {
            writeln!(out, "**Every run failed** alike, with {first}.\n")?;
        }
        Some(_) => {
            writeln!(out, "**The exit status differs**, in order from the warm-up on:\n")?;
            let list = |side: &Side| {
                let streaks = side.statuses.chunk_by(|a, b| a == b);
                let streaks = streaks.map(|streak| format!("{} x {}", streak.len(), streak[0]));
                format!(
                    "{:10} {}",
                    format!("{}:", side.adapter),
                    Vec::from_iter(streaks).join(", ")
                )
            };
            quote(out, sides.each_ref().map(list))?;
        }
    }
    Ok(all().all(ExitStatus::success))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_ratio_of_medians_says_when_the_ranges_overlap() {
        let [odd, even, high, zero] =
            [&[9.0, 1.0, 2.0][..], &[3.0, 8.0, 2.0, 5.0], &[10.0], &[0.0]]
                .map(Vec::from)
                .map(Spread::of);
        assert_eq!(odd, Spread { median: 2.0, least: 1.0, most: 9.0 });
        assert_eq!(odd.ratio_to(&even), "0.50, within the spread");
        assert_eq!([even.ratio_to(&high), high.ratio_to(&even)], ["0.40", "2.50"]);
        assert_eq!(odd.ratio_to(&zero), "-");
    }
}
