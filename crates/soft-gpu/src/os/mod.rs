//! The services of the operating system. `linux` and `windows` supply the same names.

#[cfg_attr(target_os = "linux", path = "linux/mod.rs")]
#[cfg_attr(windows, path = "windows/mod.rs")]
mod system;

mod descriptor;
mod locator;
mod pages;

pub use descriptor::Descriptor;
pub use locator::Locator;
pub use system::*;
