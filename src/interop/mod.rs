//! Memory and semaphores from another API or process, and bindless images, which can use that
//! memory.

pub mod bindless;
mod external_memory;
mod semaphore;

pub use external_memory::ExternalMemory;
pub use semaphore::Semaphore;
