//! A stream: commands that run in order, and the objects that they need until they have.
//!
//! Each command gets the next sequence number. The stream learns how far the device has come from a
//! synchronisation, from a marker, or from an event that the program has found complete.

mod batching;
mod command_queue;
mod immediate;
mod immediate_batches;
pub mod known_handles;
mod pace;
mod sharing;
mod submitter;

use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;

use immediate::Immediate;
use immediate_batches::ImmediateBatches;
use pace::Pace;
pub use submitter::{AdoptedQueue, NativeQueue};
use submitter::{Submitter, next_list};

use super::config::QueueConfig;
use super::upstream::Upstream;
use crate::base::error::{Error, Result, retry_on_oom};
use crate::command::{KeepAlive, Recorder};
use crate::context::{Context, ListKind};
use crate::event::{Event, EventKind, EventPool, EventRef, Gate, InFlight, TimelineWriter};
use crate::usm::Heap;
use crate::ze;

/// A stream that is never synchronised lets go of what it keeps alive in runs of this many objects.
/// Each run costs a driver call, unless the program's own waits show it to be done.
const OBJECTS_PER_RUN: usize = 256;

pub struct Stream {
    submitter: Submitter,
    /// Beside an immediate list, from the stream's first burst on.
    batches: Option<Box<ImmediateBatches>>,
    pace: Pace,
    engine: ze::Engine,
    /// Whether that is a copy engine.
    pub is_copier: bool,
    /// The list or command queue is the program's own.
    is_adopted: bool,
    /// The latest command that waits for a gate, and the gate of all pending commands.
    gated: Option<(u64, Gate)>,
    /// The sequence number of the last command.
    pub appended: u64,
    /// The commands up to this number are known to be done.
    completed: u64,
    /// The commands up to this number were followed by a synchronisation, which also prints their
    /// kernels' output.
    finished: u64,
    /// The program has the native handle, and may add work that the stream doesn't see.
    is_exposed: bool,
    /// The native object is the program's, which destroys it.
    pub is_borrowed: bool,
    /// The sequence number and the event of the latest command whose event was worth keeping.
    last_event: Option<(u64, EventRef)>,
    /// Whether the program was last found capturing on the list through Level Zero, and the events of
    /// the commands since. Its graph signals them at each replay, so they must never be reused.
    is_captured_natively: bool,
    captured_events: Vec<EventRef>,
    /// A marker that stands in for synchronising the list, and its sequence number.
    idle_probe: Option<(u64, EventRef)>,
    /// The commands up to this number are waited for by the queue's first stream, or in an in-order
    /// queue by its current one.
    pub joined: u64,
    /// The queue's latest barrier is on another stream, and this one hasn't waited for it yet.
    pub is_behind_barrier: bool,
    pub timeline: TimelineWriter,
    pub upstream: Upstream,
    /// What the commands since the last run need.
    pub keep_alive: KeepAlive,
    /// Earlier runs, each with the sequence number and the event of its last command.
    in_flight: InFlight<KeepAlive, (u64, EventRef)>,
    /// For [`Recorder::completed_event`], if batches signal counter-based events.
    completed_event: Option<EventRef>,
    /// Untimed events, for the stream's own use.
    pub markers: Arc<EventPool>,
}

impl Stream {
    pub fn open(config: &QueueConfig, context: &Context) -> Result<Self> {
        Ok(Self::new(Submitter::open(config, context)?, config, context))
    }

    /// Opens a stream on the queue's copy engine.
    pub fn open_copier(config: &QueueConfig, context: &Context) -> Result<Self> {
        let engine = config.copy_engine.unwrap_or(config.engine);
        Ok(Self { is_copier: true, ..Self::open(&QueueConfig { engine, ..*config }, context)? })
    }

    pub fn adopt(native: AdoptedQueue, config: &QueueConfig, context: &Context) -> Self {
        let is_borrowed = match &native {
            NativeQueue::ImmediateList(list) => !list.is_owned(),
            NativeQueue::CommandQueue(queue) => !queue.is_owned(),
        };
        let submitter = Submitter::adopt(native, config, context);
        Self { is_adopted: true, is_borrowed, ..Self::new(submitter, config, context) }
    }

    /// Whether the program was free to destroy the native object, if it has leaked the queue.
    pub fn may_be_gone(&self) -> bool {
        self.is_borrowed && self.completed == self.appended
    }

    #[inline(always)]
    fn new(submitter: Submitter, config: &QueueConfig, context: &Context) -> Self {
        Self {
            submitter,
            batches: None,
            pace: Pace::new(config.mode),
            engine: config.engine,
            is_copier: false,
            is_adopted: false,
            gated: None,
            appended: 0,
            completed: 0,
            finished: 0,
            is_exposed: false,
            is_borrowed: false,
            last_event: None,
            is_captured_natively: false,
            captured_events: Vec::new(),
            idle_probe: None,
            joined: 0,
            is_behind_barrier: true,
            timeline: TimelineWriter::new(context.heap.tracker.clone(), config.device),
            upstream: Upstream::default(),
            keep_alive: KeepAlive::default(),
            in_flight: InFlight::default(),
            completed_event: None,
            markers: context
                .event_pool(config.device, EventKind { is_timed: false, ..config.events }),
        }
    }

    /// Gives the immediate list back to the context.
    pub fn recycle_list(&mut self, is_idle: bool, context: &Context) {
        let is_fit = is_idle && !self.is_captured_natively().unwrap_or(true);
        let kind = if is_fit { ListKind::Immediate } else { ListKind::Retired };
        if !self.is_adopted
            && let Some(list) = self.submitter.immediate().and_then(|it| it.take_list(None))
        {
            context.lists.put_back(self.engine, kind, list);
        }
    }

    #[inline(always)]
    pub fn has_command_queue(&self) -> bool {
        matches!(self.submitter, Submitter::CommandQueue(_))
    }

    // Appending.

    /// For the fast path: whether a command needs nothing but its append.
    #[inline(always)]
    pub fn is_plain(&self) -> bool {
        matches!(self.submitter, Submitter::Immediate(Immediate::Ready(_)))
            && !self.is_exposed
            && self.gated.is_none()
    }

    /// The list for the next command, as [`Self::batches`] has chosen it.
    #[inline(always)]
    pub fn list(&mut self) -> Result<&mut ze::List> {
        next_list(&mut self.submitter, &mut self.batches)
    }

    /// A recorder for one more command, after [`Self::batches`]. The command counts from now.
    #[inline(always)]
    pub fn recorder<'a>(
        &'a mut self,
        heap: &'a Heap,
        events: ze::EventArgs<'a>,
        is_batched: bool,
    ) -> Result<Recorder<'a>> {
        self.list()?;
        self.note_appended(is_batched);
        let completed_event = self.completed_event(is_batched);
        let list = next_list(&mut self.submitter, &mut self.batches)?;
        Ok(Recorder {
            completed_event,
            has_event_per_tile: !self.markers.kind.is_counter_based,
            needs_barriers: !self.engine.in_order,
            timeline: Some((&mut self.timeline, self.appended)),
            ..Recorder::new(list, self.markers.device, heap, &mut self.keep_alive, events)
        })
    }

    /// Appends a marker: an event that is signalled after everything so far. On a command queue, it
    /// is in the open batch.
    pub fn marker(&mut self) -> Result<EventRef> {
        if let Some(Immediate::Lent { last_marker: Some(marker), .. }) = self.submitter.immediate()
        {
            return Ok(marker.share());
        }
        let marker = self.markers.take_marker()?;
        let is_batched = self.has_command_queue();
        if !is_batched {
            self.flush()?;
        }
        self.list()?;
        self.note_appended(is_batched);
        let completed = self.completed_event(is_batched);
        if is_batched || marker.kind.must_outlive_commands() {
            self.keep_alive.event(&marker);
        }
        let (list, signal) = (self.list()?, Some(marker.native.handle()));
        retry_on_oom(|| list.barrier(ze::EventArgs { signal, waits: completed.as_slice() }))?;
        self.note_last_event(Some(&marker));
        Ok(marker)
    }

    /// A submitted event that is signalled after everything so far.
    pub fn end(&mut self) -> Result<EventRef> {
        let end = match self.last_commands_event() {
            Some(event) if !self.is_exposed => event,
            _ => self.marker()?,
        };
        self.flush().map(|()| end)
    }

    /// Has the command queue run a closed list after everything so far.
    pub fn execute(&mut self, list: &ze::List) -> Result {
        let is_busy = self.is_busy();
        let Submitter::CommandQueue(queue) = &mut self.submitter else {
            return Err(Error::unsupported("an immediate list has no command queue"));
        };
        if is_busy {
            // Lists of one queue start in order, but may overlap.
            queue.list()?.barrier(ze::EventArgs::NONE)?;
        }
        queue.submit()?;
        self.pace.note_submitted();
        self.appended += 1;
        self.timeline.note_kernel(self.appended);
        queue.native.execute(list, None)
    }

    /// Housekeeping after a command, whose event this is. The command is enqueued whatever happens
    /// here, so what fails is left for a later call to try again, and to report.
    #[inline(always)]
    pub fn after_command(&mut self, event: Option<&Event>) {
        if self.is_run_full() {
            let _ = self.end_run(event);
        }
        self.flush_if_ripe();
    }

    /// Whether `keep_alive` is full. The next command should then signal an event, which will show
    /// when those objects can go.
    pub fn is_run_full(&self) -> bool {
        self.keep_alive.count() >= OBJECTS_PER_RUN
    }

    #[cold]
    fn end_run(&mut self, last_event: Option<&Event>) -> Result {
        let end = match last_event.filter(|event| event.position().is_fixed()) {
            Some(event) => event.share(),
            None => self.marker()?,
        };
        // A counter-based event reads as complete until its batch is submitted.
        if end.kind.is_counter_based {
            self.flush()?;
        }
        // The driver isn't asked about the newest run, which is seldom done yet.
        self.ask_about_runs(1)?;
        self.in_flight.push(std::mem::take(&mut self.keep_alive), (self.appended, end));
        Ok(())
    }

    /// The commands up to this number are done, or in a run whose end will show that.
    fn marked(&self) -> u64 {
        self.in_flight.ends().map_or(self.completed, |(_, (last, _))| *last)
    }

    /// `None` unless the very last command's event was kept.
    fn last_commands_event(&self) -> Option<EventRef> {
        let (last, event) = self.last_event.as_ref()?;
        (*last == self.appended).then(|| event.share())
    }

    /// Finds out which runs are done, but for this many of the newest.
    fn ask_about_runs(&mut self, spared: usize) -> Result {
        while self.in_flight.count() > spared
            && let Some((&(last, ref end), _)) = self.in_flight.ends()
            && end.is_signalled()?
        {
            self.note_complete(last);
        }
        Ok(())
    }

    /// See [`TrackedQueue::poll`](crate::event::TrackedQueue::poll).
    pub fn poll(&mut self, sequence: u64) -> Result<Option<EventRef>> {
        self.ask_about_runs(0)?;
        if sequence > self.marked() {
            if let Err(error) = self.flush() {
                // What the earlier commands hold may be the memory that the batch lacks.
                let is_earlier = error.is_out_of_memory() && sequence <= self.submitted();
                return if is_earlier { self.poll_submitted().map(|()| None) } else { Err(error) };
            }
            match self.last_commands_event() {
                Some(end) => {
                    self.in_flight.push(std::mem::take(&mut self.keep_alive), (self.appended, end));
                    self.ask_about_runs(0)?;
                }
                None if self.shares_list() => {}
                None => match self.synchronize(0)? {
                    Some(true) => {}
                    Some(false) => self.end_run(None)?,
                    None => self.end_run(None).and_then(|()| self.ask_about_runs(0))?,
                },
            }
        }
        self.flush_through(sequence)?;
        let Some(((last, end), _)) = self.in_flight.ends() else { return Ok(None) };
        let (last, end) = (*last, end.share());
        self.flush_through(last).map(|()| Some(end))
    }

    /// Finds out whether all is done but the open batch.
    fn poll_submitted(&mut self) -> Result {
        if self.submitter.synchronize(self.markers.device, 0)? == Some(true) {
            self.note_complete(self.submitted());
        }
        Ok(())
    }

    pub fn poll_gated(&mut self) -> Result {
        self.gated.map_or(Ok(()), |(last, _)| retry_on_oom(|| self.poll(last)).map(drop))
    }

    // Finding out what is done.

    /// Whether the device may still have work, the program's native work included.
    pub fn is_busy(&self) -> bool {
        self.completed != self.appended || self.is_exposed
    }

    /// Like [`Self::is_busy`], but without what the program appends to a shared list.
    pub fn has_pending_commands(&self) -> bool {
        if self.shares_list() { self.completed != self.appended } else { self.is_busy() }
    }

    pub fn is_unfinished(&self) -> bool {
        self.finished != self.appended || self.is_exposed
    }

    /// Records that the commands up to this number are done, and lets go of what they needed.
    pub fn note_complete(&mut self, sequence: u64) {
        self.completed = self.completed.max(sequence);
        self.timeline.note_complete(self.completed);
        if self.gated.take_if(|(last, _)| *last <= sequence).is_some() {
            self.timeline.timeline.is_gated.store(false, Relaxed);
        }
        while let Ok(Some(done)) = self.in_flight.pop_if_done(|(last, _)| Ok(*last <= sequence)) {
            self.forget_list_of(&done.resources);
        }
        if sequence >= self.submitted() {
            self.pace.note_idle();
            // Only a lost device fails here, and its next use will say so.
            let _ = self.batches.as_mut().map(|batches| batches.recycle_done(false));
        }
        if sequence >= self.appended {
            self.forget_list_of(&self.keep_alive);
            self.keep_alive.clear();
        }
    }

    /// The runs that aren't known to be done, oldest first, and the last command that is.
    pub fn pending_runs(&self) -> (impl Iterator<Item = &KeepAlive>, u64) {
        (self.in_flight.resources().chain([&self.keep_alive]), self.completed)
    }

    /// Whether the command of this sequence number is known to be done.
    pub fn is_done(&self, sequence: u64) -> bool {
        sequence <= self.completed
    }

    /// The gate that a new command would wait for, by standing behind the pending ones.
    #[inline]
    pub fn gate(&self) -> Option<Gate> {
        self.gated.map(|(_, gate)| gate)
    }

    /// Ends the run before a command that waits for a further gate. A release of what the commands
    /// so far use would otherwise need a marker behind that gate, and so wait for it. It also ends
    /// before the first command that waits for none, which then shows when the gate is passed.
    #[cold]
    pub fn end_run_before(&mut self, gate: Option<Gate>) -> Result {
        let is_change = match gate {
            Some(gate) => self.gate() != Some(gate),
            None => self.gated.is_some_and(|(last, _)| last == self.appended),
        };
        if !is_change || self.marked() >= self.appended || self.shares_list() {
            return Ok(());
        }
        self.end_run(self.last_commands_event().as_deref())
    }

    /// Records that the last command waits for a gate.
    pub fn note_gate(&mut self, gate: Gate) {
        self.gated = Some((self.appended, self.gate().map_or(gate, |earlier| earlier.and(gate))));
        self.timeline.timeline.is_gated.store(true, Relaxed);
    }

    /// The program may destroy its own list, so no event of a command that is done may point to it.
    fn forget_list_of(&self, done: &KeepAlive) {
        if self.is_adopted && !self.has_command_queue() {
            done.events().iter().for_each(|event| event.forget_list());
        }
    }

    /// Whether the stream became idle in time. `None` if only an event can tell.
    fn synchronize(&mut self, nanoseconds: u64) -> Result<Option<bool>> {
        self.flush()?;
        let is_idle = self.submitter.synchronize(self.markers.device, nanoseconds)?;
        if is_idle == Some(true) {
            self.note_finished(self.appended)?;
        }
        Ok(is_idle)
    }

    /// Waits for the stream with no time limit. Returns whether that worked.
    pub fn wait_until_idle(&mut self) -> bool {
        matches!(self.synchronize(ze::FOREVER), Ok(Some(true)))
    }

    /// A submitted marker, unless the stream becomes idle in time.
    pub fn marker_unless_idle(&mut self, nanoseconds: u64) -> Result<Option<EventRef>> {
        if self.synchronize(nanoseconds)? == Some(true) {
            return Ok(None);
        }
        let marker = self.marker()?;
        self.flush().map(|()| Some(marker))
    }

    /// Ends a finish once its marker, of this sequence number, is complete. Synchronising prints the
    /// kernels' output. It doesn't wait for commands that have come since.
    pub fn finish_through(&mut self, marker: u64) -> Result {
        let is_unchanged = self.appended == marker && !self.is_exposed;
        match self.synchronize(if is_unchanged { ze::FOREVER } else { 0 })? {
            Some(_) => Ok(()),
            None => self.note_finished(marker),
        }
    }

    pub fn is_idle(&mut self) -> Result<bool> {
        if let Some(is_idle) = self.synchronize(0)? {
            return Ok(is_idle);
        }
        // The marker is kept, so that a program that asks again and again gets a yes in the end.
        let marker = match &self.idle_probe {
            Some((sequence, marker)) if *sequence == self.appended => marker.share(),
            _ => self.marker()?,
        };
        let is_idle = self.idle_probe.insert((self.appended, marker)).1.is_signalled()?;
        if is_idle {
            self.note_finished(self.appended)?;
        }
        Ok(is_idle)
    }

    /// The stream was found idle when its last command had this sequence number.
    fn note_finished(&mut self, sequence: u64) -> Result {
        self.note_complete(sequence);
        self.finished = self.finished.max(sequence);
        if sequence == self.appended {
            self.batches.as_mut().map_or(Ok(()), |batches| batches.recycle_done(true))?;
            (self.idle_probe, self.last_event) = (None, None);
        }
        Ok(())
    }
}
