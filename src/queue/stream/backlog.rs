//! What a stream that batches does once the device is far behind.

use std::time::Duration;

/// With this many batches in flight, each further one costs a list without
/// starting anything sooner. So the open batch grows to `BACKLOG_BATCH_SIZE` commands.
pub const BACKLOG_BATCHES: usize = 48;
pub const BACKLOG_BATCH_SIZE: usize = 2048;
/// How often the timer thread looks whether the device has caught up.
pub const BACKLOG_PAUSE: Duration = Duration::from_millis(1);
