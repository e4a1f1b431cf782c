//! Copies and fills of USM on a card that the queue's device has no peer access to.
//!
//! A helper queue on the owning card does its side of the work, and the bytes pass through a
//! staging buffer in host memory. Events order the steps, so the host doesn't wait.

use std::sync::Arc;

use ur_l0_sys::ur::ur_command_t;

use super::submission::Role;
use super::{Order, Queue};
use crate::abi::Address;
use crate::command::{Extent, Layout, Recorder};
use crate::device::Device;
use crate::error::{Code, Result, insist, require};
use crate::event::{Event, EventRef};
use crate::usm::{Block, Kind};

/// Large enough that a step's copy outlasts its hand-over between the cards.
const STAGING_BYTES: usize = 4 << 20;

pub struct PeerCopies {
    /// One for each device. Declared first, since dropping them waits for their commands.
    helpers: Vec<Arc<Queue>>,
    staging: Block,
    /// The latest step. Each waits for the one before, since all share the staging buffer.
    latest: Option<EventRef>,
}

impl Queue {
    /// Enqueues a copy of rows, wherever in the context the two sides are.
    pub fn copy_usm(
        &self,
        command: ur_command_t,
        order: Order,
        (to, from): (Layout, Layout),
        extent: Extent,
    ) -> Result {
        let reaching = |side: Layout| self.context().device_reaching(side.start, self.device());
        let (writer, reader) = (reaching(to)?, reaching(from)?);
        if writer == reader {
            return self.enqueue_on(writer, command, order, |recorder| {
                recorder.copy_rectangle(to, from, extent)
            });
        }
        self.on_helpers(command, order, |copies| {
            let columns = extent.width.min(STAGING_BYTES);
            let rows = STAGING_BYTES / columns;
            for y in (0..extent.height).step_by(rows) {
                for x in (0..extent.width).step_by(columns) {
                    let part =
                        Extent::flat(columns.min(extent.width - x), rows.min(extent.height - y))?;
                    let at = |side: Layout| Layout {
                        start: side.start + y * side.row_pitch + x,
                        ..side
                    };
                    let staged =
                        Layout::new(Default::default(), part, 0, 0)?.within(copies.staging.start);
                    copies.step(self, reader, |it| it.copy_rectangle(staged, at(from), part))?;
                    copies.step(self, writer, |it| it.copy_rectangle(at(to), staged, part))?;
                }
            }
            Ok(())
        })
    }

    /// Enqueues a command whose only memory is at `address`, wherever in the context that is.
    pub fn enqueue_at(
        &self,
        address: Address,
        command: ur_command_t,
        order: Order,
        record: impl Fn(&mut Recorder) -> Result,
    ) -> Result {
        let device = self.context().device_reaching(address, self.device())?;
        self.enqueue_on(device, command, order, record)
    }

    fn enqueue_on(
        &self,
        device: &'static Device,
        command: ur_command_t,
        order: Order,
        record: impl Fn(&mut Recorder) -> Result,
    ) -> Result {
        match device == self.device() {
            true => self.enqueue(command, order, record),
            false => self.on_helpers(command, order, |copies| copies.step(self, device, record)),
        }
    }

    /// Puts `steps` between a command of this queue that waits, and one that signals.
    fn on_helpers(
        &self,
        command: ur_command_t,
        order: Order,
        steps: impl FnOnce(&mut PeerCopies) -> Result,
    ) -> Result {
        let why = "a graph can't hold a command on memory of a card without peer access";
        require(
            !self.lanes.would_capture(order.waits),
            Code::ERROR_GRAPH_CAPTURE_UNSUPPORTED,
            why,
        )?;
        let mut guard = self.peer_copies.lock();
        let copies = match &mut *guard {
            Some(copies) => copies,
            none => {
                let staging = Block::new(&self.context().heap, Kind::Host, STAGING_BYTES)?;
                none.insert(PeerCopies { helpers: Vec::new(), staging, latest: None })
            }
        };
        let step = |waits: &[&Event]| {
            insist(|| self.lanes.enqueue_with_event(command, Role::Work, waits, |_| Ok(())))
        };
        let waits: Vec<_> = order.waits.iter().copied().chain(copies.latest.as_deref()).collect();
        let start = step(&waits)?;
        copies.latest = Some(start.share());
        let outcome = steps(copies);
        // Even after a failure, a finish of this queue has to cover the steps that went out.
        let end = step(copies.latest.as_deref().as_slice())?;
        drop(guard);
        outcome?;
        end.set_start(start);
        if order.is_blocking {
            end.wait()?;
        }
        order.event.inspect(|out| out.put(end));
        Ok(())
    }
}

impl PeerCopies {
    fn step(
        &mut self,
        owner: &Queue,
        device: &'static Device,
        record: impl Fn(&mut Recorder) -> Result,
    ) -> Result {
        let helper = match self.helpers.iter().position(|helper| helper.device() == device) {
            Some(index) => &self.helpers[index],
            None => self.helpers.push_mut(Queue::new(owner.context(), device, 0, None)?),
        };
        let (command, before) = (ur_command_t::USM_MEMCPY, self.latest.as_deref());
        let enqueue =
            || helper.lanes.enqueue_with_event(command, Role::Work, before.as_slice(), &record);
        self.latest = Some(insist(enqueue)?);
        Ok(())
    }
}
