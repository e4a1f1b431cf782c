//! Finishing a queue, and asking whether it is empty.

use std::ops::Range;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use super::{Guard, Scheduler};
use crate::base::error::{Result, retry_on_oom};
use crate::base::settings::settings;

/// How long a finish may keep the lock, and how long once it has kept another thread waiting.
const LOCKED_WAIT: Duration = Duration::from_millis(100);
const LOCKED_WAIT_IF_CONTENDED: Duration = Duration::from_millis(1);

impl Scheduler {
    pub fn finish(&self) -> Result {
        let mut state = self.lock_lists();
        let outcome = self.finish_all(&mut state);
        self.report_progress(state);
        outcome
    }

    pub(super) fn finish_all(&self, state: &mut Guard) -> Result {
        let count = state.streams.all.len();
        // Before any wait, so that the streams run side by side.
        if count > 1 || state.watched.is_some() {
            self.flush_all(state)?;
        }
        self.finish_streams(state, 0..count)
    }

    /// A list can't be synchronised beside an append, so that takes the lock. A marker can be waited
    /// for without the lock, but costs three more driver calls. So this synchronises for a short
    /// while, and then changes to markers. They all go in before the lock is released, or the wait
    /// would take in other threads' later commands.
    pub(super) fn finish_streams(&self, state: &mut Guard, indices: Range<usize>) -> Result {
        // The driver spins while it synchronises.
        let is_hurried = state.is_contended || settings().sleeping_waits;
        let timeout = if is_hurried { LOCKED_WAIT_IF_CONTENDED } else { LOCKED_WAIT };
        let mut markers = Vec::new();
        for index in indices {
            let stream = &mut state.streams.all[index];
            let nanoseconds = if markers.is_empty() { timeout.as_nanos() as u64 } else { 0 };
            // A blocking command is enqueued by now, so its caller couldn't try again.
            if stream.is_unfinished()
                && let Some(marker) = retry_on_oom(|| stream.marker_unless_idle(nanoseconds))?
            {
                markers.push((index, stream.appended, marker));
            }
        }
        state.is_contended |= self.lock_waiters.load(Relaxed) > 0;
        for (index, sequence, marker) in markers {
            Guard::unlocked(state, || marker.wait())?;
            self.await_native_command(state);
            let Some(stream) = state.streams.all.get_mut(index) else { break };
            retry_on_oom(|| stream.finish_through(sequence))?;
        }
        Ok(())
    }

    pub fn is_empty(&self) -> Result<bool> {
        let (mut state, mut is_empty) = (self.lock_lists(), true);
        for stream in state.streams.all.iter_mut().filter(|stream| stream.is_busy()) {
            is_empty = is_empty && stream.is_idle()?;
        }
        self.report_progress(state);
        Ok(is_empty)
    }
}
