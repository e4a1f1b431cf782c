//! IPC handles of memory that the driver has cut from one of its pools.

use std::ptr::{null, null_mut};

use ur_l0_sys::ze::{ze_device_mem_alloc_desc_t, ze_structure_type_t};

use super::*;

#[test]
fn an_ipc_handle_outlasts_the_free_of_another_allocation() {
    with_rig(&[], |rig| {
        let (queue, start, mut data) = (rig.queue(IN_ORDER), rig.device_memory(4), null_mut());
        ok!(urEnqueueUSMFill(queue.0, start, 1, [7_u8].as_ptr().cast(), 4, 0, null(), null_mut()));
        queue.finish();
        let size = get!(urIPCGetMemHandleExp(rig.context, start, &mut data));

        let (context, mut slab_size, mut other) = (rig.native_context(), 0, null_mut());
        ze!(zeMemGetAddressRange(context, start, null_mut(), &mut slab_size));
        let stype = ze_structure_type_t::DEVICE_MEM_ALLOC_DESC;
        let plain = ze_device_mem_alloc_desc_t { stype, ..Default::default() };
        ze!(zeMemAllocDevice(context, &plain, slab_size, 0, rig.native_device(), &mut other));
        ze!(zeMemFree(context, other));

        let opened = get!(urIPCOpenMemHandleExp(rig.context, rig.gpu.device, data, size));
        assert_eq!(queue.read::<u8>(opened, 4), [7; 4]);
        ok!(urIPCCloseMemHandleExp(rig.context, opened));
        ok!(urIPCPutMemHandleExp(rig.context, data));
    });
}
