//! The harness. A test looks like this:
//!
//! ```ignore
//! on_gpu(&[("SOFT_GPU_PRESET", "pvc")], |gpu| {
//!     let native: usize = get!(urDeviceGetNativeHandle(gpu.device));
//!     let name = info!(urDeviceGetInfo(gpu.device, ur_device_info_t::NAME)).text();
//!     ok!(urDeviceRetain(gpu.device));
//!     fails!(ERROR_INVALID_NULL_HANDLE, urDeviceRetain(null_mut()));
//!     assert_eq!(soft_gpu::calls("zesInit"), 0);
//! });
//! ```
//!
//! The body runs in a process of its own, and fails if the software GPU reports a breach or a leak.

#[macro_use]
mod calls;
#[macro_use]
mod info;
pub mod cpp;
pub mod external;
mod fixture;
pub mod header;
pub mod images;
pub mod libraries;
pub mod rig;
pub mod soft_gpu;
pub mod tree;

pub use calls::{UR_LOADER, UR_LOADER_FILE, ZE_LOADER, last_error};
pub use fixture::{Gpu, isolated, isolated_within, on_gpu, start_adapter};
pub use info::Answer;
