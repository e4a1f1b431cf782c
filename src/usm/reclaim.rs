//! Makes room for a call that has run out of memory, so that the call can be repeated.
//!
//! 1. Every queue with deferred frees is polled, and every empty slab goes back to the driver.
//! 2. If that freed something, or another thread has meanwhile, the call is repeated.
//! 3. Otherwise, if deferred frees hold enough memory to help, this waits for them, within a limit.
//!    Those that the driver defers count too: see `unused`.

use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::SeqCst;
use std::sync::{Arc, Weak};
use std::time::{Duration, Instant};

use super::deferred_free::{DeferredFrees, Timeouts};
use super::{Heap, Kind, Reach, Spare, Waiting, unused};
use crate::abi::Address;
use crate::base::error::{Error, Result, Shortage};

/// Other threads may keep freeing and taking memory, while there is never enough.
const MOST_ROUNDS: u32 = 100;
const NAP: Duration = Duration::from_micros(200);
/// Other processes and the driver hold memory too. If they must be the cause, deferred frees are
/// worth a wait only if they come to the wanted size divided by this.
const WORTHWHILE_DIVISOR: usize = 64;

/// Changes whenever memory has become free anywhere in the process.
static PROGRESS: AtomicU64 = AtomicU64::new(0);

pub(super) fn note_progress() {
    PROGRESS.fetch_add(1, SeqCst);
}

/// Runs a call, which must leave things as they were if it fails with a repeatable error.
#[inline(always)]
pub fn repeat_if_room_is_made(call: impl Fn() -> Result) -> Result {
    let mut attempts = None;
    while let Err(error) = call() {
        after_failure(error, &mut attempts)?;
    }
    Ok(())
}

/// What one call has tried so far.
struct Attempts {
    start: Instant,
    rounds: u32,
    progress: u64,
    /// Lives as long as the kernels for whose sake the driver may hold freed memory.
    kernels: Option<Weak<()>>,
}

/// Returns the error, unless the call is now worth repeating.
#[cold]
#[inline(never)]
fn after_failure(error: Error, attempts: &mut Option<Box<Attempts>>) -> Result {
    let Some(shortage) = error.shortage() else { return Err(error) };
    let is_first = attempts.is_none();
    let progress = PROGRESS.load(SeqCst);
    let new = || Attempts { start: Instant::now(), rounds: 0, progress, kernels: None };
    let is_room_made = attempts.get_or_insert_with(|| Box::new(new())).make_room(shortage)?;
    // Another thread may have freed memory just before this one looked.
    if is_room_made || is_first && shortage.bytes > 0 { Ok(()) } else { Err(error) }
}

impl Attempts {
    fn make_room(&mut self, shortage: Shortage) -> Result<bool> {
        let heaps = Heap::all();
        let mut backlogs = Vec::from_iter(heaps.iter().map(|heap| &heap.deferred));
        backlogs.sort_by_key(|it| Arc::as_ptr(it));
        backlogs.dedup_by_key(|it| Arc::as_ptr(it));
        backlogs.iter().for_each(|it| it.split_native_command());
        self.rounds += 1;
        while self.rounds <= MOST_ROUNDS {
            // A queue that can't be polled for lack of memory must not stop the others' slabs.
            let polled = backlogs.iter().try_for_each(|it| it.poll_all());
            heaps.iter().for_each(|heap| heap.give_back_empty_slabs(None, 0));
            polled.or_else(|error| if error.is_out_of_memory() { Ok(()) } else { Err(error) })?;
            let is_any_leaving = Spare::is_any_leaving();
            let is_driver_holding = unused::may_be_held_by_driver()
                && self.kernels.get_or_insert_with(|| watch_kernels(&backlogs)).strong_count() > 0;
            if std::mem::replace(&mut self.progress, PROGRESS.load(SeqCst)) != self.progress {
                return Ok(true);
            }
            let timeout =
                |it: &&Arc<DeferredFrees>| Timeouts::OUT_OF_MEMORY.for_queues(&it.tracker);
            let is_in_time = backlogs.iter().map(timeout).all(|it| self.start.elapsed() < it);
            let would_help = || would_help(&heaps, &backlogs, shortage, is_driver_holding);
            if !(is_in_time && (is_any_leaving || would_help())) {
                break;
            }
            std::thread::sleep(NAP.max(self.start.elapsed() / 16));
            self.rounds = 0;
        }
        Ok(false)
    }
}

/// Returns what lives until all kernels so far are done.
fn watch_kernels(backlogs: &[&Arc<DeferredFrees>]) -> Weak<()> {
    let token = Arc::new(());
    for deferred in backlogs {
        let epochs = 0..deferred.tracker.epochs.between_kernels();
        let reach = Reach { addresses: Address(0)..Address(0), epochs };
        deferred.drop_when_unused(token.clone(), reach, (Kind::Host.memory(), 0), Waiting::Never);
    }
    Arc::downgrade(&token)
}

/// Whether the call could succeed once all deferred frees are done.
fn would_help(
    heaps: &[Arc<Heap>],
    backlogs: &[&Arc<DeferredFrees>],
    shortage: Shortage,
    is_driver_holding: bool,
) -> bool {
    let Shortage { memory, bytes, capacity } = shortage;
    let deferred_in = |it: &&Arc<DeferredFrees>| -> usize {
        let is_wanted = |id: &usize| bytes == 0 || *id == memory;
        it.with_backlog(|it| it.bytes.iter().filter(|it| is_wanted(it.0)).map(|it| it.1).sum())
    };
    let deferred: usize = backlogs.iter().map(deferred_in).sum();
    let held: usize = heaps.iter().map(|heap| heap.provider.bytes_in(memory)).sum();
    let missing = held.saturating_add(bytes).saturating_sub(capacity);
    match bytes > 0 && missing > 0 {
        true => deferred >= missing,
        false => is_driver_holding || deferred >= (bytes / WORTHWHILE_DIVISOR).max(1),
    }
}
