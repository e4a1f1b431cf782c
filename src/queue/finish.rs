//! The host's wait for a queue, which leaves other threads free to use it.

use super::lanes::{Lanes, State};
use super::vigil::{PATIENCE, Vigil};
use crate::error::{Result, insist};
use crate::lock::HotGuard;
use crate::ze;

impl Lanes {
    pub fn finish(&self) -> Result {
        let (mut state, mut index) = (self.state.lock(), 0);
        while index < state.lanes.len() {
            self.finish_lane(&mut state, index)?;
            index += 1;
        }
        Ok(())
    }

    pub(super) fn finish_lane(&self, state: &mut HotGuard<State>, index: usize) -> Result {
        let last = state.lanes[index].appended;
        // Another thread's wait may cover the same commands.
        while let Some(lane) = state.lanes.get_mut(index).filter(|lane| !lane.has_finished(last)) {
            if let Some(vigil) = lane.ongoing_vigil() {
                HotGuard::unlocked(state, || vigil.join());
                continue;
            }
            // A blocking command is enqueued by now, so its caller couldn't try again.
            insist(|| lane.flush())?;
            let last = lane.appended;
            let new = || Vigil::new(self.context.clone(), self.device, self.strategy.engine);
            let Some((vigil, list)) = lane.begin_vigil(new) else {
                insist(|| finish_by_mark(state, index))?;
                break;
            };
            let outcome = HotGuard::unlocked(state, || vigil.keep(list));
            if let Some(lane) = state.lanes.get_mut(index) {
                lane.ongoing_vigil();
                outcome.and_then(|()| lane.ran_dry(last))?;
            }
        }
        self.take_stock(state);
        Ok(())
    }
}

/// For a lane that can't give its list away. It waits under the lock at first, and then on an event.
fn finish_by_mark(state: &mut HotGuard<State>, index: usize) -> Result {
    let Some(lane) = state.lanes.get_mut(index) else { return Ok(()) };
    let Some(mark) = lane.mark_unless_dry(PATIENCE.as_nanos() as u64)? else { return Ok(()) };
    let last = lane.appended;
    HotGuard::unlocked(state, || mark.wait())?;
    let Some(lane) = state.lanes.get_mut(index) else { return Ok(()) };
    // Also prints the kernels' output. The list is dry, or nearly, unless more has come.
    let is_unchanged = lane.appended == last;
    let patience = if is_unchanged && !lane.is_exposed { ze::FOREVER } else { 0 };
    if lane.synchronize(patience)?.is_none() {
        lane.ran_dry(last)?;
    }
    Ok(())
}
