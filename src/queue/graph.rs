//! A graph: the commands that queues captured, and all that those need for as long as it lives.
//!
//! Its lock comes before a queue's.

use std::ffi::CStr;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicU64, AtomicUsize};
use std::sync::{Arc, Weak};

use parking_lot::Mutex;
use ur_l0_sys::ur::{ur_command_t, ur_exp_graph_handle_t};

use super::lanes::Lanes;
use crate::abi::{Callback, Counted, Handle, Header, handle};
use crate::command::{Held, Recorder};
use crate::context::Context;
use crate::device::Device;
use crate::error::{Code, Error, Result, insist, require};
use crate::event::{Event, EventKind, EventRef};
use crate::ze;

static NEXT_ID: AtomicU64 = AtomicU64::new(1);
static CAPTURES: AtomicUsize = AtomicUsize::new(0);

#[repr(C)]
pub struct Graph {
    header: Header,
    pub id: u64,
    /// The program has its one reference.
    is_handed_over: AtomicBool,
    state: Mutex<State>,
    callbacks: Callbacks,
    pub context: Arc<Context>,
}
handle!(counted Graph => ur_exp_graph_handle_t_);

struct State {
    /// Before what it uses, so that it is destroyed first.
    native: ze::Graph,
    is_capturing: bool,
    /// Why a replay would be wrong.
    flaw: Option<&'static str>,
    /// The queue that began the capture, and then the forks.
    branches: Vec<Branch>,
    held: Held,
}

struct Branch {
    lanes: Weak<Lanes>,
    device: &'static Device,
    /// A fork's is the graph's own, since the driver may append to it on every replay.
    list: ze::List,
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
        Self::with(context, |functions, _| ze::Graph::new(functions, &context.native))
    }

    /// One that the program can get only once a capture into it has begun.
    pub fn for_capture(context: &Context) -> Result<Arc<Self>> {
        Self::with(context, |functions, capture| match capture {
            Some(capture) => Ok(ze::Graph::for_capture(functions, capture)),
            None => ze::Graph::new(functions, &context.native),
        })
    }

    fn with(
        context: &Context,
        create: impl FnOnce(&'static ze::GraphFns, Option<&'static ze::CaptureFns>) -> Result<ze::Graph>,
    ) -> Result<Arc<Self>> {
        let if_able = |device: &&'static Device| {
            device.records_graphs().map(|is_able| is_able.then_some(&device.driver.can)).transpose()
        };
        let can = context.devices.iter().find_map(if_able).transpose()?;
        let (functions, capture) = can
            .and_then(|can| Some((can.graphs.as_ref()?, can.captures.as_ref())))
            .ok_or_else(|| Error::unsupported("no device of the context has graphs"))?;
        let native = create(functions, capture)?;
        let (branches, held) = Default::default();
        Ok(Arc::new(Self {
            header: Header::default(),
            id: NEXT_ID.fetch_add(1, Relaxed),
            is_handed_over: AtomicBool::new(false),
            state: Mutex::new(State { native, is_capturing: false, flaw: None, branches, held }),
            callbacks: Callbacks::default(),
            context: context.share(),
        }))
    }

    /// However often the program is given a graph, it destroys it once.
    pub fn hand_over(&self) -> ur_exp_graph_handle_t {
        if !self.is_handed_over.swap(true, Relaxed) {
            self.retain();
        }
        self.handle()
    }

    pub fn on_destruction(&self, callback: Callback) {
        self.callbacks.0.lock().push(callback);
    }

    pub fn native(&self) -> Result<usize> {
        self.state.lock().native.raw().map(|graph| graph as usize)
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

    /// Also gives the device that the capture began on, unless the program captured natively.
    pub fn instantiate(&self) -> Result<(ze::ExecutableGraph, Option<&'static Device>)> {
        let state = &mut *self.state.lock();
        require(!state.is_capturing, Code::ERROR_INVALID_ARGUMENT, "the capture has not ended")?;
        state.flaw.map_or(Ok(()), |why| Err(Error::new(Code::ERROR_INVALID_GRAPH, why)))?;
        Ok((state.native.instantiate()?, state.branches.first().map(|first| first.device)))
    }

    /// Runs a replay's append, since all instances share the lists of the forks.
    pub fn take_turn<T>(&self, append: impl FnOnce() -> T) -> T {
        let _turn = self.state.lock();
        append()
    }

    pub(super) fn begin(&self, lanes: &Arc<Lanes>) -> Result {
        require_support(lanes.device)?;
        let state = &mut *self.state.lock();
        let why = "the graph has been captured into before";
        require(state.branches.is_empty(), Code::ERROR_INVALID_ARGUMENT, why)?;
        let mut list = lanes.enter_capture(self, true)?;
        state.native.begin_capture(&mut list).inspect_err(|_| lanes.leave_capture())?;
        state.branches.push(Branch { lanes: Arc::downgrade(lanes), device: lanes.device, list });
        state.is_capturing = true;
        CAPTURES.fetch_add(1, Relaxed);
        Ok(())
    }

    pub(super) fn began_on(&self, lanes: &Lanes) -> bool {
        self.state.lock().branch_of(lanes) == Some(0)
    }

    /// Every queue goes back to running its commands, whatever is wrong with the graph.
    pub fn end(&self) -> Result {
        let state = &mut *self.state.lock();
        require(
            state.is_capturing,
            Code::ERROR_COMMAND_LIST_NOT_CAPTURING,
            "the capture has ended",
        )?;
        let outcome = insist(|| state.native.end_capture(&mut state.branches[0].list));
        state.is_capturing = false;
        CAPTURES.fetch_sub(1, Relaxed);
        let queues = state.branches.iter().filter_map(|branch| branch.lanes.upgrade());
        queues.for_each(|lanes| lanes.leave_capture());
        let invalidated = |why| Err(Error::new(Code::ERROR_GRAPH_CAPTURE_INVALIDATED, why));
        outcome.and(state.flaw.map_or(Ok(()), invalidated))
    }

    /// For what is found only once its command is recorded.
    pub(super) fn invalidate(&self, why: &'static str) -> Result {
        self.state.lock().flaw = Some(why);
        Err(Error::new(Code::ERROR_GRAPH_CAPTURE_INVALIDATED, why))
    }

    pub(super) fn hold(&self, add: impl FnOnce(&mut Held)) {
        add(&mut self.state.lock().held);
    }

    pub(super) fn list_of(&self, lanes: &Lanes) -> Option<usize> {
        let state = self.state.lock();
        state.branch_of(lanes).map(|index| state.branches[index].list.raw() as usize)
    }

    /// Records a command of a queue, which becomes a fork if it isn't capturing yet.
    pub(super) fn record(
        self: &Arc<Self>,
        lanes: &Arc<Lanes>,
        command: ur_command_t,
        waits: &[&Event],
        needs_event: bool,
        record: impl FnOnce(&mut Recorder, Option<&Event>) -> Result,
    ) -> Result<Option<EventRef>> {
        // Only this kind is armed again by each replay, whatever the queue's other events are.
        let kind = EventKind { is_counter_based: true, ..EventKind::ORDINARY };
        let pool = lanes.context.event_pool(lanes.device, kind);
        let event = needs_event.then(|| pool.take()).transpose()?;

        let state = &mut *self.state.lock();
        require(state.is_capturing, Code::ERROR_GRAPH_INTERNAL_EVENT, "the capture has ended")?;
        let index = state.branch_of(lanes).map_or_else(|| state.fork(self, lanes, waits), Ok)?;
        // The driver looks at events when it instantiates, so none may be recycled. Nor can a wait
        // for the queue's own earlier work be skipped: the replay may be on another queue.
        waits.iter().copied().chain(event.as_deref()).for_each(|event| state.held.event(event));
        let waits: Vec<_> = waits.iter().map(|wait| wait.native.raw() as usize).collect();
        let signal = event.as_ref().map_or(std::ptr::null_mut(), |event| event.native.raw());
        let (list, sync) = (&mut state.branches[index].list, ze::Sync { waits: &waits, signal });
        let mut recorder =
            Recorder::new(list, lanes.device, &lanes.context.heap, &mut state.held, sync);
        record(&mut recorder, event.as_deref())?;
        recorder.finish()?;
        Ok(event.inspect(|event| event.assign_captured(lanes.queue, command, Arc::downgrade(self))))
    }
}

impl State {
    fn branch_of(&self, lanes: &Lanes) -> Option<usize> {
        self.branches.iter().position(|branch| std::ptr::eq(branch.lanes.as_ptr(), lanes))
    }

    fn fork(&mut self, graph: &Graph, lanes: &Arc<Lanes>, waits: &[&Event]) -> Result<usize> {
        require_support(lanes.device)?;
        let origin = waits.iter().find(|wait| wait.is_captured());
        let origin =
            origin.ok_or_else(|| Error::new(Code::ERROR_INVALID_OPERATION, "no capture"))?;
        let mut list = lanes.enter_capture(graph, false)?;
        // On its own, since Intel's driver aborts if a list that forks waits for two such events.
        list.wait(&[origin.native.raw() as usize]).inspect_err(|_| lanes.leave_capture())?;
        self.branches.push(Branch { lanes: Arc::downgrade(lanes), device: lanes.device, list });
        Ok(self.branches.len() - 1)
    }
}
