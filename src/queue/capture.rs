//! Graph capture: a queue's commands go into a graph, in place of the device.
//!
//! 1. The capture begins on one queue. That queue lends the graph its immediate list, which the
//!    driver switches to recording. A queue without one gets a new list.
//! 2. Each command of the queue is appended to that list, under the graph's lock. It bypasses the
//!    streams, so they track only the work that really runs.
//! 3. Another queue that waits for a captured event becomes a fork. It gets a list of the graph's
//!    own, and its commands are captured too.
//! 4. The capture ends. Every queue runs its commands again, and the first gets its list back.
//!
//! The graph keeps the kernels, buffers and events of its commands alive for as long as it lives.

use std::ffi::CStr;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicU64, AtomicUsize};
use std::sync::{Arc, Weak};

use rustc_hash::FxHashMap;
use ur_l0_sys::ur::{ur_command_t, ur_exp_graph_handle_t};

use super::dependencies::Dependencies;
use super::scheduler::Scheduler;
use crate::abi::{Callback, Counted, Handle, Header, handle};
use crate::base::error::{Code, Error, Result, require, retry_on_oom};
use crate::base::lock_order::{GRAPH, Mutex};
use crate::command::{KeepAlive, RecordedKernels, Recorder};
use crate::context::Context;
use crate::device::Device;
use crate::event::{Event, EventKind};
use crate::{ext, ze};

static NEXT_ID: AtomicU64 = AtomicU64::new(1);
static CAPTURES: AtomicUsize = AtomicUsize::new(0);

#[repr(C)]
pub struct Graph {
    header: Header<Weak<Self>>,
    pub id: u64,
    /// Whether the program owns a reference already. It gets only one.
    is_handed_over: AtomicBool,
    state: Mutex<State, GRAPH>,
    callbacks: Callbacks,
    pub context: Arc<Context>,
}
handle!(counted Graph => ur_exp_graph_handle_t_);

struct State {
    /// Declared before the objects that it uses, so that it is destroyed first.
    native: ext::Graph,
    is_capturing: bool,
    /// Why a replay would be wrong.
    flaw: Option<&'static str>,
    /// The queue that began the capture, and then the forks.
    branches: Vec<Branch>,
    /// The index of each branch, by the address of its scheduler.
    indices: FxHashMap<usize, usize>,
    keep_alive: KeepAlive,
}

struct Branch {
    scheduler: Weak<Scheduler>,
    device: &'static Device,
    /// `None` once a lent list has gone back. A fork's stays, since each replay may append to it.
    list: Option<ze::List>,
}

#[derive(Default)]
struct Callbacks(Mutex<Vec<Callback>>);

impl Drop for Callbacks {
    fn drop(&mut self) {
        self.0.get_mut().drain(..).for_each(Callback::call);
    }
}

/// Whether any queue of the process is capturing.
pub fn is_any_capturing() -> bool {
    CAPTURES.load(Relaxed) > 0
}

fn require_support(device: &Device) -> Result {
    require(device.records_graphs()?, Code::ERROR_UNSUPPORTED_FEATURE, "the device has no graphs")
}

impl Graph {
    pub fn new(context: &Context) -> Result<Arc<Self>> {
        Self::with(context, |functions, _| ext::Graph::new(functions, &context.native))
    }

    /// A graph that the program can get only once a capture into it has begun.
    pub fn for_capture(context: &Context) -> Result<Arc<Self>> {
        Self::with(context, |functions, capture| match capture {
            Some(capture) => Ok(ext::Graph::for_capture(functions, capture)),
            None => ext::Graph::new(functions, &context.native),
        })
    }

    fn with(
        context: &Context,
        create: impl FnOnce(
            &'static ext::GraphFns,
            Option<&'static ext::CaptureFns>,
        ) -> Result<ext::Graph>,
    ) -> Result<Arc<Self>> {
        let if_able = |device: &&'static Device| {
            device.records_graphs().map(|is_able| is_able.then_some(&device.driver.can)).transpose()
        };
        let can = context.devices.iter().find_map(if_able).transpose()?;
        let (functions, capture) = can
            .and_then(|can| Some((can.graphs.as_ref()?, can.captures.as_ref())))
            .ok_or_else(|| Error::unsupported("no device of the context has graphs"))?;
        let native = create(functions, capture)?;
        let (branches, indices, keep_alive) = Default::default();
        Ok(Arc::new_cyclic(|this| Self {
            header: Header::new(this),
            id: NEXT_ID.fetch_add(1, Relaxed),
            is_handed_over: AtomicBool::new(false),
            state: Mutex::new(State {
                native,
                is_capturing: false,
                flaw: None,
                branches,
                indices,
                keep_alive,
            }),
            callbacks: Callbacks::default(),
            context: context.share(),
        }))
    }

    /// Gives the program the handle. However often it is given one graph, it destroys it once.
    pub fn hand_over(&self) -> ur_exp_graph_handle_t {
        if !self.is_handed_over.swap(true, Relaxed) {
            self.retain();
        }
        self.handle()
    }

    pub fn on_destruction(&self, callback: Callback) {
        self.callbacks.0.lock().push(callback);
    }

    pub fn native(&self) -> Result<ze::GraphHandle> {
        self.state.lock().native.handle()
    }

    pub fn is_capturing(&self) -> bool {
        self.state.lock().is_capturing
    }

    pub fn is_empty(&self) -> Result<bool> {
        self.state.lock().native.is_empty()
    }

    pub fn dump(&self, path: &CStr) -> Result {
        self.state.lock().native.dump(path)
    }

    /// Returns an executable graph, and the device that the capture began on. That is unknown if
    /// the program captured through Level Zero.
    pub fn instantiate(&self) -> Result<(ext::ExecutableGraph, Option<&'static Device>)> {
        let state = &mut *self.state.lock();
        require(!state.is_capturing, Code::ERROR_INVALID_ARGUMENT, "the capture has not ended")?;
        state.flaw.map_or(Ok(()), |why| Err(Error::new(Code::ERROR_INVALID_GRAPH, why)))?;
        Ok((state.native.instantiate()?, state.branches.first().map(|first| first.device)))
    }

    /// Runs the append of a replay under the graph's lock, since all its instances share the forks'
    /// lists.
    pub fn with_forks_locked<T>(&self, append: impl FnOnce() -> T) -> T {
        let _locked = self.state.lock();
        append()
    }

    pub(super) fn begin(&self, scheduler: &Arc<Scheduler>) -> Result {
        require_support(scheduler.config.device)?;
        let state = &mut *self.state.lock();
        let why = "the graph has been captured into before";
        require(state.branches.is_empty(), Code::ERROR_INVALID_ARGUMENT, why)?;
        let first = self.open_branch(scheduler, true, |list| state.native.begin_capture(list))?;
        state.add_branch(first);
        state.is_capturing = true;
        CAPTURES.fetch_add(1, Relaxed);
        Ok(())
    }

    /// Makes a queue capture. `start` is the first thing to be done with its list.
    fn open_branch(
        &self,
        scheduler: &Arc<Scheduler>,
        is_first: bool,
        start: impl FnOnce(&mut ze::List) -> Result,
    ) -> Result<Branch> {
        let is_shared = self.context.native.handle() == scheduler.context.native.handle();
        require(is_shared, Code::ERROR_INVALID_CONTEXT, "the graph is of another context")?;
        let mut list = None;
        let outcome = start(list.insert(scheduler.enter_capture(self.share(), is_first)?));
        outcome.inspect_err(|_| scheduler.leave_capture(&mut list))?;
        Ok(Branch { scheduler: Arc::downgrade(scheduler), device: scheduler.config.device, list })
    }

    pub(super) fn began_on(&self, scheduler: &Scheduler) -> bool {
        self.state.lock().branch_of(scheduler) == Some(0)
    }

    /// Ends the capture. Every queue goes back to running its commands, whatever is wrong with the
    /// graph.
    pub fn end(&self) -> Result {
        let state = &mut *self.state.lock();
        require(
            state.is_capturing,
            Code::ERROR_COMMAND_LIST_NOT_CAPTURING,
            "the capture has ended",
        )?;
        let outcome = retry_on_oom(|| state.native.end_capture(state.branches[0].list()?));
        state.is_capturing = false;
        CAPTURES.fetch_sub(1, Relaxed);
        for Branch { scheduler, list, .. } in &mut state.branches {
            scheduler.upgrade().inspect(|scheduler| scheduler.leave_capture(list));
        }
        let invalidated = |why| Err(Error::new(Code::ERROR_GRAPH_CAPTURE_INVALIDATED, why));
        outcome.and(state.flaw.map_or(Ok(()), invalidated))
    }

    /// Marks the graph as unfit for replay, for a fault that shows only once a command is recorded.
    pub(super) fn invalidate(&self, why: &'static str) -> Result {
        self.state.lock().flaw = Some(why);
        Err(Error::new(Code::ERROR_GRAPH_CAPTURE_INVALIDATED, why))
    }

    pub(super) fn keep_alive(&self, add: impl FnOnce(&mut KeepAlive)) {
        add(&mut self.state.lock().keep_alive);
    }

    pub fn kernels(&self) -> RecordedKernels {
        self.state.lock().keep_alive.recorded_kernels()
    }

    pub fn buffer_bytes(&self) -> usize {
        self.state.lock().keep_alive.buffer_bytes
    }

    pub(super) fn list_of(&self, scheduler: &Scheduler) -> Option<ze::ListHandle> {
        let state = self.state.lock();
        state.branches[state.branch_of(scheduler)?].list.as_ref().map(ze::List::handle)
    }

    /// Makes a queue a fork, and returns the index of its branch.
    fn fork(
        &self,
        state: &mut State,
        scheduler: &Arc<Scheduler>,
        waits: &[&Event],
    ) -> Result<usize> {
        require_support(scheduler.config.device)?;
        let origin = waits.iter().find(|wait| wait.is_captured());
        let origin =
            origin.ok_or_else(|| Error::new(Code::ERROR_INVALID_OPERATION, "no capture"))?;
        // This wait is appended alone: Intel's driver aborts if a list that forks waits for two
        // captured events.
        let wait = |list: &mut ze::List| list.wait(&[origin.native.handle()]);
        Ok(state.add_branch(self.open_branch(scheduler, false, wait)?))
    }
}

impl State {
    /// Returns its index.
    fn add_branch(&mut self, branch: Branch) -> usize {
        let index = self.branches.len();
        self.indices.insert(branch.scheduler.as_ptr().addr(), index);
        self.branches.push(branch);
        index
    }

    fn branch_of(&self, scheduler: &Scheduler) -> Option<usize> {
        self.indices.get(&std::ptr::from_ref(scheduler).addr()).copied()
    }
}

impl Branch {
    fn list(&mut self) -> Result<&mut ze::List> {
        self.list.as_mut().ok_or_else(has_ended)
    }
}

fn has_ended() -> Error {
    Error::new(Code::ERROR_GRAPH_CAPTURE_INVALIDATED, "the capture has ended")
}

/// Captures a command of a queue that is capturing, or that waits for a captured event.
#[cold]
pub(super) fn record(
    scheduler: &Arc<Scheduler>,
    command: ur_command_t,
    deps: Dependencies,
    record: impl FnOnce(&mut Recorder) -> Result,
) -> Result {
    let blocks = deps.is_blocking.then_some("a blocking command can't be captured");
    if let Some(why) = why_not_replayable(command).or(blocks) {
        return Err(Error::new(Code::ERROR_GRAPH_CAPTURE_UNSUPPORTED, why));
    }
    let (graph, device) = (graph_for(scheduler, deps.waits)?, scheduler.config.device);
    // Only a counter-based event is signalled anew by each replay, whatever the queue's others are.
    let kind = EventKind { is_counter_based: true, ..EventKind::ORDINARY }.for_regular_lists();
    let event =
        deps.event.map(|_| scheduler.context.event_pool(device, kind).take()).transpose()?;

    let state = &mut *graph.state.lock();
    require(state.is_capturing, Code::ERROR_GRAPH_INTERNAL_EVENT, "the capture has ended")?;
    let known = state.branch_of(scheduler);
    let index = known.map_or_else(|| graph.fork(state, scheduler, deps.waits), Ok)?;
    // The driver looks at events when it instantiates, so none may be recycled. Nor can a wait for
    // the queue's own earlier work be skipped: the replay may be on another queue.
    deps.waits.iter().copied().chain(event.as_deref()).for_each(|it| state.keep_alive.event(it));
    let waits: Vec<_> = deps.waits.iter().map(|wait| wait.native.handle()).collect();
    let events =
        ze::EventArgs { waits: &waits, signal: event.as_ref().map(|it| it.native.handle()) };
    let (list, heap) = (state.branches[index].list()?, &scheduler.context.heap);
    let mut recorder = Recorder::new(list, device, heap, &mut state.keep_alive, events);
    record(&mut recorder)?;
    recorder.finish()?;
    deps.put(event.inspect(|it| it.assign_captured(scheduler.id, command, graph.this().clone())));
    Ok(())
}

fn why_not_replayable(command: ur_command_t) -> Option<&'static str> {
    use ur_command_t as Command;
    Some(match command {
        Command::MEM_BUFFER_MAP | Command::MEM_UNMAP => "a mapping can't be captured",
        Command::ENQUEUE_USM_HOST_ALLOC_EXP
        | Command::ENQUEUE_USM_DEVICE_ALLOC_EXP
        | Command::ENQUEUE_USM_SHARED_ALLOC_EXP => "an allocation can't be captured",
        _ => return None,
    })
}

/// The one capture that the queue and the events are part of.
fn graph_for(scheduler: &Scheduler, waits: &[&Event]) -> Result<Arc<Graph>> {
    let mut chosen = scheduler.capture_graph();
    for wait in waits {
        let why = "the device can't wait for the event, and a replay can't use the host";
        let is_visible = wait.is_visible_to(scheduler.config.device)?;
        require(is_visible, Code::ERROR_GRAPH_CAPTURE_UNSUPPORTED, why)?;
        let Some(graph) = wait.graph::<Graph>().filter(|graph| graph.is_capturing()) else {
            // This also refuses an event of a capture that has ended.
            wait.flush()?;
            continue;
        };
        let is_same = Arc::ptr_eq(chosen.get_or_insert_with(|| graph.clone()), &graph);
        let why = "the event is of another capture";
        require(is_same, Code::ERROR_GRAPH_CAPTURE_MERGE_ATTEMPT, why)?;
    }
    chosen.ok_or_else(has_ended)
}
