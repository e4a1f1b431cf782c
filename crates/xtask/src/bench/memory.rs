//! How much memory a program takes from the driver on this adapter and on v2, and on which card.

use std::process::Command;
use std::time::Duration;

use anyhow::{Context, Result};

use super::cases::{Driver, Program};
use super::report::Section;
use super::subject::{Bench, Subject};
use crate::{checkout, parallel, supervise};

pub const NAME: &str = "memory";

const MIB: u64 = 1 << 20;
/// How far our peak may lie above v2's.
const ALLOWANCE: u64 = 32 * MIB;
/// The sizes of the cards that are tried are multiples of this.
const CARD_STEP: u64 = 4 * MIB;
/// A trace takes seconds, and dpnp's first run also compiles its kernels.
const PATIENCE: Duration = Duration::from_secs(90);

pub struct Trace {
    /// A trace of `bench/memory.cpp`, or a Python program there.
    pub name: &'static str,
    title: &'static str,
}

pub const TRACES: &[Trace] = &[
    Trace { name: "kmeans.py", title: "k-means in dpnp, on 400,000 points" },
    Trace { name: "device_churn", title: "Churn of 4 KiB to 4 MiB beside a long kernel" },
    Trace { name: "host_churn", title: "The same in host memory" },
    Trace { name: "threads", title: "32 threads, each with 1 to 4 MiB at a time" },
    Trace { name: "fragmentation", title: "200 MiB in 4 KiB pieces, 99% freed, then 128 MiB" },
    Trace { name: "images", title: "One image of 16 MiB at a time" },
];

const PRESETS: [(&str, &str); 2] = [("bmg", "Battlemage"), ("tgllp", "Tiger Lake")];

/// In bytes.
struct Figures {
    /// None if the trace failed.
    our_peak: Option<u64>,
    v2s_peak: u64,
    /// The smallest on which v2 ran the trace.
    card: u64,
    fits_ours: bool,
}

pub fn table(bench: &Bench, traces: &[&Trace]) -> Result<Section> {
    let text = format!(
        "### Memory\n\n\
        The target for our peak is v2's plus {} MiB.\n\n\
        | Trace | GPU | Our peak, MiB | v2's peak, MiB | v2's smallest card, MiB | Fits ours |\n\
        |---|---|---:|---:|---:|---|\n",
        ALLOWANCE / MIB
    );
    let runs: Vec<_> = traces.iter().flat_map(|trace| PRESETS.map(|gpu| (trace, gpu))).collect();
    let rows = parallel::map(&runs, None, |(trace, (preset, _))| measure(bench, trace, preset))?;

    let mut section = Section { text, misses: Vec::new() };
    for ((trace, (preset, gpu)), row) in runs.iter().zip(rows) {
        section.text += &format!(
            "| {} | {gpu} | {} | {} | {} | {} |\n",
            trace.title,
            row.our_peak.map_or("failed".into(), mebibytes),
            mebibytes(row.v2s_peak),
            row.card / MIB,
            if row.fits_ours { "yes" } else { "**no**" },
        );
        let placed = |miss| format!("{NAME} {} on {preset}: {miss}", trace.name);
        section.misses.extend(misses(&row).map(placed));
    }
    Ok(section)
}

fn measure(bench: &Bench, trace: &Trace, preset: &'static str) -> Result<Figures> {
    eprintln!("measuring {NAME} {} on {preset}", trace.name);
    let folder = bench.empty_folder(&format!("{NAME}/{}-{preset}", trace.name))?;
    let peak = |subject: Subject, card: Option<u64>| -> Result<Option<u64>> {
        let mut command = command(bench, trace, subject, preset);
        command.envs(card.map(|bytes| ("SOFT_GPU_MEMORY", bytes.to_string())));
        let card = card.map_or("whole".into(), |bytes| (bytes / MIB).to_string());
        let (log, mut peak) = (folder.join(format!("{subject:?}-{card}.log")), None);
        let exit = supervise::run(command, &log, PATIENCE, |line| {
            peak = peak.or(line.strip_prefix("peak ").and_then(|bytes| bytes.parse().ok()));
            false
        })?;
        Ok(peak.filter(|_| exit.is_some_and(|status| status.success())))
    };
    let v2s_peak = peak(Subject::V2, None)?
        .with_context(|| format!("v2 can't run the trace; see {}", folder.display()))?;
    let card = smallest_card(v2s_peak, |card| Ok(peak(Subject::V2, Some(card))?.is_some()))?;
    let fits_ours = peak(Subject::Ours, Some(card))?.is_some();
    Ok(Figures { our_peak: peak(Subject::Ours, None)?, v2s_peak, card, fits_ours })
}

fn command(bench: &Bench, trace: &Trace, subject: Subject, preset: &'static str) -> Command {
    let (program, arguments) = match trace.name.ends_with(".py") {
        true => ("python".into(), vec![checkout().join("bench").join(trace.name)]),
        false => (bench.folder.join(NAME), vec![bench.folder.clone(), trace.name.into()]),
    };
    let mut command = bench.command(subject, Driver::Working(preset), Program::Ur, &program);
    command.args(arguments);
    command
}

/// An adapter empties its pools when memory runs out, and so may fit a card below its peak.
fn smallest_card(peak: u64, fits: impl Fn(u64) -> Result<bool>) -> Result<u64> {
    let (mut too_small, mut enough) = (0, peak.div_ceil(CARD_STEP));
    while enough - too_small > 1 {
        let middle = too_small.midpoint(enough);
        *(if fits(middle * CARD_STEP)? { &mut enough } else { &mut too_small }) = middle;
    }
    Ok(enough * CARD_STEP)
}

fn misses(row: &Figures) -> impl Iterator<Item = String> {
    let peak = match row.our_peak {
        None => Some("the trace failed".into()),
        Some(ours) => (ours > row.v2s_peak + ALLOWANCE)
            .then(|| format!("a peak of {} MiB to {}", mebibytes(ours), mebibytes(row.v2s_peak))),
    };
    let card = (!row.fits_ours).then(|| format!("only v2 fits a card of {} MiB", row.card / MIB));
    peak.into_iter().chain(card)
}

fn mebibytes(bytes: u64) -> String {
    format!("{:.1}", bytes as f64 / MIB as f64)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_smallest_card_is_found_to_a_step() {
        for (needed, found) in [(0, 4), (4, 4), (37, 40), (101, 104)] {
            let card = smallest_card(101 * MIB, |card| Ok(card >= needed * MIB));
            assert_eq!(card.unwrap(), found * MIB);
        }
    }

    #[test]
    fn a_high_peak_a_failure_and_a_card_that_fits_only_v2_are_misses() {
        let count = |our_peak, fits_ours| {
            misses(&Figures { our_peak, v2s_peak: MIB, card: MIB, fits_ours }).count()
        };
        assert_eq!(count(Some(33 * MIB), true), 0);
        assert_eq!(
            [count(Some(33 * MIB + 1), true), count(None, true), count(Some(0), false)],
            [1; 3]
        );
    }
}
