//! The state behind an event or a fence.

use std::sync::{Arc, Weak};

use parking_lot::Mutex;
use ur_l0_sys::ze::{ze_kernel_timestamp_data_t, ze_kernel_timestamp_result_t};

use super::l3::DirtyLines;
use super::task_id::TaskId;
use crate::clock::Ticks;

/// An ordinary event has one flag for life. A counter-based event gets a new flag for each command
/// that signals it, so that a later signal doesn't affect a wait that is already appended.
pub struct Flag {
    pub(super) counter_based: bool,
    /// Changed only under the engine's lock, which is taken first.
    pub(super) state: Mutex<FlagState>,
}

#[derive(Default)]
pub(super) struct FlagState {
    pub set: bool,
    /// The latest unfinished task that will set the flag.
    pub signaller: Option<TaskId>,
    /// Whether a reset was submitted after the latest signal.
    pub reset_submitted: bool,
    /// The tasks that wait for nothing but flags, and for this flag first.
    pub parked: Vec<TaskId>,
    pub times: [Ticks; 2],
    /// Those of the command that last set the flag.
    pub dirty_lines: Option<DirtyLines>,
    /// Alive while the signal sits in a regular list that has yet to be submitted.
    pub recording: Weak<()>,
    pub when_set: Vec<Box<dyn FnOnce() + Send>>,
}

impl Flag {
    pub fn ordinary(set: bool) -> Arc<Self> {
        Self::new(false, set)
    }

    pub fn counter_based(set: bool) -> Arc<Self> {
        Self::new(true, set)
    }

    fn new(counter_based: bool, set: bool) -> Arc<Self> {
        Arc::new(Self { counter_based, state: Mutex::new(FlagState { set, ..Default::default() }) })
    }

    pub fn is_set(&self) -> bool {
        self.state.lock().set
    }

    /// Runs `action` as soon as the flag is set. `action` runs under locks, and must take none.
    pub fn when_set(&self, action: impl FnOnce() + Send + 'static) {
        let mut state = self.state.lock();
        if state.set { action() } else { state.when_set.push(Box::new(action)) }
    }

    pub fn has_signal_in_flight(&self) -> bool {
        self.state.lock().signaller.is_some()
    }

    /// Whether another signal now would be lost, as nothing resets the flag in between.
    pub fn is_spent(&self) -> bool {
        let state = self.state.lock();
        !self.counter_based && (state.set || state.signaller.is_some()) && !state.reset_submitted
    }

    /// Whether the signalling command's writes are still in L3. It says so once for each signal.
    pub fn take_unflushed(&self) -> bool {
        self.state.lock().dirty_lines.take().is_some_and(|lines| !lines.are_flushed())
    }

    pub fn mark_recorded(&self, recording: &Arc<()>) {
        self.state.lock().recording = Arc::downgrade(recording);
    }

    pub fn awaits_submission(&self) -> bool {
        let state = self.state.lock();
        !state.set && state.signaller.is_none() && state.recording.strong_count() > 0
    }

    /// When the command that last set the flag began and ended.
    pub fn timestamps(&self) -> ze_kernel_timestamp_result_t {
        let [start, end] = self.state.lock().times.map(Ticks::kernel);
        let span = ze_kernel_timestamp_data_t { kernelStart: start, kernelEnd: end };
        ze_kernel_timestamp_result_t { global: span, context: span }
    }
}
