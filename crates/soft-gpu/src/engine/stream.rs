//! The order among the commands of one immediate list or one queue.

use std::mem;

use super::Order;
use super::graph::Graph;
use super::task_id::TaskId;

#[derive(Default)]
pub struct Stream {
    /// The latest gate or barrier, which every later command waits for.
    gate: Option<TaskId>,
    /// The commands since the latest barrier that nothing later waits for.
    free: Vec<TaskId>,
}

impl Stream {
    /// Adds a task through `add`, which gets the tasks that the new task must wait for.
    pub(super) fn push(
        &mut self,
        graph: &mut Graph,
        order: Order,
        add: impl FnOnce(&mut Graph, Vec<TaskId>) -> TaskId,
    ) {
        let mut after =
            if order == Order::Barrier { mem::take(&mut self.free) } else { Vec::new() };
        after.extend(self.gate);
        let task = add(graph, after);
        if order != Order::Free {
            self.gate = Some(task);
            return;
        }
        if self.free.len() == self.free.capacity() {
            self.free.retain(|&task| graph.is_pending(task));
        }
        self.free.push(task);
    }

    /// The last tasks: when they have finished, so has all the stream's work.
    pub fn ends(&self) -> Vec<TaskId> {
        self.free.iter().copied().chain(self.gate).collect()
    }
}
