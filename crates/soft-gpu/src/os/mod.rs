//! Everything that differs between operating systems. Each supplies the same names.

#[cfg_attr(target_os = "linux", path = "linux/mod.rs")]
#[cfg_attr(windows, path = "windows/mod.rs")]
mod system;

mod locator;
mod pages;

pub use locator::Locator;
pub use system::*;

/// A file descriptor, or the low 32 bits of a Win32 handle, which are all that count.
pub type Descriptor = std::ffi::c_int;
