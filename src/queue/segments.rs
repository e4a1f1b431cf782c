//! Runs a command buffer's closed lists in a queue's order.
//!
//! An immediate list takes them by immediate append, and a command queue executes them. A queue of
//! immediate lists whose driver lacks that append uses a helper queue that has a command queue.

use ur_l0_sys::ur::ur_command_t;

use super::Queue;
use super::command::{Command, Signal};
use super::config::SubmitMode;
use super::role::Role;
use super::scheduler::Scheduler;
use super::wait_list::WaitList;
use crate::base::error::{Code, Error, Result, require, retry_on_oom};
use crate::command::{RecordedKernels, Recorder};
use crate::event::{Event, EventRef};
use crate::ze;

const COMMAND: ur_command_t = ur_command_t::ENQUEUE_COMMAND_BUFFER_EXP;

/// A list, the events that it waits for, and the reusable event that is signalled after it.
pub struct Segment {
    pub list: ze::List,
    pub waits: Vec<EventRef>,
    pub signal: Option<EventRef>,
}

/// Runs the segments one after another, and returns the event of their end. Until that is complete,
/// the lists must be left alone.
pub fn run(
    queue: &Queue,
    segments: &[Segment],
    kernels: &RecordedKernels,
    waits: &[&Event],
) -> Result<EventRef> {
    let why = "a command buffer can't be captured";
    require(!queue.scheduler.would_capture(waits), Code::ERROR_GRAPH_CAPTURE_UNSUPPORTED, why)?;
    let mut submitted = None;
    run_each(queue, segments, kernels, waits, &mut submitted).map_err(|error| match submitted {
        // The caller gets no event for the lists that did go out.
        Some(end) => end.wait().err().unwrap_or(error).not_repeatable(),
        None => error,
    })
}

fn run_each(
    queue: &Queue,
    segments: &[Segment],
    kernels: &RecordedKernels,
    waits: &[&Event],
    latest: &mut Option<EventRef>,
) -> Result<EventRef> {
    let scheduler = &queue.scheduler;
    // The event of a single list has the times of all of it.
    let is_single = matches!(segments, [Segment { signal: None, waits, .. }] if waits.is_empty());
    let needs_start = scheduler.config.events.is_timed && !is_single;
    let start = needs_start.then(|| scheduler.submit_wait(COMMAND, waits)).transpose()?;
    *latest = start.as_deref().map(Event::share);
    for Segment { list, waits: own, signal } in segments {
        let before = latest.as_deref();
        let mut all = WaitList::from_slice(before.as_ref().map_or(waits, std::slice::from_ref));
        own.iter().for_each(|wait| all.push(wait));
        let run = || run_list(queue, list, kernels, &all);
        let end = if latest.is_some() { retry_on_oom(run) } else { run() }?;
        drop(all);
        let end = latest.insert(end);
        if let Some(signal) = signal {
            retry_on_oom(|| queue.signal_after(signal, signal.command(), end))?;
        }
    }
    let end = match segments.last().and_then(|last| last.signal.as_deref()) {
        // Whoever sees the end must find the last command's event complete too.
        Some(signal) => scheduler.submit_wait(COMMAND, &[signal])?,
        None => latest.take().map_or_else(|| scheduler.submit_wait(COMMAND, waits), Ok)?,
    };
    Ok(timed_from(start, end))
}

fn run_list(
    queue: &Queue,
    list: &ze::List,
    kernels: &RecordedKernels,
    waits: &[&Event],
) -> Result<EventRef> {
    let (scheduler, mode) = (&queue.scheduler, queue.scheduler.config.mode);
    let (can, helper) = (&queue.device().driver.can, || scheduler.config.command_queue_helper());
    if let Some(functions) = &can.immediate_append
        && scheduler.has_immediate_list()
        && (can.shows_functions || !queue.helpers.has(helper()))
    {
        let mut command = Command::new(COMMAND, Role::ImmediateOnly, waits).signalling(Signal::New);
        let append = |to: &mut Recorder| {
            to.note_replay(kernels);
            to.append(|on, events| functions.append(on, list, events))
        };
        match scheduler.try_submit_immediate(&mut command, append) {
            // A driver that hides its function tables may have left this function out.
            Some(Err(error)) if error.is_missing_function() && mode == SubmitMode::Immediate => {}
            Some(outcome) => return outcome.map(|end| end.expect("it asked for an event")),
            None => {}
        }
    }
    if mode != SubmitMode::Immediate {
        return execute(scheduler, list, kernels, waits);
    }
    let start = scheduler.submit_wait(COMMAND, waits)?;
    let end = execute(&*queue.helpers.get(scheduler, helper())?, list, kernels, &[&start])?;
    let joined = scheduler.submit_wait(COMMAND, &[&end]).inspect_err(|_| drop(end.wait()));
    let end = joined.map_err(Error::not_repeatable)?;
    Ok(timed_from(Some(start), end))
}

/// Runs the list on one of the scheduler's command queues.
fn execute(
    scheduler: &Scheduler,
    list: &ze::List,
    kernels: &RecordedKernels,
    waits: &[&Event],
) -> Result<EventRef> {
    let stream = scheduler.choose_stream(waits)?;
    let step = |waits| {
        let command = || Command::new(COMMAND, Role::on_stream(stream), waits);
        let note = |to: &mut Recorder| {
            to.note_replay(kernels);
            Ok(())
        };
        retry_on_oom(|| scheduler.submit_with_event(command(), note))
    };
    let start = scheduler.config.events.is_timed.then(|| step(waits)).transpose()?;
    scheduler.execute(stream, list, if start.is_some() { &[] } else { waits })?;
    let end = step(&[]).inspect_err(|_| drop(scheduler.finish())).map_err(Error::not_repeatable)?;
    Ok(timed_from(start, end))
}

fn timed_from(start: Option<EventRef>, end: EventRef) -> EventRef {
    if let Some(start) = start.filter(|start| start.kind.is_timed) {
        end.set_start(start);
    }
    end
}
