//! Whether a call costs more beside 10 N objects than beside N.

mod count;
mod scenes;

use anyhow::Result;
use count::Costs;
pub use scenes::SCENES;
use scenes::{SETUPS, Scene};

use super::report::Section;
use super::subject::Bench;
use super::verdict::FLAT;
use crate::parallel;

pub const NAME: &str = "growth";

pub fn table(bench: &Bench, scenes: &[&Scene], objects: usize) -> Result<Section> {
    let titles: Vec<_> = SETUPS.iter().map(|setup| setup.title).collect();
    let text = format!(
        "### Growth\n\n\
        Each cell has the call that grows most from {} objects to {objects}, and the ratio of its\n\
        instructions. The target is {FLAT}.\n\n| Objects | {} |\n|---|{}",
        objects / 10,
        titles.join(" | "),
        "---|".repeat(titles.len()),
    );
    let runs = scenes.iter().flat_map(|scene| SETUPS.iter().map(move |setup| (scene, setup)));
    let runs: Vec<_> = runs.collect();
    let costs = parallel::map(&runs, None, |(scene, setup)| {
        if !scene.presets.contains(&setup.preset) {
            return Ok(Costs::default());
        }
        let costs = Costs::count(bench, scene, setup, objects / scene.divisor)?;
        for (call, few, many) in costs.pairs() {
            eprintln!("{} on {}, {call}: {few:.0} and {many:.0}", scene.name, setup.title);
        }
        Ok(costs)
    })?;

    let mut section = Section { text, misses: Vec::new() };
    for (scene, row) in scenes.iter().zip(costs.chunks(SETUPS.len())) {
        let cells: Vec<_> = row.iter().map(cell).collect();
        section.text += &format!("\n| {} | {} |", scene.title, cells.join(" | "));
        for (setup, costs) in SETUPS.iter().zip(row) {
            let placed = |miss| format!("{NAME} {} on {}: {miss}", scene.name, setup.title);
            section.misses.extend(misses(costs).into_iter().map(placed));
        }
    }
    section.text += "\n";
    Ok(section)
}

fn cell(costs: &Costs) -> String {
    let ratios = costs.pairs().map(|(call, few, many)| (call, many / few));
    match ratios.max_by(|(_, one), (_, other)| one.total_cmp(other)) {
        _ if costs.failure.is_some() => "didn't finish".into(),
        Some((call, ratio)) => format!("**{ratio:.2}** {call}"),
        None => "unsupported".into(),
    }
}

fn misses(costs: &Costs) -> Vec<String> {
    let miss = |(call, few, many): (&str, f64, f64)| match few > 0.0 {
        true => (many > few * FLAT)
            .then(|| format!("{call} takes {many:.0} instructions, from {few:.0}")),
        false => Some(format!("the profile of {call} has nothing of the adapter")),
    };
    costs.pairs().filter_map(miss).chain(costs.failure.clone()).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    fn costs(few: f64, many: f64, failure: Option<&str>) -> Costs {
        let calls = [("flush".into(), [(10, few), (100, many)].into())].into();
        Costs { calls, failure: failure.map(Into::into) }
    }

    #[test]
    fn growth_an_empty_profile_and_an_early_end_are_misses() {
        assert_eq!(misses(&costs(100.0, 125.0, None)), [""; 0]);
        assert_eq!(misses(&costs(100.0, 126.0, None)), ["flush takes 126 instructions, from 100"]);
        assert_eq!(misses(&costs(0.0, 0.0, None)).len(), 1);
        assert_eq!(misses(&costs(100.0, 100.0, Some("it hung"))), ["it hung"]);
    }
}
