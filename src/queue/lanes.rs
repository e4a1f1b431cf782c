//! A queue's lanes under its one lock: which gets a command, and how they are waited for.

use std::ops::RangeBounds;
use std::sync::{Arc, Weak};
use std::time::Instant;

use parking_lot::Mutex;
use ur_l0_sys::ur::ur_command_t;

use super::capture::Capture;
use super::lane::{Lane, Stream};
use super::{NativeQueue, Order, Strategy};
use crate::abi::{Counted, Handle, Opaque};
use crate::command::Recorder;
use crate::context::Context;
use crate::device::Device;
use crate::error::{Error, Result, insist};
use crate::event::{Event, EventKind, EventPool, EventRef, Timeline};
use crate::ze;

/// A list can't be synchronised beside an append, so that wait holds the lock. After this long it
/// goes on without the lock, on an event, which lets other threads at the queue.
const LOCKED_WAIT_NANOSECONDS: u64 = 1_000_000;
/// An event's place is its command's number in its lane, with the lane's index in the low bits.
const LANE_BITS: u32 = 8;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Role {
    Work,
    /// Goes to the first lane, where native work goes too.
    Native,
    /// Without a wait list, these come after everything on every lane.
    Marker,
    Stamp,
    Barrier,
}

pub struct Lanes {
    state: Mutex<State>,
    pub strategy: Strategy,
    events: Arc<EventPool>,
    marks: Arc<EventPool>,
    pub capture: Capture,
    pub queue: Opaque,
    this: Weak<Self>,
    pub device: &'static Device,
    pub context: Arc<Context>,
}

struct State {
    /// Opened as they are needed.
    lanes: Vec<Lane>,
    next: usize,
    /// As the context was last told.
    is_busy: bool,
    /// The latest barrier of an out-of-order queue. Each lane waits for it before its next command.
    barrier: Option<EventRef>,
    /// Room for a command's native wait list.
    waits: Vec<usize>,
}

impl Lanes {
    pub fn new(
        queue: Opaque,
        context: &Context,
        device: &'static Device,
        strategy: Strategy,
        first: Stream,
    ) -> Arc<Self> {
        let marks = context.event_pool(device, EventKind { is_timed: false, ..strategy.events });
        let lanes = vec![Lane::new(first, device, !strategy.engine.in_order, marks.clone())];
        Arc::new_cyclic(|this| Self {
            state: Mutex::new(State {
                lanes,
                next: 0,
                is_busy: false,
                barrier: None,
                waits: Vec::new(),
            }),
            strategy,
            events: context.event_pool(device, strategy.events),
            marks,
            capture: Capture::default(),
            queue,
            this: this.clone(),
            device,
            context: context.share(),
        })
    }

    /// An event for a command of this queue to signal.
    #[inline]
    pub fn new_event(&self) -> Result<EventRef> {
        self.events.take()
    }

    #[inline]
    pub fn enqueue(
        self: &Arc<Self>,
        command: ur_command_t,
        role: Role,
        order: Order,
        record: impl FnOnce(&mut Recorder, Option<&Event>) -> Result,
    ) -> Result {
        if self.would_capture(order.waits) {
            return self.enqueue_captured(command, order, record);
        }
        let needs_event = order.event.is_some() || self.gates_lanes(role);
        let event = needs_event.then(|| self.new_event()).transpose()?;
        self.enqueue_signalling(event.as_deref(), command, role, &order, record)?;
        if let (Some(out), Some(event)) = (order.event, event) {
            out.put(event);
        }
        Ok(())
    }

    fn gates_lanes(&self, role: Role) -> bool {
        role == Role::Barrier && self.strategy.max_lanes > 1
    }

    /// Like `enqueue`, but with the caller's event in place of the order's.
    #[inline]
    pub fn enqueue_signalling(
        &self,
        event: Option<&Event>,
        command: ur_command_t,
        role: Role,
        order: &Order,
        record: impl FnOnce(&mut Recorder, Option<&Event>) -> Result,
    ) -> Result {
        // Before our own lock, since it takes that of the other queue.
        let mut unreachable = Vec::new();
        let is_foreign = |wait: &&&Event| wait.queue() != self.queue || wait.is_captured();
        for wait in order.waits.iter().filter(is_foreign) {
            if !self.prepare_wait(wait)? {
                unreachable.push(wait.handle());
            }
        }
        let is_timed = event.is_some_and(|event| event.kind.is_timed) || role == Role::Stamp;
        let submitted = is_timed.then(Instant::now);

        let mut guard = self.state.lock();
        let state = &mut *guard;
        self.capture.forbid("the command can't be captured")?;
        if !state.is_busy {
            self.set_busy(state, true);
        }
        state.waits.clear();
        let (index, _marks) = match self.strategy.max_lanes {
            1 => (0, Vec::new()),
            _ => self.spread(state, role, order.waits)?,
        };
        let lane = &mut state.lanes[index];
        for wait in order.waits.iter().filter(|wait| !unreachable.contains(&wait.handle())) {
            self.add_wait(wait, index, lane, &mut state.waits);
        }
        let signal = event.map_or(std::ptr::null_mut(), |event| event.native.raw());
        if let Some(event) = event.filter(|event| event.kind.must_outlive_commands()) {
            lane.held.event(event);
        }
        let mut recorder = lane.recorder(ze::Sync { waits: &state.waits, signal })?;
        record(&mut recorder, event)?;
        recorder.finish()?;

        lane.is_behind_barrier = false;
        if let Some(event) = event {
            event.assign(self.queue, command, lane.appended << LANE_BITS | index as u64);
            if self.strategy.is_batched {
                event.set_batch(self.this.clone());
            }
            if let Some(at) = submitted {
                event.set_submitted(self.device, at, role == Role::Stamp);
            }
        }
        lane.tidy();
        if self.gates_lanes(role) {
            state.barrier = event.map(Event::share);
            state.lanes.iter_mut().skip(1).for_each(|lane| lane.is_behind_barrier = true);
        }
        drop(guard);

        if order.is_blocking || self.strategy.blocks_always {
            self.finish(index..=index).map_err(still_enqueued)?;
        }
        Ok(())
    }

    /// Returns whether the device can wait for the event. If it can't, the host has.
    #[inline]
    fn prepare_wait(&self, event: &Event) -> Result<bool> {
        event.flush()?;
        // Among the events of its own context, a queue meets only those that it can wait for.
        let may_be_out_of_reach =
            event.kind.is_reusable || event.context != Opaque::of(&*self.context);
        if may_be_out_of_reach && !event.is_visible_to(self.device)? {
            return event.wait().map(|()| false);
        }
        Ok(true)
    }

    /// The lane of this queue that signals the event, and the number of the command that does.
    #[inline]
    fn place_of(&self, event: &Event) -> Option<(usize, u64)> {
        let place = event.place();
        (event.queue() == self.queue && !event.is_shared())
            .then_some((place as usize % (1 << LANE_BITS), place >> LANE_BITS))
    }

    #[inline]
    fn add_wait(&self, event: &Event, index: usize, lane: &mut Lane, waits: &mut Vec<usize>) {
        // A lane's order already has it. So has a released queue's, whose address we may have got.
        if self.place_of(event).is_some_and(|(signaller, _)| signaller == index) {
            return;
        }
        // Another queue's event keeps alive the counter that we poll, should that queue go first.
        if event.kind.must_outlive_commands() || event.queue() != self.queue {
            lane.held.event(event);
        }
        waits.push(event.native.raw() as usize);
    }

    /// Picks the lane for a command of an out-of-order queue, and adds the waits that join it to
    /// the others. Returns the marks among those, which must live until the append.
    fn spread(
        &self,
        state: &mut State,
        role: Role,
        waits: &[&Event],
    ) -> Result<(usize, Vec<EventRef>)> {
        // Native work goes to the first lane, and so has to find barriers there.
        let index = if role == Role::Work { self.pick_lane(state, waits)? } else { 0 };
        let mut marks = Vec::new();
        if !matches!(role, Role::Work | Role::Native) && waits.is_empty() {
            for other in state.lanes.iter_mut().skip(1).filter(|lane| lane.is_busy()) {
                marks.push(other.mark()?);
            }
        }
        let lane = &mut state.lanes[index];
        let barrier = state.barrier.as_ref().filter(|_| lane.is_behind_barrier);
        for event in marks.iter().chain(barrier) {
            self.add_wait(event, index, lane, &mut state.waits);
        }
        Ok((index, marks))
    }

    fn pick_lane(&self, state: &mut State, waits: &[&Event]) -> Result<usize> {
        // Following the command that it waits for costs no concurrency, and saves the wait.
        let is_last = |(index, number): &(usize, u64)| {
            state.lanes.get(*index).is_some_and(|lane| lane.appended == *number)
        };
        if let Some((index, _)) = waits.iter().filter_map(|wait| self.place_of(wait)).find(is_last)
        {
            return Ok(index);
        }
        if let Some(idle) = state.lanes.iter().position(|lane| !lane.is_busy()) {
            return Ok(idle);
        }
        if state.lanes.len() < self.strategy.max_lanes {
            let stream = self.strategy.open_stream(&self.context)?;
            let needs_barriers = !self.strategy.engine.in_order;
            state.lanes.push(Lane::new(stream, self.device, needs_barriers, self.marks.clone()));
            return Ok(state.lanes.len() - 1);
        }
        let index = state.next;
        state.next = (index + 1) % state.lanes.len();
        Ok(index)
    }

    fn set_busy(&self, state: &mut State, is_busy: bool) {
        if std::mem::replace(&mut state.is_busy, is_busy) != is_busy {
            self.context.heap.activity.set_busy(is_busy);
        }
    }

    /// Waits a while for the chosen lanes. For each still busy, returns its index, its count of
    /// commands, and a submitted mark.
    fn drain(
        &self,
        chosen: impl RangeBounds<usize>,
        mut nanoseconds: u64,
    ) -> Result<Vec<(usize, u64, EventRef)>> {
        let state = &mut *self.state.lock();
        let mut pending = Vec::new();
        for (index, lane) in state.lanes.iter_mut().enumerate() {
            if chosen.contains(&index)
                && lane.is_busy()
                && lane.synchronize(nanoseconds)? != Some(true)
            {
                nanoseconds = 0;
                let mark = lane.mark()?;
                lane.flush()?;
                pending.push((index, lane.appended, mark));
            }
        }
        self.set_busy(state, state.lanes.iter().any(Lane::is_busy));
        Ok(pending)
    }

    /// A blocking command is enqueued by now, so its caller couldn't try again.
    pub fn finish(&self, chosen: impl RangeBounds<usize> + Clone) -> Result {
        insist(|| self.try_finish(chosen.clone()))
    }

    fn try_finish(&self, chosen: impl RangeBounds<usize>) -> Result {
        for (index, appended, mark) in self.drain(chosen, LOCKED_WAIT_NANOSECONDS)? {
            mark.wait()?;
            let state = &mut *self.state.lock();
            let Some(lane) = state.lanes.get_mut(index) else { continue };
            // Also prints the kernels' output. The list is dry, or nearly, unless more has come.
            let is_unchanged = lane.appended == appended;
            let patience = if is_unchanged && !lane.is_exposed { ze::FOREVER } else { 0 };
            if lane.synchronize(patience)?.is_none() && is_unchanged {
                lane.ran_dry();
            }
            self.set_busy(state, state.lanes.iter().any(Lane::is_busy));
        }
        Ok(())
    }

    pub fn is_empty(&self) -> Result<bool> {
        let state = &mut *self.state.lock();
        for lane in state.lanes.iter_mut().filter(|lane| lane.is_busy()) {
            if !lane.is_dry()? {
                return Ok(false);
            }
        }
        self.set_busy(state, state.lanes.iter().any(Lane::is_busy));
        Ok(true)
    }

    pub fn with_first_lane<T>(&self, act: impl FnOnce(&mut Lane) -> T) -> Option<T> {
        self.state.lock().lanes.first_mut().map(act)
    }

    /// Gives a closed list to the command queue of a batched queue.
    pub fn execute(&self, list: &ze::List) -> Result {
        let state = &mut *self.state.lock();
        self.set_busy(state, true);
        state.lanes[0].execute(list)
    }

    pub fn expose(&self) -> NativeQueue {
        let state = &mut *self.state.lock();
        self.set_busy(state, true);
        state.lanes[0].is_exposed = true;
        state.lanes[0].native()
    }

    /// Waits for all work, and gives the lists back to the context.
    pub fn close(&self) {
        // If there is no event to be had for the unlocked wait, the locked one has to do.
        let is_dry = self.finish(..).or_else(|_| self.drain(.., ze::FOREVER).map(drop)).is_ok();
        let state = &mut *self.state.lock();
        state.barrier = None;
        for lane in state.lanes.drain(..) {
            if let (Stream::Immediate(list), true) = (lane.stream, is_dry && !lane.is_exposed) {
                self.context.return_list(self.strategy.engine, list);
            }
        }
        self.set_busy(state, false);
    }
}

#[cold]
fn still_enqueued(error: Error) -> Error {
    let why = "the command is enqueued, so keep its memory until a finish succeeds";
    let code = error.code();
    if error.is_out_of_memory() { error.explained(code, why) } else { error }
}

impl Timeline for Lanes {
    fn device(&self) -> &Device {
        self.device
    }

    fn command_queue(&self) -> Option<usize> {
        let native = self.state.lock().lanes.first()?.native();
        (!native.is_immediate_list).then_some(native.handle)
    }

    fn flush(&self) -> Result {
        if !self.strategy.is_batched {
            return Ok(());
        }
        insist(|| self.state.lock().lanes.iter_mut().try_for_each(Lane::flush))
    }

    fn mark(&self, marks: &mut Vec<EventRef>) -> Result {
        marks.extend(insist(|| self.drain(.., 0))?.into_iter().map(|(.., mark)| mark));
        Ok(())
    }
}
