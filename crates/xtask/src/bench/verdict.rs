//! The targets that a table misses.

use super::cases::Table;
use super::measure::Row;
use super::subject::Subject::Ours;

/// How many times the instructions with few objects an operation may take with many.
pub const FLAT: f64 = 1.25;
/// Calls that come once in a burst or once in a lot, such as the closing wait, are noise.
const RARE_CALLS: f64 = 0.02;

pub fn misses(table: &Table, rows: &[Row]) -> Vec<String> {
    let mut misses = Vec::new();
    for row in rows {
        let (case, peer) = (row.case, table.peer);
        let mut miss = |what: String| misses.push(format!("{} {}: {what}", table.name, case.name));
        let Some(target) = case.target else { continue };
        let time = row.ratio(peer).map(|[_, median, _]| median);
        if let Some(time) = time.filter(|time| *time > target) {
            miss(format!("{time:.2} of the time, over {target}"));
        }
        if table.driver.is_intels() && time.is_some() {
            continue;
        }
        let (Some(ours), Some(theirs)) = (row.counts(Ours), row.counts(peer)) else {
            miss("it didn't run on both adapters".into());
            continue;
        };
        // A start's time goes to the kernel, in mapping libraries, and not to instructions.
        let instructions = ours.instructions / theirs.instructions;
        if instructions > target && !case.is_start_up() {
            miss(format!("{instructions:.2} of the instructions, over {target}"));
        }
        if ours.driver_calls > theirs.driver_calls + RARE_CALLS {
            miss(format!("{:.2} driver calls to {:.2}", ours.driver_calls, theirs.driver_calls));
        }
        if let Some((ours, theirs)) = row.resident_mib(Ours).zip(row.resident_mib(peer))
            && ours > theirs
        {
            miss(format!("{ours:.1} MiB resident to {theirs:.1}"));
        }
        let few = rows.iter().find(|few| Some(few.case.name) == case.flat_against);
        if let Some(few) = few.and_then(|few| few.counts(Ours))
            && ours.instructions > few.instructions * FLAT
        {
            miss(format!("{:.0} instructions, from {:.0}", ours.instructions, few.instructions));
        }
    }
    misses
}

#[cfg(test)]
mod tests {
    use super::super::callgrind::Counts;
    use super::super::cases::TABLES;
    use super::super::measure::Figures;
    use super::*;

    fn row(table: &Table, index: usize, [instructions, time, calls, resident]: [f64; 4]) -> Row {
        let figures = |instructions, time, driver_calls, resident| Figures {
            nanoseconds: vec![time],
            resident_kib: vec![resident],
            counts: Some(Counts { instructions, driver_calls, allocations: 0.0 }),
        };
        let ours = (Ours, figures(instructions, time, calls, resident));
        let theirs = (table.peer, figures(100.0, 100.0, 1.0, 100.0));
        Row { case: table.cases[index], figures: [ours, theirs].into() }
    }

    #[test]
    fn each_figure_can_miss() {
        let (table, met) = (&TABLES[0], [40.0, 40.0, 1.0, 100.0]);
        assert_eq!(misses(table, &[row(table, 0, met)]), [""; 0]);
        for (figure, word) in ["instructions", "time", "calls", "resident"].iter().enumerate() {
            let mut missed = met;
            missed[figure] += 1.0;
            let misses = misses(table, &[row(table, 0, missed)]);
            assert!(misses.len() == 1 && misses[0].contains(word), "{misses:?}");
        }
    }

    #[test]
    fn cost_may_not_grow_with_the_number_of_objects() {
        let table = &TABLES[1];
        let rows = [10.0, 13.0].map(|instructions| [instructions, 1.0, 0.0, 1.0]);
        let misses = misses(table, &[row(table, 0, rows[0]), row(table, 1, rows[1])]);
        assert_eq!(misses, ["scale replace_among_many: 13 instructions, from 10"]);
    }
}
