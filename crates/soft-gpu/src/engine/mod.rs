//! Runs commands asynchronously, on one worker thread for all devices.
//!
//! Lock order: a list or a queue, an event, the engine, a flag.

mod command;
mod flag;
mod graph;
mod l3;
mod policy;
mod state;
mod stream;
mod task_id;
mod worker;

use std::cell::Cell;
use std::sync::Arc;
use std::thread;
use std::time::{Duration, Instant};

use parking_lot::MutexGuard;

pub use self::command::{Command, EngineId, Order, Rows, Work};
pub use self::flag::Flag;
use self::graph::Graph;
pub use self::graph::Task;
pub use self::l3::{L3, flush_l3};
use self::policy::Policy;
use self::state::{PROGRESS, STATE, TURN, WORK};
pub use self::stream::Stream;
pub use self::task_id::TaskId;
use crate::config;
use crate::error::{Error, Result};
use crate::handle::Id;

pub const FOREVER: u64 = u64::MAX;

/// Past this many commands in flight, a submission gives the device a moment to catch up.
const BACKLOG: usize = 4096;
const BACKLOG_PATIENCE: Duration = Duration::from_millis(10);
/// How long the exit waits for commands in flight, since a kernel may never end.
const EXIT_PATIENCE: Duration = Duration::from_secs(10);

thread_local! {
    /// How many of this thread's waits have blocked while no command could run.
    pub static STALLED_WAITS: Cell<u64> = const { Cell::new(0) };
}

/// Puts `command` in flight at the end of `stream`.
pub fn submit(stream: &mut Stream, command: Arc<Command>) -> Result {
    let mut state = STATE.lock();
    state.status()?;
    if !state.started {
        worker::start()?;
        state.started = true;
    }
    let due = state.policy.due();
    stream.push(&mut state.graph, command.order, |graph, after| graph.add(command, after, due));
    WORK.notify_one();
    PROGRESS.notify_all();
    if state.graph.tasks.len() > BACKLOG && state.is_progressing() {
        state.want(stream.ends());
        PROGRESS.wait_for(&mut state, BACKLOG_PATIENCE);
    }
    Ok(())
}

pub fn status() -> Result {
    STATE.lock().status()
}

/// Whether a command in flight uses `object`.
pub fn is_using(object: Id) -> bool {
    STATE.lock().graph.is_using(object)
}

/// Every later submission gets a larger id than this.
pub fn latest_task() -> TaskId {
    STATE.lock().graph.latest
}

/// The tasks in flight that `is_wanted` picks.
pub fn tasks(is_wanted: impl Fn(TaskId, &Task) -> bool) -> Vec<TaskId> {
    let graph = &STATE.lock().graph;
    graph.tasks.iter().filter(|(id, task)| is_wanted(**id, task)).map(|(&id, _)| id).collect()
}

pub fn tasks_on(engines: &[EngineId]) -> Vec<TaskId> {
    tasks(|_, task| task.command.engine.is_some_and(|it| engines.contains(&it)))
}

pub fn is_any_pending(tasks: &[TaskId]) -> bool {
    let graph = &STATE.lock().graph;
    tasks.iter().any(|&task| graph.is_pending(task))
}

/// The engines that were given a launch with indirect access after `task`.
pub fn indirect_engines_since(task: TaskId) -> Vec<EngineId> {
    let latest = &STATE.lock().graph.latest_indirect;
    latest.iter().filter(|(_, launch)| **launch > task).map(|(&engine, _)| engine).collect()
}

pub fn set_flag(flag: &Flag) {
    STATE.lock().graph.set_flag(flag);
    WORK.notify_one();
    PROGRESS.notify_all();
}

pub fn clear_flag(flag: &Flag) {
    let _engine = STATE.lock();
    flag.state.lock().set = false;
}

pub fn wait_for_flag(flag: &Flag, timeout: u64) -> Result {
    // A regular list that runs again may clear the flag before this thread wakes to see it set.
    let signaller = flag.state.lock().signaller.filter(|_| flag.counter_based);
    if let Some(signaller) = signaller {
        return wait_for_tasks(vec![signaller], timeout);
    }
    wait(timeout, |_| {
        let state = flag.state.lock();
        (!state.set).then(|| state.signaller.into_iter().collect())
    })
}

pub fn wait_for_tasks(mut tasks: Vec<TaskId>, timeout: u64) -> Result {
    let mut wanted = false;
    wait(timeout, |graph| {
        while tasks.pop_if(|&mut task| !graph.is_pending(task)).is_some() {}
        let newly_wanted = if wanted { Vec::new() } else { tasks.clone() };
        wanted = true;
        (!tasks.is_empty()).then_some(newly_wanted)
    })
}

/// Waits for the commands that are now in flight and use any of `objects`.
pub fn wait_for_users(objects: &[Id]) -> Result {
    let users = STATE.lock().graph.users_of(objects);
    wait_for_tasks(users, FOREVER)
}

/// Waits for up to `timeout` nanoseconds. `missing` returns None when the wait is over, and
/// otherwise the tasks that adversarial mode must stop holding back.
fn wait(timeout: u64, mut missing: impl FnMut(&Graph) -> Option<Vec<TaskId>>) -> Result {
    let deadline = (timeout != FOREVER).then(|| Instant::now() + Duration::from_nanos(timeout));
    let (mut state, mut has_stalled) = (STATE.lock(), false);
    loop {
        state.status()?;
        let Some(tasks) = missing(&state.graph) else { return Ok(()) };
        if timeout > 0 || state.policy.heeds_poll() {
            state.want(tasks);
        }
        if timeout > 0 && !state.is_progressing() && !std::mem::replace(&mut has_stalled, true) {
            STALLED_WAITS.set(STALLED_WAITS.get() + 1);
        }
        match deadline {
            Some(deadline) if deadline <= Instant::now() => return Err(Error::NOT_READY),
            _ if config::settings().spins => {
                MutexGuard::unlocked_fair(&mut state, thread::yield_now)
            }
            None => PROGRESS.wait(&mut state),
            Some(deadline) => drop(PROGRESS.wait_until(&mut state, deadline)),
        }
    }
}

/// Runs `body` while no command touches memory.
pub fn between_commands<T>(body: impl FnOnce() -> T) -> T {
    let _turn = TURN.lock();
    body()
}

pub fn pause(paused: bool) {
    STATE.lock().paused = paused;
    WORK.notify_one();
}

/// Runs every command that can run, then marks the devices as lost.
pub fn lose() {
    let mut state = STATE.lock();
    let all = state.graph.tasks.keys().copied().collect();
    state.want(all);
    PROGRESS.wait_while(&mut state, |state| state.is_progressing());
    state.lost.get_or_insert_with(|| "an injected loss".into());
    PROGRESS.notify_all();
}

pub fn recover() {
    STATE.lock().lost = None;
}

/// Runs whatever can run, as the process is about to exit.
pub fn drain() {
    let mut state = STATE.lock();
    state.policy = Policy::Prompt;
    WORK.notify_one();
    PROGRESS.wait_while_for(&mut state, |state| state.is_progressing(), EXIT_PATIENCE);
}
