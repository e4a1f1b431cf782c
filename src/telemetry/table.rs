//! The sums that `UR_L0_RS_STATS` prints.

use std::cmp::Reverse;
use std::collections::BTreeMap;
use std::fmt;

use super::Interval;

#[derive(Default)]
pub struct Table {
    calls: BTreeMap<&'static str, Times>,
    commands: BTreeMap<String, Times>,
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

    pub fn add_command(&mut self, name: &str, during: Interval) {
        self.commands.entry(name.into()).or_default().add(during);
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
        write_times(f, "call on the host", &self.calls)?;
        write_times(f, "command on the device", &self.commands)?;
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

fn write_times(
    f: &mut fmt::Formatter,
    title: &str,
    rows: &BTreeMap<impl AsRef<str>, Times>,
) -> fmt::Result {
    writeln!(
        f,
        "\n{:>10} {:>12} {:>12} {:>12}  {title}",
        "count", "total ms", "mean us", "longest us"
    )?;
    let mut rows: Vec<_> = rows.iter().collect();
    rows.sort_by_key(|(_, times)| Reverse(times.total));
    for (name, &Times { count, total, longest }) in rows {
        let [mean, longest] = [total / count, longest].map(|time| time as f64 / 1e3);
        // A line break in a name must not end its row.
        let name = name.as_ref().escape_debug();
        writeln!(f, "{count:10} {:12.3} {mean:12.1} {longest:12.1}  {name}", total as f64 / 1e6)?;
    }
    Ok(())
}
