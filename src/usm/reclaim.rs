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

use super::backlog::Backlog;
use super::deferred_free::DeferredFrees;
use super::{Heap, Reach, Spare, Waiting, unused};
use crate::base::error::{Error, Result, Shortage};
use crate::event::Actors;

/// Other threads may keep freeing and taking memory, while there is never enough.
const MOST_ROUNDS: u32 = 100;
const LONGEST_WAIT: Duration = Duration::from_secs(60);
/// A command behind a gate may be waiting for this very thread.
const GATED_WAIT: Duration = Duration::from_secs(2);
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
    kernels: Weak<()>,
    /// How many frees had been left to the driver when those kernels were noted.
    left_to_driver: u64,
}

/// Returns the error, unless the call is now worth repeating.
#[cold]
#[inline(never)]
fn after_failure(error: Error, attempts: &mut Option<Box<Attempts>>) -> Result {
    let Some(shortage) = error.shortage() else { return Err(error) };
    let is_first = attempts.is_none();
    let progress = PROGRESS.load(SeqCst);
    let new = || Attempts {
        start: Instant::now(),
        rounds: 0,
        progress,
        kernels: Weak::new(),
        left_to_driver: 0,
    };
    let is_room_made = attempts.get_or_insert_with(|| Box::new(new())).make_room(shortage)?;
    // Another thread may have freed memory just before this one looked.
    if is_room_made || is_first && shortage.bytes > 0 { Ok(()) } else { Err(error) }
}

impl Attempts {
    fn make_room(&mut self, shortage: Shortage) -> Result<bool> {
        let heaps = Heap::all();
        let backlogs = backlogs_of(&heaps);
        backlogs.iter().for_each(|it| it.split_native_command());
        let mut has_progress = false;
        loop {
            // A queue that can't be polled for lack of memory must not stop the others' slabs.
            let polled = backlogs.iter().try_for_each(|it| it.poll_all());
            heaps.iter().for_each(|heap| heap.give_back_empty_slabs(None, 0));
            match polled {
                // The slabs may be waiting for the kernels of the very batch that the driver refuses.
                Err(error) if error.is_out_of_memory() => {
                    backlogs.iter().for_each(|it| it.with_backlog(Backlog::release_slabs));
                }
                outcome => outcome?,
            }
            // In the order in which other threads pass memory on, so that none of it is missed.
            let (waited, is_driver_holding) = (self.start.elapsed(), self.is_driver_holding());
            let is_coming = would_help(&heaps, shortage, waited < GATED_WAIT, is_driver_holding)
                || Spare::is_any_leaving();
            let progress = PROGRESS.load(SeqCst);
            has_progress |= std::mem::replace(&mut self.progress, progress) != progress;
            self.rounds += 1;
            if has_progress && self.rounds < MOST_ROUNDS {
                return Ok(true);
            }
            if !(is_coming && waited < LONGEST_WAIT) {
                return Ok(has_progress && self.rounds == MOST_ROUNDS);
            }
            std::thread::sleep(NAP.max(waited / 16));
            self.rounds = 0;
        }
    }

    fn is_driver_holding(&mut self) -> bool {
        let count = unused::left_to_driver();
        if std::mem::replace(&mut self.left_to_driver, count) != count && count > 0 {
            let token = Arc::new(());
            keep_for_kernels(&token);
            self.kernels = Arc::downgrade(&token);
        }
        self.kernels.strong_count() > 0
    }
}

fn backlogs_of(heaps: &[Arc<Heap>]) -> Vec<&Arc<DeferredFrees>> {
    let mut backlogs = Vec::from_iter(heaps.iter().map(|heap| &heap.deferred));
    backlogs.sort_by_key(|it| Arc::as_ptr(it));
    backlogs.dedup_by_key(|it| Arc::as_ptr(it));
    backlogs
}

/// Keeps a reference until all kernels of the process so far are done.
pub(super) fn keep_for_kernels(object: &Arc<impl Send + Sync + 'static>) {
    for deferred in backlogs_of(&Heap::all()) {
        let reach = Reach::of_kernels(0..deferred.tracker.epochs.between_kernels(), Actors::ALL);
        deferred.drop_when_unused(object.clone(), reach, Default::default(), Waiting::Never);
    }
}

/// Whether the call could succeed once the deferred frees are done. Without `counts_gated`, those
/// behind a gate are left out.
fn would_help(
    heaps: &[Arc<Heap>],
    Shortage { memory, bytes, capacity }: Shortage,
    counts_gated: bool,
    is_driver_holding: bool,
) -> bool {
    let is_wanted = |id| bytes == 0 || id == memory;
    let deferred_in = |backlog: &mut Backlog| match counts_gated {
        true => backlog.bytes.iter().filter(|it| is_wanted(*it.0)).map(|it| it.1).sum(),
        false => backlog.ungated_bytes(is_wanted),
    };
    let backlogs = backlogs_of(heaps);
    let deferred: usize = backlogs.iter().map(|it| it.with_backlog(deferred_in)).sum();
    let held: usize = heaps.iter().map(|heap| heap.provider.bytes_in(memory)).sum();
    let missing = held.saturating_add(bytes).saturating_sub(capacity);
    if bytes > 0 && missing > 0 {
        return deferred >= missing;
    }
    is_driver_holding && (counts_gated || !backlogs.iter().any(|it| it.tracker.is_gated()))
        || deferred >= (bytes / WORTHWHILE_DIVISOR).max(1)
}
