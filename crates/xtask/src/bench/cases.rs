//! What is measured, where, and what it has to reach. `bench` holds the programs.

use super::subject::Subject::{self, *};
use crate::real_driver::Product;

#[derive(Clone, Copy, PartialEq)]
pub enum Program {
    Ur,
    SetArguments,
    Sycl,
    /// llama.cpp, as `cargo xtask apps` installs it.
    Llama,
}

#[derive(Clone, Copy, PartialEq)]
pub enum Driver {
    /// The software GPU in idle mode, with this preset.
    Idle(&'static str),
    /// The software GPU as the tests have it, with this preset.
    Working(&'static str),
    /// Intel's, on an emulated device.
    Intel(Product),
}

impl Driver {
    /// Its work would drown the adapter's in a count of instructions, so it is only timed.
    pub fn is_intels(self) -> bool {
        matches!(self, Self::Intel(_))
    }
}

#[derive(Clone, Copy)]
pub struct Case {
    pub name: &'static str,
    pub title: &'static str,
    pub program: Program,
    /// The largest allowed ratio of our time to the peer's. Without one the case only informs.
    pub target: Option<f64>,
    /// The case with few objects, whose count of instructions this one must stay near.
    pub flat_against: Option<&'static str>,
}

pub struct Table {
    pub name: &'static str,
    pub title: &'static str,
    pub driver: Driver,
    /// The adapter to beat.
    pub peer: Subject,
    pub others: &'static [Subject],
    pub cases: &'static [Case],
}

const fn case(name: &'static str, title: &'static str, target: f64) -> Case {
    Case { name, title, program: Program::Ur, target: Some(target), flat_against: None }
}

const fn ahead(name: &'static str, title: &'static str) -> Case {
    case(name, title, 1.0)
}

impl Case {
    const fn against(self, few: &'static str) -> Self {
        Self { flat_against: Some(few), ..self }
    }

    const fn at_most(self, target: f64) -> Self {
        Self { target: Some(target), ..self }
    }

    const fn only_ahead(self) -> Self {
        self.at_most(1.0)
    }

    const fn informing(self) -> Self {
        Self { target: None, ..self }
    }

    /// It runs once in a process, and so has no steady count of driver calls.
    pub fn is_start_up(&self) -> bool {
        self.name == START_UP.name
    }
}

// A launch adds up its local memory, and takes two ordinary mutexes. Both are worth their cost.
const LAUNCH: Case = case("launch", "In-order launch, 4 arguments", 0.4);
const EVENT: Case = case("launch_with_event", "The same with an event, then released", 0.4);
const CHAIN: Case = case("chain", "Out-of-order launches, each behind the last", 0.5);
const COPY: Case = case("copy", "USM copy of 1 KiB", 0.7);
const ALLOCATE: Case = case("allocate", "Pooled device allocation and free", 0.25);
const THREADS: Case = case("two_threads", "Two threads, a queue each, one kernel", 0.5);
const START_UP: Case = case("start_up", "Loader start to first queue", 0.8);
const BESIDE_WORK: Case = ahead("allocate_beside_work", "Allocation, launch and free");

const ON_OLDER_GPUS: &[Case] = &[
    LAUNCH.only_ahead(),
    EVENT.only_ahead(),
    CHAIN.only_ahead(),
    COPY.only_ahead(),
    ALLOCATE.only_ahead(),
    THREADS.only_ahead(),
    START_UP.only_ahead(),
];

const BURST: Case = case("burst", "2,000 launches and a finish", 0.55);
const SYCL_BURST: Case = Case {
    program: Program::Sycl,
    ..case("submit_burst", "The same through `sycl::queue::submit`", 0.75)
};

const TOKEN_CALLS: Case = Case {
    program: Program::Llama,
    ..case("token_calls", "The calls of one llama.cpp token, replayed", 0.8)
};

const fn over_intels_driver(burst: Case, through_sycl: Case) -> [Case; 8] {
    [
        burst,
        through_sycl,
        ahead("one_launch", "One launch and a finish"),
        ahead("ten_launches", "Ten launches and a finish"),
        ahead("forty_launches", "Forty launches and a finish").informing(),
        TOKEN_CALLS,
        Case {
            name: "token",
            title: "The whole token, run by llama.cpp",
            ..TOKEN_CALLS.informing()
        },
        ahead("first_kernel", "Start-up to the first kernel's end"),
    ]
}

const WITHOUT_COUNTERS: &[Case] = &over_intels_driver(BURST.at_most(0.9), SYCL_BURST.at_most(0.9));

pub const TABLES: &[Table] = &[
    Table {
        name: "bmg",
        title: "Battlemage",
        driver: Driver::Idle("bmg"),
        peer: V2,
        others: &[V1, LevelZero],
        cases: &[
            LAUNCH,
            EVENT,
            CHAIN,
            COPY,
            ALLOCATE,
            THREADS,
            START_UP,
            Case {
                program: Program::SetArguments,
                ..ahead("set_arguments", "Launch by `urKernelSetArg*`, under 2026.1")
            },
            ahead("no_local_size", "Launch with no local size"),
            ahead("many_arguments", "Launch with 32 arguments"),
            ahead("wait_list", "Launch behind 64 events of another queue"),
            ahead("mixed_wait_list", "The same, of two queues in turn"),
            ahead("create_queue", "Queue creation and release"),
            ahead("record", "Command buffer: record 10 launches"),
            ahead("update", "Command buffer: update an argument"),
            ahead("replay", "Command buffer: replay"),
            ahead("allocate_in_order", "Asynchronous allocation and free"),
            BESIDE_WORK,
            ahead("allocate_large_beside_work", "The same with 1 MiB").informing(),
            ahead("fill", "Fill of 12 KiB with a 12-byte pattern"),
        ],
    },
    Table {
        name: "scale",
        title: "Many objects",
        driver: Driver::Idle("bmg"),
        peer: V2,
        others: &[],
        cases: &[
            ahead("replace_among_few", "Free and allocation among 1,000 live"),
            ahead("replace_among_many", "Among 1,000,000").against("replace_among_few"),
            ahead("launch_with_event", "Launch with an event"),
            ahead("event_among_many", "Among 1,000,000 live events").against(EVENT.name),
            ahead("launch", "Launch"),
            ahead("launch_among_queues", "Among 1,000 busy queues").against(LAUNCH.name),
            BESIDE_WORK,
            ahead("allocate_among_queues", "Among 1,000 busy queues").against(BESIDE_WORK.name),
        ],
    },
    Table {
        name: "dg2",
        title: "DG2",
        driver: Driver::Idle("dg2"),
        peer: V1,
        others: &[],
        cases: ON_OLDER_GPUS,
    },
    Table {
        name: "tgllp",
        title: "Tiger Lake",
        driver: Driver::Idle("tgllp"),
        peer: V1,
        others: &[],
        cases: ON_OLDER_GPUS,
    },
    Table {
        name: "sycl",
        title: "Through SYCL",
        driver: Driver::Idle("bmg"),
        peer: V2,
        others: &[V1],
        cases: &[Case { program: Program::Sycl, ..ahead("submit", "`queue::submit`").informing() }],
    },
    Table {
        name: "real-bmg",
        title: "Over Intel's driver, on an emulated Battlemage",
        driver: Driver::Intel(Product::Bmg),
        peer: V2,
        others: &[],
        cases: &over_intels_driver(BURST, SYCL_BURST),
    },
    Table {
        name: "real-lnl",
        title: "Over Intel's driver, on an emulated Lunar Lake",
        driver: Driver::Intel(Product::Lnl),
        peer: V2,
        others: &[],
        cases: WITHOUT_COUNTERS,
    },
    Table {
        name: "real-dg2",
        title: "Over Intel's driver, on an emulated DG2",
        driver: Driver::Intel(Product::Dg2),
        peer: V1,
        others: &[],
        cases: WITHOUT_COUNTERS,
    },
];
