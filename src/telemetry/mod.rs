//! What a traced process has done: its calls, its commands and its memory.
//!
//! Each goes to the trace file (`UR_L0_RS_TRACE`) as it comes, and into the statistics that are
//! printed at exit (`UR_L0_RS_STATS`).

mod file;
mod table;

use file::{TraceFile, Track};
use rustc_hash::FxHashMap;
use serde_json::{Value, json};
use smallvec::SmallVec;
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

/// A size for each dimension of a launch.
type Sizes = SmallVec<[usize; 3]>;

pub enum Work {
    Kernel { name: String, global: Sizes, local: Option<Sizes> },
    Other { call: &'static str, bytes: Option<usize> },
}

impl Work {
    fn name_and_details(&self) -> (&str, Option<Value>) {
        match self {
            Self::Kernel { name, global, local } => {
                let mut details = json!({ "global_size": global[..] });
                if let Some(local) = local {
                    details["local_size"] = json!(local[..]);
                }
                (name, Some(details))
            }
            Self::Other { call, bytes } => (call, bytes.map(|bytes| json!({ "bytes": bytes }))),
        }
    }
}

#[derive(Default)]
struct Telemetry {
    file: Option<TraceFile>,
    table: Table,
    /// The kind and the size of each allocation from the driver, by its address.
    allocations: FxHashMap<usize, (&'static str, usize)>,
}

/// `None` while telemetry is off. No other lock is taken under this one.
static TELEMETRY: Mutex<Option<Telemetry>> = Mutex::new(None);

pub fn is_wanted() -> bool {
    settings().trace_file.is_some() || settings().statistics
}

pub fn start() {
    let file = settings().trace_file.as_deref().map(TraceFile::new);
    *TELEMETRY.lock() = Some(Telemetry { file, ..Telemetry::default() });
}

pub fn call(name: &'static str, during: Interval, code: Code) {
    with(|Telemetry { file, table, .. }| {
        table.add_call(name, during);
        let Some(file) = file else { return };
        if settings().trace_host_calls {
            let details = (code != Code::SUCCESS).then(|| json!({ "result": code.0 }));
            file.slice(Track::ThisThread, name, during, details);
        } else {
            file.flush_if_due(during.end);
        }
    });
}

/// Records a command's time on the device. `queue` is its queue's number, and `device` its
/// device's id.
pub fn command(work: &Work, queue: usize, device: usize, during: Interval) {
    with(|Telemetry { file, table, .. }| {
        table.add_command(work, during);
        if let Some(file) = file {
            let (name, details) = work.name_and_details();
            file.slice(Track::Queue { number: queue, device }, name, during, details);
        }
    });
}

pub fn commands_without_times(count: usize) {
    with(|telemetry| telemetry.table.untimed += count);
}

/// Records an allocation from the driver.
#[inline]
pub fn allocated(kind: &'static str, start: Address, size: usize) {
    if !lifecycle::allows_direct_calls() {
        with(|telemetry| {
            telemetry.allocations.insert(start.0, (kind, size));
            let in_use = telemetry.table.add_memory(kind, size);
            telemetry.show_memory(kind, in_use);
        });
    }
}

#[inline]
pub fn freed(start: Address) {
    if !lifecycle::allows_direct_calls() {
        with(|telemetry| {
            let Some((kind, size)) = telemetry.allocations.remove(&start.0) else { return };
            let in_use = telemetry.table.remove_memory(kind, size);
            telemetry.show_memory(kind, in_use);
        });
    }
}

pub fn flush() {
    with(|telemetry| telemetry.file.iter_mut().for_each(TraceFile::flush));
}

/// Flushes the trace and prints the statistics. Nothing is recorded afterwards.
pub fn finish() {
    let telemetry = TELEMETRY.lock().take();
    write_out(telemetry);
}

/// [`finish`] for Windows, where an exit ends the other threads first. If one of them held the
/// lock, the telemetry may be half changed, and isn't written.
pub fn finish_after_threads_end() {
    match TELEMETRY.try_lock() {
        // Never unlocked, since that might try to wake a thread that no longer exists.
        Some(guard) => write_out(MutexGuard::leak(guard).take()),
        None => tell_user("the recording lacks its end, as the exit stopped a thread inside it"),
    }
}

fn write_out(telemetry: Option<Telemetry>) {
    let Some(Telemetry { mut file, table, .. }) = telemetry else { return };
    file.iter_mut().for_each(TraceFile::flush);
    if settings().statistics {
        // In one write, since other processes may be printing theirs.
        let _ = os::write_to_stderr(&table.to_string());
    }
    if table.untimed > 0 {
        tell_user(&format!("commands left without device times: {}", table.untimed));
    }
}

fn with(act: impl FnOnce(&mut Telemetry)) {
    TELEMETRY.lock().as_mut().map(act);
}

impl Telemetry {
    fn show_memory(&mut self, kind: &str, in_use: usize) {
        if let Some(file) = &mut self.file {
            file.counter(&format!("{kind} memory"), "bytes", in_use);
        }
    }
}
