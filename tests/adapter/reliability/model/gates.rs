//! The gates of a case, which block its commands until the host opens them.
//!
//! They are numbered from 1 as steps take them, and open in that order. So one number says which
//! gates a command may be waiting for: those up to it.

use std::sync::Mutex;
use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};

use ur_l0_sys::ur::*;

use super::QUEUES;
use crate::common::rig::Gate;

pub struct Gates {
    all: Vec<Gate>,
    state: Mutex<State>,
    /// The last gate that each queue may be waiting for.
    of_queues: [AtomicUsize; QUEUES],
}

#[derive(Default)]
struct State {
    taken: usize,
    opened: usize,
    /// How many threads are in [`Gates::while_all_are_open`].
    waiters: usize,
}

impl Gates {
    pub fn new(context: ur_context_handle_t, count: usize) -> Self {
        let all = (0..count).map(|_| Gate::new(context)).collect();
        Self { all, state: Mutex::default(), of_queues: Default::default() }
    }

    /// An event for the queue's next command to wait for.
    pub fn take(&self, queue: usize) -> ur_event_handle_t {
        let mut state = self.state.lock().unwrap();
        state.taken += 1;
        let number = state.taken;
        if state.waiters > 0 {
            self.open(&mut state, number);
        }
        self.pass_on(number, queue);
        self.all[number - 1].event
    }

    /// Call it before the queue gets a command that waits for this gate, directly or not.
    pub fn pass_on(&self, number: usize, queue: usize) {
        self.of_queues[queue].fetch_max(number, SeqCst);
    }

    /// The last gate that the queue's commands so far may be waiting for.
    pub fn of_queue(&self, queue: usize) -> usize {
        self.of_queues[queue].load(SeqCst)
    }

    pub fn opened(&self) -> usize {
        self.state.lock().unwrap().opened
    }

    pub fn open_up_to(&self, number: usize) {
        self.open(&mut self.state.lock().unwrap(), number.min(self.all.len()));
    }

    fn open(&self, state: &mut State, number: usize) {
        self.all.iter().take(number).skip(state.opened).for_each(Gate::open);
        state.opened = state.opened.max(number);
    }

    /// For a call that may wait for whatever another thread enqueues beside it.
    pub fn while_all_are_open<T>(&self, call: impl FnOnce() -> T) -> T {
        let mut state = self.state.lock().unwrap();
        let taken = state.taken;
        state.waiters += 1;
        self.open(&mut state, taken);
        drop(state);
        let outcome = call();
        self.state.lock().unwrap().waiters -= 1;
        outcome
    }

    /// No command may be pending.
    pub fn destroy(self) {
        for gate in self.all {
            ok!(urEventRelease(gate.event));
            gate.destroy();
        }
    }
}
