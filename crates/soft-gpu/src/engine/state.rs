//! The state that the host's threads share with the worker, the thread that plays the device.

use std::sync::LazyLock;

use parking_lot::{Condvar, Mutex};

use super::graph::Graph;
use super::policy::Policy;
use super::task_id::TaskId;
use crate::config;
use crate::error::{Result, error};

pub static STATE: LazyLock<Mutex<State>> = LazyLock::new(|| {
    Mutex::new(State {
        graph: Graph::default(),
        policy: Policy::new(config::load().and_then(|settings| settings.seed)),
        paused: false,
        started: false,
        busy: false,
        lost: None,
    })
});
/// Wakes the worker.
pub static WORK: Condvar = Condvar::new();
/// Wakes the host threads that wait for commands.
pub static PROGRESS: Condvar = Condvar::new();
/// Held by the worker while it runs a command.
pub static TURN: Mutex<()> = Mutex::new(());

pub struct State {
    pub graph: Graph,
    pub policy: Policy,
    pub paused: bool,
    /// Whether the worker thread exists.
    pub started: bool,
    /// Whether the worker is running a command.
    pub busy: bool,
    /// Why the devices are lost, once a command has failed.
    pub lost: Option<String>,
}

impl State {
    pub fn status(&self) -> Result {
        self.lost.as_ref().map_or(Ok(()), |cause| Err(error!(ERROR_DEVICE_LOST, "{cause}")))
    }

    pub fn is_progressing(&self) -> bool {
        self.busy || (!self.paused && !self.graph.ready.is_empty())
    }

    /// Says that the host waits for `tasks`, so that adversarial mode stops holding them back.
    pub fn want(&mut self, tasks: Vec<TaskId>) {
        if matches!(self.policy, Policy::Adversarial(_)) {
            self.graph.want(tasks);
            WORK.notify_one();
        }
    }
}
