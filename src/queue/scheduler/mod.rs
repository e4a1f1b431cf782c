//! The scheduler: a queue's streams under one lock. It submits commands, and waits for them.

mod batches;
mod capturing;
mod tracked;
mod waiting;

use std::any::Any;
use std::sync::atomic::Ordering::{Relaxed, SeqCst};
use std::sync::atomic::{AtomicBool, AtomicUsize};
use std::sync::{Arc, OnceLock, Weak};
use std::time::Instant;

use parking_lot::ReentrantMutex;
use smallvec::SmallVec;
use ur_l0_sys::ur::ur_command_t;

use super::command::{Command, Signal};
use super::config::{QueueConfig, SubmitMode};
use super::role::Role;
use super::routing::Streams;
use super::stream::{NativeQueue, Stream};
use super::{open_batches, suspects, wait_list};
use crate::abi::{Counted, Id, Identity, Opaque};
use crate::base::error::{Error, Result, retry_on_oom};
use crate::base::lock_order::{Mutex, MutexGuard, QUEUE};
use crate::command::Recorder;
use crate::context::Context;
use crate::event::{
    Activity, Completions, Event, EventPool, EventRef, Gate, Position, TrackedQueue,
};
use crate::ze;

pub struct Scheduler {
    state: Mutex<State, QUEUE>,
    /// The threads that are waiting for `state`.
    lock_waiters: AtomicUsize,
    /// Held through a native command. `base::lock_order` says why it has no rank.
    native_command: ReentrantMutex<()>,
    /// Whether `State::capture` is set, for the commands that would rather not take the lock.
    is_capturing: AtomicBool,
    /// Whether the program has the native handle. If not, it can't have begun a capture natively.
    is_exposed: AtomicBool,
    /// Whether `State::watched` is set, so that the timer need not keep coming back while a finish holds
    /// the lock.
    is_watched: AtomicBool,
    /// Whether a launch, and whether a copy, can need nothing but its append.
    pub has_fast_launches: bool,
    pub has_fast_copies: bool,
    pub config: QueueConfig,
    /// The events that the streams signal, and those that their batches signal if they differ.
    events: Arc<EventPool>,
    batch_events: OnceLock<Arc<EventPool>>,
    pub id: Id,
    this: Weak<Self>,
    pub context: Arc<Context>,
}

#[derive(Default)]
pub struct State {
    pub streams: Streams,
    /// What the context's tracker was last told.
    pub activity: Activity,
    /// When the newest batch that the timer knows of is due. `None` once all are known to be submitted.
    watched: Option<Instant>,
    /// The native commands whose callbacks are appending now, without the lock.
    native_appenders: usize,
    /// A finish has kept another thread waiting for the lock.
    is_contended: bool,
    /// The graph that takes the queue's commands. Its type is above this layer.
    capture: Option<Arc<dyn Any + Send + Sync>>,
    /// Leads from the queue's events to its handle, until the queue is released.
    identity: Option<Identity>,
}

type Guard<'a> = MutexGuard<'a, State, QUEUE>;

impl Scheduler {
    /// `handle` is the queue that the events report as theirs.
    #[inline(always)]
    pub fn new(handle: Opaque, config: QueueConfig, context: &Context, first: Stream) -> Arc<Self> {
        let (identity, is_timed) = (Identity::new(handle), config.events.is_timed);
        let events = match is_timed {
            true => context.event_pool(config.device, config.events),
            false => first.markers.clone(),
        };
        let (id, streams) = (identity.id, Streams::new(identity.id, first));
        let has_fast_launches = config.mode != SubmitMode::CommandQueue
            && config.engine.in_order
            && !(config.blocks_always || is_timed);
        Arc::new_cyclic(|this| Self {
            state: Mutex::new(State { streams, identity: Some(identity), ..State::default() }),
            lock_waiters: AtomicUsize::new(0),
            native_command: ReentrantMutex::default(),
            is_capturing: AtomicBool::new(false),
            is_exposed: AtomicBool::new(false),
            is_watched: AtomicBool::new(false),
            has_fast_launches,
            has_fast_copies: has_fast_launches
                && config.copy_engine.is_none()
                && config.events.is_counter_based,
            config,
            events,
            batch_events: OnceLock::new(),
            id,
            this: this.clone(),
            context: context.share(),
        })
    }

    /// From now on, the queue's events report a null queue. Returns whether it is unfinished.
    pub fn forget_handle(&self) -> bool {
        let mut state = self.lock();
        state.identity = None;
        state.activity.is_unfinished
    }

    /// Waits for all work, and gives the lists back to the context.
    pub fn close(&self) {
        let mut state = self.lock();
        // A finish needs a marker. If none can be created, this waits with the lock held instead.
        let is_idle = !state.activity.is_unfinished
            || Guard::unlocked(&mut state, || self.finish().is_ok())
            || state.streams.all.iter_mut().all(Stream::wait_until_idle);
        state.streams.all.iter_mut().for_each(|it| it.recycle_list(is_idle, &self.context));
        if !is_idle {
            suspects::remember(self.id, self.config.device, &state.streams);
        }
        // On a lost device too, nothing will run any more.
        state.streams.all.iter_mut().for_each(|stream| stream.note_complete(stream.appended));
        let streams = std::mem::take(&mut state.streams);
        self.end_watch(&mut state);
        self.update_tracker(&mut state);
        drop(state);
        for stream in &streams.all {
            self.context.heap.deferred.reclaim(&stream.timeline.timeline);
        }
    }

    // Locking.

    #[inline(always)]
    pub fn lock(&self) -> Guard<'_> {
        self.state.try_lock().unwrap_or_else(|| self.lock_contended())
    }

    pub fn try_lock(&self) -> Option<Guard<'_>> {
        self.state.try_lock()
    }

    #[cold]
    fn lock_contended(&self) -> Guard<'_> {
        self.lock_waiters.fetch_add(1, Relaxed);
        let state = self.state.lock();
        self.lock_waiters.fetch_sub(1, Relaxed);
        state
    }

    /// Locks for a call that may use a list, which two threads must not do at once.
    #[inline]
    fn lock_lists(&self) -> Guard<'_> {
        let mut state = self.lock();
        if state.native_appenders > 0 {
            self.await_native_command(&mut state);
        }
        state
    }

    #[cold]
    fn await_native_command(&self, state: &mut Guard) {
        while state.native_appenders > 0 && !self.native_command.is_owned_by_current_thread() {
            Guard::unlocked(state, || drop(self.native_command.lock()));
        }
    }

    /// Runs the steps of a native command, and keeps other threads away from the lists meanwhile.
    pub fn run_native_command(&self, steps: impl FnOnce() -> Result) -> Result {
        let _exclusive = self.native_command.lock();
        let count = |change| {
            let state = &mut *self.lock();
            state.native_appenders = state.native_appenders.wrapping_add_signed(change);
            self.update_tracker(state);
        };
        count(1);
        let outcome = self.context.heap.deferred.around_native_command(self.id, steps);
        count(-1);
        outcome
    }

    // Submitting.

    /// Appends a command, and returns its event if it asked for a new one. `record` appends its
    /// work, if it has any.
    #[inline]
    pub fn submit(
        &self,
        command: &mut Command,
        record: impl FnOnce(&mut Recorder) -> Result,
    ) -> Result<Option<EventRef>> {
        let Self { config, context, .. } = self;
        if command.waits.iter().any(|wait| wait_list::is_foreign(wait, self.id)) {
            wait_list::prepare_foreign(&mut command.waits, self.id, context.id(), config.device)?;
        }
        let (role, waits) = (command.role, &command.waits[..]);
        let own_gate = command.own_gate();
        if own_gate.is_some() || waits.iter().any(|wait| wait.is_gated()) {
            open_batches::submit_all();
        }
        let is_timed = match command.signal {
            Signal::None => false,
            Signal::New => config.events.is_timed,
            Signal::Reusable(event) => event.kind.is_timed,
        };
        let submitted_at = (is_timed || role == Role::Timestamp).then(Instant::now);
        let mut guard = self.lock_lists();
        let state = &mut *guard;
        self.refuse_if_capturing("the command can't be captured")?;
        if !state.activity.is_busy {
            self.set_busy(state);
        }

        let streams = &mut state.streams;
        let gate = streams.gate_before(role, waits).into_iter().chain(own_gate);
        let gate = gate.reduce(Gate::and);
        let index = streams.route(config, context, (role, gate), waits)?;
        let is_split = streams.all.len() > 1 && config.is_in_order;
        let stream = &mut streams.all[index];
        let may_gather = match role {
            Role::ImmediateOnly if stream.has_command_queue() => {
                return Err(Error::unsupported("the queue has no immediate list"));
            }
            Role::ImmediateOnly | Role::Unbatched => false,
            _ => self.may_gather(command.kind == ur_command_t::KERNEL_LAUNCH),
        };
        let is_batched = stream.batches(may_gather && !command.is_blocking, context)?;
        let pool = self.event_pool(is_batched);
        let (new, reusable) = match command.signal {
            Signal::Reusable(event) => (None, Some(event)),
            // Other streams wait for a barrier's event.
            Signal::None if role != Role::Barrier || config.is_in_order => (None, None),
            _ => (Some(pool.take()?), None),
        };
        let event = new.as_deref().or(reusable);
        // A marker that the other stream would need later might come to stand behind other queues'
        // kernels, since all compute lists can share one engine.
        let needs_marker = stream.is_run_full() || stream.shares_list() || is_split;
        let marker = (needs_marker && event.is_none()).then(|| pool.take_marker()).transpose()?;
        let signal = event.or(marker.as_deref());
        // The driver ties a counter-based event to its command only when the batch is submitted. It
        // writes a timestamp into the event, perhaps after the program has released that.
        let is_needed = is_batched || role == Role::Timestamp;
        if let Some(event) = signal.filter(|it| is_needed || it.kind.must_outlive_commands()) {
            stream.keep_alive.event(event);
        }

        let (waits_now, signal_now) = (&streams.native_waits, signal.map(|it| it.native.handle()));
        let events = ze::EventArgs { waits: waits_now, signal: signal_now };
        let mut recorder = stream.recorder(&context.heap, events, is_batched)?;
        recorder.timed_events = is_timed.then_some(pool);
        let outcome = match event.filter(|_| role == Role::Timestamp) {
            Some(event) => recorder.write_timestamp(event.timestamp_address()),
            None => record(&mut recorder).and_then(|()| recorder.finish()),
        };
        let first_step = recorder.first_step;
        gate.into_iter().for_each(|gate| stream.note_gate(gate));
        stream.note_last_event(signal.filter(|event| outcome.is_ok() && !event.kind.is_reusable));
        outcome?;

        stream.is_behind_barrier = false;
        if let Some(event) = event {
            event.assign(self.id, command.kind, Position::new(index, stream.appended));
            stream.gate().inspect(|gate| event.set_gate(*gate));
            if is_batched {
                event.set_batched();
            }
            if let Some(at) = submitted_at {
                event.set_submitted(config.device, at, role == Role::Timestamp);
            }
            first_step.into_iter().for_each(|start| event.set_start(start));
        }
        reusable.inspect(|event| event.set_lists(context.lists.clone()));
        stream.after_command(signal);
        streams.note_waits(index);
        streams.note_appended(config, (index, role), waits, event);
        if !command.is_blocking {
            self.watch_batch(state, index);
        }
        if gate.is_some() {
            self.update_tracker(state);
        }
        if command.is_blocking || config.blocks_always {
            let outcome = match config.is_in_order {
                true => self.finish_all(&mut guard),
                false => self.finish_streams(&mut guard, index..index + 1),
            };
            self.report_progress(guard);
            outcome.map_err(still_enqueued)?;
        }
        Ok(new)
    }

    /// [`Self::submit`] for a command that needs a new event.
    pub fn submit_with_event(
        &self,
        command: Command,
        record: impl FnOnce(&mut Recorder) -> Result,
    ) -> Result<EventRef> {
        let event = self.submit(&mut command.signalling(Signal::New), record)?;
        Ok(event.expect("the command asked for an event"))
    }

    /// Appends one step of a longer operation, and returns an event for the next step to wait for.
    pub fn submit_step(
        &self,
        kind: ur_command_t,
        waits: &[&Event],
        record: impl FnOnce(&mut Recorder) -> Result,
    ) -> Result<EventRef> {
        self.submit_with_event(Command::new(kind, Role::Work, waits), record)
    }

    /// A step that only waits and signals. Earlier steps may be under way, so it is retried.
    pub fn submit_wait(&self, kind: ur_command_t, waits: &[&Event]) -> Result<EventRef> {
        retry_on_oom(|| self.submit_step(kind, waits, |_| Ok(())))
    }

    /// Appends a [`Role::ImmediateOnly`] command. `None` if the queue has no immediate list.
    pub fn try_submit_immediate(
        &self,
        command: &mut Command,
        record: impl FnOnce(&mut Recorder) -> Result,
    ) -> Option<Result<Option<EventRef>>> {
        let mut was_recorded = false;
        let record = |recorder: &mut Recorder| {
            was_recorded = true;
            record(recorder)
        };
        let outcome = self.has_immediate_list().then(|| self.submit(command, record))?;
        // Another thread may have asked for the native handle in between, which changes the mode.
        (was_recorded || self.has_immediate_list()).then_some(outcome)
    }

    /// The gate that would keep a command with these waits apart from the queue's others. An in-order
    /// queue has none, since all its commands wait for a gate once one does.
    pub fn gate_apart(&self, waits: &[&Event]) -> Option<Gate> {
        (!self.config.is_in_order).then(|| self.lock().streams.gate_before(Role::Work, waits))?
    }

    pub fn has_immediate_list(&self) -> bool {
        self.config.mode == SubmitMode::Immediate || !self.lock().streams.all[0].has_command_queue()
    }

    /// Makes a stream wait for `waits`, and for what the queue's order puts before it. What goes to
    /// its native list or command queue next is then in that order too.
    fn order_stream(&self, index: usize, waits: &[&Event]) -> Result {
        if waits.is_empty() && self.lock().streams.all.len() == 1 {
            return Ok(());
        }
        let mut wait = Command::new(ur_command_t::EVENTS_WAIT, Role::on_stream(index), waits);
        self.submit(&mut wait, |_| Ok(())).map(drop)
    }

    /// The stream whose command queue is to run a closed list after these waits.
    pub fn choose_stream(&self, waits: &[&Event]) -> Result<usize> {
        let streams = &mut self.lock().streams;
        match self.config.mode {
            SubmitMode::CommandQueue => {
                let gate = streams.gate_before(Role::Work, waits);
                streams.choose(&self.config, &self.context, (Role::Work, gate), waits)
            }
            // Only the first has changed to a command queue.
            _ => Ok(0),
        }
    }

    /// Has a stream's command queue run a closed list.
    pub fn execute(&self, index: usize, list: &ze::List, waits: &[&Event]) -> Result {
        self.order_stream(index, waits)?;
        let state = &mut *self.lock();
        self.set_busy(state);
        state.streams.all[index].execute(list)
    }

    /// Gives the native handle, through which the program may then add work at any time.
    pub fn expose(&self) -> Result<NativeQueue> {
        if !self.is_exposed.load(Relaxed) && !self.is_capturing() {
            self.order_stream(0, &[]).and_then(|()| self.flush())?;
        }
        let state = &mut *self.lock();
        self.set_busy(state);
        state.streams.all[0].expose(self.config.mode, &self.context)?;
        self.is_exposed.store(true, Relaxed);
        self.update_tracker(state);
        Ok(state.streams.all[0].native())
    }

    // Reporting.

    /// Tells the context's tracker, before a command is appended.
    pub fn set_busy(&self, state: &mut State) {
        self.report(state, Activity { is_unfinished: true, is_busy: true, ..state.activity });
    }

    /// Tells the context's tracker what the streams are doing now.
    fn update_tracker(&self, state: &mut State) {
        let is_busy = state.native_appenders > 0;
        let mut activity = Activity { is_busy, is_unfinished: is_busy, ..Activity::default() };
        for stream in &state.streams.all {
            activity.is_unfinished |= stream.is_unfinished();
            activity.is_busy |= stream.has_pending_commands();
            activity.is_gated |= stream.gate().is_some();
            activity.is_exposed |= stream.is_exposed();
        }
        self.report(state, activity);
    }

    fn report(&self, state: &mut State, activity: Activity) {
        let old = std::mem::replace(&mut state.activity, activity);
        self.context.heap.tracker.update((self.id, &self.this), old, activity);
    }

    /// Unlocks the queue after commands were found done, and frees the memory that waited for them.
    fn report_progress(&self, state: Guard) {
        self.context.heap.tracker.note_complete(self.unlock_and_reclaim(state));
    }

    /// Returns the commands of other streams that are now known to be done too.
    fn unlock_and_reclaim(&self, mut state: Guard) -> Completions {
        self.update_tracker(&mut state);
        let mut upstream = Completions::new();
        for stream in &mut state.streams.all {
            stream.upstream.take_done(stream.timeline.timeline.completed(), &mut upstream);
        }
        let timelines = state.streams.all.iter().map(|stream| &stream.timeline.timeline);
        let watched: SmallVec<[_; 4]> =
            timelines.filter(|it| it.is_watched.load(SeqCst)).cloned().collect();
        drop(state);
        watched.iter().for_each(|timeline| self.context.heap.deferred.reclaim(timeline));
        upstream
    }
}

#[cold]
fn still_enqueued(error: Error) -> Error {
    let why = "the command is enqueued, so keep its memory until a finish succeeds";
    let code = error.code();
    if error.is_out_of_memory() { error.explained(code, why).not_repeatable() } else { error }
}
