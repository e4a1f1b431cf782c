//! Commands that only an immediate list takes, on queues of any kind.

use ur_l0_sys::ur::ur_command_t;

use super::lanes::Lanes;
use super::submission::Role;
use super::{Order, Queue};
use crate::command::Recorder;
use crate::error::{Result, insist};
use crate::event::{Event, EventRef};

impl Queue {
    /// A batched queue hands the command to its relay, unless a capture's list is to take it.
    pub fn enqueue_immediately(
        &self,
        command: ur_command_t,
        order: Order,
        record: impl FnOnce(&mut Recorder) -> Result,
    ) -> Result {
        if !self.lanes.strategy.is_batched || self.lanes.would_capture(order.waits) {
            return self.enqueue(command, order, record);
        }
        let after = self.detour(command, order.waits, record)?;
        insist(|| self.enqueue(command, Order { waits: &[&after], ..order }, |_| Ok(())))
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
        let before = self.lanes.enqueue_with_event(command, waits, |_| Ok(()))?;
        relay.enqueue_with_event(command, &[&before], record)
    }
}

impl Lanes {
    pub(super) fn enqueue_with_event(
        &self,
        command: ur_command_t,
        waits: &[&Event],
        record: impl FnOnce(&mut Recorder) -> Result,
    ) -> Result<EventRef> {
        let (event, order) = (self.new_event()?, Order::after(waits));
        self.enqueue_signalling(Some(&event), command, Role::Work, &order, |to, _| record(to))?;
        Ok(event)
    }
}
