//! Command lists. An immediate one submits each command; a regular one records it for later.

mod mutation;

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};

use parking_lot::{Mutex, MutexGuard};
use ur_l0_sys::ze::*;

use super::capture;
use super::event::Event;
use super::lock_alone;
use super::memory::{self, Kind};
use super::queue::{Schedule, Target};
use super::virtual_memory;
use crate::config::settings;
use crate::engine::{self, Command, FOREVER, L3, Order, Stream, Work};
use crate::error::{Result, error};
use crate::handle::{Identity, Object, object};
use crate::report::{breach, refusal};

pub struct List {
    identity: Identity,
    pub target: Target,
    pub flags: ze_command_list_flags_t,
    pub is_mutable: bool,
    /// Set for an immediate list.
    pub schedule: Option<Schedule>,
    state: Mutex<State>,
    synchronizing_threads: AtomicUsize,
}
object!(List, _ze_command_list_handle_t, "command list");

#[derive(Default)]
struct State {
    stream: Stream,
    /// Each command, and the event that it signals.
    recorded: Vec<(Arc<Command>, Option<Arc<Event>>)>,
    closed: bool,
    mutables: Vec<mutation::Mutable>,
    /// Replaced on a reset, which tells the recorded signals that they will never come.
    recording: Arc<()>,
}

/// The events of one command.
#[derive(Default)]
pub struct Events {
    pub signal: Option<Arc<Event>>,
    pub waits: Vec<Arc<Event>>,
}

impl List {
    pub fn regular(target: Target, flags: ze_command_list_flags_t) -> Self {
        let (state, synchronizing_threads) = Default::default();
        Self {
            identity: Identity::new(),
            target,
            flags,
            is_mutable: false,
            schedule: None,
            state,
            synchronizing_threads,
        }
    }

    pub fn immediate(target: Target, schedule: Schedule) -> Self {
        let in_order = schedule.flags & ZE_COMMAND_QUEUE_FLAG_IN_ORDER != 0;
        let flags = if in_order { ZE_COMMAND_LIST_FLAG_IN_ORDER } else { 0 };
        Self { schedule: Some(schedule), ..Self::regular(target, flags) }
    }

    fn is_in_order(&self) -> bool {
        self.flags & ZE_COMMAND_LIST_FLAG_IN_ORDER != 0
    }

    /// Whether the list's copies go to a copy engine, though it runs kernels.
    pub fn offloads_copies(&self) -> bool {
        let has_flag = self.flags & ZE_COMMAND_LIST_FLAG_COPY_OFFLOAD_HINT != 0;
        let is_wanted = self.schedule.map_or(has_flag, |it| it.wants_offload && self.is_in_order());
        is_wanted && settings().gpu.offloads_copies && settings().gpu.copy_engines > 0
    }

    /// Whether it is a regular list that has no command with work or a wait yet.
    pub fn has_no_count(&self) -> bool {
        let is_idle = |it: &Command| matches!(it.work, Work::Nothing) && it.waits.is_empty();
        self.schedule.is_none() && self.state.lock().recorded.iter().all(|(it, _)| is_idle(it))
    }

    pub fn schedule(&self) -> Result<Schedule> {
        self.schedule
            .ok_or_else(|| error!(ERROR_INVALID_ARGUMENT, "{} is not immediate", self.label()))
    }

    /// Checks that this list's engine may use a range of memory, and ties it to `command`.
    pub fn touch(&self, command: &mut Command, start: usize, size: usize) -> Result {
        let readable = ze_memory_access_attribute_t::READONLY;
        for mapping in virtual_memory::mappings_for(start, size, readable)? {
            command.needs(mapping);
        }
        let Some(allocation) = memory::find_range(start, size)? else { return Ok(()) };
        allocation.open_to(&self.target.device)?;
        let reaches_shared =
            self.target.group.computes() || settings().gpu.copy_engines_reach_shared_memory;
        if matches!(allocation.kind, Kind::Shared(_)) && !reaches_shared {
            breach!("a copy engine of {} is given {allocation}", settings().gpu.name);
        }
        allocation.note_use(self.target.engine());
        command.needs(allocation);
        Ok(())
    }

    pub fn append(&self, command: Command, events: Events) -> Result {
        let Some((command, events)) = capture::divert(self, command, events)? else {
            return Ok(());
        };
        let events = Events { waits: self.heeded(events.waits), ..events };
        let command = self.complete(command, &events)?;
        let mut state = self.lock();
        if self.schedule.is_some() {
            self.submit_own(&mut state.stream, &command, events.signal.as_deref())?;
            return self.finish_append(state);
        }
        if state.closed {
            return Err(refusal!(ERROR_INVALID_ARGUMENT, "{} is closed", self.label()));
        }
        state.claim_id(&command, &events);
        if let Some((event, flag)) = events.signal.as_ref().zip(command.signal.as_ref()) {
            flag.mark_recorded(&state.recording);
            event.arm(flag);
        }
        state.recorded.push((command, events.signal));
        Ok(())
    }

    /// Runs regular lists on this immediate one.
    pub fn append_lists(&self, lists: &[Arc<Self>], events: Events) -> Result {
        self.schedule()?;
        // Before that release, the lists didn't wait for this list's earlier commands.
        super::queue::require_driver([1, 6, 33276], "immediate append");
        lists.iter().try_for_each(|list| list.check_runs_on(&self.target))?;
        self.append_sequence(events, |stream| lists.iter().try_for_each(|list| list.replay(stream)))
    }

    /// Runs what `replay` submits as one command of this immediate list.
    pub fn append_sequence(
        &self,
        Events { signal, waits }: Events,
        replay: impl FnOnce(&mut Stream) -> Result,
    ) -> Result {
        self.schedule()?;
        // Intel's driver would run it at once, and leave it out of the graph.
        capture::forbid_on_list(self, "is given a list or a graph")?;
        let barrier = |work| Command { work, order: Order::Barrier, ..Default::default() };
        let start = self
            .complete(barrier(Work::Join), &Events { signal: None, waits: self.heeded(waits) })?;
        let at_end = Events { signal, waits: Vec::new() };
        let end_work = if at_end.signal.is_some() { Work::Nothing } else { Work::Join };
        let end = self.complete(barrier(end_work), &at_end)?;

        let mut state = self.lock();
        engine::submit(&mut state.stream, start)?;
        replay(&mut state.stream)?;
        self.submit_own(&mut state.stream, &end, at_end.signal.as_deref())?;
        self.finish_append(state)
    }

    /// Leaves out the waits that Intel's driver loses.
    fn heeded(&self, mut waits: Vec<Arc<Event>>) -> Vec<Arc<Event>> {
        if self.schedule.is_some() && self.is_in_order() {
            waits.retain(|event| !event.is_wrongly_skipped_by(self));
        }
        waits
    }

    /// Submits a command that was appended to this immediate list.
    fn submit_own(
        &self,
        stream: &mut Stream,
        command: &Arc<Command>,
        signal: Option<&Event>,
    ) -> Result {
        if let Some(event) = signal {
            event.note_immediate_signal(Self::from_handle(self.handle())?);
        }
        submit(stream, command, signal)
    }

    /// Gives a command its events, its place in this list's order and its ties to this list.
    pub(super) fn complete(&self, command: Command, events: &Events) -> Result<Arc<Command>> {
        self.with_events(command, events).map(Arc::new)
    }

    fn with_events(&self, mut command: Command, events: &Events) -> Result<Command> {
        for event in &events.waits {
            event.check_counter_in_reach(self);
        }
        let to_signal =
            |event: &Arc<Event>| event.flag_to_signal(self.is_in_order(), self.schedule.is_some());
        command.signal = events.signal.as_ref().map(to_signal).transpose()?;
        command.engine = Some(self.target.engine());
        if let Some(event) = &events.signal {
            event.note_signal(self, &command);
            if !event.is_counter_based() && event.signal_scope != 0 {
                command.l3 = L3::Flushed;
            }
        }
        command.waits = events.waits.iter().map(|event| event.flag()).collect();
        // A counter-based event may be reused or destroyed in flight.
        for event in
            events.waits.iter().chain(&events.signal).filter(|event| !event.is_counter_based())
        {
            command.needs(event.clone());
        }
        command.uses.extend([self.id(), self.target.device.id(), self.target.context.id()]);
        if self.is_in_order() {
            command.order = Order::Barrier;
        }
        Ok(command)
    }

    fn lock(&self) -> MutexGuard<'_, State> {
        if self.synchronizing_threads.load(SeqCst) > 0 {
            breach!("{} is changed while another thread synchronizes it", self.label());
            return self.state.lock();
        }
        lock_alone(self, &self.state)
    }

    fn finish_append(&self, state: MutexGuard<'_, State>) -> Result {
        if !self.schedule.is_some_and(|schedule| schedule.is_synchronous()) {
            return Ok(());
        }
        let ends = state.stream.ends();
        drop(state);
        engine::wait_for_tasks(ends, FOREVER).inspect(|()| engine::flush_l3())
    }

    pub fn check_runs_on(&self, target: &Target) -> Result {
        let problem = if self.schedule.is_some() {
            "is immediate"
        } else if self.target.group.computes() != target.group.computes() {
            "was made for another kind of engine"
        } else if self.target.device.card != target.device.card {
            "was made for another card"
        } else if !self.state.lock().closed {
            return Err(refusal!(ERROR_INVALID_ARGUMENT, "{} is not closed", self.label()));
        } else {
            return Ok(());
        };
        Err(refusal!(ERROR_INVALID_COMMAND_LIST_TYPE, "{} {problem}", self.label()))
    }

    /// Submits the recorded commands. As on hardware, they end before the next list begins.
    pub fn replay(&self, stream: &mut Stream) -> Result {
        if engine::is_using(self.id()) {
            breach!("{} is submitted while it is still running", self.label());
        }
        let state = self.state.lock();
        for (command, event) in &state.recorded {
            for resource in command.resources.iter().filter_map(|resource| resource.gone()) {
                breach!("{} is submitted, but {resource} is gone", self.label());
            }
            submit(stream, command, event.as_deref())?;
        }
        let end = Command { work: Work::Join, order: Order::Barrier, ..Default::default() };
        engine::submit(stream, Arc::new(end))
    }

    pub fn close(&self) -> Result {
        let mut state = self.lock();
        self.record_drafts(&mut state)?;
        state.closed = self.schedule.is_none();
        Ok(())
    }

    pub fn reset(&self) {
        if engine::is_using(self.id()) {
            breach!("{} is reset while it is running", self.label());
        }
        let mut state = self.lock();
        *state = State { stream: std::mem::take(&mut state.stream), ..Default::default() };
    }

    pub fn wait(&self, timeout: u64) -> Result {
        self.schedule()?;
        capture::forbid_on_list(self, "is synchronized")?;
        self.synchronizing_threads.fetch_add(1, SeqCst);
        let ends = self.state.lock().stream.ends();
        let outcome = engine::wait_for_tasks(ends, timeout);
        self.synchronizing_threads.fetch_sub(1, SeqCst);
        outcome.inspect(|()| engine::flush_l3())
    }
}

fn submit(stream: &mut Stream, command: &Arc<Command>, signal: Option<&Event>) -> Result {
    signal.inspect(|event| event.check_reuse());
    engine::submit(stream, command.clone())?;
    if let Some((event, flag)) = signal.zip(command.signal.as_ref()) {
        event.arm(flag);
    }
    Ok(())
}
