//! How much memory the adapter may hold from the driver, once a case has enqueued its commands.
//!
//! The program then holds only its cells. Pending commands may use a released block if one names
//! it, or if one can reach all memory and was enqueued after the block's allocation. The driver
//! keeps such a block resident for the command, even if the program released it earlier.

use std::sync::Mutex;
use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};

use ur_l0_sys::ur::*;

use super::News;
use super::gates::Gates;
use crate::common::rig::{is_complete, let_work_run};
use crate::common::soft_gpu;
use crate::progress::{IDLE_BYTES, MIB, watchdog};

/// Covers the cells, and the slabs of those that were freed.
const CELL_BYTES: usize = MIB;

#[derive(Default)]
pub struct Oracle {
    clock: AtomicUsize,
    commands: Mutex<Vec<Command>>,
}

struct Command {
    event: ur_event_handle_t,
    /// The last gate that it may be waiting for.
    gate: usize,
    uses: Uses,
}

// SAFETY: an event may be used from any thread.
unsafe impl Send for Command {}

#[derive(Clone, Copy)]
pub enum Uses {
    /// A released block, which was allocated after the time `born`.
    Block { bytes: usize, born: usize },
    /// All that was allocated before this time.
    All(usize),
}

impl Oracle {
    pub fn now(&self) -> usize {
        self.clock.fetch_add(1, SeqCst)
    }

    pub fn note(&self, event: ur_event_handle_t, gate: usize, uses: Uses) {
        ok!(urEventRetain(event));
        self.commands.lock().unwrap().push(Command { event, gate, uses });
    }

    /// Tells the adapter of each command that no shut gate blocks, and then judges what it holds.
    pub fn check(&self, gates: &Gates, news: News) -> Result<(), String> {
        let (commands, opened) = (self.commands.lock().unwrap(), gates.opened());
        for Command { event, .. } in commands.iter().filter(|it| it.gate <= opened) {
            watchdog::step("a wait for a command that no gate blocks");
            match news {
                News::Wait => ok!(urEventWait(1, event)),
                News::Query => watchdog::until("its query", || is_complete(*event)),
            }
        }
        let reach = |it: &Command| match it.uses {
            Uses::All(time) if it.gate > opened => Some(time),
            _ => None,
        };
        let reach = commands.iter().filter_map(reach).max();
        let in_use = |it: &Command| match it.uses {
            Uses::Block { bytes, born } if it.gate > opened || Some(born) < reach => bytes,
            _ => 0,
        };
        // What was idle at a kernel's launch is resident for it too.
        let resident = reach.map_or(0, |_| IDLE_BYTES);
        let in_use = commands.iter().map(in_use).sum::<usize>() + resident;
        // The thread that destroys released graphs may have seen a command's end first, and still be
        // freeing. No call is made meanwhile.
        let is_within = || soft_gpu::held_bytes() <= IDLE_BYTES + CELL_BYTES + in_use;
        if is_within() || (0..10).map(|_| let_work_run()).any(|()| is_within()) {
            return Ok(());
        }
        let held = soft_gpu::held_bytes();
        Err(format!("{} KiB are held, and {} in use, at gate {opened}", held >> 10, in_use >> 10))
    }
}

impl Drop for Oracle {
    fn drop(&mut self) {
        self.commands.get_mut().unwrap().iter().for_each(|it| ok!(urEventRelease(it.event)));
    }
}
