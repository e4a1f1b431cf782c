//! What Intel's driver remembers of the command that last signalled an event, and what follows.

use std::sync::Arc;

use super::Event;
use crate::config::settings;
use crate::engine::{self, Command, EngineId, TaskId, Work};
use crate::handle::{Object, Resource};
use crate::object::device::Device;
use crate::object::list::List;
use crate::report::breach;

#[derive(Default)]
pub(super) struct Signaller {
    /// The device holds the counter of the signalling list.
    origin: Option<(Arc<Device>, EngineId)>,
    is_kernel: bool,
    /// Whether a wait or a query of the host's has found the event complete.
    is_known_complete: bool,
    /// The last immediate list that signalled the event, until the host finds the event complete or
    /// resets it. A regular list's signal leaves this as it is.
    immediate_list: Option<Arc<List>>,
    /// Whether a regular list or a graph has been given a signal since that list's.
    is_signalled_elsewhere: bool,
}

/// From this release on, the driver writes through an event's pointer to its list.
const WRITES_TO_LIST_FROM: [u32; 3] = [1, 15, 38308];

impl Event {
    /// Called when `list` is given a command that signals the event.
    pub fn note_signal(&self, list: &List, command: &Command) {
        let mut signaller = self.signaller.lock();
        signaller.origin = Some((list.target.device.clone(), list.target.engine()));
        signaller.is_kernel = matches!(command.work, Work::Launch(_));
        signaller.is_known_complete = false;
        signaller.is_signalled_elsewhere = true;
    }

    /// Called after [`Self::note_signal`], when an immediate list runs the command at once.
    pub fn note_immediate_signal(&self, list: Arc<List>) {
        let mut signaller = self.signaller.lock();
        (signaller.immediate_list, signaller.is_signalled_elsewhere) = (Some(list), false);
    }

    /// Whether an in-order immediate list drops a wait for the event, which it takes for its own.
    pub fn is_wrongly_skipped_by(&self, waiter: &List) -> bool {
        let signaller = self.signaller.lock();
        let is_own = signaller.immediate_list.as_ref().is_some_and(|list| list.id() == waiter.id());
        let is_wrong = is_own && signaller.is_signalled_elsewhere;
        if is_wrong {
            breach!(
                "{} skips its wait for {}, which it signalled before a regular list did",
                waiter.label(),
                self.label()
            );
        }
        is_wrong
    }

    pub(super) fn note_complete(&self) {
        self.forget_list();
        self.signaller.lock().is_known_complete = true;
    }

    pub(super) fn note_reset(&self) {
        self.forget_list();
        *self.signaller.lock() = Signaller::default();
    }

    fn forget_list(&self) {
        let list = self.signaller.lock().immediate_list.take();
        if let Some(list) = list.and_then(|list| list.gone())
            && !settings().driver_version.is_before(WRITES_TO_LIST_FROM)
        {
            breach!(
                "Intel's driver writes to {list}, which signalled {} and is destroyed",
                self.label()
            );
        }
    }

    /// Called when `waiter` is given a wait for the event.
    pub fn check_counter_in_reach(&self, waiter: &List) {
        let (signaller, device) = (self.signaller.lock(), &waiter.target.device);
        let is_skipped = signaller.is_known_complete && waiter.schedule.is_some();
        if let Some((owner, _)) = &signaller.origin
            && self.has_counter()
            && !is_skipped
            && !device.reaches(owner)
        {
            breach!(
                "Intel's driver aborts, as card {} can't reach the counter of {} on card {}",
                device.card,
                self.label(),
                owner.card
            );
        }
    }

    /// A host wait for a counter-based event flushes L3 behind all that its engine has been given, and
    /// waits for that flush whatever the timeout. None if the wait needs no flush.
    pub(super) fn work_before_flush(&self) -> Option<Vec<TaskId>> {
        if !(self.is_counter_based() && settings().gpu.needs_l3_flush) {
            return None;
        }
        let (_, engine) = self.signaller.lock().origin.clone()?;
        Some(engine::tasks_on(&[engine]))
    }

    /// A query reads a kernel's timestamps in place of the counter, and waits for them to be written.
    pub(super) fn spins_in_query(&self) -> bool {
        let is_timed = self.timestamps && self.has_counter();
        is_timed && settings().gpu.walker_post_sync && self.signaller.lock().is_kernel
    }
}
