//! Reads a profile of callgrind's, written without compression.

use std::mem;

use crate::stack::Adapter;

pub const OPTIONS: [&str; 6] = [
    "--tool=callgrind",
    "--quiet",
    "--instr-atstart=no",
    "--compress-strings=no",
    "--compress-pos=no",
    "--fair-sched=yes",
];
/// How often the adapter's timer fires depends on how slow callgrind is, and not on the calls.
pub const NO_BATCH_TIMER: (&str, &str) = ("UR_L0_RS_BATCH_DELAY", "3600000000");

const ALLOCATORS: [&str; 6] =
    ["malloc", "calloc", "realloc", "memalign", "posix_memalign", "aligned_alloc"];

#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Counts {
    pub instructions: f64,
    pub driver_calls: f64,
    /// Those made outside the driver.
    pub allocations: f64,
}

impl Counts {
    pub fn read(profile: &str, operations: f64) -> Self {
        let is_driver = |object: &str| object.contains("libze_soft_gpu");
        let mut counts = Self::default();
        let (mut object, mut callees_object, mut callee) = ("", None, "");
        for line in profile.lines() {
            let number = |text: &str| {
                let first = text.split_whitespace().next();
                first.and_then(|word| word.parse::<f64>().ok()).unwrap_or(0.0) / operations
            };
            match line.split_once(['=', ':']) {
                Some(("totals", rest)) => counts.instructions = number(rest),
                Some(("ob", name)) => object = name,
                Some(("cob", name)) => callees_object = Some(name),
                Some(("cfn", name)) => callee = name,
                Some(("calls", rest)) => {
                    let called = callees_object.take().unwrap_or(object);
                    if is_driver(object) || object.contains("libc.so") {
                        continue;
                    } else if is_driver(called) {
                        counts.driver_calls += number(rest);
                    } else if ALLOCATORS.contains(&callee) {
                        counts.allocations += number(rest);
                    }
                }
                _ => {}
            }
        }
        counts
    }
}

/// The instructions of the adapter in all threads, with those of its calls into the C library. Those
/// of the driver, the loaders and the program are left out.
pub fn adapters_instructions(profile: &str) -> f64 {
    let (mut object, mut callees_object) = ("", None);
    // The line after a call has all that the call cost.
    let (mut is_foreign_call, mut sum) = (false, 0.0);
    for line in profile.lines() {
        match line.split_once('=') {
            Some(("ob", name)) => object = name,
            Some(("cob", name)) => callees_object = Some(name),
            Some(("calls", _)) => {
                is_foreign_call = !callees_object.take().unwrap_or(object).contains("libc.so");
            }
            None if line.starts_with(|first: char| first.is_ascii_digit()) => {
                let cost = line.split(' ').nth(1).and_then(|cost| cost.parse().ok());
                if !mem::take(&mut is_foreign_call) && object.contains(Adapter::Rs.file_name()) {
                    sum += cost.unwrap_or(0.0);
                }
            }
            _ => {}
        }
    }
    sum
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_calls_into_the_driver_and_allocations_outside_it_count() {
        let profile = "ob=/libadapter.so\nfn=launch\ncob=/libze_soft_gpu.so\ncfn=append\n\
            calls=20 0\n0 5\ncob=/libc.so.6\ncfn=malloc\ncalls=30 0\n0 9\ncfn=helper\ncalls=7 0\n\
            ob=/libze_soft_gpu.so\nfn=append\ncfn=inner\ncalls=20 0\n\
            cob=/libc.so.6\ncfn=malloc\ncalls=20 0\ntotals: 500\n";
        let expected = Counts { instructions: 50.0, driver_calls: 2.0, allocations: 3.0 };
        assert_eq!(Counts::read(profile, 10.0), expected);
    }

    #[test]
    fn the_adapter_answers_for_its_own_code_and_for_what_it_asks_of_libc() {
        let profile = "ob=/libur_adapter_level_zero_rs.so\nfn=launch\n0 1\n\
            cob=/libze_soft_gpu.so\ncfn=append\ncalls=1 0\n0 1000\n\
            cob=/libc.so.6\ncfn=memmove\ncalls=1 0\n0 20\ncfn=helper\ncalls=1 0\n0 300\n\
            fn=helper\n0 300\nob=/libc.so.6\nfn=memmove\n0 5000\ntotals: 6301\n";
        assert_eq!(adapters_instructions(profile), 321.0);
    }
}
