//! The features that rest on Level Zero's extensions.

pub mod bindless;
mod external_memory;
mod semaphore;

pub use external_memory::ExternalMemory;
pub use semaphore::Semaphore;
