//! A command on its way to the scheduler.

use ur_l0_sys::ur::ur_command_t;

use super::dependencies::Dependencies;
use super::role::Role;
use super::wait_list::{self, WaitList};
use crate::event::{Event, Gate};

pub struct Command<'a> {
    pub kind: ur_command_t,
    pub role: Role,
    pub waits: WaitList<'a>,
    pub signal: Signal<'a>,
    pub is_blocking: bool,
}

/// The event that a command signals.
#[derive(Clone, Copy)]
pub enum Signal<'a> {
    None,
    New,
    Reusable(&'a Event),
}

impl<'a> Command<'a> {
    #[inline]
    pub fn new(kind: ur_command_t, role: Role, waits: &[&'a Event]) -> Self {
        let waits = wait_list::reduce(waits);
        Self { kind, role, waits, signal: Signal::None, is_blocking: false }
    }

    /// A command as the program has asked for it.
    #[inline]
    pub fn with(kind: ur_command_t, role: Role, deps: Dependencies<'a>) -> Self {
        let signal = if deps.event.is_some() { Signal::New } else { Signal::None };
        Self { signal, is_blocking: deps.is_blocking, ..Self::new(kind, role, deps.waits) }
    }

    pub fn signalling(self, signal: Signal<'a>) -> Self {
        Self { signal, ..self }
    }

    /// The gate that the command is itself, if any.
    pub fn own_gate(&self) -> Option<Gate> {
        use ur_command_t as Kind;
        matches!(self.kind, Kind::HOST_TASK_EXP | Kind::EXTERNAL_SEMAPHORE_WAIT_EXP).then(Gate::new)
    }
}
