//! Everything that differs between operating systems. No other module names one.

#[cfg_attr(target_os = "linux", path = "linux/mod.rs")]
mod system;

mod module;

pub use module::Module;
pub(crate) use system::modules::export_with_caller;
pub use system::{
    LEVEL_ZERO_LOADER, at_exit, descriptor, host_time, in_forked_child, open_library,
};
