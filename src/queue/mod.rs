//! Queues. Each is a few lanes, and a lane runs its commands in order.
//!
//! An in-order queue has one lane. An out-of-order queue spreads its commands over several, and
//! joins them with events. A lane is an immediate list, or batches of regular lists on devices
//! where submitting costs too much to do for every command.

mod allocation;
mod batches;
mod capture;
mod detour;
mod finish;
mod graph;
mod lane;
mod lanes;
mod operands;
mod order;
mod peer_copy;
mod retiring;
mod routine;
mod segments;
mod staging;
mod strategy;
mod submission;
mod waits;

use std::sync::{Arc, OnceLock};

pub use graph::{Graph, is_any_capturing};
use lane::Stream;
use lanes::Lanes;
use operands::Pin;
pub use order::Order;
use parking_lot::Mutex;
use peer_copy::PeerCopies;
use rustc_hash::FxHashMap;
pub use segments::Segment;
use staging::Staging;
pub use strategy::Strategy;
use submission::Role;
use ur_l0_sys::ur::*;

use crate::abi::{Counted, Header, Identity, Opaque, handle};
use crate::command::Recorder;
use crate::context::{Context, UsmPool};
use crate::device::Device;
use crate::error::{Code, Error, Result, insist, require};
use crate::event::{Event, Timeline};
use crate::memory::Buffer;
use crate::ze;

#[repr(C)]
pub struct Queue {
    header: Header,
    _identity: Identity,
    pub flags: ur_queue_flags_t,
    default_pool: OnceLock<Arc<UsmPool>>,
    /// Apart from the queue, so that the context can reach them while its release waits.
    lanes: Arc<Lanes>,
    /// Signals reusable events and takes semaphores and graphs, if this queue's lists can't.
    relay: OnceLock<Arc<Queue>>,
    /// Runs regular lists, if this queue's immediate ones can't.
    executor: OnceLock<Arc<Queue>>,
    peer_copies: Mutex<Option<PeerCopies>>,
    /// Other contexts whose objects were used here. A lane must not be the last to let go of one,
    /// as its deleters would run under the lock.
    siblings: Mutex<FxHashMap<usize, Arc<Context>>>,
}
handle!(counted Queue => ur_queue_handle_t_);

/// What Level Zero code can append or submit to.
#[derive(Clone, Copy)]
pub struct NativeQueue {
    pub handle: usize,
    pub is_immediate_list: bool,
}

impl Queue {
    pub fn new(
        context: &Context,
        device: &'static Device,
        flags: ur_queue_flags_t,
        engine_index: Option<u32>,
    ) -> Result<Arc<Self>> {
        context.member_for(device)?;
        let strategy = Strategy::choose(context.is_split(), device, flags, engine_index)?;
        let first = strategy.open_stream(context)?;
        let queue = Self::with(context, device, flags, strategy, first, None);
        if strategy.is_staged {
            queue.lanes.state.lock().lanes[0]
                .stage(Staging::new(context.share(), strategy.engine))?;
        }
        Ok(queue)
    }

    pub fn adopt(
        context: &Context,
        device: &'static Device,
        flags: ur_queue_flags_t,
        native: NativeQueue,
        is_owned: bool,
    ) -> Result<Arc<Self>> {
        context.member_for(device)?;
        let strategy = Strategy::for_native(context, device, flags, native.is_immediate_list)?;
        let first = match native.is_immediate_list {
            true => Stream::Immediate(ze::List::adopt(native.handle, is_owned)),
            false => strategy.batch_onto(context, ze::CommandQueue::adopt(native.handle, is_owned)),
        };
        let queue = Self::with(context, device, flags, strategy, first, None);
        queue.lanes.expose()?;
        Ok(queue)
    }

    /// The events of a helper queue name its `owner`, which is the queue that the program knows.
    fn with(
        context: &Context,
        device: &'static Device,
        flags: ur_queue_flags_t,
        strategy: Strategy,
        first: Stream,
        owner: Option<&Self>,
    ) -> Arc<Self> {
        Arc::new_cyclic(|this: &std::sync::Weak<Self>| {
            let identity = Identity::new(owner.map_or(Opaque(this.as_ptr() as usize), Opaque::of));
            Self {
                header: Header::default(),
                flags,
                default_pool: OnceLock::new(),
                relay: OnceLock::new(),
                executor: OnceLock::new(),
                peer_copies: Mutex::default(),
                siblings: Mutex::default(),
                lanes: Lanes::new(identity.id, context, device, strategy, first),
                _identity: identity,
            }
        })
    }

    #[inline]
    pub fn context(&self) -> &Context {
        &self.lanes.context
    }

    #[inline]
    pub fn device(&self) -> &'static Device {
        self.lanes.device
    }

    /// Checks that an object of that context may be used on this queue.
    #[inline]
    pub fn require_context(&self, context: &Context) -> Result {
        if std::ptr::eq(context, self.context()) { Ok(()) } else { self.admit_sibling(context) }
    }

    #[cold]
    fn admit_sibling(&self, context: &Context) -> Result {
        let why = "the object and the queue are of different contexts";
        require(
            context.native.raw() == self.context().native.raw(),
            Code::ERROR_INVALID_CONTEXT,
            why,
        )?;
        self.siblings.lock().entry(Opaque::of(context).0).or_insert_with(|| context.share());
        Ok(())
    }

    #[inline]
    pub fn enqueue(
        &self,
        command: ur_command_t,
        order: Order,
        record: impl FnOnce(&mut Recorder) -> Result,
    ) -> Result {
        self.lanes.enqueue(command, Role::Work, order, |recorder, _| record(recorder))
    }

    /// Lets go of the pin before a blocking command's wait.
    #[inline]
    pub fn enqueue_pinned(
        &self,
        command: ur_command_t,
        order: Order,
        pin: Pin,
        record: impl FnOnce(&mut Recorder) -> Result,
    ) -> Result {
        self.enqueue(command, order, |recorder| record(recorder).map(|()| drop(pin)))
    }

    /// Runs `enqueue` with the buffers where the device can reach them, and kept there.
    #[inline]
    pub fn with_buffers<'a, T>(
        &self,
        buffers: impl Iterator<Item = &'a Buffer> + Clone,
        enqueue: impl FnOnce(Pin) -> Result<T>,
    ) -> Result<T> {
        let (mut pinned, mut has_guests) = (None, false);
        for buffer in buffers.clone() {
            if !std::ptr::eq(buffer.context(), self.context()) {
                let why = "the buffer is of another context, in which it may move";
                require(!buffer.context().is_split(), Code::ERROR_INVALID_MEM_OBJECT, why)?;
                buffer.context().member_for(self.device())?;
                has_guests = true;
            }
            pinned = pinned.or_else(|| self.context().pin_buffers());
            buffer.prepare(self.device())?;
        }
        let may_move = pinned.is_some();
        let outcome = enqueue(pinned)?;
        self.keep_for_replays(buffers, may_move)?;
        if has_guests && !self.is_capturing() {
            // Their own context doesn't watch this queue, and would free them under its commands.
            self.lanes.finish()?;
        }
        Ok(outcome)
    }

    /// Completes after its wait list, or without one after everything before it.
    pub fn marker(&self, order: Order) -> Result {
        if order.waits.is_empty() && order.event.is_none() {
            // Nothing could tell that it was there.
            return Ok(());
        }
        self.lanes.enqueue(ur_command_t::EVENTS_WAIT, Role::Marker, order, |_, _| Ok(()))
    }

    /// A marker that also holds back everything after it.
    pub fn barrier(&self, order: Order) -> Result {
        self.lanes
            .enqueue(ur_command_t::EVENTS_WAIT_WITH_BARRIER, Role::Barrier, order, |_, _| Ok(()))
    }

    /// A barrier that signals a reusable event.
    pub fn signal(&self, event: &Event, waits: &[&Event]) -> Result {
        const COMMAND: ur_command_t = ur_command_t::EVENTS_WAIT_WITH_BARRIER;
        let (lanes, order) = (&self.lanes, Order::after(waits));
        let enqueue = |event, role| {
            lanes.enqueue_signalling(Some(event), COMMAND, role, &order, |_, _| Ok(()))
        };
        if lanes.strategy.events.is_counter_based
            && lanes.strategy.max_lanes == 1
            && let Some(outcome) = lanes.with_immediate_list(|| enqueue(event, Role::Unstaged))
        {
            return outcome;
        }
        // Other lanes wait for the barrier's event later on, when the program may have reused its own.
        let barrier = lanes.new_event()?;
        enqueue(&barrier, Role::Barrier)?;
        self.signal_after(event, COMMAND, &barrier)
    }

    fn relay(&self) -> Result<&Self> {
        if let Some(relay) = self.relay.get() {
            return Ok(relay);
        }
        let strategy = Strategy::for_relay(self.device());
        let stream = strategy.open_stream(self.context())?;
        let relay = Self::with(self.context(), self.device(), 0, strategy, stream, Some(self));
        Ok(self.relay.get_or_init(|| relay))
    }

    /// Lets the program add native work, as one command, through the queue's native handle.
    pub fn lend(&self, order: Order, add_work: impl FnOnce()) -> Result {
        let step = |order| {
            self.lanes.enqueue(
                ur_command_t::ENQUEUE_NATIVE_EXP,
                Role::Native,
                order,
                |recorder, _| recorder.separate(),
            )
        };
        self.native()?;
        self.lanes.natively(|| {
            step(Order::after(order.waits))?;
            self.flush()?;
            add_work();
            insist(|| step(Order { waits: &[], ..order }))
        })?;
        // The command is enqueued whatever happens here, and a later free tries again.
        let _ = self.context().heap.settle_if_crowded();
        Ok(())
    }

    pub fn record_timestamp(&self, order: Order) -> Result {
        self.lanes.enqueue(
            ur_command_t::TIMESTAMP_RECORDING_EXP,
            Role::Stamp,
            order,
            |recorder, event| {
                let Some(event) = event else {
                    return Err(Error::new(Code::ERROR_INVALID_NULL_POINTER, "the event is null"));
                };
                // The device writes into the event later, perhaps after the program has released it.
                recorder.held.event(event);
                recorder.append(|list, sync| list.write_timestamp(event.stamp_address(), sync))
            },
        )
    }

    pub fn flush(&self) -> Result {
        self.lanes.flush()
    }

    pub fn finish(&self) -> Result {
        self.lanes.capture.forbid("a queue can't be waited for while it captures")?;
        self.lanes.finish()?;
        self.relay.get().map_or(Ok(()), |relay| relay.lanes.finish())?;
        self.executor.get().map_or(Ok(()), |executor| executor.lanes.finish())?;
        self.context().heap.settle_quietly()
    }

    pub fn is_empty(&self) -> Result<bool> {
        self.lanes.is_empty()
    }

    pub fn native(&self) -> Result<NativeQueue> {
        self.flush()?;
        match self.capturing_list() {
            // A batched queue's own handle is another.
            Some(list) if self.lanes.strategy.is_batched => Ok(list),
            list => self.lanes.expose().map(|own| list.unwrap_or(own)),
        }
    }
}

impl Drop for Queue {
    fn drop(&mut self) {
        if self.is_capturing() {
            // A fork just stops recording; its graph goes on.
            let _ = self.end_capture();
        }
        self.lanes.close();
    }
}
