//! Bindless images: memory that holds pixels, and handles through which kernels reach them.
//!
//! UR gives both to the program as plain numbers, so each is looked up, and a stale one is refused.

mod copy;
mod handle;
mod memory;
mod support;

pub use copy::{Side, copy};
pub use handle::{create_handle, destroy_handle};
pub use memory::{allocate, allocate_pitched, find, free};
pub use support::{MemoryType, supports};

use crate::base::error::{Error, Result};
use crate::device::Device;
use crate::ext::BindlessFns;

fn functions(device: &Device) -> Result<&'static BindlessFns> {
    let functions = device.driver.can.bindless_images.as_ref();
    functions.ok_or_else(|| Error::unsupported("the driver has no bindless images"))
}

/// For the adapter's last release, which destroys the driver's objects by itself.
pub fn forget_all() {
    std::mem::forget(std::mem::take(&mut *handle::HANDLES.lock()));
    std::mem::forget(std::mem::take(&mut *memory::IMAGES.lock()));
}
