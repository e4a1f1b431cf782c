//! Commands that only an immediate list takes, on queues of any kind.

use ur_l0_sys::ur::ur_command_t;

use super::lanes::Lanes;
use super::submission::Role;
use super::{Order, Queue};
use crate::command::Recorder;
use crate::error::{Result, insist};
use crate::event::{Event, EventRef};

impl Queue {
    /// A queue without one hands the command to its relay, unless a capture's list is to take it.
    pub fn enqueue_immediately(
        &self,
        command: ur_command_t,
        order: Order,
        mut record: impl FnMut(&mut Recorder) -> Result,
    ) -> Result {
        if self.lanes.would_capture(order.waits) {
            return self.enqueue(command, order, record);
        }
        let directly = || self.lanes.enqueue(command, Role::Unstaged, order, |to, _| record(to));
        self.lanes.with_immediate_list(directly).unwrap_or_else(|| {
            let after = self.detour(command, order.waits, record)?;
            insist(|| self.enqueue(command, Order { waits: &[&after], ..order }, |_| Ok(())))
        })
    }

    /// For a command that a batch could take too, but would only hold back.
    pub fn enqueue_promptly(
        &self,
        command: ur_command_t,
        order: Order,
        record: impl Fn(&mut Recorder) -> Result,
    ) -> Result {
        let enqueue = |role| self.lanes.enqueue(command, role, order, |to, _| record(to));
        self.lanes
            .with_immediate_list(|| enqueue(Role::Unstaged))
            .unwrap_or_else(|| enqueue(Role::Work))
    }

    /// Runs the command on the relay, and gives the event that this queue must wait for next.
    ///
    /// The relay's wait submits the batch before the command, and the next batch is recorded after
    /// it. So even on one hardware engine, nothing waits for work that stands behind it.
    pub(super) fn detour(
        &self,
        command: ur_command_t,
        waits: &[&Event],
        record: impl FnOnce(&mut Recorder) -> Result,
    ) -> Result<EventRef> {
        let relay = &self.relay()?.lanes;
        let before = self.lanes.enqueue_with_event(command, Role::Work, waits, |_| Ok(()))?;
        relay.enqueue_with_event(command, Role::Work, &[&before], record)
    }

    /// Has a reusable event signalled after another of this queue. No batch may hold the signal
    /// back, since the program can reuse the event, and another process may wait for it.
    pub(super) fn signal_after(
        &self,
        signal: &Event,
        command: ur_command_t,
        end: &Event,
    ) -> Result {
        let signal_on = |lanes: &Lanes| {
            lanes.enqueue_signalling(
                Some(signal),
                command,
                Role::Unstaged,
                &Order::after(&[end]),
                |_, _| Ok(()),
            )
        };
        let has_counters = self.lanes.strategy.events.is_counter_based;
        let directly =
            has_counters.then(|| self.lanes.with_immediate_list(|| signal_on(&self.lanes)));
        directly.flatten().unwrap_or_else(|| signal_on(&self.relay()?.lanes))
    }
}

impl Lanes {
    pub(super) fn enqueue_with_event(
        &self,
        command: ur_command_t,
        role: Role,
        waits: &[&Event],
        record: impl FnOnce(&mut Recorder) -> Result,
    ) -> Result<EventRef> {
        let (event, order) = (self.new_event()?, Order::after(waits));
        self.enqueue_signalling(Some(&event), command, role, &order, |to, _| record(to))?;
        Ok(event)
    }
}
