//! The `zeFence` functions.

use std::sync::Arc;

use ur_l0_sys::ze::*;

use super::answer;
use crate::error::Result;
use crate::handle::Object;
use crate::object::queue::{Fence, Queue};
use crate::report::breach;
use crate::{engine, object};

pub fn create(queue: Arc<Queue>, desc: &ze_fence_desc_t, out: &mut ze_fence_handle_t) -> Result {
    answer(out, Fence::new(queue, desc.flags & ZE_FENCE_FLAG_SIGNALED != 0).publish())
}

pub fn destroy(fence: Arc<Fence>) -> Result {
    object::destroy(&*fence)
}

pub fn synchronize(fence: Arc<Fence>, timeout: u64) -> Result {
    // Intel's driver doesn't wait for a fence that was never submitted.
    let timeout = if fence.flag.has_signal_in_flight() { timeout } else { 0 };
    engine::wait_for_flag(&fence.flag, timeout)
}

pub fn query(fence: Arc<Fence>) -> Result {
    engine::wait_for_flag(&fence.flag, 0)
}

pub fn reset(fence: Arc<Fence>) -> Result {
    if fence.flag.has_signal_in_flight() {
        breach!("{} is reset while it is in flight", fence.label());
    }
    engine::clear_flag(&fence.flag);
    Ok(())
}
