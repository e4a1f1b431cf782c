//! Random commands over several queues, threads and devices give what running them in turn would.
//!
//! Commands work on a few cells of memory. Each is ordered after those that touched its cells
//! before, by just one of UR's means, and cells are freed and replaced under pending work.
//!
//! Some commands wait for gates, which open only for calls that UR defines as waiting. In half of
//! the cases, steps also release large blocks, and an oracle bounds the memory that is held.

mod gates;
mod oracle;
mod run;

use proptest::prelude::*;
use proptest::sample::select;
use proptest::test_runner::{Config, RngSeed, TestRunner};
use ur_l0_sys::ur::*;

use super::{length, on_each_machine};
use crate::common::rig::*;
use crate::common::{Gpu, soft_gpu};

const CELLS: usize = 6;
const THREADS: usize = 3;
const QUEUES: usize = 4;
const QUEUE_FLAGS: [u32; 5] = [
    IN_ORDER,
    OUT_OF_ORDER,
    UR_QUEUE_FLAG_PROFILING_ENABLE,
    OUT_OF_ORDER | UR_QUEUE_FLAG_PROFILING_ENABLE,
    UR_QUEUE_FLAG_SUBMISSION_BATCHED,
];
const FIRST_VALUE: u32 = 1;

#[derive(Clone, Copy, PartialEq)]
pub enum Driver {
    /// The software GPU, which also counts breaches, stalled waits and held bytes.
    Software,
    /// Kernels take their place in the order, and change nothing. Transfers carry the values
    /// instead. A blocked command holds up its whole engine.
    Intel,
}

#[derive(Clone, Debug)]
struct Case {
    /// The length of each cell, whose words all have its value.
    words: usize,
    /// The flags of each. They take the devices in turn.
    queues: [u32; QUEUES],
    cells: [Storage; CELLS],
    steps: Vec<Step>,
    /// None if it has no oracle, which holds events that could otherwise be reused early.
    news: Option<News>,
}

/// How the oracle tells the adapter that commands are done.
#[derive(Clone, Copy, Debug)]
enum News {
    Wait,
    Query,
}

#[derive(Clone, Copy, Debug)]
struct Step {
    thread: usize,
    queue: usize,
    to: usize,
    from: usize,
    action: Action,
    /// How it comes after the last use of each of its two cells.
    ties: [Tie; 2],
    is_gated: bool,
}

#[derive(Clone, Copy, Debug)]
enum Action {
    Mix(Route, u32),
    Copy(Route),
    Fill(Route, u32),
    Read {
        blocks: bool,
    },
    /// Copies `to` into new memory, and frees the old at once.
    Move(Storage),
    /// Writes to a new block, and releases that at once. It is large if the case has an oracle.
    Scratch(Storage),
}

/// How a command reaches the queue.
#[derive(Clone, Copy, Debug)]
enum Route {
    Direct,
    CommandBuffer,
    Graph,
}

#[derive(Clone, Copy, Debug, PartialEq)]
enum Storage {
    Host,
    Device,
    Shared,
    /// Allocated and freed by commands.
    Ordered,
    Buffer,
}

#[derive(Clone, Copy, Debug)]
enum Tie {
    WaitList,
    /// The queue's own order, or an empty barrier, where the earlier command is on the same queue.
    QueueOrder,
    Barrier,
    Marker,
    HostWait,
    Finish,
}

fn cases(driver: Driver) -> impl Strategy<Value = Case> {
    use Storage::*;
    let storage = || select(&[Host, Device, Shared, Ordered, Buffer][..]);
    let route = prop_oneof![
        6 => Just(Route::Direct),
        1 => Just(Route::CommandBuffer),
        1 => Just(Route::Graph),
    ];
    // A transfer erases a wrong value, where a mix carries it on, so transfers need more reads.
    // Intel's driver chooses by size among the CPU, a copy engine and a kernel of its own.
    let (mixes, transfers, words): (_, _, &[usize]) = match driver {
        Driver::Software => (12, 1, &[1]),
        Driver::Intel => (3, 6, &[1, 300, 20_000]),
    };
    let with_value = (route.clone(), any::<u32>());
    let action = prop_oneof![
        mixes => with_value.clone().prop_map(|(route, salt)| Action::Mix(route, salt)),
        transfers => route.prop_map(Action::Copy),
        transfers => with_value.prop_map(|(route, value)| Action::Fill(route, value)),
        transfers => Just(Action::Read { blocks: false }),
        1 => Just(Action::Read { blocks: true }),
        3 => storage().prop_map(Action::Move),
        4 => select(&[Host, Device, Ordered, Buffer][..]).prop_map(Action::Scratch),
    ];
    let tie = prop_oneof![
        10 => Just(Tie::WaitList),
        8 => Just(Tie::QueueOrder),
        3 => Just(Tie::Barrier),
        2 => Just(Tie::Marker),
        1 => Just(Tie::HostWait),
        1 => Just(Tie::Finish),
    ];
    let (ties, is_gated) = ([tie.clone(), tie], prop::bool::weighted(0.15));
    let step = (0..THREADS, 0..QUEUES, 0..CELLS, 1..CELLS, action, ties, is_gated).prop_map(
        |(thread, queue, to, distance, action, ties, is_gated)| {
            let from = (to + distance) % CELLS;
            Step { thread, queue, to, from, action, ties, is_gated }
        },
    );
    let queues = [(); QUEUES].map(|()| select(&QUEUE_FLAGS[..]));
    let news: &[_] = match driver {
        Driver::Software => &[None, None, Some(News::Wait), Some(News::Query)],
        Driver::Intel => &[None],
    };
    let (cells, steps) = ([(); CELLS].map(|()| storage()), prop::collection::vec(step, 0..200));
    (select(words), queues, cells, steps, select(news))
        .prop_map(|(words, queues, cells, steps, news)| Case { words, queues, cells, steps, news })
}

#[derive(Debug, PartialEq)]
struct Outcome {
    /// The number of each step that reads, and what it saw.
    reads: Vec<(usize, Seen)>,
    cells: [Seen; CELLS],
    /// Waits for a shut gate, and the oracle's complaints.
    faults: Vec<String>,
}

/// The value of a cell, or None if its words differ.
type Seen = Option<u32>;

fn in_turn(steps: &[Step], driver: Driver) -> Outcome {
    let (mut cells, mut reads) = ([FIRST_VALUE; CELLS], Vec::new());
    for (number, &Step { to, from, action, .. }) in steps.iter().enumerate() {
        match action {
            Action::Mix(..) if driver == Driver::Intel => {}
            Action::Mix(_, salt) => {
                cells[to] = cells[to].wrapping_mul(31).wrapping_add(cells[from]).wrapping_add(salt)
            }
            Action::Copy(_) => cells[to] = cells[from],
            Action::Fill(_, value) => cells[to] = value,
            Action::Read { .. } => reads.push((number, Some(cells[to]))),
            Action::Move(_) | Action::Scratch(_) => {}
        }
    }
    Outcome { reads, cells: cells.map(Some), faults: Vec::new() }
}

/// Runs `count` cases, which `seed` chooses unless `PROPTEST_RNG_SEED` does.
pub fn check(rig: &Rig, driver: Driver, seed: u64, count: u32) {
    let (machine, usual) = (run::Machine::new(rig, driver), Config::default());
    // On Intel's driver, the runner looks for the device's errors itself.
    let breaches = || if driver == Driver::Software { soft_gpu::breaches() } else { 0 };
    let rng_seed = match usual.rng_seed {
        RngSeed::Random => RngSeed::Fixed(seed),
        chosen => chosen,
    };
    let config = Config {
        cases: count,
        failure_persistence: None,
        max_shrink_iters: 300,
        rng_seed,
        ..usual
    };
    let outcome = TestRunner::new(config).run(&cases(driver), |case| {
        let before = breaches();
        prop_assert_eq!(machine.run(&case), in_turn(&case.steps, driver));
        prop_assert_eq!(breaches(), before);
        Ok(())
    });
    outcome.unwrap_or_else(|failure| panic!("{failure}"));
}

fn on_the_software_gpu(gpu: &Gpu) {
    // Each machine gets other cases.
    let seed = std::env::var("SOFT_GPU_SEED").unwrap().parse().unwrap();
    check(&Rig::new(gpu), Driver::Software, seed, length(24, 500));
}

on_each_machine!(on_the_software_gpu);
