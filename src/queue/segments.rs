//! Runs closed regular lists in a queue's order.
//!
//! An immediate list takes them by immediate append, and a batched lane on its command queue.
//! A queue of immediate lists whose driver lacks that append hands them to a batched queue of its own.

use ur_l0_sys::ur::ur_command_t;

use super::submission::Role;
use super::waits::Waits;
use super::{Order, Queue, Strategy};
use crate::command::Recorder;
use crate::error::{Code, Result, insist, require};
use crate::event::{Event, EventKind, EventRef};
use crate::ze;

const COMMAND: ur_command_t = ur_command_t::ENQUEUE_COMMAND_BUFFER_EXP;

/// A list, the events that it waits for, and the reusable one that is signalled after it.
pub struct Segment {
    pub list: ze::List,
    pub waits: Vec<EventRef>,
    pub signal: Option<EventRef>,
}

impl Queue {
    /// Runs the segments one after another, and returns the event of their end. Until that is
    /// complete, the lists must be left alone.
    pub fn run_segments(&self, segments: &[Segment], waits: &[&Event]) -> Result<EventRef> {
        let why = "a command buffer can't be captured";
        require(!self.lanes.would_capture(waits), Code::ERROR_GRAPH_CAPTURE_UNSUPPORTED, why)?;
        let mut submitted = None;
        self.run_each(segments, waits, &mut submitted).inspect_err(|_| {
            // The caller gets no event for the lists that did go out.
            submitted.inspect(|end| drop(end.wait()));
        })
    }

    fn run_each(
        &self,
        segments: &[Segment],
        waits: &[&Event],
        latest: &mut Option<EventRef>,
    ) -> Result<EventRef> {
        // The event of a lone list has the times of all of it.
        let is_lone = matches!(segments, [Segment { signal: None, waits, .. }] if waits.is_empty());
        let needs_start = self.lanes.strategy.events.is_timed && !is_lone;
        let start = needs_start.then(|| self.step(waits)).transpose()?;
        *latest = start.as_deref().map(Event::share);
        for Segment { list, waits: own, signal } in segments {
            let before = latest.as_deref();
            let before = before.as_ref().map_or(waits, std::slice::from_ref);
            let mut all = Waits::from_slice(before);
            own.iter().for_each(|wait| all.push(wait));
            let run = || self.run_list(list, &all);
            let end = if latest.is_some() { insist(run) } else { run() }?;
            drop(all);
            let end = latest.insert(end);
            if let Some(signal) = signal {
                insist(|| self.signal_after(signal, signal.command(), end))?;
            }
        }
        let end = match segments.last().and_then(|last| last.signal.as_deref()) {
            // Whoever sees the end must find the last command's event complete too.
            Some(signal) => self.step(&[signal])?,
            None => latest.take().map_or_else(|| self.step(waits), Ok)?,
        };
        Ok(timed_from(start, end))
    }

    /// A command that only waits and signals.
    fn step(&self, waits: &[&Event]) -> Result<EventRef> {
        insist(|| self.lanes.enqueue_with_event(COMMAND, Role::Work, waits, |_| Ok(())))
    }

    fn run_list(&self, list: &ze::List, waits: &[&Event]) -> Result<EventRef> {
        let functions = self.device().driver.can.immediate_append.as_ref();
        if let Some(functions) = functions.filter(|_| self.executor.get().is_none()) {
            let append = |to: &mut Recorder| to.append(|on, sync| functions.append(on, list, sync));
            let directly = || self.lanes.enqueue_with_event(COMMAND, Role::Unstaged, waits, append);
            match self.lanes.with_immediate_list(directly) {
                // A driver that hides its slots may have left this one null.
                Some(Err(error))
                    if error.is_missing_function() && !self.lanes.strategy.is_staged => {}
                Some(outcome) => return outcome,
                None => {}
            }
        }
        if self.lanes.strategy.is_batched {
            return self.run_on_command_queue(list, waits);
        }
        let start = self.step(waits)?;
        let end = self.executor()?.run_on_command_queue(list, &[&start])?;
        let end = self.step(&[&end]).inspect_err(|_| drop(end.wait()))?;
        Ok(timed_from(Some(start), end))
    }

    fn run_on_command_queue(&self, list: &ze::List, waits: &[&Event]) -> Result<EventRef> {
        let start = self.lanes.strategy.events.is_timed.then(|| self.step(waits)).transpose()?;
        if start.is_none() && !waits.is_empty() {
            self.lanes.enqueue(COMMAND, Role::Work, Order::after(waits), |_, _| Ok(()))?;
        }
        self.lanes.execute(list)?;
        let end = self.step(&[]).inspect_err(|_| drop(self.lanes.finish()))?;
        Ok(timed_from(start, end))
    }

    fn executor(&self) -> Result<&Self> {
        if let Some(executor) = self.executor.get() {
            return Ok(executor);
        }
        let strategy = Strategy {
            is_batched: true,
            is_staged: false,
            max_lanes: 1,
            events: EventKind::ORDINARY,
            ..self.lanes.strategy
        };
        let stream = strategy.open_stream(self.context())?;
        let executor = Self::with(self.context(), self.device(), 0, strategy, stream, Some(self));
        Ok(self.executor.get_or_init(|| executor))
    }
}

fn timed_from(start: Option<EventRef>, end: EventRef) -> EventRef {
    if let Some(start) = start.filter(|start| start.kind.is_timed) {
        end.set_start(start);
    }
    end
}
