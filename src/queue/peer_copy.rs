//! Copies and fills of USM on a card that the queue's device has no peer access to.
//!
//! A helper queue on the owning card does its side of the work, and the bytes pass through a staging
//! buffer in host memory. Events order the steps, so the host doesn't wait.

use ur_l0_sys::ur::ur_command_t;

use super::staging::{STAGING_BYTES, Staging};
use super::{Dependencies, Queue, Role};
use crate::abi::Address;
use crate::base::error::{Code, Result, require, retry_on_oom};
use crate::command::{Extent, PitchedPtr, Recorder};
use crate::device::Device;
use crate::event::EventRef;

/// The steps of one command. Each waits for the one before, since all share the staging buffer.
pub struct Steps<'a> {
    queue: &'a Queue,
    pub staging: Address,
    latest: &'a mut EventRef,
}

/// Enqueues a copy of up to three dimensions, wherever in the context the two sides are.
pub fn copy(
    queue: &Queue,
    command: ur_command_t,
    deps: Dependencies,
    (to, from): (PitchedPtr, PitchedPtr),
    extent: Extent,
) -> Result {
    let reaching = |side: PitchedPtr| queue.context().device_reaching(side.start, queue.device());
    let (writer, reader) = (reaching(to)?, reaching(from)?);
    if writer == reader {
        let copy = |it: &mut Recorder| it.copy_rectangle(to, from, extent);
        let role = queue.role_of_copy(to.start, from.start, to.span)?;
        return run_on(queue, writer, (command, role), deps, copy);
    }
    run_steps(queue, command, deps, |steps| {
        let columns = extent.width.min(STAGING_BYTES);
        let rows = STAGING_BYTES / columns;
        for z in 0..extent.depth {
            for y in (0..extent.height).step_by(rows) {
                for x in (0..extent.width).step_by(columns) {
                    let offset = |side: PitchedPtr| z * side.slice_pitch + y * side.row_pitch + x;
                    let at =
                        |side: PitchedPtr| PitchedPtr { start: side.start + offset(side), ..side };
                    let (width, height) = (extent.width - x, extent.height - y);
                    let part = Extent::flat(columns.min(width), rows.min(height))?;
                    let buffer =
                        PitchedPtr::new(Default::default(), part, 0, 0)?.within(steps.staging);
                    steps.add(reader, |it| it.copy_rectangle(buffer, at(from), part))?;
                    steps.add(writer, |it| it.copy_rectangle(at(to), buffer, part))?;
                }
            }
        }
        Ok(())
    })
}

/// Enqueues a fill at `address`, wherever in the context that is.
pub fn fill(
    queue: &Queue,
    address: Address,
    command: ur_command_t,
    deps: Dependencies,
    record: impl Fn(&mut Recorder) -> Result,
) -> Result {
    let device = queue.context().device_reaching(address, queue.device())?;
    run_on(queue, device, (command, Role::Work), deps, record)
}

pub fn run_on(
    queue: &Queue,
    device: &'static Device,
    (command, role): (ur_command_t, Role),
    deps: Dependencies,
    record: impl Fn(&mut Recorder) -> Result,
) -> Result {
    match device == queue.device() {
        true => queue.enqueue_as(role, command, deps, record),
        false => run_steps(queue, command, deps, |steps| steps.add(device, record)),
    }
}

/// Puts the steps between a command of the queue that waits, and one that signals.
pub fn run_steps(
    queue: &Queue,
    command: ur_command_t,
    deps: Dependencies,
    add_steps: impl FnOnce(&mut Steps) -> Result,
) -> Result {
    let why = "a graph can't hold a command on memory of a card without peer access";
    require(
        !queue.scheduler.would_capture(deps.waits),
        Code::ERROR_GRAPH_CAPTURE_UNSUPPORTED,
        why,
    )?;
    let mut guard = queue.staging.lock();
    let Staging { memory, latest, .. } =
        Staging::choose(&mut guard, &queue.context().heap, queue.scheduler.gate_apart(deps.waits))?;
    let waits: Vec<_> = deps.waits.iter().copied().chain(latest.as_deref()).collect();
    let start = queue.scheduler.submit_wait(command, &waits)?;
    let latest = latest.insert(start.share());
    let outcome = add_steps(&mut Steps { queue, staging: memory.start, latest });
    // Even after a failure, a finish of the queue has to cover the steps that went out.
    let end = queue.scheduler.submit_wait(command, &[latest])?;
    drop(guard);
    outcome?;

    end.set_start(start);
    if deps.is_blocking {
        end.wait()?;
        end.note_complete();
    }
    deps.put(Some(end));
    Ok(())
}

impl Steps<'_> {
    pub fn add(
        &mut self,
        device: &'static Device,
        record: impl Fn(&mut Recorder) -> Result,
    ) -> Result {
        let config = self.queue.scheduler.config.peer_helper(self.queue.context(), device)?;
        let helper = self.queue.helpers.get(&self.queue.scheduler, config)?;
        let submit = || helper.submit_step(ur_command_t::USM_MEMCPY, &[self.latest], &record);
        *self.latest = retry_on_oom(submit)?;
        Ok(())
    }
}
