//! The short way to a lane, for the commands that programs send by the million.
//!
//! It decides nothing and refuses nothing. Whatever isn't routine is left untouched for
//! `submission`, which does the same and more.

use ur_l0_sys::ur::{ur_command_t, ur_event_handle_t};

use super::lane::Stream;
use super::lanes::{Lanes, State};
use super::submission::Role;
use super::{Order, Queue, waits};
use crate::abi::Out;
use crate::command::Held;
use crate::error::Result;
use crate::event::{Event, Place};
use crate::ze;

impl Queue {
    /// For a command that is one append. `None`, also from `append`, means that nothing was
    /// appended, and that the caller must go through `enqueue`.
    #[inline(always)]
    pub fn enqueue_routine(
        &self,
        command: ur_command_t,
        order: Order,
        append: impl FnOnce(&mut ze::List, &mut Held, ze::Sync) -> Option<Result>,
    ) -> Option<Result> {
        if !self.lanes.is_routine {
            return None;
        }
        // The commonest case gets code of its own, which has no wait list to carry.
        match order.waits.is_empty() && self.lanes.strategy.max_lanes == 1 {
            true => self.signal_routine(command, None, order.event, append),
            false => self.signal_routine(command, Some(order.waits), order.event, append),
        }
    }

    /// With no `waits`, there is no lane to choose either.
    #[inline(always)]
    fn signal_routine(
        &self,
        command: ur_command_t,
        waits: Option<&[&Event]>,
        out: Option<Out<ur_event_handle_t>>,
        append: impl FnOnce(&mut ze::List, &mut Held, ze::Sync) -> Option<Result>,
    ) -> Option<Result> {
        let Some(out) = out else {
            return self.append_routine(None, command, waits, append);
        };
        let event = match self.lanes.events.take() {
            Ok(event) => event,
            Err(error) => return Some(Err(error)),
        };
        let outcome = self.append_routine(Some(&event), command, waits, append)?;
        if outcome.is_ok() {
            out.put(event);
        }
        Some(outcome)
    }

    #[inline(always)]
    fn append_routine(
        &self,
        event: Option<&Event>,
        command: ur_command_t,
        waits: Option<&[&Event]>,
        append: impl FnOnce(&mut ze::List, &mut Held, ze::Sync) -> Option<Result>,
    ) -> Option<Result> {
        let lanes = &*self.lanes;
        let state = &mut *lanes.state.lock();
        if lanes.capture.is_active() {
            return None;
        }
        if !state.is_busy {
            std::hint::cold_path();
            lanes.set_busy(state);
        }
        let (index, waits) = match waits.map(|waits| lanes.route_if_ready(state, waits)) {
            None => (0, &[][..]),
            Some(route) => match route? {
                Ok(index) => (index, &state.waits[..]),
                Err(error) => return Some(Err(error)),
            },
        };
        let lane = state.lanes.get_mut(index).filter(|lane| !lane.is_exposed)?;
        let Stream::Immediate(list) = &mut lane.stream else { return None };
        let signal = event.map_or(std::ptr::null_mut(), |event| event.native.raw());
        let outcome = append(list, &mut lane.held, ze::Sync { waits, signal })?;
        lane.appended += 1;
        if outcome.is_ok() {
            lane.is_behind_barrier = false;
            if let Some(event) = event {
                event.assign(lanes.queue, command, Place::new(index, lane.appended));
            }
            lane.retire_if_due(event);
        }
        Some(outcome)
    }
}

impl Lanes {
    #[inline(never)]
    fn route_if_ready(&self, state: &mut State, waits: &[&Event]) -> Option<Result<usize>> {
        if waits.len() < 2 && !waits.iter().any(|wait| self.is_foreign(wait)) {
            return Some(self.route(state, Role::Work, waits));
        }
        let waits = waits::essential(waits);
        if !waits.iter().all(|wait| self.is_ready_for(wait)) {
            return None;
        }
        // The general way ends a lot with the command's own event, which saves a driver call.
        let route = self.route(state, Role::Work, &waits);
        (!matches!(route, Ok(index) if state.lanes[index].is_due())).then_some(route)
    }
}
