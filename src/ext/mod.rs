//! The features that rest on Level Zero's extensions.

pub mod bindless;
mod executable_graph;
mod external_memory;
mod semaphore;

pub use executable_graph::ExecutableGraph;
pub use external_memory::ExternalMemory;
pub use semaphore::Semaphore;
