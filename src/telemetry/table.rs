//! The sums that `UR_L0_RS_STATS` prints.

use std::cmp::Reverse;
use std::collections::BTreeMap;
use std::fmt;

use super::{Interval, Work};
use crate::base::demangle;

/// No line is longer.
const COLUMNS: usize = 120;

#[derive(Default)]
pub struct Table {
    calls: BTreeMap<&'static str, Times>,
    kernels: BTreeMap<String, Times>,
    other_commands: BTreeMap<&'static str, Times>,
    memory: BTreeMap<&'static str, Memory>,
    pub untimed: usize,
}

/// In nanoseconds.
#[derive(Default)]
struct Times {
    count: u64,
    total: u64,
    longest: u64,
}

#[derive(Default)]
struct Memory {
    allocations: u64,
    in_use: usize,
    peak: usize,
}

impl Table {
    pub fn add_call(&mut self, name: &'static str, during: Interval) {
        self.calls.entry(name).or_default().add(during);
    }

    pub fn add_command(&mut self, work: &Work, during: Interval) {
        match work {
            Work::Kernel { name, .. } => self.kernels.entry(name.clone()).or_default().add(during),
            Work::Other { call, .. } => self.other_commands.entry(call).or_default().add(during),
        }
    }

    /// Returns the bytes of that kind that are now in use.
    pub fn add_memory(&mut self, kind: &'static str, size: usize) -> usize {
        let memory = self.memory.entry(kind).or_default();
        memory.allocations += 1;
        memory.in_use += size;
        memory.peak = memory.peak.max(memory.in_use);
        memory.in_use
    }

    /// Returns the bytes of that kind that are still in use.
    pub fn remove_memory(&mut self, kind: &'static str, size: usize) -> usize {
        let memory = self.memory.entry(kind).or_default();
        memory.in_use -= size;
        memory.in_use
    }
}

impl Times {
    fn add(&mut self, Interval { start, end }: Interval) {
        self.count += 1;
        self.total += end - start;
        self.longest = self.longest.max(end - start);
    }
}

/// Names come last, since those of SYCL's kernels run to hundreds of characters.
impl fmt::Display for Table {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        writeln!(f, "ur-l0-rs: statistics of process {}", std::process::id())?;
        let on_device = total(&self.kernels) + total(&self.other_commands);
        write_times(f, "kernel on the device", &self.kernels, on_device)?;
        write_times(f, "other command on the device", &self.other_commands, on_device)?;
        write_times(f, "call on the host", &self.calls, total(&self.calls))?;
        writeln!(
            f,
            "\n{:>10} {:>12} {:>12}  memory from the driver",
            "count", "peak KiB", "at exit KiB"
        )?;
        for (kind, Memory { allocations, in_use, peak }) in &self.memory {
            let [peak, in_use] = [peak, in_use].map(|bytes| bytes.div_ceil(1024));
            writeln!(f, "{allocations:10} {peak:12} {in_use:12}  {kind}")?;
        }
        Ok(())
    }
}

fn total<Name>(rows: &BTreeMap<Name, Times>) -> u64 {
    rows.values().map(|times| times.total).sum()
}

/// The longest total comes first. `whole` is the time that makes 100%.
fn write_times(
    f: &mut fmt::Formatter,
    title: &str,
    rows: &BTreeMap<impl AsRef<str>, Times>,
    whole: u64,
) -> fmt::Result {
    if rows.is_empty() {
        return Ok(());
    }
    let mut rows: Vec<_> = rows.iter().collect();
    rows.sort_by_key(|(_, times)| Reverse(times.total));
    let heading = ["count", "total ms", "%", "mean us", "longest us"].map(String::from);
    let mut lines = vec![(heading, title)];
    for (name, &Times { count, total, longest }) in rows {
        let numbers = [
            count.to_string(),
            format!("{:.3}", total as f64 / 1e6),
            format!("{:.1}", 100.0 * total as f64 / whole.max(1) as f64),
            format!("{:.1}", (total / count) as f64 / 1e3),
            format!("{:.1}", longest as f64 / 1e3),
        ];
        lines.push((numbers, name.as_ref()));
    }
    // Each column is as narrow as its numbers allow, to leave room for the names.
    let widest = |column: usize| lines.iter().map(|(cells, _)| cells[column].len()).max();
    let widths: [_; 5] = std::array::from_fn(|column| widest(column).unwrap_or(0));
    writeln!(f)?;
    for (cells, name) in &lines {
        let cells = cells.iter().zip(widths).map(|(cell, width)| format!("{cell:>width$}  "));
        let start = String::from_iter(cells);
        writeln!(f, "{start}{}", demangle::readable(name, COLUMNS - start.len()))?;
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use super::*;

    fn kernel(name: &str) -> Work {
        Work::Kernel { name: name.into(), global: [1][..].into(), local: None }
    }

    #[test]
    fn the_hottest_kernel_leads_and_copies_count_in_its_share() {
        let (mut table, lasting) = (Table::default(), |end| Interval { start: 0, end });
        table.add_call("urQueueFinish", lasting(9_000_000));
        table.add_command(&Work::Other { call: "copy", bytes: None }, lasting(5_000_000));
        table.add_command(&kernel("_ZTS4cold"), lasting(2_000_000));
        for time in [1_000_000, 1_500_000, 500_000] {
            table.add_command(&kernel("_ZTSN2ns3hotIfEE"), lasting(time));
        }
        let expected = [
            "count  total ms     %  mean us  longest us  kernel on the device",
            "    3     3.000  30.0   1000.0      1500.0  ns::hot<float>",
            "    1     2.000  20.0   2000.0      2000.0  cold",
        ];
        assert_eq!(Vec::from_iter(table.to_string().lines().skip(2).take(3)), expected);
    }

    #[test]
    fn long_names_and_large_numbers_fit_the_width() {
        for end in [0, 1_000, u64::MAX / 2] {
            let mut table = Table::default();
            table.add_command(&kernel(&"é".repeat(500)), Interval { start: 0, end });
            assert_eq!(table.to_string().lines().map(|it| it.chars().count()).max(), Some(COLUMNS));
        }
    }
}
