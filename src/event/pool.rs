//! A free list of events of one kind. It never shrinks: a command may still refer to any of them.

use std::ptr::null_mut;
use std::sync::Arc;
use std::sync::atomic::AtomicPtr;
use std::sync::atomic::Ordering::{AcqRel, Acquire, Relaxed, Release};

use ur_l0_sys::ur::ur_command_t;

use super::{Event, EventRef, Owner, QueueTracker};
use crate::abi::Id;
use crate::base::error::Result;
use crate::base::lock_order::Mutex;
use crate::device::Device;
use crate::ze;

const EVENTS_PER_NATIVE_POOL: u32 = 64;
/// The value of `EventPool::spare` once the pool takes no more events back.
const CLOSED: *mut Event = std::ptr::dangling_mut();

#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub struct EventKind {
    pub is_counter_based: bool,
    pub is_timed: bool,
    /// The program signals the event again and again. It must start complete, so it is never
    /// recycled.
    pub is_reusable: bool,
    /// Only the host signals the event. Once a list has signalled an ordinary event, Intel's driver
    /// may turn it into a counter-based one for good, which the host can't signal.
    pub is_for_host: bool,
    /// Only regular lists signal the event. Intel's driver remembers the last immediate list that
    /// signalled a counter-based event, and that list skips every wait for it, whoever signals it since.
    pub is_for_regular_lists: bool,
}

impl EventKind {
    pub const ORDINARY: Self = Self {
        is_counter_based: false,
        is_timed: false,
        is_reusable: false,
        is_for_host: false,
        is_for_regular_lists: false,
    };

    /// The same kind, for regular lists to signal. An ordinary event's reset makes it fit for any.
    pub fn for_regular_lists(self) -> Self {
        Self { is_for_regular_lists: self.is_counter_based, ..self }
    }

    /// Whether the event may only be reused once the commands that signal or wait for it are done.
    /// A counter-based event need not wait, since a wait copies its state, unless it is timed: the
    /// timestamps of its old command would land on the new one.
    #[inline]
    pub fn must_outlive_commands(self) -> bool {
        !self.is_counter_based || self.is_timed || self.is_reusable
    }
}

/// What a pool needs of its context, which its events may outlive.
pub struct PoolContext {
    pub id: Id,
    pub tracker: Arc<QueueTracker>,
    pub visible_to: Vec<ze::Device>,
    /// Whether some of those devices couldn't wait for an event that the driver made counter-based.
    pub stays_ordinary: bool,
    /// The context's immediate lists. Intel's driver keeps a pointer from an event to the list that
    /// signalled it, and writes through it at the event's next wait, query or reset.
    pub _lists: Arc<dyn Send + Sync>,
    pub native: Arc<ze::Context>,
}

pub struct EventPool {
    pub kind: EventKind,
    pub device: &'static Device,
    /// One free event, as its raw box. A program that releases an event for each that it gets, as
    /// most do, never takes the lock of `free`.
    spare: AtomicPtr<Event>,
    /// The other free events, or `None` once the pool is closed.
    #[allow(clippy::vec_box, reason = "an event's address is its handle")]
    free: Mutex<Option<Vec<Box<Event>>>>,
    /// The native pool that new events come from, and how many it has given.
    native_pool: Mutex<Option<(Arc<ze::EventPool>, u32)>>,
    pub(super) context: PoolContext,
}

impl EventPool {
    pub fn new(kind: EventKind, device: &'static Device, context: PoolContext) -> Arc<Self> {
        let (free, native_pool) =
            (Mutex::new((!kind.is_reusable).then(Vec::new)), Mutex::new(None));
        let spare = AtomicPtr::new(if kind.is_reusable { CLOSED } else { null_mut() });
        Arc::new(Self { kind, device, spare, free, native_pool, context })
    }

    /// Takes a free event or creates one. An ordinary event comes unsignalled.
    #[inline(always)]
    pub fn take(self: &Arc<Self>) -> Result<EventRef> {
        match self.take_spare() {
            Some(event) if self.kind.is_counter_based => Ok(event.into()),
            spare => self.take_slowly(spare),
        }
    }

    /// An event of no queue, for the adapter's own use.
    pub fn take_marker(self: &Arc<Self>) -> Result<EventRef> {
        let marker = self.take()?;
        marker.assign(Id::default(), ur_command_t::EVENTS_WAIT, Default::default());
        Ok(marker)
    }

    #[inline(never)]
    fn take_slowly(self: &Arc<Self>, spare: Option<Box<Event>>) -> Result<EventRef> {
        let Some(event) = spare.or_else(|| self.free.lock().as_mut()?.pop()) else {
            return self.create();
        };
        let event = EventRef::from(event);
        if !self.kind.is_counter_based {
            event.native.reset()?;
        }
        Ok(event)
    }

    #[inline(always)]
    fn take_spare(&self) -> Option<Box<Event>> {
        let spare = Some(self.spare.load(Relaxed)).filter(|spare| *spare > CLOSED)?;
        let taken = self.spare.compare_exchange(spare, null_mut(), Acquire, Relaxed).ok()?;
        // SAFETY: it is a box that `take_back` put there, and only one exchange gets it.
        Some(unsafe { Box::from_raw(taken) })
    }

    /// Takes an event whose last reference has gone. A closed pool returns it, for the caller to
    /// drop.
    #[inline(always)]
    pub(super) fn take_back(&self, event: Box<Event>) -> Option<Box<Event>> {
        let event = Box::into_raw(event);
        let is_spare = self.spare.load(Relaxed).is_null()
            && self.spare.compare_exchange(null_mut(), event, Release, Relaxed).is_ok();
        // SAFETY: the box from above, which nobody else has got.
        if is_spare { None } else { self.list(unsafe { Box::from_raw(event) }) }
    }

    #[inline(never)]
    fn list(&self, event: Box<Event>) -> Option<Box<Event>> {
        match &mut *self.free.lock() {
            Some(free) => free.push(event),
            None => return Some(event),
        }
        None
    }

    /// Frees the idle events, each of which keeps the pool alive. Events in use follow on their
    /// release.
    pub fn close(&self) {
        let spare = self.spare.swap(CLOSED, AcqRel);
        // SAFETY: it is a box that `take_back` put there, and only one exchange gets it.
        let spare = (spare > CLOSED).then(|| unsafe { Box::from_raw(spare) });
        let listed = self.free.lock().take();
        drop((spare, listed));
    }

    #[cold]
    fn create(self: &Arc<Self>) -> Result<EventRef> {
        let (native, native_pool) = match self.create_standalone()? {
            Some(native) => (native, None),
            None => self
                .create_in_native_pool()
                .map(|(native, native_pool)| (native, Some(native_pool)))?,
        };
        let owner = Owner::Pool { pool: self.clone(), _native_pool: native_pool };
        Ok(Event::new(native, self.context.id, self.kind, owner).into())
    }

    /// Creates a counter-based event without a native pool. `None` if the event has to come from
    /// one.
    fn create_standalone(&self) -> Result<Option<ze::Event>> {
        if !self.kind.is_counter_based {
            return Ok(None);
        }
        let can = &self.device.driver.can;
        // Intel's driver gives a standalone event room for one tile's times, and aborts at a
        // barrier across several.
        if self.kind.is_timed
            && can.counter_event_pools
            && self.device.lineage().any(Device::spans_tiles)
        {
            return Ok(None);
        }
        let (context, device) = (&self.context.native, self.device.native);
        let counter = if self.kind.is_timed { ze::Counter::Timed } else { ze::Counter::Plain };
        if can.core_counter_events {
            match ze::Event::counter_based(context, device, counter) {
                // The loader exports the function whether or not the driver has it.
                Err(error) if error.is_missing_function() => {}
                created => return created.map(Some),
            }
        }
        let intel = can.intel_counter_events.as_ref();
        intel.map(|functions| functions.create(context, device, counter)).transpose()
    }

    fn create_in_native_pool(&self) -> Result<(ze::Event, Arc<ze::EventPool>)> {
        let mut current = self.native_pool.lock();
        let (native_pool, given) = match &mut *current {
            Some(native_pool) if native_pool.1 < EVENTS_PER_NATIVE_POOL => native_pool,
            spent => {
                let EventKind { is_counter_based, is_timed, .. } = self.kind;
                let (context, devices) = (&self.context.native, &self.context.visible_to);
                let native_pool = ze::EventPool::new(
                    context,
                    devices,
                    EVENTS_PER_NATIVE_POOL,
                    is_counter_based,
                    is_timed,
                    self.context.stays_ordinary && !is_counter_based,
                )?;
                spent.insert((Arc::new(native_pool), 0))
            }
        };
        let event = native_pool.event(*given)?;
        *given += 1;
        Ok((event, native_pool.clone()))
    }
}
