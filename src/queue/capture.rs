//! A queue's side of graphs: its commands go to a graph while it captures, and it replays them.
//!
//! Captured commands bypass the lanes. So these go on counting only work that really runs, and the
//! heap can ask about that at any time.

use std::sync::Arc;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;

use parking_lot::Mutex;
use ur_l0_sys::ur::ur_command_t;

use super::lane::Lane;
use super::lanes::Lanes;
use super::submission::Role;
use super::{Graph, NativeQueue, Order, Queue};
use crate::abi::Counted;
use crate::command::Recorder;
use crate::error::{Code, Error, Result, insist, require};
use crate::event::{Event, EventRef};
use crate::memory::Buffer;
use crate::ze;

/// The graph that a queue is capturing into.
#[derive(Default)]
pub struct Capture {
    /// Spares ordinary commands the lock.
    is_active: AtomicBool,
    graph: Mutex<Option<Arc<Graph>>>,
}

impl Capture {
    #[inline]
    pub fn is_active(&self) -> bool {
        self.is_active.load(Relaxed)
    }

    #[inline]
    fn graph(&self) -> Option<Arc<Graph>> {
        self.is_active().then(|| self.graph.lock().clone())?
    }

    #[inline]
    pub fn forbid(&self, why: &'static str) -> Result {
        require(!self.is_active(), Code::ERROR_GRAPH_CAPTURE_UNSUPPORTED, why)
    }
}

/// Why a command can't be replayed.
fn obstacle(command: ur_command_t) -> Option<&'static str> {
    use ur_command_t as Command;
    Some(match command {
        Command::MEM_BUFFER_MAP | Command::MEM_UNMAP => "a mapping can't be captured",
        Command::TIMESTAMP_RECORDING_EXP => "a timestamp can't be captured",
        Command::ENQUEUE_COMMAND_BUFFER_EXP => "a command buffer can't be captured",
        Command::ENQUEUE_USM_HOST_ALLOC_EXP
        | Command::ENQUEUE_USM_DEVICE_ALLOC_EXP
        | Command::ENQUEUE_USM_SHARED_ALLOC_EXP => "an allocation can't be captured",
        _ => return None,
    })
}

impl Lanes {
    /// Whether a command with these waits is one for a graph.
    #[inline]
    pub(super) fn would_capture(&self, waits: &[&Event]) -> bool {
        self.capture.is_active() || waits.iter().any(|wait| wait.is_captured())
    }

    /// Gives the list that is to record the queue's commands.
    pub(super) fn enter_capture(&self, graph: &Graph, is_first: bool) -> Result<ze::List> {
        // The program may append to it at any time, and it need not be an in-order one.
        let why = "a queue around the program's own list can't capture";
        require(self.strategy.engine.in_order, Code::ERROR_GRAPH_CAPTURE_UNSUPPORTED, why)?;
        let is_sibling = graph.context.native.raw() == self.context.native.raw();
        require(is_sibling, Code::ERROR_INVALID_CONTEXT, "the graph is of another context")?;
        let enter = |lane: &mut Lane| {
            require(
                !self.capture.is_active(),
                Code::ERROR_INVALID_ARGUMENT,
                "the queue is capturing",
            )?;
            lane.flush()?;
            // Lending keeps the queue's native handle the same, for libraries that remember it.
            let lent = if is_first { lane.lend()? } else { None };
            let own = || ze::List::immediate(&self.context.native, &self.strategy.engine);
            let list = lent.map_or_else(own, Ok)?;
            *self.capture.graph.lock() = Some(graph.share());
            self.capture.is_active.store(true, Relaxed);
            Ok(list)
        };
        let released = || Err(Error::new(Code::ERROR_INVALID_QUEUE, "the queue is released"));
        self.lock().lanes.first_mut().map(enter).unwrap_or_else(released)
    }

    /// The caller has a reference to the graph, so this one isn't the last.
    pub(super) fn leave_capture(&self) {
        self.with_first_lane(Lane::take_back);
        self.capture.is_active.store(false, Relaxed);
        *self.capture.graph.lock() = None;
    }

    #[cold]
    pub(super) fn enqueue_captured(
        self: &Arc<Self>,
        command: ur_command_t,
        order: Order,
        record: impl FnOnce(&mut Recorder, Option<&Event>) -> Result,
    ) -> Result {
        let blocks = order.is_blocking.then_some("a blocking command can't be captured");
        if let Some(why) = obstacle(command).or(blocks) {
            return Err(Error::new(Code::ERROR_GRAPH_CAPTURE_UNSUPPORTED, why));
        }
        let graph = self.graph_for(order.waits)?;
        let event = graph.record(self, command, order.waits, order.event.is_some(), record)?;
        if let (Some(out), Some(event)) = (order.event, event) {
            out.put(event);
        }
        Ok(())
    }

    /// The one capture that the queue and the events are part of.
    fn graph_for(&self, waits: &[&Event]) -> Result<Arc<Graph>> {
        let mut chosen = self.capture.graph();
        for wait in waits {
            let why = "the device can't wait for the event, and a replay can't use the host";
            require(wait.is_visible_to(self.device)?, Code::ERROR_GRAPH_CAPTURE_UNSUPPORTED, why)?;
            let graph = wait.graph::<Graph>().filter(|graph| graph.is_capturing());
            // This refuses an event of a capture that has ended.
            let Some(graph) = graph else {
                wait.flush()?;
                continue;
            };
            let is_same = Arc::ptr_eq(chosen.get_or_insert_with(|| graph.clone()), &graph);
            require(
                is_same,
                Code::ERROR_GRAPH_CAPTURE_MERGE_ATTEMPT,
                "the event is of another capture",
            )?;
        }
        chosen.ok_or_else(|| {
            Error::new(Code::ERROR_GRAPH_CAPTURE_INVALIDATED, "the capture has ended")
        })
    }
}

impl Queue {
    pub fn begin_capture(&self, graph: &Graph) -> Result {
        graph.begin(&self.lanes)
    }

    pub fn end_capture(&self) -> Result<Arc<Graph>> {
        let graph = self.capture_graph().filter(|graph| graph.began_on(&self.lanes));
        let why = "no capture began on the queue";
        let graph = graph.ok_or_else(|| Error::new(Code::ERROR_COMMAND_LIST_NOT_CAPTURING, why))?;
        graph.end().map(|()| graph)
    }

    #[inline]
    pub fn is_capturing(&self) -> bool {
        self.lanes.capture.is_active()
    }

    #[inline]
    pub fn capture_graph(&self) -> Option<Arc<Graph>> {
        self.lanes.capture.graph()
    }

    /// The list that records, so that native work is captured too.
    pub(super) fn capturing_list(&self) -> Option<NativeQueue> {
        let handle = self.capture_graph()?.list_of(&self.lanes)?;
        Some(NativeQueue { handle, is_immediate_list: true })
    }

    /// After a command on memory objects, which a replay will look for at the same addresses.
    #[inline]
    pub(super) fn keep_for_replays<'a>(
        &self,
        buffers: impl Iterator<Item = &'a Buffer>,
        may_move: bool,
    ) -> Result {
        let Some(graph) = self.capture_graph() else { return Ok(()) };
        if may_move {
            return graph.invalidate("a captured buffer or image may move between devices");
        }
        graph.hold(|held| buffers.for_each(|buffer| held.shared(buffer.owner())));
        Ok(())
    }

    /// Enqueues an executable graph, and gives the event of its end.
    pub fn replay(&self, executable: &ze::ExecutableGraph, waits: &[&Event]) -> Result<EventRef> {
        const COMMAND: ur_command_t = ur_command_t::ENQUEUE_GRAPH_EXP;
        let append = |to: &mut Recorder| to.append(|list, sync| executable.append_to(list, sync));
        // Only an in-order immediate list takes a graph.
        let lanes = &self.lanes;
        let directly = || lanes.enqueue_with_event(COMMAND, Role::Unstaged, waits, append);
        if lanes.strategy.engine.in_order
            && let Some(outcome) = lanes.with_immediate_list(directly)
        {
            return outcome;
        }
        let replayed = self.detour(COMMAND, waits, append)?;
        insist(|| lanes.enqueue_with_event(COMMAND, Role::Work, &[&replayed], |_| Ok(())))
    }
}
