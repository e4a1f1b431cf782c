//! Checks that a launch's local memory, the kernel's own plus its arguments', fits the device.
//!
//! Intel's driver cuts each size to 32 bits, reports an excess as a shortage of global memory, and
//! doesn't check an update at all.

use super::kernel::Variant;
use crate::base::error::{Code, Error, Result};
use crate::device::Device;
use crate::ze;

/// The most local memory that an argument of this size takes: the driver aligns each for its type.
#[inline(always)]
pub fn padded(size: usize) -> usize {
    const LARGEST_ALIGNMENT: usize = 128;
    size.saturating_add(LARGEST_ALIGNMENT - 1) & !(LARGEST_ALIGNMENT - 1)
}

#[inline(always)]
fn available(device: &Device) -> usize {
    device.properties.compute.maxSharedLocalMemory as usize
}

impl Variant {
    /// The bytes that [`padded`] arguments can always have. The driver rounds their sum up to 1
    /// KiB.
    #[inline(always)]
    pub(super) fn local_room(&self, device: &Device) -> usize {
        available(device).saturating_sub(self.info.local_bytes as usize) & !1023
    }

    /// Refuses sizes that can't fit. Returns whether they are sure to, whatever their alignment.
    pub(super) fn check_local_sizes(
        &self,
        sizes: impl Iterator<Item = usize> + Clone,
        device: &Device,
    ) -> Result<bool> {
        // An adopted kernel's `localMemSize` may include arguments that this launch replaces.
        let own = if self.is_adopted() { 0 } else { self.info.local_bytes as usize };
        require_at_most(sizes.clone().fold(own, usize::saturating_add), device)?;
        Ok(sizes.map(padded).sum::<usize>() <= self.local_room(device))
    }
}

/// Checks the local memory of the kernel and of the arguments set on it, as the driver laid it out.
pub fn require_fit(kernel: &ze::Kernel, device: &Device) -> Result {
    require_at_most(kernel.local_bytes()?, device)
}

fn require_at_most(needed: usize, device: &Device) -> Result {
    let available = available(device);
    if needed <= available {
        return Ok(());
    }
    let why = format!(
        "a work-group needs {needed} bytes of local memory, for the kernel and its arguments, and \
         the device has {available}; ask for less local memory"
    );
    Err(Error::new(Code::ERROR_OUT_OF_RESOURCES, why))
}
