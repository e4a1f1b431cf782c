//! The commands in flight, and what each still waits for.

use std::collections::{BTreeMap, BTreeSet};
use std::mem;
use std::sync::{Arc, Weak};
use std::time::Instant;

use super::task_id::TaskId;
use super::{Command, EngineId, Flag, Work};
use crate::clock::Ticks;
use crate::handle::Id;

/// One execution of a command.
pub struct Task {
    pub command: Arc<Command>,
    /// The tasks that must finish before this one starts.
    after: Vec<TaskId>,
    /// How many tasks of `after` have yet to finish.
    unfinished_before: usize,
    dependents: Vec<TaskId>,
    /// The flags that the task waits for and has not yet seen set. They are read only once `after`
    /// has finished, since a GPU too polls an event only on reaching the wait.
    unseen_flags: Vec<Arc<Flag>>,
    /// Whether the host is waiting for this task, or for one that depends on it.
    pub wanted: bool,
    /// Until when adversarial mode may hold the task back.
    pub due: Option<Instant>,
    /// For a launch with indirect access, the one before it on its engine, or zero.
    pub previous_indirect: TaskId,
}

#[derive(Default)]
pub struct Graph {
    pub latest: TaskId,
    /// The latest launch with indirect access on each engine, finished or not.
    pub latest_indirect: BTreeMap<EngineId, TaskId>,
    pub tasks: BTreeMap<TaskId, Task>,
    /// The tasks that could start now.
    pub ready: BTreeSet<TaskId>,
    /// How many tasks use each object.
    users: BTreeMap<Id, usize>,
}

impl Graph {
    pub fn is_pending(&self, task: TaskId) -> bool {
        self.tasks.contains_key(&task)
    }

    pub fn is_using(&self, object: Id) -> bool {
        self.users.contains_key(&object)
    }

    pub fn users_of(&self, objects: &[Id]) -> Vec<TaskId> {
        if !objects.iter().any(|&object| self.is_using(object)) {
            return Vec::new();
        }
        let uses_one = |task: &Task| task.command.uses.iter().any(|used| objects.contains(used));
        self.tasks.iter().filter(|(_, task)| uses_one(task)).map(|(&id, _)| id).collect()
    }

    pub fn add(
        &mut self,
        command: Arc<Command>,
        mut after: Vec<TaskId>,
        due: Option<Instant>,
    ) -> TaskId {
        self.latest += 1;
        let id = self.latest;

        let mut unseen_flags = Vec::new();
        for flag in &command.waits {
            let state = flag.state.lock();
            // A regular list that runs again clears its counter-based flags. That must not hold
            // this task up, so it waits for the signalling task and not for the flag.
            if flag.counter_based && (state.set || state.signaller.is_some()) {
                after.extend(state.signaller);
            } else {
                unseen_flags.push(flag.clone());
            }
        }
        after.retain(|before| {
            self.tasks.get_mut(before).map(|before| before.dependents.push(id)).is_some()
        });
        if let Some(flag) = &command.signal {
            let mut state = flag.state.lock();
            state.set &= !flag.counter_based;
            state.signaller = Some(id);
            state.reset_submitted = false;
            state.recording = Weak::new();
        }
        if let Work::Reset(flag) = &command.work {
            flag.state.lock().reset_submitted = true;
        }
        command.uses.iter().for_each(|&object| *self.users.entry(object).or_default() += 1);

        let indirect_on = command.engine.filter(|_| command.is_indirect);
        let previous_indirect =
            indirect_on.and_then(|it| self.latest_indirect.insert(it, id)).unwrap_or(0);

        let (unfinished_before, dependents) = (after.len(), Vec::new());
        let task = Task {
            command,
            after,
            unfinished_before,
            dependents,
            unseen_flags,
            wanted: false,
            due,
            previous_indirect,
        };
        self.tasks.insert(id, task);
        if unfinished_before == 0 {
            self.advance(vec![id]);
        }
        id
    }

    pub fn finish(&mut self, task: TaskId, times: [Ticks; 2]) {
        let unblocked = self.remove(task, times);
        self.advance(unblocked);
    }

    pub fn set_flag(&mut self, flag: &Flag) {
        let parked = raise(flag, [Ticks::now(); 2]);
        self.advance(parked);
    }

    /// Marks `tasks`, and all that they wait for, as wanted by the host.
    pub fn want(&mut self, mut tasks: Vec<TaskId>) {
        while let Some(id) = tasks.pop() {
            let Some(task) = self.tasks.get_mut(&id).filter(|task| !task.wanted) else { continue };
            task.wanted = true;
            tasks.extend(&task.after);
            tasks.extend(task.unseen_flags.iter().filter_map(|flag| flag.state.lock().signaller));
        }
    }

    /// Takes tasks whose `after` has finished. Each parks on an unset flag, or becomes ready.
    fn advance(&mut self, mut unblocked: Vec<TaskId>) {
        while let Some(id) = unblocked.pop() {
            let Some(task) = self.tasks.get_mut(&id) else { continue };
            task.unseen_flags.retain(|flag| !flag.is_set());
            if let Some(flag) = task.unseen_flags.first() {
                flag.state.lock().parked.push(id);
            } else if matches!(task.command.work, Work::Join) {
                unblocked.extend(self.remove(id, [Ticks::now(); 2]));
            } else {
                self.ready.insert(id);
            }
        }
    }

    /// Removes a finished task and sets its signal flag. Returns the tasks that this unblocks.
    fn remove(&mut self, id: TaskId, times: [Ticks; 2]) -> Vec<TaskId> {
        let Some(Task { command, mut dependents, .. }) = self.tasks.remove(&id) else {
            return Vec::new();
        };
        for object in &command.uses {
            match self.users.get_mut(object) {
                Some(count @ 2..) => *count -= 1,
                _ => drop(self.users.remove(object)),
            }
        }
        dependents.retain(|dependent| {
            self.tasks.get_mut(dependent).is_some_and(|dependent| {
                dependent.unfinished_before -= 1;
                dependent.unfinished_before == 0
            })
        });
        if let Work::Reset(flag) = &command.work {
            flag.state.lock().set = false;
        }
        let dirty_lines = command.l3.apply();
        if let Some(flag) = &command.signal {
            flag.state.lock().dirty_lines = dirty_lines;
            let was_latest = flag.state.lock().signaller.take_if(|latest| *latest == id).is_some();
            if was_latest || !flag.counter_based {
                dependents.extend(raise(flag, times));
            }
        }
        dependents
    }
}

/// Sets `flag`, and returns the tasks that were parked on it.
fn raise(flag: &Flag, times: [Ticks; 2]) -> Vec<TaskId> {
    let mut state = flag.state.lock();
    state.set = true;
    state.times = times;
    state.when_set.drain(..).for_each(|action| action());
    mem::take(&mut state.parked)
}
