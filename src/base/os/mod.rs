//! Everything that differs between operating systems. Each system's module has the same items.

#[cfg_attr(target_os = "linux", path = "linux/mod.rs")]
#[cfg_attr(windows, path = "windows/mod.rs")]
mod system;

pub mod descriptor;
mod module;

pub use module::Module;
pub use system::alarm::Alarm;
pub(crate) use system::modules::export_with_caller;
pub use system::{
    CAN_SHARE_WITH_PROCESSES, INTEL_ADAPTERS, LEVEL_ZERO_LOADER, USES_WIN32_HANDLES,
    after_threads_end, are_threads_gone, at_exit, host_time, in_forked_child, open_library,
    open_library_at, prefers_batches, write_to_stderr,
};
