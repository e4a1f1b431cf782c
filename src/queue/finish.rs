//! The host's wait for a queue, which locks other threads out only for a while.
//!
//! A list can't be synchronised beside an append, so that takes the lock. An event can be waited for
//! without it, but takes three more driver calls.

use std::time::Duration;

use super::lanes::{Lanes, State};
use crate::error::{Result, insist};
use crate::lock::{HotGuard, has_sleepers};
use crate::settings::settings;
use crate::ze;

/// How long a wait keeps the lock: until it has once kept another thread out, and from then on.
const PATIENCE_ALONE: Duration = Duration::from_millis(100);
const PATIENCE_IN_COMPANY: Duration = Duration::from_millis(1);

impl Lanes {
    pub fn finish(&self) -> Result {
        let (mut state, mut index) = (self.lock(), 0);
        while index < state.lanes.len() {
            self.finish_lane(&mut state, index)?;
            index += 1;
        }
        Ok(())
    }

    pub(super) fn finish_lane(&self, state: &mut HotGuard<State>, index: usize) -> Result {
        // A blocking command is enqueued by now, so its caller couldn't try again.
        insist(|| run_dry(self, state, index))?;
        self.take_stock(state);
        Ok(())
    }
}

fn run_dry(lanes: &Lanes, state: &mut HotGuard<State>, index: usize) -> Result {
    // The wait under the lock spins.
    let is_hurried = state.has_company || settings().sleeping_waits;
    let patience = if is_hurried { PATIENCE_IN_COMPANY } else { PATIENCE_ALONE };
    let Some(lane) = state.lanes.get_mut(index).filter(|lane| lane.is_unfinished()) else {
        return Ok(());
    };
    let (mark, last) = (lane.mark_unless_dry(patience.as_nanos() as u64)?, lane.appended);
    state.has_company |= has_sleepers(state);
    let Some(mark) = mark else { return Ok(()) };
    HotGuard::unlocked(state, || mark.wait())?;
    lanes.await_native_command(state);
    let Some(lane) = state.lanes.get_mut(index) else { return Ok(()) };
    // Also prints the kernels' output. The list is dry, or nearly, unless more has come.
    let is_unchanged = lane.appended == last;
    let patience = if is_unchanged && !lane.is_exposed { ze::FOREVER } else { 0 };
    if lane.synchronize(patience)?.is_none() {
        lane.ran_dry(last)?;
    }
    Ok(())
}
