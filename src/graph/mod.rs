//! The two ways to record commands once and run them many times. SYCL graphs are built on both.
//!
//! A command buffer is recorded command by command. An executable graph is made from the commands
//! that a queue has captured; `queue::capture` explains how.

pub mod command_buffer;
mod executable;

pub use executable::ExecutableGraph;
