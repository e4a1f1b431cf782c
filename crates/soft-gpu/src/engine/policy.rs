//! Chooses which ready command runs next, and when.

use std::time::{Duration, Instant};

use fastrand::Rng;

use super::graph::Graph;
use super::task_id::TaskId;

/// How long adversarial mode holds work that nobody waits for: long enough for the program to run
/// ahead, short enough for a program that polls memory.
const HOLD_MICROSECONDS: std::ops::Range<u64> = 5_000..40_000;

pub enum Policy {
    /// The oldest command, at once.
    Prompt,
    /// As late and as far out of order as the declared dependencies allow.
    Adversarial(Rng),
}

pub enum Choice {
    Run(TaskId),
    SleepUntil(Instant),
    Sleep,
}

impl Policy {
    pub fn new(seed: Option<u64>) -> Self {
        seed.map_or(Self::Prompt, |seed| Self::Adversarial(Rng::with_seed(seed)))
    }

    /// Until when a command that is submitted now may be held back.
    pub fn due(&mut self) -> Option<Instant> {
        let Self::Adversarial(rng) = self else { return None };
        Some(Instant::now() + Duration::from_micros(rng.u64(HOLD_MICROSECONDS)))
    }

    /// Whether a query that doesn't block counts as a wait. Some must, or a polling loop crawls.
    pub fn heeds_poll(&mut self) -> bool {
        match self {
            Self::Prompt => false,
            Self::Adversarial(rng) => rng.u8(..8) == 0,
        }
    }

    pub fn choose(&mut self, graph: &Graph) -> Choice {
        let Self::Adversarial(rng) = self else {
            return graph.ready.first().map_or(Choice::Sleep, |&oldest| Choice::Run(oldest));
        };
        // While the host waits, only the tasks that it needs run. A missing wait then shows.
        let ready = || graph.ready.iter().copied();
        let mut candidates: Vec<_> = ready().filter(|id| graph.tasks[id].wanted).collect();
        if candidates.is_empty() {
            match ready().filter_map(|id| graph.tasks[&id].due).min() {
                None => return Choice::Sleep,
                Some(due) if due > Instant::now() => return Choice::SleepUntil(due),
                Some(_) => candidates.extend(ready()),
            }
        }
        // Mostly the newest, so that a consumer overtakes the producer that it didn't wait for.
        let newest = candidates.len() - 1;
        Choice::Run(candidates[if rng.u8(..4) == 0 { rng.usize(..=newest) } else { newest }])
    }
}
