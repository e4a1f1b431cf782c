//! Sizes of memory, code and address ranges.

use std::ptr::{null, null_mut};

use ur_l0_sys::ur::*;

use super::HUGE;
use crate::common::rig::*;

pub fn allocations(rig: &Rig) {
    let (context, device, Queue(queue)) = (rig.context, rig.gpu.device, rig.queue(IN_ORDER));
    let (out, exported) = (&mut null_mut(), ur_exp_external_mem_type_t::OPAQUE_FD);
    let small = rig.host(&[0; 64]).start();
    for size in HUGE {
        refused!(urUSMHostAlloc(context, null(), null_mut(), size, out));
        refused!(urUSMDeviceAlloc(context, device, null(), null_mut(), size, out));
        refused!(urUSMSharedAlloc(context, device, null(), null_mut(), size, out));
        refused!(urEnqueueUSMHostAllocExp(
            queue,
            null_mut(),
            size,
            null(),
            0,
            null(),
            out,
            null_mut()
        ));
        refused!(urEnqueueUSMDeviceAllocExp(
            queue,
            null_mut(),
            size,
            null(),
            0,
            null(),
            out,
            null_mut()
        ));
        refused!(urEnqueueUSMSharedAllocExp(
            queue,
            null_mut(),
            size,
            null(),
            0,
            null(),
            out,
            null_mut()
        ));
        refused!(urUSMPitchedAllocExp(
            context,
            device,
            null(),
            null_mut(),
            size,
            2,
            4,
            out,
            &mut 0
        ));
        refused!(urUSMPitchedAllocExp(
            context,
            device,
            null(),
            null_mut(),
            4,
            size,
            4,
            out,
            &mut 0
        ));
        refused!(urMemBufferCreate(context, 0, size, null(), &mut null_mut()));
        refused!(urMemoryExportAllocExportableMemoryExp(context, device, 0, size, exported, out));
        refused!(urMemoryExportAllocExportableMemoryExp(context, device, size, 64, exported, out));
        refused!(urUSMImportExp(context, 4096 as _, size));
        refused!(urUSMHostAllocRegisterExp(context, 4096 as _, size, null()));
        refused!(urProgramCreateWithIL(context, small, size, null(), &mut null_mut()));
        refused!(urProgramCreateWithBinary(
            context,
            1,
            &mut { device },
            &mut { size },
            &mut small.cast_const().cast(),
            null(),
            &mut null_mut()
        ));
        refused!(urIPCOpenMemHandleExp(context, device, small, size, out));

        // A pool's limits are only wishes, so these must neither wrap nor stop it from working.
        let stype = ur_structure_type_t::USM_POOL_LIMITS_DESC;
        let limits = ur_usm_pool_limits_desc_t {
            stype,
            pNext: null(),
            maxPoolableSize: size,
            minDriverAllocSize: 4096,
        };
        let (stype, next) = (ur_structure_type_t::USM_POOL_DESC, (&raw const limits).cast());
        let pool = get!(urUSMPoolCreate(
            context,
            &mut ur_usm_pool_desc_t { stype, pNext: next, flags: 0 }
        ));
        refused!(urUSMDeviceAlloc(context, device, null(), pool, size, out));
        refused!(urUSMHostAlloc(context, null(), pool, size - 1, out));
        ok!(urUSMFree(context, get!(urUSMDeviceAlloc(context, device, null(), pool, 64))));
        ok!(urUSMPoolRelease(pool));
    }
    let most = u32::MAX as usize;
    refused!(urUSMPitchedAllocExp(context, device, null(), null_mut(), most, most, 1, out, &mut 0));
}

pub fn address_space(rig: &Rig) {
    const PAGE: usize = 2 << 20;
    const RIGHTS: u32 = UR_VIRTUAL_MEM_ACCESS_FLAG_READ_WRITE;
    let (context, device, start) =
        (rig.context, rig.gpu.device, crate::virtual_memory::reserve(rig, PAGE));
    let physical = get!(urPhysicalMemCreate(context, device, PAGE, null()));
    for size in HUGE {
        refused!(urVirtualMemReserve(context, null(), size, &mut null_mut()));
        refused!(urPhysicalMemCreate(context, device, size, null(), &mut null_mut()));
        refused!(urVirtualMemMap(context, start, size, physical, 0, RIGHTS));
        refused!(urVirtualMemMap(context, start, PAGE, physical, size, RIGHTS));
        refused!(urVirtualMemSetAccess(context, start, size, RIGHTS));
        refused!(urVirtualMemGetInfo(
            context,
            start,
            size,
            ur_virtual_mem_info_t::ACCESS_MODE,
            0,
            null_mut(),
            &mut 0
        ));
        refused!(urVirtualMemUnmap(context, start, size));
        refused!(urVirtualMemFree(context, start, size));
    }
    ok!(urPhysicalMemRelease(physical));
}
