//! A command's way to its lane.

use std::sync::Arc;
use std::time::Instant;

use ur_l0_sys::ur::ur_command_t;

use super::Order;
use super::lane::Lane;
use super::lanes::{Lanes, State};
use super::waits;
use crate::command::Recorder;
use crate::error::{Error, Result};
use crate::event::{Event, EventRef, Place};
use crate::ze;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Role {
    Work,
    /// Work that goes straight to the immediate list, past a staged queue's batches.
    Unstaged,
    /// Goes to the first lane, where native work goes too.
    Native,
    /// Without a wait list, these come after everything on every lane.
    Marker,
    Stamp,
    Barrier,
}

impl Role {
    #[inline]
    fn joins_lanes(self) -> bool {
        !matches!(self, Self::Work | Self::Unstaged | Self::Native)
    }
}

impl Lanes {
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
        let mut waits = waits::essential(order.waits);
        if self.would_capture(&waits) {
            return self.enqueue_captured(command, order, record);
        }
        self.prepare(&mut waits)?;
        let needs_event = order.event.is_some() || self.gates_lanes(role);
        let event = needs_event.then(|| self.new_event()).transpose()?;
        self.submit(event.as_deref(), command, role, &Order { waits: &waits, ..order }, record)?;
        if let (Some(out), Some(event)) = (order.event, event) {
            out.put(event);
        }
        Ok(())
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
        let mut waits = waits::essential(order.waits);
        self.prepare(&mut waits)?;
        self.submit(event, command, role, &Order { waits: &waits, ..*order }, record)
    }

    #[inline]
    fn gates_lanes(&self, role: Role) -> bool {
        role == Role::Barrier && self.strategy.max_lanes > 1
    }

    /// The waits have been prepared.
    #[inline]
    fn submit(
        &self,
        event: Option<&Event>,
        command: ur_command_t,
        role: Role,
        order: &Order,
        record: impl FnOnce(&mut Recorder, Option<&Event>) -> Result,
    ) -> Result {
        let is_timed = event.is_some_and(|event| event.kind.is_timed) || role == Role::Stamp;
        let submitted = is_timed.then(Instant::now);

        let mut guard = self.lock();
        let state = &mut *guard;
        self.capture.forbid("the command can't be captured")?;
        if !state.is_busy {
            self.set_busy(state);
        }
        let (index, waits) = match self.strategy.max_lanes == 1 && order.waits.is_empty() {
            true => (0, &[][..]),
            false => (self.route(state, role, order.waits)?, &state.waits[..]),
        };
        let lane = &mut state.lanes[index];
        let needs_mark = event.is_none() && (lane.is_due() || lane.shares_list());
        let mark = needs_mark.then(|| self.marks.take_mark()).transpose()?;
        let signalled = event.or(mark.as_deref());
        let signal = signalled.map_or(std::ptr::null_mut(), |event| event.native.raw());
        // A batch arms its counter-based events when it is submitted.
        let is_batched = self.strategy.is_batched && role != Role::Unstaged;
        if let Some(event) = signalled.filter(|it| is_batched || it.kind.must_outlive_commands()) {
            lane.held.event(event);
        }
        let mut recorder =
            lane.recorder(&self.context.heap, ze::Sync { waits, signal }, is_batched)?;
        recorder.timed_events = event.filter(|event| event.kind.is_timed).map(|_| &self.events);
        let outcome = record(&mut recorder, event).and_then(|()| recorder.finish());
        let first_step = recorder.first_step;
        if lane.shares_list() {
            match signalled.filter(|event| outcome.is_ok() && !event.kind.is_reusable) {
                Some(event) => lane.tail = Some(event.share()),
                // The command's own outcome is what the caller needs to know.
                None => drop(lane.mark()),
            }
        }
        outcome?;

        lane.is_behind_barrier = false;
        if let Some(event) = event {
            event.assign(self.queue, command, Place::new(index, lane.appended));
            if is_batched {
                event.set_batch(self.this.clone());
            }
            if let Some(at) = submitted {
                event.set_submitted(self.device, at, role == Role::Stamp);
            }
            first_step.into_iter().for_each(|start| event.set_start(start));
        }
        lane.tidy(signalled);
        if role.joins_lanes() && order.waits.is_empty() {
            state.joined.clear();
            state.lanes.iter_mut().for_each(|lane| lane.joined = lane.appended);
        }
        if self.gates_lanes(role) {
            state.barrier = event.map(Event::share);
            state.lanes.iter_mut().skip(1).for_each(|lane| lane.is_behind_barrier = true);
        }
        if order.is_blocking || self.strategy.blocks_always {
            self.finish_lane(&mut guard, index).map_err(still_enqueued)?;
        }
        Ok(())
    }

    /// Picks the command's lane, and lists the native events that it waits for there.
    #[inline(never)]
    pub(super) fn route(&self, state: &mut State, role: Role, waits: &[&Event]) -> Result<usize> {
        // Native work goes to the first lane, and so has to find barriers there.
        let is_free = matches!(role, Role::Work | Role::Unstaged) && self.strategy.max_lanes > 1;
        let index = if is_free { self.pick_lane(state, waits)? } else { 0 };
        state.waits.clear();
        if role.joins_lanes() && waits.is_empty() {
            state.joined.clear();
            for other in 1..state.lanes.len() {
                let lane = &mut state.lanes[other];
                if lane.is_busy() && lane.joined != lane.appended {
                    let mark = lane.mark()?;
                    self.add_wait(&mark, index, &mut state.lanes[index], &mut state.waits);
                    state.joined.push(mark);
                }
            }
        }
        let lane = &mut state.lanes[index];
        if let Some(barrier) = state.barrier.as_ref().filter(|_| lane.is_behind_barrier) {
            self.add_wait(barrier, index, lane, &mut state.waits);
        }
        for event in waits {
            self.add_wait(event, index, lane, &mut state.waits);
        }
        Ok(index)
    }

    fn pick_lane(&self, state: &mut State, waits: &[&Event]) -> Result<usize> {
        // Following the command that it waits for costs no concurrency, and saves the wait.
        let is_last = |place: &Place| {
            state.lanes.get(place.lane()).is_some_and(|lane| lane.appended == place.number())
        };
        if let Some(place) = waits.iter().filter_map(|wait| self.place_of(wait)).find(is_last) {
            return Ok(place.lane());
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
}

#[cold]
fn still_enqueued(error: Error) -> Error {
    let why = "the command is enqueued, so keep its memory until a finish succeeds";
    let code = error.code();
    if error.is_out_of_memory() { error.explained(code, why) } else { error }
}
