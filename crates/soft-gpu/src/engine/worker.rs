//! The thread that plays the device.

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::Arc;
use std::thread;

use super::policy::Choice;
use super::state::{PROGRESS, STATE, TURN, WORK};
use super::task_id::TaskId;
use super::{Command, Work};
use crate::clock::Ticks;
use crate::compiler::opencl::STACK_SIZE;
use crate::error::{Result, error};
use crate::function::Function;
use crate::report;

pub fn start() -> Result {
    static DEVICE: Function = Function::new("device");
    spawn("soft-gpu", || DEVICE.enter(run))
}

fn spawn(name: &str, body: impl FnOnce() + Send + 'static) -> Result {
    let thread = thread::Builder::new().name(name.into()).stack_size(STACK_SIZE).spawn(body);
    thread.map(drop).map_err(|cause| error!(ERROR_OUT_OF_HOST_MEMORY, "no new thread: {cause}"))
}

fn run() {
    loop {
        let (task, command) = next();
        if let Work::HostFunction { .. } | Work::AwaitSemaphores(_) = command.work {
            // These commands may block for any time, and must not hold up other lists.
            if let Err(error) = spawn("soft-gpu-host", move || execute(task, &command)) {
                complete(task, Ticks::now(), Err(error));
            }
        } else {
            let _turn = TURN.lock();
            execute(task, &command);
        }
    }
}

fn next() -> (TaskId, Arc<Command>) {
    let mut guard = STATE.lock();
    guard.busy = false;
    if !guard.is_progressing() {
        PROGRESS.notify_all();
    }
    loop {
        let state = &mut *guard;
        match if state.paused { Choice::Sleep } else { state.policy.choose(&state.graph) } {
            Choice::Sleep => WORK.wait(&mut guard),
            Choice::SleepUntil(due) => drop(WORK.wait_until(&mut guard, due)),
            Choice::Run(task) => {
                state.busy = true;
                state.graph.ready.remove(&task);
                return (task, state.graph.tasks[&task].command.clone());
            }
        }
    }
}

fn execute(task: TaskId, command: &Command) {
    let start = Ticks::now();
    // SAFETY: the program keeps a command's memory valid until the command is done.
    let outcome = catch_unwind(AssertUnwindSafe(|| unsafe { command.work.run() }));
    complete(task, start, outcome.unwrap_or_else(|_| Err(error!(ERROR_UNKNOWN, "a panic"))));
}

fn complete(task: TaskId, start: Ticks, outcome: Result) {
    let end = Ticks::now();
    let mut state = STATE.lock();
    if let (Err(error), None) = (outcome, &state.lost) {
        report::complain(format_args!("the device is lost: {}", error.message));
        state.lost = Some(error.message.into_owned());
    }
    state.graph.finish(task, [start, end]);
    WORK.notify_one();
    PROGRESS.notify_all();
}
