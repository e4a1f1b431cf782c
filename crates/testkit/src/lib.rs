//! What the adapter's and the software GPU's tests share.
//!
//! `cargo xtask test` builds the libraries and sets the environment that these functions rely on.

mod blocking;
mod isolation;
mod paths;
pub mod releases;
mod spirv;
#[cfg(target_os = "linux")]
pub mod xe;

pub use blocking::check_waits;
pub use isolation::{
    DEFAULT_TIMEOUT, Output, SecondProcess, isolated, isolated_within, message_from_first_process,
    open_descriptors, second_process,
};
pub use paths::{built_library, oneapi_prefix};
pub use spirv::spirv;
