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
        if let Some(due) = state.streams.all[index].batch_due().filter(|_| !self.watch.is_on()) {
            self.start_timer(state, index, due);
        }
    }

    #[cold]
    fn start_timer(&self, state: &mut State, index: usize, due: Instant) {
        let (this, is_listed) = (self.this.clone(), !state.streams.all[index].has_command_queue());
        if self.watch.begin(self.id, is_listed.then(|| this.clone() as _))
            && timer::BATCHES.schedule(due, move || this.upgrade()?.submit_due_batches()).is_err()
        {
            // The command is enqueued whatever happens here, and a later flush tries again.
            let _ = state.streams.all[index].flush();
            self.watch.end(self.id);
            self.watch.ends_task();
        }
    }

    /// Returns when the next batch is due, if one is still open.
    fn submit_due_batches(&self) -> Option<Instant> {
        let now = Instant::now();
        // A native command's callback may be submitting to the command queue.
        let mut state = self.state.try_lock().filter(|it| it.native_appenders == 0);
        let next = state.as_mut().and_then(|state| {
            let streams = state.streams.all.iter_mut();
            let next = streams.filter_map(|stream| stream.flush_if_due(now)).min();
            next.is_none().then(|| self.watch.end(self.id));
            next
        });
        (!self.watch.ends_task()).then(|| next.unwrap_or(now + settings().batch_delay / 2))
    }

    pub(super) fn flush_all(&self, state: &mut State) -> Result {
        retry_on_oom(|| state.streams.all.iter_mut().try_for_each(Stream::flush))?;
        self.watch.end(self.id);
        Ok(())
    }
}
