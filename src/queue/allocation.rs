//! Allocating and freeing USM in a queue's order, without waiting on the host.

use ur_l0_sys::ur::ur_command_t;

use super::command::Command;
use super::role::Role;
use super::wait_list::WaitList;
use super::{Dependencies, Queue};
use crate::abi::Address;
use crate::base::error::Result;
use crate::command::Recorder;
use crate::context::UsmPool;
use crate::event::{Event, Gate};
use crate::usm::Kind;

const SMALLEST_CHUNK: usize = 512;

/// Takes memory that this queue has freed, even if that free is still pending, or else new memory.
/// A size of zero gives null.
pub fn allocate(
    queue: &Queue,
    pool: Option<&UsmPool>,
    kind: Kind,
    size: usize,
    deps: Dependencies,
) -> Result<Address> {
    let command = match kind {
        Kind::Host => ur_command_t::ENQUEUE_USM_HOST_ALLOC_EXP,
        Kind::Device(_) => ur_command_t::ENQUEUE_USM_DEVICE_ALLOC_EXP,
        _ => ur_command_t::ENQUEUE_USM_SHARED_ALLOC_EXP,
    };
    if size == 0 {
        return queue.enqueue(command, deps, |_| Ok(())).map(|()| Address(0));
    }
    let context = queue.context();
    let current;
    let pool = match pool {
        Some(pool) => pool,
        None if context.has_set_a_pool() => {
            current = context.device_pools(queue.device())?.current;
            &current
        }
        None => default_pool(queue)?,
    };
    let limit = pool.lock_limit();
    let request = context.request(pool, kind, size, 0)?;
    // A graph may be replayed on another queue, which isn't behind this one's frees.
    let is_captured = queue.scheduler.would_capture(deps.waits);
    let (id, gate) = (queue.scheduler.id, queue.scheduler.gate_apart(deps.waits));
    let reuse = |gate: Option<Gate>, most| {
        let mut orders = gate.map(Some).into_iter().chain([None]).filter(|_| !is_captured);
        orders.find_map(|gate| context.heap.reuse_async_free(request, (id, gate), most))
    };
    let (start, freed) = match reuse(gate, size.saturating_mul(2).max(SMALLEST_CHUNK)) {
        Some(reused) => reused,
        None => match context.heap.allocate(request) {
            // Wasting most of a large chunk, or standing behind a gate, is better than a wait on the host.
            Err(error) if error.is_out_of_memory() => reuse(gate, usize::MAX)
                .or_else(|| reuse(context.heap.gate_of_async_free(request, id), usize::MAX))
                .ok_or(error)?,
            outcome => (outcome?, None),
        },
    };
    drop(limit);
    if is_implied(queue, deps) && !pool.zeroes_memory {
        return Ok(start);
    }

    let mut waits = WaitList::from_slice(deps.waits);
    waits.extend(freed.as_deref());
    let zero = |recorder: &mut Recorder| match pool.zeroes_memory {
        true => recorder.fill(start, &[0], size),
        false => Ok(()),
    };
    let outcome = queue.enqueue(command, Dependencies { waits: &waits, ..deps }, zero);
    outcome.map(|()| start).inspect_err(|_| context.heap.defer_free(start))
}

fn default_pool(queue: &Queue) -> Result<&UsmPool> {
    if let Some(pool) = queue.default_pool.get() {
        return Ok(pool);
    }
    let pools = queue.context().device_pools(queue.device())?;
    Ok(queue.default_pool.get_or_init(|| pools.default))
}

pub fn free(queue: &Queue, start: Option<Address>, deps: Dependencies) -> Result {
    const COMMAND: ur_command_t = ur_command_t::ENQUEUE_USM_FREE_EXP;
    let Some(start) = start else {
        return queue.enqueue_as(Role::Marker, COMMAND, deps, |_| Ok(()));
    };
    let (heap, scheduler) = (&queue.context().heap, &queue.scheduler);
    heap.require_allocation(start)?;
    let mut freed = None;
    if !is_implied(queue, deps) {
        let command = Command::new(COMMAND, Role::Marker, deps.waits);
        let event = freed.insert(scheduler.submit_with_event(command, |_| Ok(()))?);
        deps.event.inspect(|out| out.put(event.share()));
    }
    let (timeline, sequence) =
        scheduler.lock().streams.command_at(freed.as_deref().map(Event::position));
    let gate = freed.as_deref().filter(|it| it.is_gated() && !scheduler.config.is_in_order);
    heap.free_async(
        start,
        ((scheduler.id, gate.and_then(Event::gate)), freed),
        (&timeline, sequence),
    );
    Ok(())
}

/// Whether the order of the queue already does all that the command would.
#[inline]
fn is_implied(queue: &Queue, deps: Dependencies) -> bool {
    let is_plain = deps.waits.is_empty() && deps.event.is_none();
    // Only a marker comes after what the program has appended through a native handle.
    let may_have_native_work = queue.context().heap.tracker.is_exposed();
    is_plain && queue.scheduler.config.is_in_order && !queue.is_capturing() && !may_have_native_work
}
