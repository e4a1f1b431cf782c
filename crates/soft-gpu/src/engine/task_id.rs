//! Identifies one execution of a command.

/// Grows with each submission. A task has finished once the engine's graph no longer holds its id.
pub type TaskId = u64;
