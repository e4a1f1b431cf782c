//! Allocating and freeing USM in a queue's order, without waiting on the host.

use ur_l0_sys::ur::ur_command_t;

use super::submission::Role;
use super::waits::Waits;
use super::{Order, Queue};
use crate::abi::Address;
use crate::command::Recorder;
use crate::context::UsmPool;
use crate::error::Result;
use crate::usm::Kind;

impl Queue {
    /// Takes what this queue freed, even if that free is still pending, or else new memory.
    /// A size of zero gives null.
    pub fn allocate(
        &self,
        pool: Option<&UsmPool>,
        kind: Kind,
        size: usize,
        order: Order,
    ) -> Result<Address> {
        let command = match kind {
            Kind::Host => ur_command_t::ENQUEUE_USM_HOST_ALLOC_EXP,
            Kind::Device(_) => ur_command_t::ENQUEUE_USM_DEVICE_ALLOC_EXP,
            _ => ur_command_t::ENQUEUE_USM_SHARED_ALLOC_EXP,
        };
        if size == 0 {
            return self.enqueue(command, order, |_| Ok(())).map(|()| Address(0));
        }
        let context = self.context();
        let current;
        let pool = match pool {
            Some(pool) => pool,
            None if context.has_set_a_pool() => {
                current = context.device_pools(self.device())?.current;
                &current
            }
            None => self.default_pool()?,
        };
        let turn = pool.take_turn();
        let request = context.request(pool, kind, size, 0)?;
        // A graph may be replayed on another queue, which isn't behind this one's frees.
        let is_captured = self.lanes.would_capture(order.waits);
        let revived = (!is_captured).then(|| context.heap.revive(request, self.lanes.queue));
        let (start, freed) = match revived.flatten() {
            Some(revived) => revived,
            None => (context.heap.allocate(request)?, None),
        };
        drop(turn);

        // One lane is already behind the free, and so there may be nothing to enqueue.
        let is_silent = order.waits.is_empty() && order.event.is_none() && !pool.zeroes_memory;
        if is_silent && self.lanes.strategy.max_lanes == 1 && !is_captured {
            return Ok(start);
        }

        let mut waits = Waits::from_slice(order.waits);
        waits.extend(freed.as_deref());
        let zero = |recorder: &mut Recorder| match pool.zeroes_memory {
            true => recorder.fill(start, &[0], size),
            false => Ok(()),
        };
        self.enqueue(command, Order { waits: &waits, ..order }, zero)
            .map(|()| start)
            .inspect_err(|_| context.heap.free_later(start))
    }

    fn default_pool(&self) -> Result<&UsmPool> {
        if let Some(pool) = self.default_pool.get() {
            return Ok(pool);
        }
        let pools = self.context().device_pools(self.device())?;
        Ok(self.default_pool.get_or_init(|| pools.default))
    }

    pub fn free(&self, start: Option<Address>, order: Order) -> Result {
        let command = ur_command_t::ENQUEUE_USM_FREE_EXP;
        let Some(start) = start else {
            return self.lanes.enqueue(command, Role::Marker, order, |_, _| Ok(()));
        };
        let heap = &self.context().heap;
        heap.require_allocation(start)?;
        let is_silent = order.waits.is_empty() && order.event.is_none();
        if is_silent && self.lanes.strategy.max_lanes == 1 && !self.is_capturing() {
            heap.free_after(start, self.lanes.queue, None);
            return Ok(());
        }
        let freed = self.lanes.new_event()?;
        self.lanes.enqueue_signalling(
            Some(&freed),
            command,
            Role::Marker,
            &order,
            |_, _| Ok(()),
        )?;
        order.event.inspect(|out| out.put(freed.share()));
        heap.free_after(start, self.lanes.queue, Some(freed));
        Ok(())
    }
}
