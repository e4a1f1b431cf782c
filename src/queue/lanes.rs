//! A queue's lanes under its one lock: whether they are busy, and how they are waited for.

use std::sync::{Arc, Weak};

use parking_lot::{ReentrantMutex, RwLock};

use super::capture::Capture;
use super::lane::{Lane, Stream};
use super::{NativeQueue, Strategy};
use crate::abi::{Counted, Id};
use crate::context::{Context, ListKind};
use crate::device::Device;
use crate::error::{Result, insist};
use crate::event::{EventKind, EventPool, EventRef, Place, Purpose, Timeline};
use crate::lock::{HotGuard, HotMutex};
use crate::ze;

pub struct Lanes {
    pub(super) state: HotMutex<State>,
    pub strategy: Strategy,
    /// A command needs no more than its append: no barrier, batch, held event or wait.
    pub is_routine: bool,
    /// As the strategy has it, until the queue is exposed. Its lock comes before the state's.
    is_staged: RwLock<bool>,
    /// Held through a native command, whose callback appends without the state's lock.
    native_turn: ReentrantMutex<()>,
    pub(super) events: Arc<EventPool>,
    pub(super) marks: Arc<EventPool>,
    pub capture: Capture,
    pub queue: Id,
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
    native_appenders: usize,
    /// A finish has kept another thread waiting for the lock.
    pub has_company: bool,
}

impl Lanes {
    pub fn new(
        queue: Id,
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
            native_turn: ReentrantMutex::default(),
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

    /// Locks the state for a call that may use a list.
    #[inline]
    pub(super) fn lock(&self) -> HotGuard<'_, State> {
        let mut state = self.state.lock();
        self.await_native_command(&mut state);
        state
    }

    /// Waits until no other thread is in a native command of this queue.
    #[inline]
    pub(super) fn await_native_command(&self, state: &mut HotGuard<State>) {
        while state.native_appenders > 0 && !self.native_turn.is_owned_by_current_thread() {
            HotGuard::unlocked(state, || drop(self.native_turn.lock()));
        }
    }

    /// Runs a native command's steps, and keeps other threads away from the lists meanwhile.
    pub(super) fn natively(&self, steps: impl FnOnce() -> Result) -> Result {
        let _turn = self.native_turn.lock();
        let count = |change| {
            let state = &mut *self.state.lock();
            state.native_appenders = state.native_appenders.wrapping_add_signed(change);
            self.take_stock(state);
        };
        count(1);
        let outcome = steps();
        count(-1);
        outcome
    }

    /// Tells the context, before a command is appended.
    pub(super) fn set_busy(&self, state: &mut State) {
        self.report(state, true, true);
    }

    /// Tells the context, after commands were found done.
    pub(super) fn take_stock(&self, state: &mut State) {
        let is_busy =
            state.native_appenders > 0 || state.lanes.iter().any(Lane::has_pending_commands);
        self.report(state, is_busy, is_busy || state.lanes.iter().any(Lane::is_unfinished));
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

    pub fn is_empty(&self) -> Result<bool> {
        let state = &mut *self.lock();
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
        state.lanes[0].expose()?;
        self.take_stock(state);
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

    fn mark(&self, marks: &mut Vec<EventRef>, purpose: Purpose) -> Result<bool> {
        let state = &mut *self.state.lock();
        let may_use_shared_list = match purpose {
            Purpose::Reuse if !state.is_busy => return Ok(true),
            Purpose::Reuse if state.native_appenders > 0 => return Ok(false),
            Purpose::Reuse => false,
            Purpose::Wait => self.native_turn.is_owned_by_current_thread(),
            Purpose::Teardown => true,
        };
        for lane in state.lanes.iter_mut().filter(|lane| lane.is_unfinished()) {
            marks.extend(insist(|| match lane.shares_list() && !may_use_shared_list {
                true => lane.pending_tail(),
                false => lane.mark_unless_dry(0),
            })?);
        }
        self.take_stock(state);
        Ok(may_use_shared_list || state.native_appenders == 0)
    }

    fn reach(&self, place: Place) {
        let Some(mut state) = self.state.try_lock() else { return };
        if let Some(lane) = state.lanes.get_mut(place.lane()) {
            lane.reach(place.number());
            self.take_stock(&mut state);
        }
    }
}
