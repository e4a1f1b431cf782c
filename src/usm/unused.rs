//! Gives memory that no command uses back to the driver, without waiting for unrelated kernels.
//!
//! Intel's driver counts a kernel with indirect access, which is any SYCL kernel, as a user of every
//! older allocation in the process. `zeMemFree` waits for such kernels, so beside any work the free is
//! left to the driver, which holds the memory until those kernels are done.

use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;

use crate::abi::Address;
use crate::base::error::Result;
use crate::device::Device;
use crate::event::QueueTracker;
use crate::ze;

/// How many frees were left to the driver since the last plain one.
static DEFERRED: AtomicU64 = AtomicU64::new(0);

/// `device` is any device of the context.
pub fn free_unused(context: &ze::Context, device: &Device, start: Address) -> Result {
    // A plain free is for an idle process, since the driver may be late to see that work has ended.
    let is_deferred = device.driver.can.free_policies && !QueueTracker::are_all_idle();
    if is_deferred {
        context.free_later(start).inspect(|()| _ = DEFERRED.fetch_add(1, Relaxed))
    } else {
        DEFERRED.store(0, Relaxed);
        context.free_at_once(start)
    }
}

/// Unless this is zero, the end of the pending kernels may give the device memory back.
pub(super) fn left_to_driver() -> u64 {
    DEFERRED.load(Relaxed)
}
