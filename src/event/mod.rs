//! Events, the pools that recycle them, and the hook through which they reach their queue.
//!
//! Creating a native event is slow, so events are reused:
//!
//! 1. A queue takes an event from its [`EventPool`], and has a command signal it. [`Event::assign`]
//!    records the queue and the command's [`Position`].
//! 2. The program holds an [`EventRef`]. So does each stream whose commands signal or wait for the
//!    event, if [`EventKind::must_outlive_commands`]. A stream lets go once those commands are done.
//! 3. The last reference puts the event back in its pool, without a driver call.
//! 4. The next queue to take an ordinary event resets it. A counter-based event needs no reset, and
//!    may even be pending still: a command that waits for it has copied the counter's value.
//!
//! A reusable event is one that the program signals again and again. It is never put back.

mod callbacks;
mod captured;
mod gate;
mod in_flight;
#[allow(unsafe_code, reason = "keeps one free event in an atomic pointer")]
mod pool;
mod position;
mod profiling;
#[allow(unsafe_code, reason = "counts references by hand")]
mod reference;
mod shared;
mod timeline;
mod tracker;

use std::any::Any;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicU32, AtomicU64};
use std::sync::{Arc, LazyLock, Weak};
use std::time::Duration;

pub use callbacks::cancel_callbacks;
use dashmap::DashSet;
pub use gate::Gate;
pub use in_flight::{InFlight, Submission};
pub use pool::{EventKind, EventPool, PoolContext};
pub use position::Position;
use profiling::Profile;
pub use reference::EventRef;
pub use timeline::{Actors, Epoch, Timeline, TimelineWriter, Use};
pub use tracker::{Activity, Completions, QueueTracker};
use ur_l0_sys::ur::{ur_command_t, ur_event_handle_t};

use crate::abi::{Handle, Header, Id, handle};
use crate::base::error::{Result, retry_on_oom};
use crate::base::lock_order::{MappedGuard, Mutex, MutexGuard};
use crate::device::Device;
use crate::ze;

/// A queue, as the layers below it see it. No lock of a queue or a kernel may be held by a caller.
pub trait TrackedQueue: Any + Send + Sync {
    fn device(&self) -> &Device;

    /// Hands the open batch, if there is one, to the device.
    fn flush(&self) -> Result;

    /// Hands the open batch to the device only if the command at this position is in it.
    fn flush_through(&self, position: Position) -> Result;

    /// Adds events that, once all are complete, show everything enqueued so far to be done. The
    /// program may be appending to a list that it has, so that is left alone unless `is_last`.
    fn add_markers(&self, markers: &mut Vec<EventRef>, is_last: bool) -> Result;

    /// Finds out how far a stream has come, and puts a marker behind the command of this sequence
    /// number. Returns its oldest pending marker, or `None` too if the queue's lock is taken.
    fn poll(&self, timeline: &Timeline, sequence: u64) -> Result<Option<EventRef>>;

    /// Finds out which commands behind gates are done, unless the queue's lock is taken.
    fn poll_gated(&self) -> Result;

    /// The timeline of the stream that has this command. `None` once the queue is closed.
    fn timeline_at(&self, position: Position) -> Option<Arc<Timeline>>;

    /// Counts what the running native command has appended so far as one kernel.
    fn log_native_work(&self) -> Result;

    /// Records that the command at this position is done, unless the queue's lock is taken.
    /// Returns the commands of other streams that are thereby known to be done.
    fn note_complete(&self, position: Position) -> Completions;
}

#[repr(C)]
pub struct Event {
    header: Header,
    references: AtomicU32,
    pub native: ze::Event,
    pub context: Id,
    pub kind: EventKind,
    /// The queue, the command and the position that signal the event. They change only between one
    /// use of the event and the next.
    queue: AtomicU64,
    command: AtomicU32,
    position: AtomicU64,
    /// Allocated at their first use, and kept for the event's later uses.
    extras: Mutex<Option<Box<Extras>>>,
    /// Where the device writes a recorded timestamp.
    timestamp: AtomicU64,
    owner: Owner,
}
handle!(pooled Event => ur_event_handle_t_);

/// What has to outlive the native event, which is therefore declared before it.
enum Owner {
    Pool { pool: Arc<EventPool>, _native_pool: Option<Arc<ze::EventPool>> },
    Program { _context: Arc<ze::Context> },
    Shared { is_opened: bool, _context: Arc<ze::Context> },
}

/// What only profiled, captured, gated, reusable and exported events need.
#[derive(Default)]
struct Extras {
    profile: Option<Profile>,
    is_exported: bool,
    graph: Option<Weak<dyn std::any::Any + Send + Sync>>,
    gate: Option<Gate>,
    /// For a reusable event, the lists of the context whose queue signals it: see [`PoolContext`].
    lists: Option<Arc<dyn Send + Sync>>,
}

/// Set in `Event::command` while the extras are in use.
const HAS_EXTRAS: u32 = 1 << 31;
/// Set in `Event::command` if the command was captured into a graph.
const IS_CAPTURED: u32 = 1 << 30;
/// Set in `Event::command` if the command waits for a [`Gate`], or if the event is one.
const IS_GATED: u32 = 1 << 29;
/// Set in `Event::command` from when the command joins a batch until that is known to be submitted.
const IS_BATCHED: u32 = 1 << 28;

/// The handles of all live reusable events.
static REUSABLE: LazyLock<DashSet<usize>> = LazyLock::new(DashSet::new);

impl Drop for Event {
    fn drop(&mut self) {
        if self.kind.is_reusable {
            REUSABLE.remove(&(self.handle() as usize));
        }
    }
}

impl Event {
    fn new(native: ze::Event, context: Id, kind: EventKind, owner: Owner) -> Box<Self> {
        let event = Box::new(Self {
            header: Header::new(&()),
            references: AtomicU32::new(1),
            native,
            context,
            kind,
            queue: AtomicU64::new(0),
            command: AtomicU32::new(ur_command_t::EVENTS_WAIT.0),
            position: AtomicU64::new(0),
            extras: Mutex::default(),
            timestamp: AtomicU64::new(0),
            owner,
        });
        if kind.is_reusable {
            REUSABLE.insert(event.handle() as usize);
        }
        event
    }

    /// A pointer through which the event may be freed, which one made from `&self` may not. It takes the
    /// provenance of the event's box, which `EventRef::from` has exposed.
    #[inline]
    fn as_ptr(&self) -> *mut Self {
        std::ptr::with_exposed_provenance_mut(std::ptr::from_ref(self).addr())
    }

    /// Whether the handle is a live reusable event's. It isn't followed, since it may be garbage.
    pub fn is_reusable_handle(handle: ur_event_handle_t) -> bool {
        !handle.is_null() && REUSABLE.contains(&(handle as usize))
    }

    /// Wraps an event of the program's own, about which nothing is assumed.
    pub fn adopt(native: ze::Event, context: Id, native_context: Arc<ze::Context>) -> EventRef {
        let owner = Owner::Program { _context: native_context };
        let event = EventRef::from(Self::new(native, context, EventKind::ORDINARY, owner));
        event.set_gate(Gate::new());
        event
    }

    /// Records which command signals the event.
    #[inline(always)]
    pub fn assign(&self, queue: Id, command: ur_command_t, position: Position) {
        if self.has_extras() {
            self.clear_extras();
        }
        // Another thread may be exporting a reusable event, so it keeps `HAS_EXTRAS`.
        let flags = if self.kind.is_reusable { HAS_EXTRAS } else { 0 };
        self.queue.store(queue.0, Relaxed);
        self.command.store(command.0 | flags, Relaxed);
        self.position.store(position.movable_if(self.kind.is_reusable).0, Relaxed);
    }

    /// Forgets the event's previous command. An export stays, as long as the program has the event.
    #[inline(never)]
    fn clear_extras(&self) {
        let mut extras = self.extras();
        let cleared = Extras { is_exported: extras.is_exported, ..Extras::default() };
        let previous = std::mem::replace(&mut *extras, cleared);
        // In this order, since the previous profile may hold another event, which has its own lock.
        drop((extras, previous));
    }

    /// The command sits in an open batch, which must be flushed before anyone waits for it.
    #[inline]
    pub fn set_batched(&self) {
        // No other thread has the event yet.
        self.command.store(self.command.load(Relaxed) | IS_BATCHED, Relaxed);
    }

    #[inline]
    pub fn is_batched(&self) -> bool {
        self.command.load(Relaxed) & IS_BATCHED != 0
    }

    /// Keeps the list that signals a reusable event alive, though it may be another context's.
    pub fn set_lists(&self, lists: Arc<dyn Send + Sync>) {
        self.use_extras().lists = Some(lists);
    }

    #[inline]
    pub fn is(&self, other: &Self) -> bool {
        std::ptr::eq(self, other)
    }

    fn use_extras(&self) -> MappedGuard<'_, Extras> {
        self.command.fetch_or(HAS_EXTRAS, Relaxed);
        self.extras()
    }

    fn extras(&self) -> MappedGuard<'_, Extras> {
        MutexGuard::map(self.extras.lock(), |extras| &mut **extras.get_or_insert_default())
    }

    #[inline]
    pub fn has_extras(&self) -> bool {
        self.command.load(Relaxed) & HAS_EXTRAS != 0
    }

    #[inline]
    pub fn queue(&self) -> Id {
        Id(self.queue.load(Relaxed))
    }

    #[inline]
    pub fn position(&self) -> Position {
        Position(self.position.load(Relaxed))
    }

    pub fn command(&self) -> ur_command_t {
        ur_command_t(
            self.command.load(Relaxed) & !(HAS_EXTRAS | IS_CAPTURED | IS_GATED | IS_BATCHED),
        )
    }

    /// Makes sure that the event's command is on its way to the device.
    #[inline]
    pub fn flush(&self) -> Result {
        self.refuse_if_captured()?;
        if self.is_batched() { self.flush_batch() } else { Ok(()) }
    }

    fn flush_batch(&self) -> Result {
        let Owner::Pool { pool, .. } = &self.owner else { return Ok(()) };
        let queue = pool.context.tracker.find(self.queue());
        queue.map_or(Ok(()), |queue| queue.flush_through(self.position()))?;
        self.command.fetch_and(!IS_BATCHED, Relaxed);
        Ok(())
    }

    /// Whether the event may read as complete only because its batch hasn't been submitted.
    pub fn may_be_unsubmitted(&self) -> bool {
        self.kind.is_counter_based && self.is_batched() && !self.is_finished()
    }

    /// Whether the device can wait for the event. A counter-based one is in its own device's
    /// memory, and its timestamps are bound on that card alone.
    pub fn is_visible_to(&self, waiter: &Device) -> Result<bool> {
        match self.device().filter(|_| self.kind.is_counter_based) {
            Some(owner) => Ok(waiter.platform == owner.platform
                && (!self.kind.is_timed || waiter.shares_card_with(owner))
                && waiter.can_reach(owner)?),
            None => Ok(true),
        }
    }

    /// Retries on OOM, since the caller is about to reuse or free something and often can't try
    /// again.
    pub fn wait(&self) -> Result {
        retry_on_oom(|| {
            self.flush()?;
            match self
                .device()
                .filter(|it| self.kind.is_counter_based && !it.suits_counter_events())
            {
                // The driver's wait would also wait for all later work on the engine.
                Some(device) => self.native.poll(device.native),
                None => self.native.wait(),
            }
        })
    }

    /// `None` for an event of the program's own, or of another process.
    fn device(&self) -> Option<&'static Device> {
        let Owner::Pool { pool, .. } = &self.owner else { return None };
        Some(pool.device)
    }

    /// Makes the driver forget which list has signalled this complete event: see [`PoolContext`].
    pub fn forget_list(&self) {
        let _ = self.device().map(|_| self.native.is_signalled());
    }

    /// Returns whether the event was complete in time.
    pub fn wait_for(&self, timeout: Duration) -> Result<bool> {
        self.flush()?;
        self.native.wait_for(timeout)
    }

    pub fn is_complete(&self) -> Result<bool> {
        self.flush()?;
        self.is_signalled()
    }

    /// Asks the driver without submitting the event's batch, and without waiting.
    pub fn is_signalled(&self) -> Result<bool> {
        // `zeEventQueryStatus` spins for seconds on a pending counter-based event with timestamps.
        // A wait of zero doesn't, but it may block on a device that needs its L3 cache flushed.
        let may_spin = self.kind.is_counter_based && self.kind.is_timed;
        match may_spin && self.device().is_some_and(Device::suits_counter_events) {
            true => self.native.wait_for(Duration::ZERO),
            false => self.native.is_signalled(),
        }
    }

    /// Tells the event's queue that the command is done, which spares the queue a driver call
    /// later.
    pub fn note_complete(&self) {
        let (Owner::Pool { pool, .. }, position) = (&self.owner, self.position()) else { return };
        if !position.is_fixed() {
            return;
        }
        if self.is_gated() {
            self.command.fetch_and(!IS_GATED, Relaxed);
        }
        if self.kind.is_timed
            && let Some(profile) = &mut self.extras().profile
        {
            profile.is_known_complete = true;
        }
        pool.context.tracker.note_complete(smallvec::smallvec![(self.queue(), position)]);
    }

    /// Whether the queue has been finished since the command. The driver isn't asked.
    pub fn is_finished(&self) -> bool {
        let Owner::Pool { pool, .. } = &self.owner else { return false };
        let is_a_commands = self.position().is_fixed() && self.queue() != Id::default();
        is_a_commands && !pool.context.tracker.is_unfinished(self.queue())
    }
}
