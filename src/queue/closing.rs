//! A queue that the program has released. UR deletes it only once its commands are done, and SYCL's
//! destructor must not block. So a busy queue is closed later, by a timer thread.

use std::sync::Arc;

use super::scheduler::Scheduler;
use crate::base::error::{Error, retry_on_oom};
use crate::base::timer;
use crate::context::Context;
use crate::event::TrackedQueue;

/// Dropping it waits for the commands, and gives the lists back to the context.
pub struct Closing {
    /// The queue's own, and then its helpers'.
    pub schedulers: Vec<Arc<Scheduler>>,
    /// Other contexts whose objects the commands use.
    pub _contexts: Vec<Arc<Context>>,
}

impl Closing {
    /// With `is_borrowed`, the program may destroy its native queue or context next, so this waits.
    pub fn close(self, is_borrowed: bool) {
        let unfinished = self.schedulers.iter().filter(|it| it.forget_handle()).count();
        if is_borrowed {
            drop(self);
            // The timer thread may be holding a scheduler for a moment.
            return timer::BATCHES.await_running_task();
        }
        if unfinished > 0 {
            // Here, since the timer thread may not submit beside shared memory: see `migration`.
            self.schedulers.iter().for_each(|it| drop(it.flush()));
            timer::poll(move || self.is_done());
        }
    }

    /// On a lost device nothing runs any more.
    fn is_done(&self) -> bool {
        let is_lost = |error: Error| !error.is_out_of_memory();
        self.schedulers.iter().all(|it| retry_on_oom(|| it.is_empty()).unwrap_or_else(is_lost))
    }
}

impl Drop for Closing {
    fn drop(&mut self) {
        self.schedulers.iter().for_each(|scheduler| scheduler.close());
    }
}
