//! What a traced process has done: its calls, its commands and its memory.
//!
//! They go to the trace file as they come, and into the table that is printed at exit.

mod file;
mod table;

use file::{TraceFile, Track};
use rustc_hash::FxHashMap;
use serde_json::json;
use table::Table;

use crate::abi::Address;
use crate::base::error::Code;
use crate::base::lock_order::{Mutex, MutexGuard};
use crate::base::settings::{settings, tell_user};
use crate::base::{lifecycle, os};

/// In the nanoseconds of `os::host_time`, which all processes share.
#[derive(Clone, Copy)]
pub struct Interval {
    pub start: u64,
    pub end: u64,
}

pub struct Work {
    /// A kernel's name, or else the call that enqueued it.
    pub name: String,
    pub bytes: Option<usize>,
}

#[derive(Default)]
struct Recording {
    file: Option<TraceFile>,
    table: Table,
    /// The kind and the size of each.
    allocations: FxHashMap<usize, (&'static str, usize)>,
}

/// No other lock is taken under it.
static RECORDING: Mutex<Option<Recording>> = Mutex::new(None);

pub fn is_wanted() -> bool {
    settings().trace_file.is_some() || settings().statistics
}

pub fn start() {
    let file = settings().trace_file.as_deref().map(TraceFile::new);
    *RECORDING.lock() = Some(Recording { file, ..Recording::default() });
}

pub fn call(name: &'static str, during: Interval, code: Code) {
    with(|Recording { file, table, .. }| {
        table.add_call(name, during);
        if let Some(file) = file {
            let details = (code != Code::SUCCESS).then(|| json!({ "result": code.0 }));
            file.slice(Track::ThisThread, name, during, details);
        }
    });
}

/// `queue` numbers the queues, and `gpu` names this one's device.
pub fn command(work: &Work, queue: usize, gpu: &str, during: Interval) {
    with(|Recording { file, table, .. }| {
        table.add_command(&work.name, during);
        if let Some(file) = file {
            let details = work.bytes.map(|bytes| json!({ "bytes": bytes }));
            file.slice(Track::Queue { number: queue, gpu }, &work.name, during, details);
        }
    });
}

pub fn commands_without_times(count: usize) {
    with(|recording| recording.table.untimed += count);
}

/// The driver has given us this memory.
#[inline]
pub fn allocated(kind: &'static str, start: Address, size: usize) {
    if !lifecycle::is_plainly_running() {
        with(|recording| {
            recording.allocations.insert(start.0, (kind, size));
            let held = recording.table.add_memory(kind, size);
            recording.show_memory(kind, held);
        });
    }
}

#[inline]
pub fn freed(start: Address) {
    if !lifecycle::is_plainly_running() {
        with(|recording| {
            let Some((kind, size)) = recording.allocations.remove(&start.0) else { return };
            let held = recording.table.remove_memory(kind, size);
            recording.show_memory(kind, held);
        });
    }
}

pub fn flush() {
    with(|recording| recording.file.iter_mut().for_each(TraceFile::flush));
}

/// Nothing is recorded afterwards.
pub fn finish() {
    let recording = RECORDING.lock().take();
    conclude(recording);
}

/// [`finish`], once no other thread lives. One that died in the middle of a change has spoilt it.
pub fn finish_alone() {
    match RECORDING.try_lock() {
        // Unlocking might try to wake the dead.
        Some(guard) => conclude(MutexGuard::leak(guard).take()),
        None => tell_user("the recording lacks its end, as the exit stopped a thread inside it"),
    }
}

fn conclude(recording: Option<Recording>) {
    let Some(Recording { mut file, table, .. }) = recording else { return };
    file.iter_mut().for_each(TraceFile::flush);
    if settings().statistics {
        // In one write, since other processes may be printing theirs.
        let _ = os::write_to_stderr(&table.to_string());
    }
    if table.untimed > 0 {
        tell_user(&format!("commands left without device times: {}", table.untimed));
    }
}

fn with(act: impl FnOnce(&mut Recording)) {
    RECORDING.lock().as_mut().map(act);
}

impl Recording {
    fn show_memory(&mut self, kind: &str, held: usize) {
        if let Some(file) = &mut self.file {
            file.counter(&format!("{kind} memory"), "bytes", held);
        }
    }
}
