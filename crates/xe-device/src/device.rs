//! The state of all cards, and the thread that runs their exec queues.

use std::collections::{BTreeMap, HashMap};
use std::sync::{LazyLock, Once};
use std::time::Duration;
use std::{process, thread};

use parking_lot::{Condvar, Mutex, MutexGuard};

use crate::config::CONFIG;
use crate::engine::ExecQueue;
use crate::history::History;
use crate::kernel::{AddressSpace, Client, Exports, SyncObjects};

/// With direct submission, work arrives by a write to memory and with no ioctl, so the thread has
/// to poll. Its pauses grow while nothing happens.
pub const SHORTEST_PAUSE: Duration = Duration::from_micros(20);
pub const LONGEST_PAUSE: Duration = Duration::from_millis(2);

#[derive(Default)]
pub struct Device {
    pub clients: Vec<Client>,
    pub exports: Exports,
    pub sync_objects: SyncObjects,
    pub spaces: HashMap<u32, AddressSpace>,
    pub queues: BTreeMap<u32, ExecQueue>,
    pub history: History,
    last_id: u32,
}

pub static DEVICE: LazyLock<Mutex<Device>> = LazyLock::new(Mutex::default);
pub static WORK_CAME: Condvar = Condvar::new();
pub static MEMORY_CHANGED: Condvar = Condvar::new();

impl Device {
    /// For a buffer's handle, an address space or an exec queue.
    pub fn new_id(&mut self) -> u32 {
        self.last_id += 1;
        self.last_id
    }

    /// Runs each exec queue for a while. Returns whether any had an effect.
    fn run_queues(&mut self) -> bool {
        let mut had_effect = false;
        for queue in self.queues.values_mut().filter(|queue| queue.has_work()) {
            let Some(space) = self.spaces.get(&queue.space) else { continue };
            had_effect |= queue.run(space, &mut self.history).unwrap_or_else(|error| {
                crate::report(&error);
                if CONFIG.aborts {
                    process::abort();
                }
                queue.is_banned = true;
                true
            });
        }
        had_effect
    }
}

pub fn wake() {
    static STARTED: Once = Once::new();
    STARTED.call_once(|| {
        // SAFETY: the call has no arguments.
        let core = unsafe { libc::sched_getcpu() };
        let thread = thread::Builder::new().name("xe-device".into());
        thread.spawn(move || run(core)).expect("a thread can start");
    });
    WORK_CAME.notify_one();
}

/// The real `sched_yield`, whose name this library takes.
pub fn yield_core() {
    // SAFETY: the call has no arguments.
    unsafe { libc::syscall(libc::SYS_sched_yield) };
}

/// A thread that spins beside the device on one core would wait a time slice for each command.
fn keep_to_another_core(other: i32) {
    // SAFETY: a set of cores is plain bits, and both calls get its size.
    unsafe {
        let mut cores: libc::cpu_set_t = std::mem::zeroed();
        libc::sched_getaffinity(0, size_of_val(&cores), &mut cores);
        libc::CPU_CLR(other as usize, &mut cores);
        // With only one core this fails, and changes nothing.
        libc::sched_setaffinity(0, size_of_val(&cores), &cores);
    }
}

fn run(programs_core: i32) {
    if CONFIG.spins {
        keep_to_another_core(programs_core);
    }
    let (mut device, mut pause) = (DEVICE.lock(), SHORTEST_PAUSE);
    loop {
        if device.run_queues() {
            MEMORY_CHANGED.notify_all();
            MutexGuard::bump(&mut device);
            pause = SHORTEST_PAUSE;
        } else if CONFIG.spins {
            MutexGuard::unlocked(&mut device, yield_core);
        } else if device.queues.values().any(ExecQueue::has_work) {
            WORK_CAME.wait_for(&mut device, pause);
            pause = LONGEST_PAUSE.min(pause + pause / 4);
        } else {
            WORK_CAME.wait(&mut device);
        }
    }
}
