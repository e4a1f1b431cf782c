//! A queue's part in batching: whether a command may join a batch, and the timer that submits it.

use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Instant;

use super::{Scheduler, State};
use crate::base::error::{Result, retry_on_oom};
use crate::base::settings::settings;
use crate::base::timer;
use crate::event::EventPool;
use crate::queue::config::QueueConfig;
use crate::queue::open_batches;
use crate::queue::stream::Stream;
use crate::usm::migration;

impl Scheduler {
    #[inline(always)]
    pub fn may_gather(&self, is_launch: bool) -> bool {
        self.config.may_gather(is_launch)
            && !self.is_exposed.load(Relaxed)
            && !migration::is_in_use()
    }

    #[inline(always)]
    pub fn event_pool(&self, is_batched: bool) -> &Arc<EventPool> {
        let QueueConfig { device, events, .. } = &self.config;
        let open = || self.context.event_pool(device, events.for_regular_lists());
        if is_batched && events.is_counter_based {
            self.batch_events.get_or_init(open)
        } else {
            &self.events
        }
    }

    /// Makes sure that a stream's open batch is submitted, even if the program makes no further call.
    #[inline(always)]
    pub fn watch_batch(&self, state: &mut State, index: usize) {
        if state.streams.all[index].batch_due() > state.watched {
            self.set_timer(state, index);
        }
    }

    #[cold]
    fn set_timer(&self, state: &mut State, index: usize) {
        let (streams, this) = (&mut state.streams.all, self.this.clone());
        state.watched = streams[index].batch_due();
        if !streams[index].has_command_queue() && !self.is_watched.load(Relaxed) {
            open_batches::add(self.id, this.clone());
        }
        self.is_watched.store(true, Relaxed);
        let Some(due) = streams.iter().filter_map(Stream::batch_due).min() else { return };
        let task = move || this.upgrade()?.submit_due_batches();
        if timer::BATCHES.schedule(self.id.0, due, task).is_err() {
            // The command is enqueued whatever happens here, and a later flush tries again.
            let _ = self.flush_all(state);
        }
    }

    /// For when no batch is open any more. The timer's task ends at its next run.
    #[inline]
    pub(super) fn end_watch(&self, state: &mut State) {
        if state.watched.take().is_some() {
            self.is_watched.store(false, Relaxed);
            open_batches::remove(self.id);
        }
    }

    /// Returns when the next batch is due, if one is still open.
    fn submit_due_batches(&self) -> Option<Instant> {
        let now = Instant::now();
        // A native command's callback may be submitting to the command queue.
        let Some(mut state) = self.state.try_lock().filter(|it| it.native_appenders == 0) else {
            return self.is_watched.load(Relaxed).then(|| now + settings().batch_delay / 2);
        };
        let next = state.streams.all.iter_mut().filter_map(|it| it.flush_if_due(now)).min();
        if next.is_none() {
            self.end_watch(&mut state);
        }
        next
    }

    pub(super) fn flush_all(&self, state: &mut State) -> Result {
        retry_on_oom(|| state.streams.all.iter_mut().try_for_each(Stream::flush))?;
        self.end_watch(state);
        Ok(())
    }
}
