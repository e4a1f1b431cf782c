//! What the rest of the adapter may ask of a queue, through its context's tracker.

use std::sync::Arc;

use super::Scheduler;
use crate::base::error::{Error, Result, retry_on_oom};
use crate::device::Device;
use crate::event::{Completions, EventRef, Position, Timeline, TrackedQueue};
use crate::queue::config::SubmitMode;
use crate::queue::stream::Stream;

impl TrackedQueue for Scheduler {
    fn device(&self) -> &Device {
        self.config.device
    }

    fn flush(&self) -> Result {
        if self.config.mode == SubmitMode::Immediate && !self.config.gathers {
            return Ok(());
        }
        self.flush_all(&mut self.lock())
    }

    fn flush_through(&self, position: Position) -> Result {
        let flush = |stream: &mut Stream| stream.flush_through(position.sequence());
        retry_on_oom(|| self.lock().streams.all.get_mut(position.stream()).map_or(Ok(()), flush))
    }

    fn add_markers(&self, markers: &mut Vec<EventRef>, is_last: bool) -> Result {
        let mut state = self.lock();
        if is_last && state.streams.all.iter().all(Stream::may_be_gone) {
            return Ok(());
        }
        let may_use_shared_list = is_last || self.native_command.is_owned_by_current_thread();
        for stream in state.streams.all.iter_mut().filter(|stream| stream.is_unfinished()) {
            markers.extend(retry_on_oom(|| match stream.shares_list() && !may_use_shared_list {
                true => stream.pending_last_event(),
                false => stream.marker_unless_idle(0),
            })?);
        }
        self.report_progress(state);
        Ok(())
    }

    fn poll(&self, timeline: &Timeline, sequence: u64) -> Result<Option<EventRef>> {
        let Some(mut state) = self.state.try_lock() else { return Ok(None) };
        // A native command's callback may be submitting to the command queue.
        if state.native_appenders > 0 && !self.native_command.is_owned_by_current_thread() {
            return Ok(None);
        }
        let is_asked = |stream: &&mut Stream| stream.timeline.timeline.id == timeline.id;
        let stream = state.streams.all.iter_mut().find(is_asked);
        let marker = stream.map_or(Ok(None), |stream| retry_on_oom(|| stream.poll(sequence)));
        self.update_tracker(&mut state);
        marker
    }

    fn poll_gated(&self) -> Result {
        let Some(mut state) = self.state.try_lock().filter(|it| it.native_appenders == 0) else {
            return Ok(());
        };
        let outcome = state.streams.all.iter_mut().try_for_each(Stream::poll_gated);
        self.report_progress(state);
        outcome
    }

    fn timeline_at(&self, position: Position) -> Option<Arc<Timeline>> {
        Some(self.lock().streams.all.get(position.stream())?.timeline.timeline.clone())
    }

    fn log_native_work(&self) -> Result {
        // This thread may hold the lock, within a command that the callback enqueues.
        let mut state =
            self.state.try_lock().ok_or_else(|| Error::unsupported("the queue is locked"))?;
        let stream = &mut state.streams.all[0];
        stream.marker()?;
        stream.timeline.note_kernel(stream.appended);
        Ok(())
    }

    fn note_complete(&self, position: Position) -> Completions {
        let Some(mut state) = self.state.try_lock() else { return Completions::new() };
        state.streams.note_complete(&self.config, position);
        self.unlock_and_reclaim(state)
    }
}
