//! The ioctls that make exec queues, give them batches and wait for their fences.

use std::time::{Duration, Instant};

use super::{Errno, INVALID, NOT_FOUND, Result, array, unknown};
use crate::device::{self, DEVICE, Device, LONGEST_PAUSE, MEMORY_CHANGED};
use crate::engine::{Batch, ExecQueue};
use crate::history::Origin;
use crate::uapi::*;

/// Each fence's address and value.
///
/// # Safety
/// There are `count` of `drm_xe_sync` at `syncs`.
pub unsafe fn user_fences(syncs: u64, count: u32) -> Result<Vec<(u64, u64)>> {
    let fence = |sync: &drm_xe_sync| match sync.type_ {
        DRM_XE_SYNC_TYPE_USER_FENCE => {
            // SAFETY: a user fence has an address.
            Ok((unsafe { sync.__bindgen_anon_1.addr }, sync.timeline_value))
        }
        other => Err(unknown(format_args!("kind of sync {other}"))),
    };
    // SAFETY: the caller's promise.
    unsafe { array(syncs, count) }.iter().map(fence).collect()
}

impl Device {
    /// # Safety
    /// `create.instances` lists the engines.
    pub(super) unsafe fn create_queue(
        &mut self,
        card: u16,
        create: &mut drm_xe_exec_queue_create,
    ) -> Result {
        // SAFETY: the caller's promise.
        let engines: &[drm_xe_engine_class_instance] =
            unsafe { array(create.instances, create.num_placements.into()) };
        let engine = engines.first().ok_or(INVALID)?;
        if create.width != 1 {
            return Err(unknown(format_args!("exec queue of width {}", create.width)));
        }
        self.spaces.get(&create.vm_id).ok_or(NOT_FOUND)?;
        create.exec_queue_id = self.new_id();
        let origin = Origin { card, tile: engine.gt_id, exec_queue: create.exec_queue_id };
        let is_copy_engine = u32::from(engine.engine_class) == DRM_XE_ENGINE_CLASS_COPY;
        self.queues.insert(origin.exec_queue, ExecQueue::new(origin, create.vm_id, is_copy_engine));
        Ok(())
    }

    pub(super) fn queue_property(&self, get: &mut drm_xe_exec_queue_get_property) -> Result {
        if get.property != DRM_XE_EXEC_QUEUE_GET_PROPERTY_BAN {
            return Err(unknown(format_args!("property {} of an exec queue", get.property)));
        }
        get.value = self.queues.get(&get.exec_queue_id).ok_or(NOT_FOUND)?.is_banned.into();
        Ok(())
    }

    /// # Safety
    /// `exec.syncs` lists the fences.
    pub(super) unsafe fn exec(&mut self, exec: &drm_xe_exec) -> Result {
        let queue = self.queues.get_mut(&exec.exec_queue_id).ok_or(NOT_FOUND)?;
        if queue.is_banned {
            return Err(Errno(libc::ECANCELED));
        }
        // SAFETY: the caller's promise.
        let fences = unsafe { user_fences(exec.syncs, exec.num_syncs) }?;
        queue.submit(Batch { next: exec.address, fences });
        device::wake();
        Ok(())
    }
}

/// # Safety
/// `wait.addr` is the CPU's address of a qword.
pub unsafe fn wait_user_fence(wait: &drm_xe_wait_user_fence) -> Result {
    let is_reached = match wait.op.into() {
        _ if wait.flags != 0 => return Err(unknown(format_args!("wait flags {}", wait.flags))),
        DRM_XE_UFENCE_WAIT_OP_EQ => u64::eq,
        DRM_XE_UFENCE_WAIT_OP_NEQ => u64::ne,
        DRM_XE_UFENCE_WAIT_OP_GTE => u64::ge,
        other => return Err(unknown(format_args!("wait operation {other}"))),
    };
    // A negative timeout is none.
    let timeout = u64::try_from(wait.timeout).map_or(Duration::MAX, Duration::from_nanos);
    let (start, mut device) = (Instant::now(), DEVICE.lock());
    loop {
        // SAFETY: the caller's promise.
        let value = unsafe { (wait.addr as *const u64).read_volatile() };
        if is_reached(&(value & wait.mask), &(wait.value & wait.mask)) {
            return Ok(());
        }
        if device.queues.get(&wait.exec_queue_id).is_some_and(|queue| queue.is_banned) {
            return Err(Errno(libc::EIO));
        }
        let left = timeout.checked_sub(start.elapsed()).ok_or(Errno(libc::ETIME))?;
        // The CPU may write the fence too, and that wakes nobody.
        MEMORY_CHANGED.wait_for(&mut device, left.min(LONGEST_PAUSE));
    }
}
