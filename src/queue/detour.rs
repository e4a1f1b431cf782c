//! Commands that only an immediate list takes, on queues of any kind.

use ur_l0_sys::ur::ur_command_t;

use super::lanes::Role;
use super::{Order, Queue};
use crate::command::Recorder;
use crate::error::Result;

impl Queue {
    /// A batched queue hands the command to its relay, between two events.
    ///
    /// The relay's wait submits the batch before the command, and the next batch is recorded after
    /// it. So even on one hardware engine, nothing waits for work that stands behind it.
    pub fn enqueue_immediately(
        &self,
        command: ur_command_t,
        order: Order,
        record: impl FnOnce(&mut Recorder) -> Result,
    ) -> Result {
        if !self.lanes.strategy.is_batched {
            return self.enqueue(command, order, record);
        }
        let (own, relay) = (&self.lanes, &self.relay()?.lanes);
        let (before, after) = (own.new_event()?, relay.new_event()?);
        own.enqueue_signalling(
            Some(&before),
            command,
            Role::Work,
            &Order::after(order.waits),
            |_, _| Ok(()),
        )?;
        let detour = |recorder: &mut Recorder, _: Option<&_>| record(recorder);
        relay.enqueue_signalling(
            Some(&after),
            command,
            Role::Work,
            &Order::after(&[&before]),
            detour,
        )?;
        self.enqueue(command, Order { waits: &[&after], ..order }, |_| Ok(()))
    }
}
