//! What every layer needs, and what knows nothing of GPUs.

pub mod demangle;
pub mod error;
pub mod lifecycle;
pub mod limits;
#[allow(unsafe_code, reason = "implements `lock_api::RawMutex`")]
pub mod lock_order;
#[allow(unsafe_code, reason = "calls the program's logger callback")]
pub mod log;
#[allow(unsafe_code, reason = "calls the operating system")]
pub mod os;
pub mod settings;
pub mod timer;
pub mod usage;
