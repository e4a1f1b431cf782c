//! The features that rest on Level Zero's extensions.

pub mod bindless;
pub mod command_buffer;
mod executable_graph;
mod external_memory;
mod semaphore;

pub use executable_graph::ExecutableGraph;
pub use external_memory::ExternalMemory;
pub use semaphore::Semaphore;
