//! The command streamer of one exec queue: it fetches commands and executes them in order.

mod alu;
mod blit;
mod command;
mod mi;
mod pipeline;
mod registers;
mod walker;

use std::collections::VecDeque;
use std::mem;
use std::time::Instant;

use anyhow::{Context, Result, bail};
use command::Command;
use pipeline::Heaps;
use registers::Registers;
use walker::Running;

use crate::config::CONFIG;
use crate::history::{History, Origin};
use crate::kernel::AddressSpace;

/// After this many commands the other queues run. The driver's scheduler for relaxed ordering is a
/// loop of commands that never blocks.
const TIME_SLICE: usize = 500;

pub struct Batch {
    /// The address of its next command.
    pub next: u64,
    /// The GPU addresses and values to write when it ends.
    pub fences: Vec<(u64, u64)>,
}

pub struct ExecQueue {
    pub space: u32,
    pub is_banned: bool,
    pub origin: Origin,
    batches: VecDeque<Batch>,
    /// Where each second-level batch returns to.
    returns: Vec<u64>,
    /// `MI_SET_PREDICATE` has turned the following commands off.
    is_skipping: bool,
    was_waiting: bool,
    registers: Registers,
    heaps: Heaps,
    /// The kernels that a test holds or delays. The streamer goes on beside them, until a command waits.
    held: Vec<Running>,
    /// When the blit that the streamer has reached may run.
    blit_due: Option<Instant>,
}

/// What the streamer does after a command.
enum Flow {
    Next,
    /// Tries the same command again later.
    Wait,
    Jump(u64),
    Call(u64),
    End,
}

/// An exec queue while it runs.
struct Streamer<'a> {
    queue: &'a mut ExecQueue,
    memory: &'a AddressSpace,
    history: &'a mut History,
    had_effect: bool,
}

impl ExecQueue {
    pub fn new(origin: Origin, space: u32, is_copy_engine: bool) -> Self {
        Self {
            space,
            is_banned: false,
            origin,
            batches: VecDeque::new(),
            returns: Vec::new(),
            is_skipping: false,
            was_waiting: false,
            registers: Registers::new(is_copy_engine),
            heaps: Heaps::default(),
            held: Vec::new(),
            blit_due: None,
        }
    }

    pub fn submit(&mut self, batch: Batch) {
        self.batches.push_back(batch);
    }

    pub fn has_work(&self) -> bool {
        !self.is_banned && !self.batches.is_empty()
    }

    /// Runs until a command waits or the time slice is over. Returns whether that had an effect
    /// outside the queue.
    pub fn run(&mut self, memory: &AddressSpace, history: &mut History) -> Result<bool> {
        let mut streamer = Streamer { queue: self, memory, history, had_effect: false };
        streamer.end_released_kernels()?;
        for _ in 0..TIME_SLICE {
            if !streamer.step()? {
                break;
            }
        }
        Ok(streamer.had_effect)
    }
}

impl Streamer<'_> {
    /// Executes one command, and returns whether the next can follow. Nothing is read ahead, since
    /// the driver writes to a ring while the streamer waits in it.
    fn step(&mut self) -> Result<bool> {
        let Some(&Batch { next: address, .. }) = self.queue.batches.front() else {
            return Ok(false);
        };
        let command = Command::fetch(self.memory, address).context("fetching a command")?;
        let flow = self.execute(&command).with_context(|| format!("at {address:#x}, {command}"))?;
        if CONFIG.traces {
            self.trace(address, &command, matches!(flow, Flow::Wait));
        }
        let following = address + command.size();
        self.queue.batches[0].next = match flow {
            Flow::Next => following,
            Flow::Wait => return Ok(false),
            Flow::Jump(target) => target,
            Flow::Call(target) => {
                self.queue.returns.push(following);
                target
            }
            Flow::End => match self.queue.returns.pop() {
                Some(caller) => caller,
                None => return self.end_batch(),
            },
        };
        Ok(true)
    }

    /// A command that waits is printed when it starts to, and again when it is done.
    fn trace(&mut self, address: u64, command: &Command, waits: bool) {
        if !(mem::replace(&mut self.queue.was_waiting, waits) && waits) {
            let (queue, verb) =
                (self.queue.origin.exec_queue, if waits { "waits at" } else { "ran" });
            // In one write, or the program's own output would break into the line.
            let line = format!("xe-device: exec queue {queue} {verb} {address:#x}, {command}\n");
            eprint!("{line}");
        }
    }

    fn execute(&mut self, command: &Command) -> Result<Flow> {
        if self.queue.is_skipping && !mi::is_set_predicate(command) {
            return Ok(Flow::Next);
        }
        match command.client() {
            command::MI => self.execute_mi(command),
            command::BLITTER => self.blit(command),
            command::PIPELINE => self.execute_pipeline(command),
            command::BARRIER => self.resource_barrier(command),
            _ => bail!("unknown command"),
        }
    }

    fn end_batch(&mut self) -> Result<bool> {
        if !self.queue.held.is_empty() {
            return Ok(false);
        }
        let fences = self.queue.batches.pop_front().into_iter().flat_map(|batch| batch.fences);
        for (address, value) in fences {
            self.store(address, 8, value).context("writing a batch's fence")?;
        }
        Ok(true)
    }

    fn store(&mut self, address: u64, size: usize, value: u64) -> Result<()> {
        self.had_effect = true;
        self.memory.store(address, size, value)
    }
}
