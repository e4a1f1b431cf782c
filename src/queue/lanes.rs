//! A queue's lanes under its one lock: whether they are busy, and how they are waited for.

use std::sync::{Arc, Weak};

use parking_lot::RwLock;

use super::capture::Capture;
use super::lane::{Lane, Stream};
use super::{NativeQueue, Strategy};
use crate::abi::{Counted, Opaque};
use crate::context::{Context, ListKind};
use crate::device::Device;
use crate::error::{Result, insist};
use crate::event::{EventKind, EventPool, EventRef, Place, Timeline};
use crate::lock::{HotGuard, HotMutex};
use crate::ze;

pub struct Lanes {
    pub(super) state: HotMutex<State>,
    pub strategy: Strategy,
    /// A command needs no more than its append: no barrier, batch, held event or wait.
    pub is_routine: bool,
    /// As the strategy has it, until the queue is exposed. Its lock comes before the state's.
    is_staged: RwLock<bool>,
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
    /// As the context was last told: whether any lane is busy, and whether any is unfinished.
    pub is_busy: bool,
    is_unfinished: bool,
    /// The latest barrier of an out-of-order queue. Each lane waits for it before its next command.
    pub barrier: Option<EventRef>,
    /// Room for a command's native wait list.
    pub waits: Vec<usize>,
    /// The other lanes' marks among those, which must live until the append.
    pub joined: Vec<EventRef>,
    /// The native commands that are appending now, without the lock.
    pub native_appenders: usize,
    /// A finish has kept another thread waiting for the lock.
    pub has_company: bool,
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
            is_staged: strategy.is_staged.into(),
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

    /// Tells the context, before a command is appended.
    pub(super) fn set_busy(&self, state: &mut State) {
        self.report(state, true, true);
    }

    /// Tells the context, after commands were found done.
    pub(super) fn take_stock(&self, state: &mut State) {
        let is_busy = state.lanes.iter().any(Lane::is_busy);
        self.report(state, is_busy, state.lanes.iter().any(Lane::is_unfinished));
    }

    fn report(&self, state: &mut State, is_busy: bool, is_unfinished: bool) {
        let activity = &self.context.heap.activity;
        match (std::mem::replace(&mut state.is_unfinished, is_unfinished), is_unfinished) {
            (false, true) => activity.add(self.queue, self.this.clone()),
            (true, false) => activity.remove(self.queue),
            _ => {}
        }
        if std::mem::replace(&mut state.is_busy, is_busy) != is_busy {
            activity.count_busy(is_busy);
        }
    }

    /// Adds a submitted mark for each lane that hasn't run dry.
    fn mark_lanes(&self, state: &mut State, marks: &mut Vec<EventRef>) -> Result {
        for lane in state.lanes.iter_mut().filter(|lane| lane.is_unfinished()) {
            marks.extend(insist(|| lane.mark_unless_dry(0))?);
        }
        self.take_stock(state);
        Ok(())
    }

    pub fn is_empty(&self) -> Result<bool> {
        let state = &mut *self.state.lock();
        for lane in state.lanes.iter_mut().filter(|lane| lane.is_busy()) {
            if !lane.is_dry()? {
                return Ok(false);
            }
        }
        self.take_stock(state);
        Ok(true)
    }

    pub fn with_first_lane<T>(&self, act: impl FnOnce(&mut Lane) -> T) -> Option<T> {
        self.state.lock().lanes.first_mut().map(act)
    }

    /// Gives a closed list to the command queue of a batched queue.
    pub fn execute(&self, list: &ze::List) -> Result {
        let state = &mut *self.state.lock();
        self.set_busy(state);
        state.lanes[0].execute(list)
    }

    /// Runs `enqueue` if the queue has an immediate list, which it then keeps meanwhile.
    pub(super) fn with_immediate_list<T>(&self, enqueue: impl FnOnce() -> T) -> Option<T> {
        if self.strategy.is_batched { self.is_staged.read().then(enqueue) } else { Some(enqueue()) }
    }

    pub fn expose(&self) -> Result<NativeQueue> {
        let mut is_staged = self.is_staged.write();
        let state = &mut *self.state.lock();
        self.set_busy(state);
        if *is_staged {
            state.lanes[0].unstage(self.strategy.open_command_queue(&self.context)?)?;
            *is_staged = false;
        }
        state.lanes[0].is_exposed = true;
        Ok(state.lanes[0].native())
    }

    /// Waits for all work, and gives the lists back to the context.
    pub fn close(&self) {
        let mut guard = self.state.lock();
        // If there is no event to be had for the unlocked wait, a locked one has to do.
        let run_dry = |lane: &mut Lane| matches!(lane.synchronize(ze::FOREVER), Ok(Some(true)));
        let is_dry = !guard.is_unfinished
            || HotGuard::unlocked(&mut guard, || self.finish().is_ok())
            || guard.lanes.iter_mut().all(run_dry);
        let state = &mut *guard;
        (state.barrier, state.joined) = (None, Vec::new());
        for lane in state.lanes.drain(..) {
            lane.end_numbering();
            if let (Stream::Immediate(list), true) = (lane.stream, is_dry && !lane.is_exposed) {
                self.context.lists.put_back(self.strategy.engine, ListKind::Immediate, list);
            }
        }
        self.take_stock(state);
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

    fn flush_through(&self, place: Place) -> Result {
        insist(|| self.with_first_lane(|lane| lane.flush_through(place.number())).unwrap_or(Ok(())))
    }

    fn mark(&self, marks: &mut Vec<EventRef>) -> Result {
        self.mark_lanes(&mut self.state.lock(), marks)
    }

    fn try_mark(&self, marks: &mut Vec<EventRef>) -> Result<bool> {
        let state = &mut *self.state.lock();
        if state.native_appenders > 0 {
            return Ok(false);
        }
        if state.is_busy {
            self.mark_lanes(state, marks)?;
        }
        Ok(true)
    }

    fn reach(&self, place: Place) {
        let Some(mut state) = self.state.try_lock() else { return };
        if let Some(lane) = state.lanes.get_mut(place.lane()) {
            lane.reach(place.number());
            self.take_stock(&mut state);
        }
    }
}
