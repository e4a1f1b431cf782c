//! A queue's lanes under its one lock: whether they are busy, and how they are waited for.

use std::ops::RangeBounds;
use std::sync::{Arc, Weak};

use super::capture::Capture;
use super::lane::{Lane, Stream};
use super::{NativeQueue, Strategy};
use crate::abi::{Counted, Opaque};
use crate::context::Context;
use crate::device::Device;
use crate::error::{Result, insist};
use crate::event::{EventKind, EventPool, EventRef, Timeline};
use crate::lock::{HotGuard, HotMutex};
use crate::ze;

/// A list can't be synchronised beside an append, so that wait holds the lock. After this long it
/// goes on without the lock, on an event, which lets other threads at the queue.
const LOCKED_WAIT_NANOSECONDS: u64 = 1_000_000;

pub struct Lanes {
    pub(super) state: HotMutex<State>,
    pub strategy: Strategy,
    /// A command needs no more than its append: no barrier, batch, held event or wait.
    pub is_routine: bool,
    pub(super) events: Arc<EventPool>,
    pub(super) marks: Arc<EventPool>,
    pub capture: Capture,
    pub queue: Opaque,
    pub(super) this: Weak<Self>,
    pub device: &'static Device,
    pub context: Arc<Context>,
}

#[derive(Default)]
pub(super) struct State {
    /// Opened as they are needed.
    pub lanes: Vec<Lane>,
    pub next: usize,
    /// As the context was last told.
    pub is_busy: bool,
    /// The latest barrier of an out-of-order queue. Each lane waits for it before its next command.
    pub barrier: Option<EventRef>,
    /// Room for a command's native wait list.
    pub waits: Vec<usize>,
    /// The other lanes' marks among those, which must live until the append.
    pub joined: Vec<EventRef>,
    /// The native commands that are appending now, without the lock.
    pub native_appenders: usize,
}

impl Lanes {
    pub fn new(
        queue: Opaque,
        context: &Context,
        device: &'static Device,
        strategy: Strategy,
        first: Stream,
    ) -> Arc<Self> {
        let marks = context.event_pool(device, EventKind { is_timed: false, ..strategy.events });
        let lanes = vec![Lane::new(first, device, !strategy.engine.in_order, marks.clone())];
        Arc::new_cyclic(|this| Self {
            state: HotMutex::new(State { lanes, ..State::default() }),
            strategy,
            is_routine: strategy.engine.in_order
                && !(strategy.is_batched || strategy.blocks_always)
                && !strategy.events.must_outlive_commands(),
            events: match strategy.events.is_timed {
                true => context.event_pool(device, strategy.events),
                false => marks.clone(),
            },
            marks,
            capture: Capture::default(),
            queue,
            this: this.clone(),
            device,
            context: context.share(),
        })
    }

    pub(super) fn set_busy(&self, state: &mut State, is_busy: bool) {
        let activity = &self.context.heap.activity;
        match (std::mem::replace(&mut state.is_busy, is_busy), is_busy) {
            (false, true) => activity.add(self.queue, self.this.clone()),
            (true, false) => activity.remove(self.queue),
            _ => {}
        }
    }

    /// Waits a while for the chosen lanes. For each still busy, returns its index, its count of
    /// commands, and a submitted mark.
    fn drain(
        &self,
        chosen: impl RangeBounds<usize>,
        nanoseconds: u64,
    ) -> Result<Vec<(usize, u64, EventRef)>> {
        self.drain_locked(&mut self.state.lock(), chosen, nanoseconds)
    }

    fn drain_locked(
        &self,
        state: &mut State,
        chosen: impl RangeBounds<usize>,
        mut nanoseconds: u64,
    ) -> Result<Vec<(usize, u64, EventRef)>> {
        let mut pending = Vec::new();
        for (index, lane) in state.lanes.iter_mut().enumerate() {
            if chosen.contains(&index)
                && lane.is_busy()
                && lane.synchronize(nanoseconds)? != Some(true)
            {
                nanoseconds = 0;
                let mark = lane.mark()?;
                lane.flush()?;
                pending.push((index, lane.appended, mark));
            }
        }
        self.set_busy(state, state.lanes.iter().any(Lane::is_busy));
        Ok(pending)
    }

    /// A blocking command is enqueued by now, so its caller couldn't try again.
    pub fn finish(&self, chosen: impl RangeBounds<usize> + Clone) -> Result {
        insist(|| self.try_finish(chosen.clone()))
    }

    fn try_finish(&self, chosen: impl RangeBounds<usize>) -> Result {
        for (index, appended, mark) in self.drain(chosen, LOCKED_WAIT_NANOSECONDS)? {
            mark.wait()?;
            let state = &mut *self.state.lock();
            let Some(lane) = state.lanes.get_mut(index) else { continue };
            // Also prints the kernels' output. The list is dry, or nearly, unless more has come.
            let is_unchanged = lane.appended == appended;
            let patience = if is_unchanged && !lane.is_exposed { ze::FOREVER } else { 0 };
            if lane.synchronize(patience)?.is_none() && is_unchanged {
                lane.ran_dry();
            }
            self.set_busy(state, state.lanes.iter().any(Lane::is_busy));
        }
        Ok(())
    }

    pub fn is_empty(&self) -> Result<bool> {
        let state = &mut *self.state.lock();
        for lane in state.lanes.iter_mut().filter(|lane| lane.is_busy()) {
            if !lane.is_dry()? {
                return Ok(false);
            }
        }
        self.set_busy(state, state.lanes.iter().any(Lane::is_busy));
        Ok(true)
    }

    pub fn with_first_lane<T>(&self, act: impl FnOnce(&mut Lane) -> T) -> Option<T> {
        self.state.lock().lanes.first_mut().map(act)
    }

    /// Gives a closed list to the command queue of a batched queue.
    pub fn execute(&self, list: &ze::List) -> Result {
        let state = &mut *self.state.lock();
        self.set_busy(state, true);
        state.lanes[0].execute(list)
    }

    pub fn expose(&self) -> NativeQueue {
        let state = &mut *self.state.lock();
        self.set_busy(state, true);
        state.lanes[0].is_exposed = true;
        state.lanes[0].native()
    }

    /// Waits for all work, and gives the lists back to the context.
    pub fn close(&self) {
        // If there is no event to be had for the unlocked wait, the locked one has to do.
        let finish = || self.finish(..).or_else(|_| self.drain(.., ze::FOREVER).map(drop)).is_ok();
        let mut guard = self.state.lock();
        let is_dry =
            !guard.lanes.iter().any(Lane::is_busy) || HotGuard::unlocked(&mut guard, finish);
        let state = &mut *guard;
        (state.barrier, state.joined) = (None, Vec::new());
        for lane in state.lanes.drain(..) {
            lane.end_numbering();
            if let (Stream::Immediate(list), true) = (lane.stream, is_dry && !lane.is_exposed) {
                self.context.return_list(self.strategy.engine, list);
            }
        }
        self.set_busy(state, false);
    }
}

impl Timeline for Lanes {
    fn device(&self) -> &Device {
        self.device
    }

    fn command_queue(&self) -> Option<usize> {
        let native = self.state.lock().lanes.first()?.native();
        (!native.is_immediate_list).then_some(native.handle)
    }

    fn flush(&self) -> Result {
        if !self.strategy.is_batched {
            return Ok(());
        }
        insist(|| self.state.lock().lanes.iter_mut().try_for_each(Lane::flush))
    }

    fn mark(&self, marks: &mut Vec<EventRef>) -> Result {
        marks.extend(insist(|| self.drain(.., 0))?.into_iter().map(|(.., mark)| mark));
        Ok(())
    }

    fn try_mark(&self, marks: &mut Vec<EventRef>) -> Result<bool> {
        let state = &mut *self.state.lock();
        if state.native_appenders > 0 {
            return Ok(false);
        }
        marks
            .extend(insist(|| self.drain_locked(state, .., 0))?.into_iter().map(|(.., mark)| mark));
        Ok(true)
    }
}
