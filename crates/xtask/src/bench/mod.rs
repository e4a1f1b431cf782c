//! `cargo xtask bench`. `docs/internals/performance.md` has the method.

mod callgrind;
mod cases;
mod chart;
mod growth;
mod measure;
mod memory;
mod report;
mod subject;
mod verdict;
mod waiting;

use std::fs;

use anyhow::{Context, Result, ensure};
use cases::{Case, TABLES, Table};
use measure::Row;
use report::Section;
use subject::Bench;

use crate::checkout;

const MARKER: &str = "<!-- `cargo xtask bench --publish` writes the rest of this page. -->\n";

#[derive(clap::Args)]
pub struct Args {
    /// Only these tables: bmg, scale, dg2, tgllp, sycl, real-bmg, real-lnl, real-dg2, waiting, memory, growth
    #[arg(long, value_delimiter = ',')]
    tables: Vec<String>,
    /// Only these cases, by their names in crates/xtask/src/bench
    #[arg(long, value_delimiter = ',')]
    cases: Vec<String>,
    /// How often each adapter is timed. With 0, only counts are taken, which no load disturbs
    #[arg(long, default_value_t = 11)]
    rounds: usize,
    /// The larger of the two numbers of objects in the table `growth`
    #[arg(long, default_value_t = 100_000, value_parser = clap::value_parser!(u32).range(100..))]
    objects: u32,
    /// Write the figures and the chart into docs
    #[arg(long, conflicts_with_all = ["tables", "cases", "rounds", "objects"])]
    publish: bool,
}

fn chooses(names: &[String], name: &str) -> bool {
    names.is_empty() || names.iter().any(|chosen| chosen.trim().eq_ignore_ascii_case(name))
}

fn require_known(names: &[String], known: &[&str]) -> Result<()> {
    names.chunks(1).try_for_each(|name| {
        let is_known = known.iter().any(|known| chooses(name, known));
        ensure!(is_known, "`{}` is none of {}", name[0], known.join(", "));
        Ok(())
    })
}

pub fn main(args: &Args) -> Result<()> {
    let mut tables: Vec<_> = TABLES.iter().map(|table| table.name).collect();
    tables.extend([waiting::NAME, memory::NAME, growth::NAME]);
    let cases = TABLES.iter().flat_map(|table| table.cases).map(|case| case.name);
    let cases = cases.chain(memory::TRACES.iter().map(|trace| trace.name));
    let cases: Vec<_> = cases.chain(growth::SCENES.iter().map(|scene| scene.name)).collect();
    require_known(&args.tables, &tables)?;
    require_known(&args.cases, &cases)?;
    let chosen_cases = |table: &Table| -> Vec<Case> {
        let is_chosen =
            chooses(&args.tables, table.name) && (args.rounds > 0 || !table.driver.is_intels());
        let cases = table.cases.iter().copied();
        cases.filter(|case| is_chosen && chooses(&args.cases, case.name)).collect()
    };
    let tables: Vec<_> = TABLES.iter().filter(|table| !chosen_cases(table).is_empty()).collect();
    let bench = Bench::build(tables.iter().any(|table| table.driver.is_intels()))?;

    let (mut sections, mut misses, mut chart) = (Vec::new(), Vec::new(), None);
    let mut show = |section: Section| {
        println!("{}", section.text);
        sections.push(section.text);
        misses.extend(section.misses);
    };
    for table in tables {
        let measure = |case: Case| {
            eprintln!("measuring {} {}", table.name, case.name);
            Row::measure(&bench, table, case, args.rounds)
        };
        let rows = chosen_cases(table).into_iter().map(measure).collect::<Result<Vec<_>>>()?;
        show(Section { text: report::table(table, &rows), misses: verdict::misses(table, &rows) });
        chart.get_or_insert_with(|| chart::draw(table, &rows));
    }
    let is_chosen = |table, case| chooses(&args.tables, table) && chooses(&args.cases, case);
    let traces = memory::TRACES.iter().filter(|trace| is_chosen(memory::NAME, trace.name));
    if let traces @ [_, ..] = &traces.collect::<Vec<_>>()[..] {
        show(memory::table(&bench, traces)?);
    }
    let scenes = growth::SCENES.iter().filter(|scene| is_chosen(growth::NAME, scene.name));
    if let scenes @ [_, ..] = &scenes.collect::<Vec<_>>()[..] {
        show(growth::table(&bench, scenes, args.objects as usize)?);
    }
    if args.rounds > 0 && args.cases.is_empty() && chooses(&args.tables, waiting::NAME) {
        show(Section { text: waiting::table(&bench)?, misses: Vec::new() });
    }

    if let Some(chart) = chart {
        let folder = if args.publish { checkout().join("docs/internals") } else { bench.folder };
        svg::save(folder.join("performance.svg"), &chart)?;
    }
    if args.publish {
        let page = checkout().join("docs/internals/performance.md");
        let text = fs::read_to_string(&page)?;
        let (manual, _) = text.split_once(MARKER).context("the page has lost its marker")?;
        fs::write(page, format!("{manual}{MARKER}\n{}", sections.join("\n")))?;
    }
    ensure!(misses.is_empty(), "targets are missed:\n  {}", misses.join("\n  "));
    Ok(())
}
