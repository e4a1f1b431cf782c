//! The two ways to record commands once and run them many times. SYCL graphs are built on both.
//!
//! A command buffer is recorded command by command. An executable graph is made from the commands
//! that a queue has captured; `queue::capture` explains how.

pub mod command_buffer;
mod executable;

use std::sync::Arc;

pub use executable::ExecutableGraph;

use crate::base::timer;
use crate::event::EventRef;

/// Lets go of the program's reference. Dropping the last one waits for the latest run, which ends at
/// `end`, so a timer thread does that later. But a program that owns the native context may destroy
/// it next, and so has to wait.
fn release_after<T: Send + Sync + 'static>(
    object: Arc<T>,
    end: Option<EventRef>,
    is_borrowed: bool,
) {
    if let Some(end) = end.filter(|_| Arc::strong_count(&object) == 1 && !is_borrowed) {
        let mut kept = Some(object);
        timer::poll(move || {
            // On a lost device nothing runs any more.
            let is_done = end.is_finished() || end.is_complete().unwrap_or(true);
            kept.take_if(|_| is_done).is_some()
        });
    }
}
