//! Random commands over several queues, threads and devices give what running them in turn would.
//!
//! Commands work on a few cells of memory. Each is ordered after those that touched its cells
//! before, by just one of UR's means, and cells are freed and replaced under pending work.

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

#[derive(Clone, Debug)]
struct Case {
    /// The flags of each. They take the devices in turn.
    queues: [u32; QUEUES],
    cells: [Storage; CELLS],
    steps: Vec<Step>,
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
}

#[derive(Clone, Copy, Debug)]
enum Action {
    Mix(Route, u32),
    Copy,
    Fill(u32),
    Read,
    /// Copies `to` into new memory, and frees the old at once.
    Move(Storage),
}

/// How a launch reaches the queue.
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

fn cases() -> impl Strategy<Value = Case> {
    use Storage::*;
    let storage = || select(&[Host, Device, Shared, Ordered, Buffer][..]);
    let route = prop_oneof![
        6 => Just(Route::Direct),
        1 => Just(Route::CommandBuffer),
        1 => Just(Route::Graph),
    ];
    let action = prop_oneof![
        12 => (route, any::<u32>()).prop_map(|(route, salt)| Action::Mix(route, salt)),
        1 => Just(Action::Copy),
        1 => any::<u32>().prop_map(Action::Fill),
        1 => Just(Action::Read),
        3 => storage().prop_map(Action::Move),
    ];
    let tie = prop_oneof![
        10 => Just(Tie::WaitList),
        8 => Just(Tie::QueueOrder),
        3 => Just(Tie::Barrier),
        2 => Just(Tie::Marker),
        1 => Just(Tie::HostWait),
        1 => Just(Tie::Finish),
    ];
    let step = (0..THREADS, 0..QUEUES, 0..CELLS, 1..CELLS, action, [tie.clone(), tie]).prop_map(
        |(thread, queue, to, distance, action, ties)| {
            let from = (to + distance) % CELLS;
            Step { thread, queue, to, from, action, ties }
        },
    );
    let queues = [(); QUEUES].map(|()| select(&QUEUE_FLAGS[..]));
    (queues, [(); CELLS].map(|()| storage()), prop::collection::vec(step, 0..200))
        .prop_map(|(queues, cells, steps)| Case { queues, cells, steps })
}

#[derive(Debug, PartialEq)]
struct Outcome {
    /// The number of each step that reads, and what it saw.
    reads: Vec<(usize, u32)>,
    cells: [u32; CELLS],
}

fn in_turn(steps: &[Step]) -> Outcome {
    let (mut cells, mut reads) = ([FIRST_VALUE; CELLS], Vec::new());
    for (number, &Step { to, from, action, .. }) in steps.iter().enumerate() {
        match action {
            Action::Mix(_, salt) => {
                cells[to] = cells[to].wrapping_mul(31).wrapping_add(cells[from]).wrapping_add(salt)
            }
            Action::Copy => cells[to] = cells[from],
            Action::Fill(value) => cells[to] = value,
            Action::Read => reads.push((number, cells[to])),
            Action::Move(_) => {}
        }
    }
    Outcome { reads, cells }
}

fn check(gpu: &Gpu) {
    let rig = Rig::new(gpu);
    let machine = run::Machine::new(&rig);
    // Each machine gets other cases, unless PROPTEST_RNG_SEED chooses them.
    let (usual, seed) = (Config::default(), std::env::var("SOFT_GPU_SEED").unwrap());
    let rng_seed = match usual.rng_seed {
        RngSeed::Random => RngSeed::Fixed(seed.parse().unwrap()),
        chosen => chosen,
    };
    let config = Config {
        cases: length(24, 500),
        failure_persistence: None,
        max_shrink_iters: 300,
        rng_seed,
        ..usual
    };
    let outcome = TestRunner::new(config).run(&cases(), |case| {
        let breaches = soft_gpu::breaches();
        prop_assert_eq!(machine.run(&case), in_turn(&case.steps));
        prop_assert_eq!(soft_gpu::breaches(), breaches);
        Ok(())
    });
    outcome.unwrap_or_else(|failure| panic!("{failure}"));
}

on_each_machine!(check);
