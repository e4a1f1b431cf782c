//! IPC handles, opened in the process that made them.

use std::ffi::c_void;
use std::ptr::{null, null_mut};

use ur_l0_sys::ur::*;

use crate::common::rig::{IN_ORDER, Queue, Rig};
use crate::virtual_memory::fill;

on_real_driver! {
    a_handle_outlives_the_free_of_other_memory
    a_handle_outlives_a_peers_first_access
    each_handle_opens_its_own_memory_and_leaves_no_descriptor
    host_memory_is_shared
}

/// Too large for the adapter's pools, and small enough for the driver's.
const SIZE: usize = 1 << 20;

struct Handle(*mut c_void, usize);

impl Handle {
    fn of(rig: &Rig, start: *mut c_void) -> Self {
        let mut data = null_mut();
        let size = get!(urIPCGetMemHandleExp(rig.context, start, &mut data));
        Self(data, size)
    }

    /// Opens it, reads the first integer, and puts it back.
    fn read(self, rig: &Rig, queue: Queue) -> i32 {
        let opened = get!(urIPCOpenMemHandleExp(rig.context, rig.gpu.device, self.0, self.1));
        let value = queue.read(opened, 1)[0];
        ok!(urIPCCloseMemHandleExp(rig.context, opened));
        ok!(urIPCPutMemHandleExp(rig.context, self.0));
        value
    }
}

/// A pool that passes each allocation and each free to the driver.
fn allocator(rig: &Rig) -> impl Fn(usize) -> *mut c_void {
    let stype = ur_structure_type_t::USM_POOL_LIMITS_DESC;
    let limits = ur_usm_pool_limits_desc_t { stype, maxPoolableSize: 1, ..Default::default() };
    let (stype, next) = (ur_structure_type_t::USM_POOL_DESC, (&raw const limits).cast());
    let pool = get!(urUSMPoolCreate(
        rig.context,
        &mut ur_usm_pool_desc_t { stype, flags: 0, pNext: next }
    ));
    rig.defer(move || ok!(urUSMPoolRelease(pool)));
    move |size| get!(urUSMDeviceAlloc(rig.context, rig.gpu.device, null(), pool, size))
}

/// The driver and the emulated device open other files as they go.
pub fn open_dma_bufs() -> usize {
    let entries = std::fs::read_dir("/proc/self/fd").unwrap().flatten();
    let targets = entries.filter_map(|entry| entry.path().read_link().ok());
    targets.filter(|target| target.to_string_lossy().contains("dma-buf")).count()
}

fn a_handle_outlives_the_free_of_other_memory(rig: &Rig) {
    let (allocate, queue) = (allocator(rig), rig.queue(IN_ORDER));
    let [neighbour, shared] = [SIZE / 4; 2].map(allocate);
    fill(queue, rig.owned(shared), 4, 7);
    queue.finish();
    let handle = Handle::of(rig, shared);
    ok!(urUSMFree(rig.context, neighbour));
    assert_eq!(handle.read(rig, queue), 7);
}

fn a_handle_outlives_a_peers_first_access(rig: &Rig) {
    let [near, far] =
        [rig.gpu.device, *rig.gpu.devices.last().unwrap()].map(|card| rig.queue_on(card, IN_ORDER));
    let shared = rig.device_memory(SIZE);
    fill(near, shared, 4, 7);
    near.finish();
    let handle = Handle::of(rig, shared);
    assert_eq!(far.read::<i32>(shared, 1), [7]);
    assert_eq!(handle.read(rig, near), 7);
}

fn each_handle_opens_its_own_memory_and_leaves_no_descriptor(rig: &Rig) {
    let (allocate, queue) = (allocator(rig), rig.queue(IN_ORDER));
    let memory = [7, 8, 9].map(|value| (rig.owned(allocate(32 * SIZE)), value));
    memory.into_iter().for_each(|(start, value)| fill(queue, start, 4, value));
    queue.finish();
    // Each gets the descriptor's number that the one before had.
    for (start, value) in memory {
        assert_eq!(Handle::of(rig, start).read(rig, queue), value);
    }
    assert_eq!(open_dma_bufs(), 0);
}

fn host_memory_is_shared(rig: &Rig) {
    let shared = rig.host(&[7; 4]);
    assert_eq!(Handle::of(rig, shared.start()).read(rig, rig.queue(IN_ORDER)), 7);
}
