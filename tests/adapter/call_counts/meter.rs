//! Counts the driver calls of a case in a child process, and reads them back in the parent.

use crate::common::rig::{IN_ORDER, OUT_OF_ORDER, Queue, Rig};
use crate::common::soft_gpu;
use ur_l0_sys::ur::*;

/// Enough for a stream to fill several runs of what it keeps alive.
pub const BURST: u64 = 1000;

/// The least counts: the first run fills an adapter's caches, and one beside a working device may be
/// held up.
pub const RUNS: u64 = 3;

pub const QUEUE_KINDS: [(&str, u32); 4] = [
    ("in order", IN_ORDER),
    ("out of order", OUT_OF_ORDER),
    ("profiled", UR_QUEUE_FLAG_PROFILING_ENABLE),
    ("batched", UR_QUEUE_FLAG_SUBMISSION_BATCHED),
];

pub struct Tally {
    pub case: String,
    pub steps: u64,
    pub calls: u64,
    /// The calls of each function.
    pub detail: String,
}

impl Tally {
    pub fn parse_all(output: &str) -> Vec<Self> {
        let parse = |line: &str| match line.split('\t').collect::<Vec<_>>()[..] {
            ["tally", case, steps, calls, detail] => {
                let [steps, calls] = [steps, calls].map(|number| number.parse().unwrap());
                Some(Self { case: case.into(), steps, calls, detail: detail.into() })
            }
            _ => None,
        };
        output.lines().filter_map(parse).collect()
    }
}

pub struct Meter<'a> {
    pub rig: &'a Rig<'a>,
    queues: [(&'static str, Queue); QUEUE_KINDS.len()],
}

impl<'a> Meter<'a> {
    pub fn new(rig: &'a Rig) -> Self {
        Self { rig, queues: QUEUE_KINDS.map(|(kind, flags)| (kind, rig.queue(flags))) }
    }

    pub fn warm(&self, case: &str, work: impl FnMut()) {
        count(case, 1, work);
    }

    pub fn on_each_queue(&self, case: &str, mut work: impl FnMut(Queue)) {
        for (kind, queue) in self.queues {
            count(&format!("{case}, {kind}"), 1, || work(queue));
        }
    }

    /// One step and a burst of them, each with a finish. The device starts only for that finish,
    /// so whoever asks about it earlier finds it busy. But after a few batches, v2 waits for it.
    pub fn ahead_of_device(&self, case: &str, mut step: impl FnMut(Queue)) {
        let device = self.rig.native_device();
        for steps in [1, BURST] {
            for (kind, queue) in self.queues {
                count(&format!("{case}, {kind}"), steps, || {
                    soft_gpu::pause(kind != "batched");
                    (0..steps).for_each(|_| step(queue));
                    soft_gpu::pause(false);
                    // So that no load makes the finish a long one. It counts for both adapters.
                    ze!(zeDeviceSynchronize(device));
                    queue.finish();
                });
            }
        }
    }
}

fn count(case: &str, steps: u64, mut work: impl FnMut()) {
    let functions = soft_gpu::functions();
    let counts = || functions.iter().map(|function| soft_gpu::calls(function));
    let run = |_| {
        let before: Vec<_> = counts().collect();
        let calls = soft_gpu::calls_during(&mut work);
        let made = functions.iter().zip(counts().zip(before).map(|(now, before)| now - before));
        let made = made.filter(|(_, count)| *count > 0);
        (calls, made.map(|(function, count)| format!("{count} {function}")).collect::<Vec<_>>())
    };
    let (calls, detail) = (0..RUNS).map(run).min().unwrap();
    println!("tally\t{case}\t{steps}\t{calls}\t{}", detail.join(", "));
}
