//! The fast path to an immediate list or its open batch, for the commands that programs send by the million.
//!
//! It refuses nothing. A command that needs more than one append is left untouched for
//! [`Queue::enqueue`], which does the same and more.

use ur_l0_sys::ur::{ur_command_t, ur_event_handle_t};

use super::role::Role;
use super::scheduler::{Scheduler, State};
use super::{Dependencies, Queue, wait_list};
use crate::abi::{Address, Out};
use crate::base::error::Result;
use crate::event::{Event, Position};
use crate::program::Kernel;
use crate::ze;

/// The commands of the fast path, with the kernel or the memory that they name.
#[derive(Clone, Copy)]
pub enum Plain<'a> {
    Launch(&'a Kernel),
    Copy([Address; 2]),
}

/// `None`, also from `append`, means that nothing was appended.
#[inline(always)]
pub fn try_enqueue(
    queue: &Queue,
    command: Plain,
    deps: Dependencies,
    append: impl FnOnce(&mut ze::List, ze::EventArgs) -> Option<Result>,
) -> Option<Result> {
    let scheduler = &*queue.scheduler;
    let is_possible = match command {
        Plain::Launch(_) => scheduler.has_fast_launches,
        Plain::Copy(_) => scheduler.has_fast_copies,
    };
    if !is_possible {
        return None;
    }
    // The commonest case is compiled on its own, with no wait list and no stream to choose.
    match deps.waits.is_empty() && scheduler.config.is_in_order {
        true => submit(scheduler, command, None, deps.event, append),
        false => submit(scheduler, command, Some(deps.waits), deps.event, append),
    }
}

#[inline(always)]
fn submit(
    scheduler: &Scheduler,
    command: Plain,
    waits: Option<&[&Event]>,
    out: Option<Out<ur_event_handle_t>>,
    append: impl FnOnce(&mut ze::List, ze::EventArgs) -> Option<Result>,
) -> Option<Result> {
    let state = &mut *scheduler.lock();
    // An in-order queue that has a stream on a copy engine has to join the two.
    if scheduler.is_capturing() || scheduler.config.is_in_order && state.streams.all.len() > 1 {
        return None;
    }
    if !state.activity.is_busy {
        std::hint::cold_path();
        scheduler.set_busy(state);
    }
    let (index, waits) = match waits.map(|waits| route(scheduler, state, waits)) {
        None => (0, &[][..]),
        Some(route) => match route? {
            Ok(index) => (index, &state.streams.native_waits[..]),
            Err(error) => return Some(Err(error)),
        },
    };
    let stream = state.streams.all.get_mut(index).filter(|stream| stream.is_plain())?;
    let may_gather = scheduler.may_gather(matches!(command, Plain::Launch(_)));
    // The general path meets any failure here again, and reports it.
    let is_batched = stream.batches(may_gather, &scheduler.context).ok()?;
    let event = out.map(|_| scheduler.event_pool(is_batched).take()).transpose().ok()?;
    let list = stream.list().ok()?;
    let signal = event.as_ref().map(|event| event.native.handle());
    let outcome = append(list, ze::EventArgs { waits, signal })?;
    stream.note_appended(is_batched);
    match command {
        Plain::Launch(kernel) => {
            stream.keep_alive.kernel(kernel, stream.appended);
            stream.timeline.note_kernel(stream.appended);
        }
        Plain::Copy(addresses) => stream.timeline.note_named(&addresses, stream.appended),
    }
    let is_ordinary = !scheduler.config.events.is_counter_based;
    if let Some(event) = event.as_ref().filter(|_| is_batched || is_ordinary) {
        stream.keep_alive.event(event);
    }
    if outcome.is_ok() {
        stream.is_behind_barrier = false;
        if let Some(event) = &event {
            let kind = match command {
                Plain::Launch(_) => ur_command_t::KERNEL_LAUNCH,
                Plain::Copy(_) => ur_command_t::USM_MEMCPY,
            };
            event.assign(scheduler.id, kind, Position::new(index, stream.appended));
            if is_batched {
                event.set_batched();
            }
            if is_ordinary {
                stream.note_last_event(Some(event));
            }
        }
        let has_waits = !waits.is_empty();
        stream.after_command(event.as_deref());
        if has_waits {
            state.streams.note_waits(index);
        }
        if is_batched {
            scheduler.watch_batch(state, index);
        }
        if let Some((out, event)) = out.zip(event) {
            out.put(event);
        }
    }
    Some(outcome)
}

/// `None` if the command may wait for a gate, or if an event needs [`wait_list::prepare_foreign`],
/// which can't run under the lock.
#[inline(never)]
fn route(scheduler: &Scheduler, state: &mut State, waits: &[&Event]) -> Option<Result<usize>> {
    let Scheduler { config, context, id, .. } = scheduler;
    let is_foreign = |wait: &&Event| wait_list::is_foreign(wait, *id);
    if state.streams.has_gated_barrier() {
        return None;
    }
    if waits.len() < 2 && !waits.iter().any(|wait| is_foreign(wait) || wait.has_extras()) {
        return Some(state.streams.route(config, context, (Role::Work, None), waits));
    }
    let waits = wait_list::reduce(waits);
    let is_unready = |wait: &&Event| {
        wait.has_extras()
            || is_foreign(wait)
                && (wait.is_batched() || wait_list::may_be_unreachable(wait, context.id()))
    };
    if waits.iter().any(is_unready) {
        return None;
    }
    // The general path ends a full run with the command's own event, which saves a driver call.
    let route = state.streams.route(config, context, (Role::Work, None), &waits);
    (!matches!(route, Ok(index) if state.streams.all[index].is_run_full())).then_some(route)
}
