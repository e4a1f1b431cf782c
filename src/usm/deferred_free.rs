//! Deferred frees: what the program has released while commands may still be using it.
//!
//! 1. The release looks for a pending command that may use the object: see `event::timeline`. If
//!    there is none, the object is freed at once, however busy the queues are.
//! 2. Otherwise the object is filed under that command. This takes no driver call.
//! 3. A queue that learns of finished commands, from any wait or query, reports them here. Each
//!    object under them is freed, or filed under its next user.
//! 4. A program need not ever wait. So once enough has gathered, the queues are polled: each puts a
//!    marker behind the awaited commands, and looks at its earlier markers.
//! 5. A host that is far ahead of the device waits in the release, for the object's own users.
//!
//! `urEnqueueUSMFreeExp` files its chunk under the queue's last command. Until that is done, an async
//! allocation on the same queue can take the chunk, since it comes later in the queue's order.

use std::cell::Cell;
use std::sync::Arc;
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::Relaxed;
use std::time::{Duration, Instant};

use rustc_hash::FxHashSet;
use smallvec::SmallVec;

use super::backlog::{Backlog, Entry, Fit, Held, NativeCommand, Wait};
use super::suballocator::{Plan, Spare};
use super::users::{Reach, User};
use super::{Heap, Kind, MemoryId, reclaim};
use crate::abi::{Address, Id};
use crate::base::error::{Result, retry_on_oom};
use crate::base::lock_order::{DEFERRED_FREES, Mutex};
use crate::event::{Event, QueueTracker, Timeline};

/// The queues are polled each time that this many bytes have been deferred. Polls take driver calls,
/// so a small object counts as `LEAST_BYTES`, and only this many streams are polled, in turn.
const POLL_BYTES: usize = 4 << 20;
const LEAST_BYTES: usize = POLL_BYTES / 256;
const STREAMS_PER_POLL: usize = 4;
/// With more bytes deferred, a release waits for the device, or the heap would grow without bound.
const MOST_BYTES: usize = 8 << 20;
/// Long enough for Intel's driver to notice a hung GPU.
const LONGEST_WAIT: Duration = Duration::from_millis(600);
/// The pause while another thread holds the lock of the queue that is waited for.
const NAP: Duration = Duration::from_micros(100);

thread_local! {
    /// Whether this thread is dropping a deferred object, such as a command buffer. That may release a
    /// buffer within any wait or query, which must not be slowed down as the program's releases are.
    static IS_RECLAIMING: Cell<bool> = const { Cell::new(false) };
}

/// How long a wait goes on while the device makes no progress. The first limit holds while any
/// command waits for a gate, since the device may then be waiting for this very thread.
#[derive(Clone, Copy)]
struct Timeouts(Duration, Duration);

impl Timeouts {
    /// For a release that only slows the host down. Even without a gate, a kernel may poll memory
    /// that the host writes later.
    const BACK_PRESSURE: Self = Self(Duration::from_millis(20), Duration::from_millis(500));
    /// For `urUSMFree`, which UR defines as waiting.
    const FREE: Self = Self(Duration::from_secs(2), Duration::MAX);
    const NONE: Self = Self(Duration::MAX, Duration::MAX);

    fn for_queues(self, tracker: &QueueTracker) -> Duration {
        if tracker.is_gated() { self.0 } else { self.1 }
    }
}

/// Whether a release waits for the object's users.
#[derive(Clone, Copy, PartialEq)]
pub enum Waiting {
    Never,
    /// Only if the host is far ahead of the device.
    IfFarAhead,
    Always,
}

/// Shared by all contexts with one native context, since any of their queues may use the memory.
/// Its calls may reach into queues, but only [`Self::drop_after`] waits for a queue's lock.
#[derive(Default)]
pub struct DeferredFrees {
    pub tracker: Arc<QueueTracker>,
    backlog: Mutex<Backlog, DEFERRED_FREES>,
    bytes_since_poll: AtomicUsize,
    /// The index of the awaited timeline whose turn it is to be polled.
    next_polled: AtomicUsize,
}

impl DeferredFrees {
    /// Works on the backlog, and then frees what has become unused. That can run the program's own
    /// code, and so must happen without the lock.
    pub(super) fn with_backlog<T>(&self, act: impl FnOnce(&mut Backlog) -> T) -> T {
        let mut backlog = self.backlog.lock();
        let outcome = act(&mut backlog);
        backlog.settle();
        if backlog.unused.is_empty() && backlog.heaps.is_empty() {
            return outcome;
        }
        let (unused, heaps) =
            (std::mem::take(&mut backlog.unused), std::mem::take(&mut backlog.heaps));
        drop(backlog);
        if !unused.is_empty() {
            for entry in unused {
                match entry.held {
                    Held::Slab(heap, slab) => heap.provider.give_back([slab]),
                    Held::Object(object) => {
                        let was_reclaiming = IS_RECLAIMING.replace(true);
                        drop(object);
                        IS_RECLAIMING.set(was_reclaiming);
                    }
                    Held::Chunk(..) => {}
                }
            }
            reclaim::note_progress();
        }
        drop(heaps);
        outcome
    }

    /// Drops `object` once the commands so far that may use it are done. It takes `bytes` of `memory`.
    pub fn drop_when_unused(
        &self,
        object: impl Send + 'static,
        reach: Reach,
        size: (MemoryId, usize),
        waiting: Waiting,
    ) {
        if !self.tracker.is_idle() {
            // Only a lost device fails here, and its next use will say so.
            let _ = self.add(Held::Object(Box::new(object)), reach, size, waiting);
        }
    }

    /// Like [`Self::drop_when_unused`], for an object that only this event's command uses.
    pub fn drop_after(
        &self,
        object: impl Send + 'static,
        end: &Event,
        (memory, bytes): (MemoryId, usize),
    ) {
        let queue = self.tracker.find(end.queue());
        let Some(timeline) = queue.and_then(|it| it.timeline_at(end.position())) else { return };
        let entry =
            Entry { held: Held::Object(Box::new(object)), memory, bytes, wait: Wait::Command };
        self.add_after(entry, (&timeline, end.position().sequence()));
        // Only a lost device fails here, and its next use will say so.
        let _ = self.poll_if_due(timeline.id, bytes);
    }

    pub(super) fn add(
        &self,
        held: Held,
        reach: Reach,
        (memory, bytes): (MemoryId, usize),
        waiting: Waiting,
    ) -> Result {
        let entry = Entry { held, memory, bytes, wait: Wait::Users(reach.clone()) };
        let (user, deferred) =
            self.with_backlog(|it| (it.add(entry, &self.tracker), it.deferred_bytes));
        let waited = match waiting {
            Waiting::Always => self.wait(&reach, Timeouts::FREE, |_| false),
            Waiting::IfFarAhead
                if deferred > MOST_BYTES && user.is_some() && !IS_RECLAIMING.get() =>
            {
                self.wait(&reach, Timeouts::BACK_PRESSURE, |it| it.deferred_bytes <= MOST_BYTES)
            }
            _ => user.map_or(Ok(()), |(timeline, _)| self.poll_if_due(timeline, bytes)),
        };
        // The release has taken effect, so the program must not be told to repeat it.
        waited.or_else(|error| if error.is_out_of_memory() { Ok(()) } else { Err(error) })
    }

    pub(super) fn add_slabs(&self, heap: &Arc<Heap>, slabs: Vec<Spare>) {
        self.with_backlog(|backlog| {
            backlog.users.read_logs(&self.tracker);
            slabs.into_iter().for_each(|slab| backlog.add_slab(heap, slab));
        });
    }

    pub(super) fn add_after(&self, entry: Entry, command: (&Arc<Timeline>, u64)) {
        self.with_backlog(|backlog| backlog.add_after(entry, command, &self.tracker));
    }

    pub(super) fn take_async(&self, fit: Fit, largest: usize) -> Option<Entry> {
        self.backlog.lock().take_async(fit, largest)
    }

    pub(super) fn take_slab(&self, heap: &Heap, kind: Kind, plan: Plan) -> Option<Address> {
        let entry = self.backlog.lock().take_slab(heap, kind, plan.size, plan.alignment)?;
        let Held::Slab(_, slab) = &entry.held else { return None };
        Some(slab.start)
    }

    /// For a queue that has learnt of finished commands on this timeline.
    pub fn reclaim(&self, timeline: &Timeline) {
        self.with_backlog(|backlog| backlog.users.forget_done(timeline.id));
    }

    /// Runs a native command, whose callback may append work on memory that it then frees.
    pub fn around_native_command<T>(&self, queue: Id, run: impl FnOnce() -> T) -> T {
        let command = || NativeCommand { queue, thread: std::thread::current().id() };
        self.backlog.lock().begin_native(command());
        let outcome = run();
        let now = self.tracker.epochs.between_kernels();
        self.with_backlog(|backlog| backlog.end_native(&command(), now, &self.tracker));
        outcome
    }

    /// Within a native command's callback, files what has been freed so far, so that it can be
    /// waited for.
    pub(super) fn split_native_command(&self) {
        let Some(queue) = self.backlog.lock().own_native() else { return };
        if self.tracker.find(queue).is_some_and(|queue| queue.log_native_work().is_ok()) {
            let command = NativeCommand { queue, thread: std::thread::current().id() };
            let now = self.tracker.epochs.between_kernels();
            self.with_backlog(|backlog| {
                backlog.end_native(&command, now, &self.tracker);
                backlog.begin_native(command);
            });
        }
    }

    // Polling.

    fn poll_if_due(&self, timeline: u64, bytes: usize) -> Result {
        let bytes = bytes.max(LEAST_BYTES);
        if self.bytes_since_poll.fetch_add(bytes, Relaxed) + bytes < POLL_BYTES {
            return Ok(());
        }
        self.bytes_since_poll.store(0, Relaxed);
        self.poll(timeline)?;
        self.poll_in_turn(Some(timeline))
    }

    /// For an allocation that finds no free chunk. Async frees are polled only now, since most are
    /// reused without that.
    pub(super) fn poll_before_growing(&self, bytes: usize) -> Result {
        let is_worthwhile = bytes >= POLL_BYTES || self.backlog.lock().has_async_frees();
        if is_worthwhile { self.poll_in_turn(None) } else { Ok(()) }
    }

    fn poll_in_turn(&self, skipped: Option<u64>) -> Result {
        let backlog = self.backlog.lock();
        let (awaited, first) = (backlog.users.awaited(), self.next_polled.load(Relaxed));
        let turns = first..first + awaited.len().min(STREAMS_PER_POLL);
        self.next_polled.store(turns.end, Relaxed);
        let timelines: SmallVec<[_; STREAMS_PER_POLL]> =
            turns.map(|turn| awaited[turn % awaited.len()]).collect();
        drop(backlog);
        timelines.into_iter().filter(|it| Some(*it) != skipped).try_for_each(|it| self.poll(it))
    }

    /// Also polls the timelines that frees move on to meanwhile.
    pub fn poll_all(&self) -> Result {
        let mut polled = FxHashSet::default();
        loop {
            let mut timelines = Vec::from_iter(self.backlog.lock().users.awaited().iter().copied());
            timelines.retain(|timeline| polled.insert(*timeline));
            if timelines.is_empty() {
                return Ok(());
            }
            timelines.into_iter().try_for_each(|timeline| self.poll(timeline))?;
        }
    }

    fn poll(&self, timeline: u64) -> Result {
        let last = self.backlog.lock().users.last_awaited(timeline);
        last.map_or(Ok(()), |last| self.await_user(last, Duration::ZERO))
    }

    /// Has the queue put a marker behind this command, and waits so long for its oldest marker.
    fn await_user(&self, (id, sequence): User, timeout: Duration) -> Result {
        let timeline = self.backlog.lock().users.get(id).map(|it| it.timeline.clone());
        let Some(timeline) = timeline else { return Ok(()) };
        let queue = timeline.queue.get().and_then(|queue| self.tracker.find(*queue));
        let marker = queue.as_ref().map(|it| it.poll(&timeline, sequence)).transpose()?.flatten();
        match marker {
            _ if timeout.is_zero() || timeline.completed() >= sequence => {}
            Some(marker) => {
                if marker.wait_for(timeout)? {
                    queue.map(|queue| queue.poll(&timeline, 0)).transpose()?;
                }
            }
            None => std::thread::sleep(NAP),
        }
        self.reclaim(&timeline);
        Ok(())
    }

    // Waiting.

    /// Waits for the commands so far that may use an object.
    pub fn wait_for_users(&self, reach: &Reach) -> Result {
        if self.tracker.is_idle() { Ok(()) } else { self.wait(reach, Timeouts::NONE, |_| false) }
    }

    /// Like [`Self::wait_for_users`], but gives up on kernels while any command waits for a gate. They
    /// may be stuck behind that command on its engine, and nothing shows that they use the object.
    pub fn wait_unless_gated(&self, reach: &Reach) -> Result {
        self.wait_for_users(&Reach { epochs: 0..0, ..reach.clone() })?;
        if self.tracker.is_idle() { Ok(()) } else { self.wait(reach, Timeouts::FREE, |_| false) }
    }

    fn wait(&self, reach: &Reach, timeouts: Timeouts, is_enough: fn(&Backlog) -> bool) -> Result {
        let mut reach = reach.clone();
        if self.backlog.lock().own_native().is_some() && !reach.epochs.is_empty() {
            self.split_native_command();
            reach.epochs.end = self.tracker.epochs.between_kernels();
        }
        let (mut progress, mut since, mut knows_gates) = (None, Instant::now(), false);
        loop {
            let Some((user, completed, stalled_at)) = self.with_backlog(|backlog| {
                backlog.users.read_logs(&self.tracker);
                let user = backlog.users.find(&reach).filter(|_| !is_enough(backlog))?;
                let watched = backlog.users.get(user.0)?;
                Some((user, watched.timeline.completed(), watched.stalled_at))
            }) else {
                return Ok(());
            };
            if progress.replace((user.0, completed)) != Some((user.0, completed)) {
                since = Instant::now();
            }
            let timeout = timeouts.for_queues(&self.tracker);
            // One timeout is enough, or a blocked stream would slow every release down.
            let has_stalled = stalled_at == Some(completed) && timeout != Duration::MAX;
            let left =
                if has_stalled { Duration::ZERO } else { timeout.saturating_sub(since.elapsed()) };
            if left.is_zero() && !(has_stalled || std::mem::replace(&mut knows_gates, true)) {
                self.tracker.poll_gated()?;
                continue;
            }
            if left.is_zero() {
                self.backlog.lock().users.get(user.0).map(|it| it.stalled_at.insert(completed));
                return self.poll_if_due(user.0, reach.addresses.end.0 - reach.addresses.start.0);
            }
            retry_on_oom(|| self.await_user(user, left.min(LONGEST_WAIT)))?;
        }
    }
}
