//! Queues.
//!
//! | Part | Its job |
//! |---|---|
//! | [`Queue`] | The UR handle. It sends each command to the scheduler, a helper queue or a graph |
//! | `scheduler` | Holds the streams under one lock; submits and waits |
//! | `routing` | Chooses a command's stream, and joins the streams with events |
//! | `closing` | Keeps a released queue until its commands are done |
//! | `stream` | Runs commands in order, in one of the three ways of [`SubmitMode`] |
//!
//! The public modules build on `Queue`, for operations that are more than one command.

pub mod allocation;
mod capture;
mod closing;
mod command;
mod config;
#[allow(unsafe_code, reason = "reads a wait list from C")]
mod dependencies;
pub mod fast_path;
mod helper;
pub mod lost_device;
mod open_batches;
pub mod operands;
pub mod peer_copy;
mod role;
mod routing;
mod scheduler;
pub mod segments;
mod staging;
mod stream;
mod suspects;
mod upstream;
mod wait_list;

use std::sync::{Arc, OnceLock, Weak};

pub use capture::{Graph, is_any_capturing};
use closing::Closing;
use command::{Command, Signal};
pub use config::{QueueConfig, SubmitMode};
pub use dependencies::Dependencies;
use helper::HelperQueues;
pub use role::Role;
use rustc_hash::FxHashMap;
use scheduler::Scheduler;
pub use staging::STAGING_BYTES;
use staging::Staging;
use stream::Stream;
pub use stream::known_handles::is_command_queue;
pub use stream::{AdoptedQueue, NativeQueue};
use ur_l0_sys::ur::*;

use crate::abi::{Address, Counted, Header, Id, Opaque, handle};
use crate::base::error::{Code, Error, Result, require, retry_on_oom};
use crate::base::lock_order::{ALLOCATION, Mutex};
use crate::command::{RecordedKernels, Recorder};
use crate::context::{Context, UsmPool};
use crate::device::Device;
use crate::event::{Event, EventRef, TrackedQueue};
use crate::ext;

#[repr(C)]
pub struct Queue {
    header: Header<Weak<Self>>,
    pub flags: ur_queue_flags_t,
    default_pool: OnceLock<Arc<UsmPool>>,
    /// Shared, since it outlives the queue until its commands are done.
    scheduler: Arc<Scheduler>,
    helpers: HelperQueues,
    staging: Mutex<Vec<Staging>, ALLOCATION>,
    /// Other contexts whose objects were used here. A stream must not be the last to let go of one,
    /// as its deleters would run under the scheduler's lock.
    other_contexts: Mutex<FxHashMap<Id, Arc<Context>>>,
}
handle!(counted Queue => ur_queue_handle_t_);

impl Queue {
    pub fn new(
        context: &Context,
        device: &'static Device,
        flags: ur_queue_flags_t,
        engine_index: Option<u32>,
    ) -> Result<Arc<Self>> {
        context.member_for(device)?;
        let config = QueueConfig::choose(Some(context), device, flags, engine_index)?;
        Ok(Self::with(context, flags, config, Stream::open(&config, context)?))
    }

    pub fn adopt(
        context: &Context,
        device: &'static Device,
        flags: ur_queue_flags_t,
        native: AdoptedQueue,
    ) -> Result<Arc<Self>> {
        context.member_for(device)?;
        let config = QueueConfig::choose(Some(context), device, flags, None)?
            .for_native(matches!(native, NativeQueue::ImmediateList(_)));
        let queue = Self::with(context, flags, config, Stream::adopt(native, &config, context));
        queue.scheduler.expose().map(|_| queue)
    }

    #[inline(always)]
    fn with(context: &Context, flags: u32, config: QueueConfig, first: Stream) -> Arc<Self> {
        Arc::new_cyclic(|this| Self {
            header: Header::new(this),
            flags,
            default_pool: OnceLock::new(),
            scheduler: Scheduler::new(Opaque(this.as_ptr() as usize), config, context, first),
            helpers: HelperQueues::default(),
            staging: Mutex::default(),
            other_contexts: Mutex::default(),
        })
    }

    #[inline]
    pub fn context(&self) -> &Context {
        &self.scheduler.context
    }

    #[inline]
    pub fn device(&self) -> &'static Device {
        self.scheduler.config.device
    }

    /// Checks that an object of `context` may be used on this queue.
    #[inline]
    pub fn require_context(&self, context: &Context) -> Result {
        if std::ptr::eq(context, self.context()) { Ok(()) } else { self.admit_context(context) }
    }

    #[cold]
    fn admit_context(&self, context: &Context) -> Result {
        let is_shared = context.native.handle() == self.context().native.handle();
        let why = "the object and the queue are of different contexts";
        require(is_shared, Code::ERROR_INVALID_CONTEXT, why)?;
        self.other_contexts.lock().entry(context.id()).or_insert_with(|| context.share());
        Ok(())
    }

    /// Enqueues an ordinary command. `record` appends its work.
    #[inline]
    pub fn enqueue(
        &self,
        command: ur_command_t,
        deps: Dependencies,
        record: impl FnOnce(&mut Recorder) -> Result,
    ) -> Result {
        self.enqueue_as(Role::Work, command, deps, record)
    }

    #[inline]
    pub fn enqueue_as(
        &self,
        role: Role,
        command: ur_command_t,
        deps: Dependencies,
        record: impl FnOnce(&mut Recorder) -> Result,
    ) -> Result {
        let mut submitted = Command::with(command, role, deps);
        if self.scheduler.would_capture(&submitted.waits) {
            return capture::record(&self.scheduler, command, deps, record);
        }
        self.scheduler.submit(&mut submitted, record).map(|event| deps.put(event))
    }

    /// The role of a copy between these addresses.
    #[inline]
    pub fn role_of_copy(&self, to: Address, from: Address, size: usize) -> Result<Role> {
        let may_transfer = self.scheduler.config.copy_engine.is_some() && size > 0;
        let is_transfer = may_transfer && self.context().suits_copy_engine(to, from)?;
        Ok(if is_transfer { Role::Transfer } else { Role::Work })
    }

    /// Enqueues a plain copy. `before` may keep its memory alive.
    pub fn copy(
        &self,
        command: ur_command_t,
        deps: Dependencies,
        (to, from, size): (Address, Address, usize),
        before: impl FnOnce(&mut Recorder),
    ) -> Result {
        self.enqueue_as(self.role_of_copy(to, from, size)?, command, deps, |recorder| {
            before(recorder);
            recorder.copy(to, from, size)
        })
    }

    /// Enqueues a command that only an immediate list takes.
    pub fn enqueue_immediate(
        &self,
        command: ur_command_t,
        deps: Dependencies,
        record: impl Fn(&mut Recorder) -> Result,
    ) -> Result {
        if self.scheduler.would_capture(deps.waits) {
            return capture::record(&self.scheduler, command, deps, record);
        }
        let mut submitted = Command::with(command, Role::ImmediateOnly, deps);
        let direct = self.scheduler.try_submit_immediate(&mut submitted, &record);
        direct.unwrap_or_else(|| self.run_on_helper(submitted, record)).map(|it| deps.put(it))
    }

    /// The three steps that `helper` describes. The last signals the command's event.
    fn run_on_helper(
        &self,
        command: Command,
        record: impl FnOnce(&mut Recorder) -> Result,
    ) -> Result<Option<EventRef>> {
        let (helper, kind) = (self.immediate_helper()?, ur_command_t::EVENTS_WAIT);
        let start = self.scheduler.submit_step(kind, &command.waits, |_| Ok(()))?;
        let end = helper.submit_step(command.kind, &[&start], record)?;
        let mut last = Command::new(command.kind, Role::Work, &[&end]).signalling(command.signal);
        retry_on_oom(|| self.scheduler.submit(&mut last, |_| Ok(()))).map_err(Error::not_repeatable)
    }

    fn immediate_helper(&self) -> Result<Arc<Scheduler>> {
        self.helpers.get(&self.scheduler, self.scheduler.config.immediate_helper())
    }

    /// Completes after its wait list, or without one after everything before it.
    pub fn marker(&self, deps: Dependencies) -> Result {
        if deps.waits.is_empty() && deps.event.is_none() {
            // Without a wait list or an event, a marker has no effect that the program could see.
            return Ok(());
        }
        self.enqueue_as(Role::Marker, ur_command_t::EVENTS_WAIT, deps, |_| Ok(()))
    }

    /// A marker that also holds back everything after it.
    pub fn barrier(&self, deps: Dependencies) -> Result {
        self.enqueue_as(Role::Barrier, ur_command_t::EVENTS_WAIT_WITH_BARRIER, deps, |_| Ok(()))
    }

    /// A barrier that signals a reusable event.
    pub fn signal(&self, reusable: &Event, waits: &[&Event]) -> Result {
        const COMMAND: ur_command_t = ur_command_t::EVENTS_WAIT_WITH_BARRIER;
        if self.scheduler.config.is_in_order
            && let Some(outcome) = self.try_signal(reusable, COMMAND, waits)
        {
            return outcome;
        }
        // Other streams wait for the barrier later on, when the program may have signalled its reusable
        // event again. So the barrier gets an event of its own.
        let command = Command::new(COMMAND, Role::Barrier, waits);
        let barrier = self.scheduler.submit_with_event(command, |_| Ok(()))?;
        self.signal_after(reusable, COMMAND, &barrier)
    }

    /// Signals a reusable event once `end` is complete. No batch may hold the signal back, since the
    /// program can reuse the event, and another process may wait for it.
    fn signal_after(&self, reusable: &Event, command: ur_command_t, end: &Event) -> Result {
        self.try_signal(reusable, command, &[end]).unwrap_or_else(|| {
            let signal = Command::new(command, Role::Work, &[end]);
            let mut signal = signal.signalling(Signal::Reusable(reusable));
            self.immediate_helper()?.submit(&mut signal, |_| Ok(())).map(drop)
        })
    }

    /// `None` if the queue has no immediate list that can signal a counter-based event.
    fn try_signal(
        &self,
        reusable: &Event,
        command: ur_command_t,
        waits: &[&Event],
    ) -> Option<Result> {
        let mut signal = Command::new(command, Role::ImmediateOnly, waits)
            .signalling(Signal::Reusable(reusable));
        let submit = || self.scheduler.try_submit_immediate(&mut signal, |_| Ok(()));
        Some(self.scheduler.config.events.is_counter_based.then(submit)??.map(drop))
    }

    /// Lets the program add native work, as one command, through the queue's native handle.
    pub fn run_native_command(&self, deps: Dependencies, add_work: impl FnOnce()) -> Result {
        const COMMAND: ur_command_t = ur_command_t::ENQUEUE_NATIVE_EXP;
        let separate = |deps| self.enqueue_as(Role::NATIVE, COMMAND, deps, |it| it.order_native());
        self.native()?;
        self.scheduler.run_native_command(|| {
            separate(Dependencies::after(deps.waits))?;
            self.flush()?;
            add_work();
            retry_on_oom(|| separate(Dependencies { waits: &[], ..deps }))
                .map_err(Error::not_repeatable)
        })
    }

    pub fn record_timestamp(&self, deps: Dependencies) -> Result {
        let (may_run, why) =
            (!self.scheduler.would_capture(deps.waits), "a timestamp can't be captured");
        require(may_run, Code::ERROR_GRAPH_CAPTURE_UNSUPPORTED, why)?;
        require(deps.event.is_some(), Code::ERROR_INVALID_NULL_POINTER, "the event is null")?;
        self.enqueue_as(Role::Timestamp, ur_command_t::TIMESTAMP_RECORDING_EXP, deps, |_| Ok(()))
    }

    /// Enqueues an executable graph, and gives the event of its end.
    pub fn replay(
        &self,
        graph: &ext::ExecutableGraph,
        kernels: &RecordedKernels,
        waits: &[&Event],
    ) -> Result<EventRef> {
        const COMMAND: ur_command_t = ur_command_t::ENQUEUE_GRAPH_EXP;
        let append = |to: &mut Recorder| {
            to.note_replay(kernels);
            to.append(|list, events| graph.append_to(list, events))
        };
        let mut command = Command::new(COMMAND, Role::ImmediateOnly, waits).signalling(Signal::New);
        let submit = || self.scheduler.try_submit_immediate(&mut command, append);
        // Only an in-order list takes a graph.
        let direct = self.scheduler.config.engine.in_order.then(submit).flatten();
        let end = direct.unwrap_or_else(|| self.run_on_helper(command, append))?;
        Ok(end.expect("the command asked for an event"))
    }

    pub fn flush(&self) -> Result {
        self.scheduler.flush()
    }

    pub fn finish(&self) -> Result {
        self.scheduler.refuse_if_capturing("a queue can't be waited for while it captures")?;
        self.scheduler.finish()?;
        self.helpers.finish()
    }

    pub fn is_empty(&self) -> Result<bool> {
        self.scheduler.is_empty()
    }

    /// While the queue captures, this is the list that records, so that native work is captured too.
    pub fn native(&self) -> Result<NativeQueue> {
        self.flush()?;
        let recording = self.capture_graph().and_then(|graph| graph.list_of(&self.scheduler));
        match recording.map(NativeQueue::ImmediateList) {
            // A batched queue's own handle is a command queue, which the program doesn't get now.
            Some(list) if self.scheduler.config.mode != SubmitMode::Immediate => Ok(list),
            list => self.scheduler.expose().map(|own| list.unwrap_or(own)),
        }
    }

    pub fn begin_capture(&self, graph: &Graph) -> Result {
        graph.begin(&self.scheduler)
    }

    pub fn end_capture(&self) -> Result<Arc<Graph>> {
        let graph = self.capture_graph().filter(|graph| graph.began_on(&self.scheduler));
        let why = "no capture began on the queue";
        let graph = graph.ok_or_else(|| Error::new(Code::ERROR_COMMAND_LIST_NOT_CAPTURING, why))?;
        graph.end().map(|()| graph)
    }

    #[inline]
    pub fn is_capturing(&self) -> bool {
        self.scheduler.is_capturing()
    }

    #[inline]
    pub fn is_capturing_in_any_way(&self) -> Result<bool> {
        self.scheduler.is_capturing_in_any_way()
    }

    #[inline]
    pub fn capture_graph(&self) -> Option<Arc<Graph>> {
        self.scheduler.capture_graph()
    }
}

impl Drop for Queue {
    fn drop(&mut self) {
        if self.is_capturing() {
            // Only the queue that began a capture ends it. A fork's graph goes on without the fork.
            let _ = self.end_capture();
        }
        let schedulers = [self.scheduler.clone()].into_iter().chain(self.helpers.take()).collect();
        let _contexts = std::mem::take(self.other_contexts.get_mut()).into_values().collect();
        let is_borrowed =
            self.scheduler.lock().streams.all[0].is_borrowed || self.context().is_borrowed;
        Closing { schedulers, _contexts }.close(is_borrowed);
    }
}
