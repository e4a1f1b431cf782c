//! Capture: which lists record into a graph, and how events fork and join them.

use std::sync::Arc;

use parking_lot::Mutex;

use super::event::Event;
use super::graph::{Branch, Graph, Node, Recording};
use super::list::{Events, List};
use crate::engine::Command;
use crate::error::{Result, error};
use crate::handle::{Id, Object};
use crate::report::{breach, refusal};

static SESSIONS: Mutex<Vec<Session>> = Mutex::new(Vec::new());

struct Session {
    graph: Arc<Graph>,
    recording: Recording,
}

impl Recording {
    fn branch_of(&self, list: Id) -> Option<usize> {
        self.branches.iter().position(|branch| branch.list.id() == list)
    }

    /// The latest node that signals the event.
    pub fn signaller_of(&self, event: &Event) -> Option<usize> {
        let signals =
            |node: &Node| node.events.signal.as_ref().is_some_and(|e| e.id() == event.id());
        self.nodes.iter().rposition(signals)
    }

    /// A fork is joined if the list that it came from waits for its last command.
    fn is_joined(&self) -> bool {
        self.branches.iter().enumerate().skip(1).all(|(index, branch)| {
            let last = self.nodes.iter().rposition(|node| node.branch == index);
            let mut of_parent = self.nodes.iter().filter(|node| node.branch == branch.parent);
            last.is_some_and(|last| of_parent.any(|node| node.after.contains(&last)))
        })
    }
}

/// The graph that the list records into.
pub fn graph_of(list: &List) -> Option<Arc<Graph>> {
    let sessions = SESSIONS.lock();
    let session = sessions.iter().find(|session| session.recording.branch_of(list.id()).is_some());
    session.map(|session| session.graph.clone())
}

pub fn forbid_on_list(list: &List, action: &str) -> Result {
    graph_of(list).map_or(Ok(()), |_| {
        Err(refusal!(ERROR_GRAPH_CAPTURE_UNSUPPORTED, "{} {action} during capture", list.label()))
    })
}

pub fn forbid_host_wait(event: &Event) -> Result {
    if SESSIONS.lock().iter().any(|session| session.recording.signaller_of(event).is_some()) {
        let event = event.label();
        return Err(refusal!(
            ERROR_GRAPH_CAPTURE_UNSUPPORTED,
            "the host waits for captured {event}"
        ));
    }
    Ok(())
}

pub fn check_can_begin(list: &List) -> Result {
    if list.schedule()?.is_synchronous() || graph_of(list).is_some() {
        return Err(error!(ERROR_INVALID_ARGUMENT, "{} is synchronous or capturing", list.label()));
    }
    Ok(())
}

pub fn begin(list: Arc<List>, graph: Arc<Graph>) -> Result {
    check_can_begin(&list)?;
    let mut sessions = SESSIONS.lock();
    if !graph.has_no_nodes() || sessions.iter().any(|session| session.graph.id() == graph.id()) {
        return Err(error!(ERROR_INVALID_ARGUMENT, "{} is not empty", graph.label()));
    }
    let recording = Recording { branches: vec![Branch { list, parent: 0 }], ..Default::default() };
    sessions.push(Session { graph, recording });
    Ok(())
}

/// Gives the graph, and whether every fork was joined.
pub fn end(list: &List) -> Result<(Arc<Graph>, bool)> {
    let began_here = |session: &mut Session| session.recording.branch_of(list.id()) == Some(0);
    let Some(Session { graph, mut recording }) = SESSIONS.lock().extract_if(.., began_here).next()
    else {
        return Err(error!(ERROR_COMMAND_LIST_NOT_CAPTURING, "{} began no capture", list.label()));
    };
    let is_joined = recording.is_joined();
    recording.has_loose_forks = !is_joined;
    graph.close(recording);
    Ok((graph, is_joined))
}

/// For a graph that is being destroyed.
pub fn abandon(graph: &Graph) {
    if SESSIONS.lock().extract_if(.., |session| session.graph.id() == graph.id()).count() > 0 {
        breach!("{} is destroyed during its capture", graph.label());
    }
}

pub fn has_recorded(graph: &Graph) -> bool {
    let is_filling = |s: &Session| s.graph.id() == graph.id() && !s.recording.nodes.is_empty();
    SESSIONS.lock().iter().any(is_filling)
}

/// Records the command if the list captures, or waits for a captured event and so becomes a fork.
/// Otherwise gives the command back.
pub fn divert(list: &List, command: Command, events: Events) -> Result<Option<(Command, Events)>> {
    let mut sessions = SESSIONS.lock();
    let mut involved =
        sessions.iter_mut().map(|session| &mut session.recording).filter(|recording| {
            recording.branch_of(list.id()).is_some()
                || events.waits.iter().any(|wait| recording.signaller_of(wait).is_some())
        });
    let Some(recording) = involved.next() else { return Ok(Some((command, events))) };
    if involved.next().is_some() {
        return Err(error!(ERROR_GRAPH_CAPTURE_MERGE_ATTEMPT, "the wait would join two captures"));
    }
    let after: Vec<_> = events.waits.iter().filter_map(|e| recording.signaller_of(e)).collect();
    let mut command = list.complete(command, &events)?;
    let branch = match recording.branch_of(list.id()) {
        Some(branch) => branch,
        None => fork(recording, list, &after)?,
    };
    // Intel's driver replays a fork on the list that recorded it, but not the first branch.
    if let (0, Some(command)) = (branch, Arc::get_mut(&mut command)) {
        command.uses.retain(|used| *used != list.id());
    }
    if let Some((event, flag)) = events.signal.as_ref().zip(command.signal.as_ref()) {
        flag.mark_recorded(&recording.token);
        event.arm(flag);
    }
    recording.nodes.push(Node { branch, command, events, after });
    Ok(None)
}

fn fork(recording: &mut Recording, list: &List, after: &[usize]) -> Result<usize> {
    if list.schedule.is_none_or(|schedule| schedule.is_synchronous()) {
        return Err(refusal!(ERROR_INVALID_COMMAND_LIST_TYPE, "{} can't capture", list.label()));
    }
    // Intel's driver aborts the process.
    let [origin] = *after else {
        return Err(refusal!(ERROR_INVALID_ARGUMENT, "{} forks from several events", list.label()));
    };
    let (list, parent) = (List::from_handle(list.handle())?, recording.nodes[origin].branch);
    recording.branches.push(Branch { list, parent });
    Ok(recording.branches.len() - 1)
}
