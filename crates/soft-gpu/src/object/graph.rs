//! Graphs, as a capture leaves them, and their executable instances.

use std::ffi::c_void;
use std::fmt::Write;
use std::sync::Arc;

use parking_lot::Mutex;

use super::capture;
use super::list::{Events, List};
use crate::engine::{self, Command, Order, Stream, Work};
use crate::error::{Result, error};
use crate::handle::{Identity, Object, Resource, object};
use crate::report::breach;

pub type Callback = (unsafe extern "C" fn(*mut c_void), usize);

pub struct Graph {
    identity: Identity,
    /// Set when a capture ends.
    recording: Mutex<Option<Arc<Recording>>>,
    callbacks: Mutex<Vec<Callback>>,
}
object!(Graph, _ze_graph_handle_t, "graph");

pub struct Executable {
    identity: Identity,
    pub source: Arc<Graph>,
    recording: Arc<Recording>,
}
object!(Executable, _ze_executable_graph_handle_t, "executable graph");

#[derive(Default)]
pub struct Recording {
    /// The list that began the capture, and then the forks.
    pub branches: Vec<Branch>,
    /// In the order of capture, so each comes after those that it waits for.
    pub nodes: Vec<Node>,
    pub has_loose_forks: bool,
    /// Tells the recorded signals that they may yet come.
    pub token: Arc<()>,
    /// Instances share their flags, so one is submitted at a time.
    pub turn: Mutex<()>,
}

pub struct Branch {
    pub list: Arc<List>,
    pub parent: usize,
}

pub struct Node {
    pub branch: usize,
    pub command: Arc<Command>,
    pub events: Events,
    /// The nodes whose events it waits for.
    pub after: Vec<usize>,
}

impl Graph {
    pub fn new() -> Self {
        Self { identity: Identity::new(), recording: Mutex::default(), callbacks: Mutex::default() }
    }

    pub fn close(&self, recording: Recording) {
        *self.recording.lock() = Some(Arc::new(recording));
    }

    fn recording(&self) -> Option<Arc<Recording>> {
        self.recording.lock().clone()
    }

    pub fn has_no_nodes(&self) -> bool {
        self.recording().is_none_or(|recording| recording.nodes.is_empty())
    }

    fn check_joined(&self) -> Result {
        match self.recording().is_some_and(|recording| recording.has_loose_forks) {
            true => {
                Err(error!(ERROR_INVALID_GRAPH, "{} has forks that weren't joined", self.label()))
            }
            false => Ok(()),
        }
    }

    pub fn is_empty(&self) -> Result<bool> {
        self.check_joined().map(|()| self.has_no_nodes() && !capture::has_recorded(self))
    }

    /// Intel's driver looks at a command's events only now, and not when it was captured.
    pub fn instantiate(self: Arc<Self>) -> Result<Executable> {
        self.check_joined()?;
        let recording = self.recording().ok_or_else(|| {
            error!(ERROR_INVALID_ARGUMENT, "no capture into {} has ended", self.label())
        })?;
        for Node { command, events, .. } in &recording.nodes {
            for event in events.waits.iter().chain(&events.signal).filter_map(|event| event.gone())
            {
                breach!("{} is instantiated, but {event} is gone", self.label());
            }
            for (event, flag) in events.waits.iter().zip(&command.waits) {
                if recording.signaller_of(event).is_none() && !Arc::ptr_eq(&event.flag(), flag) {
                    breach!("{} is instantiated, but {} was reused", self.label(), event.label());
                }
            }
        }
        Ok(Executable { identity: Identity::new(), source: self, recording })
    }

    /// In Graphviz's language.
    pub fn to_dot(&self) -> String {
        let recording = self.recording().unwrap_or_default();
        let (mut dot, mut latest) =
            ("digraph {\n".to_owned(), vec![None; recording.branches.len()]);
        for (index, node) in recording.nodes.iter().enumerate() {
            let label = match node.command.work {
                Work::Copy { .. } => "copy",
                Work::Fill { .. } => "fill",
                Work::Launch(_) => "launch",
                Work::HostFunction { .. } => "host function",
                Work::Nothing => "marker",
                _ => "other",
            };
            let _ = writeln!(dot, "  {index} [label=\"{label}\"];");
            for before in latest[node.branch].replace(index).iter().chain(&node.after) {
                let _ = writeln!(dot, "  {before} -> {index};");
            }
        }
        dot + "}\n"
    }

    pub fn on_destruction(&self, callback: Callback) {
        self.callbacks.lock().push(callback);
    }

    pub fn destroy(&self) -> Result {
        capture::abandon(self);
        // Intel's driver writes to each event that the graph signals.
        for node in self.recording().iter().flat_map(|recording| &recording.nodes) {
            if let Some(event) = node.events.signal.as_ref().and_then(|event| event.gone()) {
                breach!("{} is destroyed after {event}, which it signals", self.label());
            }
        }
        super::destroy(self)?;
        for (function, argument) in std::mem::take(&mut *self.callbacks.lock()) {
            // SAFETY: the program gave this function with this argument.
            unsafe { function(argument as _) };
        }
        Ok(())
    }
}

impl Executable {
    /// Submits the first branch to `stream`, and each fork beside it.
    pub fn replay(&self, stream: &mut Stream) -> Result {
        let Recording { branches, nodes, turn, .. } = &*self.recording;
        let needed = nodes.iter().flat_map(|node| &node.command.resources).map(|r| r.gone());
        let forks = branches.iter().skip(1).map(|fork| fork.list.gone());
        for resource in needed.chain(forks).chain([self.source.gone()]).flatten() {
            breach!("{} is submitted, but {resource} is gone", self.label());
        }
        let _turn = turn.lock();
        let mut forks: Vec<_> = branches.iter().skip(1).map(|_| Stream::default()).collect();
        for Node { branch, command, events, .. } in nodes {
            if let Some(event) = events.signal.as_ref().filter(|event| !event.is_counter_based()) {
                event.check_reuse();
            }
            let stream = branch.checked_sub(1).map_or(&mut *stream, |fork| &mut forks[fork]);
            engine::submit(stream, command.clone())?;
        }
        let uses = vec![self.id(), self.source.id()];
        let end = Command { work: Work::Join, order: Order::Barrier, uses, ..Default::default() };
        engine::submit(stream, Arc::new(end))
    }
}
