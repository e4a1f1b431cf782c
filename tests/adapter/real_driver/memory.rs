//! USM, pools, peers, virtual memory, and memory that crosses to the host.

use std::ptr::{null, null_mut};

use ur_l0_sys::ur::{ur_usm_alloc_info_t as Info, ur_usm_type_t as Type, *};

use super::{again_on_intels_adapter, is_on_intels_adapter, lacks, queues};
use crate::common::rig::*;
use crate::virtual_memory::{
    PAGE, PAST_THE_HOST, READ_WRITE, SHADOWS_ON_PONTE_VECCHIO, access, fill, physical, reserve,
};

on_real_driver! {
    allocations pools_and_ordered_allocation peers virtual_memory host_registration
    exportable_memory rights_change_for_one_mapping_alone_unlike_with_intels_adapter
    shadow_memory_of_the_sanitizers
}

fn allocations(rig: &Rig) {
    let (context, device, queue) = (rig.context, rig.gpu.device, rig.queue(IN_ORDER));
    for (size, align) in [(1, 0), (5000, 64), (100, 1 << 16), (3 << 20, 0), (70 << 20, 4096)] {
        let description =
            &ur_usm_desc_t { stype: ur_structure_type_t::USM_DESC, align, ..Default::default() };
        for (kind, start) in [
            (Type::HOST, get!(urUSMHostAlloc(context, description, null_mut(), size))),
            (Type::DEVICE, get!(urUSMDeviceAlloc(context, device, description, null_mut(), size))),
            (Type::SHARED, get!(urUSMSharedAlloc(context, device, description, null_mut(), size))),
        ] {
            assert_eq!(start as usize % align.max(1) as usize, 0, "{size} bytes of {kind:?}");
            assert_eq!(
                info!(urUSMGetMemAllocInfo(context, start, Info::TYPE)).value::<Type>(),
                kind
            );
            ok!(urEnqueueUSMFill(
                queue.0,
                start,
                1,
                [0_u8].as_ptr().cast(),
                size,
                0,
                null(),
                null_mut()
            ));
            ok!(urUSMFree(context, start));
        }
    }
    // The driver may not keep so large an alignment.
    let (stype, align, mut start) = (ur_structure_type_t::USM_DESC, 2 << 20, null_mut());
    let description = ur_usm_desc_t { stype, align, ..Default::default() };
    match ur!(urUSMHostAlloc(context, &description, null_mut(), 64, &mut start)) {
        ur_result_t::SUCCESS => assert_eq!(rig.owned(start) as usize % (2 << 20), 0),
        code => assert_eq!(code, ur_result_t::ERROR_UNSUPPORTED_ALIGNMENT),
    }
    let ordinary = (&raw const context).cast();
    assert_eq!(
        info!(urUSMGetMemAllocInfo(context, ordinary, Info::TYPE)).value::<Type>(),
        Type::UNKNOWN
    );
}

fn pools_and_ordered_allocation(rig: &Rig) {
    let (stype, flags) =
        (ur_structure_type_t::USM_POOL_DESC, UR_USM_POOL_FLAG_ZERO_INITIALIZE_BLOCK);
    let pool =
        get!(urUSMPoolCreate(rig.context, &mut ur_usm_pool_desc_t { stype, flags, pNext: null() }));
    rig.defer(move || ok!(urUSMPoolRelease(pool)));
    rig.owned(get!(urUSMDeviceAlloc(rig.context, rig.gpu.device, null(), pool, 1000)));
    for queue in queues(rig) {
        for pool in [pool, null_mut(), pool] {
            let mut start = null_mut();
            rig.keep(get!(urEnqueueUSMDeviceAllocExp(
                queue.0,
                pool,
                4096,
                null(),
                0,
                null(),
                &mut start
            )));
            fill(queue, start, 4096, 7);
            rig.keep(get!(urEnqueueUSMFreeExp(queue.0, pool, start, 0, null())));
        }
        queue.finish();
    }
    ok!(urUSMPoolTrimToExp(rig.context, rig.gpu.device, pool, 0));
}

fn peers(rig: &Rig) {
    let [first, .., last] = rig.gpu.devices[..] else {
        return eprintln!("skipped: the device has no peer");
    };
    let (kernel, buffer) = (rig.kernel(c"add"), rig.buffer(&[0; 64]));
    for peer in [rig.gpu.devices[1], last] {
        let (near, far) = (rig.queue_on(first, IN_ORDER), rig.queue_on(peer, IN_ORDER));
        for queue in [near, far, near] {
            queue.run(kernel, 64, &[Argument::Buffer(buffer), Argument::Int(1)]);
        }
        let support = ur_exp_peer_info_t::UR_PEER_ACCESS_SUPPORT;
        if info!(urUsmP2PPeerAccessGetInfoExp(peer, first, support)).value::<i32>() == 1 {
            ok!(urUsmP2PEnablePeerAccessExp(peer, first));
            far.run(kernel, 64, &[Argument::Pointer(rig.device_memory(256)), Argument::Int(1)]);
            ok!(urUsmP2PDisablePeerAccessExp(peer, first));
        }
    }
}

fn virtual_memory(rig: &Rig) {
    let (context, device, queue) = (rig.context, rig.gpu.device, rig.queue(IN_ORDER));
    for wanted in [1, 4 << 20] {
        let minimum = ur_virtual_mem_granularity_info_t::MINIMUM;
        let page: usize =
            info!(urVirtualMemGranularityGetInfo(context, device, wanted, minimum)).value();
        let size = wanted.next_multiple_of(page);
        let whole = reserve(rig, 2 * size);
        for start in [whole, whole.wrapping_byte_add(size)] {
            let physical = get!(urPhysicalMemCreate(context, device, size, null()));
            ok!(urVirtualMemMap(
                context,
                start,
                size,
                physical,
                0,
                UR_VIRTUAL_MEM_ACCESS_FLAG_READ_WRITE
            ));
            ok!(urPhysicalMemRelease(physical));
            fill(queue, start, size, 7);
        }
        fill(queue, whole, 2 * size, 7);
        ok!(urVirtualMemSetAccess(context, whole, 2 * size, UR_VIRTUAL_MEM_ACCESS_FLAG_READ_ONLY));
        queue.read::<i32>(whole, 16);
        ok!(urVirtualMemUnmap(context, whole, size));
    }
}

fn shadow_memory_of_the_sanitizers(rig: &Rig) {
    let (context, device, queue) = (rig.context, rig.gpu.device, rig.queue(IN_ORDER));
    // The sanitizers tell Ponte Vecchio by its pointers.
    let probe = get!(urUSMDeviceAlloc(context, device, null(), null_mut(), 4));
    ok!(urUSMFree(context, probe));
    if probe as usize >> 52 != 0xff0 {
        return eprintln!("skipped: the device has no 57-bit addresses");
    }
    for size in SHADOWS_ON_PONTE_VECCHIO {
        let start = get!(urVirtualMemReserve(context, PAST_THE_HOST, size));
        let last_page = start.wrapping_byte_add(size - PAGE);
        ok!(urVirtualMemMap(context, last_page, PAGE, physical(rig, PAGE), 0, READ_WRITE));
        fill(queue, last_page, PAGE, 0);
        // Two shadows don't fit together, and a free under the fill would be deferred.
        queue.finish();
        ok!(urVirtualMemFree(context, start, size));
    }
}

fn rights_change_for_one_mapping_alone_unlike_with_intels_adapter(rig: &Rig) {
    let (context, device) = (rig.context, rig.gpu.device);
    let (minimum, read_only) =
        (ur_virtual_mem_granularity_info_t::MINIMUM, UR_VIRTUAL_MEM_ACCESS_FLAG_READ_ONLY);
    let page: usize = info!(urVirtualMemGranularityGetInfo(context, device, 1, minimum)).value();
    let whole = reserve(rig, 2 * page);
    let halves = [whole, whole.wrapping_byte_add(page)];
    for start in halves {
        ok!(urVirtualMemMap(context, start, page, physical(rig, page), 0, READ_WRITE));
    }
    ok!(urVirtualMemSetAccess(context, whole, page, read_only));
    let rights = halves.map(|start| access(rig, start, page));
    halves.into_iter().for_each(|start| ok!(urVirtualMemUnmap(context, start, page)));
    if is_on_intels_adapter() {
        return assert_eq!(rights, [read_only; 2]);
    }
    assert_eq!(rights, [read_only, READ_WRITE]);
    again_on_intels_adapter(&[]);
}

fn host_registration(rig: &Rig) {
    #[repr(align(4096))]
    struct Pages([u8; 8192]);
    let (mut pages, queue) = (Box::new(Pages([0; _])), rig.queue(IN_ORDER));
    let start = pages.0.as_mut_ptr().cast();
    ok!(urUSMImportExp(rig.context, start, 8192));
    fill(queue, start, 8192, 7);
    queue.finish();
    ok!(urUSMReleaseExp(rig.context, start));
    if lacks(rig, ur_device_info_t::USM_HOST_ALLOC_REGISTER_SUPPORT_EXP, "host registration") {
        return;
    }
    ok!(urUSMHostAllocRegisterExp(rig.context, start, 8192, null()));
    fill(queue, start, 8192, 7);
    ok!(urUSMHostAllocUnregisterExp(rig.context, start));
}

fn exportable_memory(rig: &Rig) {
    let (context, device, kind) =
        (rig.context, rig.gpu.device, ur_exp_external_mem_type_t::OPAQUE_FD);
    let start = get!(urMemoryExportAllocExportableMemoryExp(context, device, 0, 1 << 16, kind));
    fill(rig.queue(IN_ORDER), start, 1 << 16, 7);
    let mut descriptor = -1;
    ok!(urMemoryExportExportMemoryHandleExp(
        context,
        device,
        kind,
        start,
        (&raw mut descriptor).cast()
    ));
    assert!(descriptor >= 0);
    ok!(urMemoryExportFreeExportableMemoryExp(context, device, start));
}
