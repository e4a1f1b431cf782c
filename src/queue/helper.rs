//! Helper queues, which run the commands that a queue's own streams can't.
//!
//! A queue may lack an immediate list or a command queue, or its device may not reach some memory.
//! It then opens a helper that has what is missing, and runs the command in three steps:
//!
//! 1. The queue waits for the command's wait list, and signals an event.
//! 2. The helper waits for that event, runs the command, and signals another.
//! 3. The queue waits for that one, so that its later commands and its finish come after.
//!
//! Step 2 submits the queue's batch with step 1 in it, and step 3 goes into a later batch. So even on
//! one hardware engine, nothing waits for work that stands behind it.

use std::sync::Arc;

use super::config::QueueConfig;
use super::scheduler::Scheduler;
use super::stream::Stream;
use crate::base::error::Result;
use crate::base::lock_order::{HELPERS, Mutex};

/// At most one for each configuration, opened when it is first needed.
#[derive(Default)]
pub struct HelperQueues(Mutex<Vec<Arc<Scheduler>>, HELPERS>);

impl HelperQueues {
    /// The helper's events report the handle of `owner`, which is the queue that the program knows.
    pub fn get(&self, owner: &Scheduler, config: QueueConfig) -> Result<Arc<Scheduler>> {
        let mut all = self.0.lock();
        if let Some(known) = all.iter().find(|helper| helper.config == config) {
            return Ok(known.clone());
        }
        let stream = Stream::open(&config, &owner.context)?;
        Ok(all.push_mut(Scheduler::new(owner.id.handle(), config, &owner.context, stream)).clone())
    }

    pub fn has(&self, config: QueueConfig) -> bool {
        self.0.lock().iter().any(|helper| helper.config == config)
    }

    pub fn take(&mut self) -> Vec<Arc<Scheduler>> {
        std::mem::take(self.0.get_mut())
    }

    pub fn finish(&self) -> Result {
        let mut index = 0;
        while let Some(helper) = { self.0.lock().get(index).cloned() } {
            helper.finish()?;
            index += 1;
        }
        Ok(())
    }
}
