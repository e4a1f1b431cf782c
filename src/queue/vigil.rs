//! A thread's wait for a lane's immediate list, without the queue's lock.
//!
//! A list can't be synchronised beside an append, so the thread takes it along. Whoever needs it
//! meanwhile waits a moment, and then carries on in another list, behind an event that the thread
//! signals. So a finish is one driver call however long it lasts, and locks nobody out.

use std::sync::Arc;
use std::time::Duration;

use parking_lot::{Condvar, Mutex};

use crate::context::{Context, ListKind};
use crate::device::Device;
use crate::error::{Result, insist};
use crate::event::EventRef;
use crate::ze;

/// Most waits end sooner, and a second list costs the device a wait for the host.
pub const PATIENCE: Duration = Duration::from_millis(1);

pub struct Vigil {
    state: Mutex<State>,
    has_ended: Condvar,
    engine: ze::Engine,
    device: &'static Device,
    context: Arc<Context>,
}

#[derive(Default)]
struct State {
    is_over: bool,
    /// Once it is over, unless the list was dry and the lane had moved on.
    list: Option<ze::List>,
    /// What the lane's next list waits for.
    end: Option<EventRef>,
}

impl Vigil {
    pub fn new(context: Arc<Context>, device: &'static Device, engine: ze::Engine) -> Arc<Self> {
        let (state, has_ended) = Default::default();
        Arc::new(Self { state, has_ended, engine, device, context })
    }

    /// Waits until the list has run dry.
    pub fn keep(&self, mut list: ze::List) -> Result {
        let outcome = insist(|| list.finish());
        let mut state = self.state.lock();
        state.is_over = true;
        self.has_ended.notify_all();
        let Some(end) = state.end.take() else {
            state.list = Some(list);
            return outcome;
        };
        drop(state);
        let outcome = outcome.or_else(|_| self.wait_by_event(&mut list));
        // Even a lost device's next list must not be left waiting.
        let signalled = insist(|| end.native.signal());
        match outcome {
            Ok(()) => self.context.lists.put_back(self.engine, ListKind::Immediate, list),
            Err(_) => self.state.lock().list = Some(list),
        }
        outcome.and(signalled)
    }

    fn wait_by_event(&self, list: &mut ze::List) -> Result {
        let done = self.context.ordinary_event(self.device)?;
        list.barrier(ze::Sync { signal: done.native.raw(), ..ze::Sync::NONE })?;
        done.wait()
    }

    /// Waits for the thread that keeps the vigil.
    pub fn join(&self) {
        self.has_ended.wait_while(&mut self.state.lock(), |state| !state.is_over);
    }

    /// The list, if the vigil is over.
    pub fn reclaim(&self) -> Option<ze::List> {
        self.state.lock().list.take()
    }

    /// The list; or if it isn't back soon, another one and the event that this waits for.
    pub fn reclaim_or_replace(&self) -> Result<(ze::List, Option<EventRef>)> {
        let mut state = self.state.lock();
        self.has_ended.wait_while_for(&mut state, |state| !state.is_over, PATIENCE);
        if let Some(list) = state.list.take() {
            return Ok((list, None));
        }
        let end = self.context.host_event(self.device)?;
        let mut next = self.context.lists.take(self.engine, ListKind::Immediate)?;
        next.wait(&[end.native.raw() as usize])?;
        state.end = Some(end.share());
        Ok((next, Some(end)))
    }
}
