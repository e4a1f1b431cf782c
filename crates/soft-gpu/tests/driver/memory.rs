//! Allocations, their limits, and the ways to free them.

use std::ffi::c_void;
use std::ptr::{null, null_mut};

use crate::support::*;

const GIB: usize = 1 << 30;

fn kind(gpu: Gpu, address: *mut c_void) -> (ze_memory_type_t, ze_device_handle_t) {
    let mut properties = ze_memory_allocation_properties_t::default();
    let device = get!(zeMemGetAllocProperties(gpu.context, address, &mut properties));
    (properties.type_, device)
}

fn free_with(gpu: Gpu, policy: u32, address: *mut c_void) {
    let desc = ze_memory_free_ext_desc_t { freePolicy: policy, ..Default::default() };
    ok!(zeMemFreeExt(gpu.context, &desc, address));
}

#[test]
fn an_allocation_is_found_by_any_address_in_it() {
    correct(&[], |gpu| {
        let blocks = [
            (gpu.ints(&[0; 25]).0, ze_memory_type_t::HOST, null_mut()),
            (gpu.device_memory(100), ze_memory_type_t::DEVICE, gpu.device),
            (gpu.shared_memory(100), ze_memory_type_t::SHARED, gpu.device),
        ];
        for (start, expected, device) in blocks {
            let (last, mut base) = (start.wrapping_byte_add(99), null_mut());
            assert_eq!(kind(gpu, last), (expected, device));
            assert_eq!(
                (get!(zeMemGetAddressRange(gpu.context, last, &mut base)), base),
                (100, start)
            );
            assert_eq!(kind(gpu, last.wrapping_byte_add(1)).0, ze_memory_type_t::UNKNOWN);
            ok!(zeMemFree(gpu.context, start));
            assert_eq!(kind(gpu, start).0, ze_memory_type_t::UNKNOWN);
        }
    });
}

#[test]
fn sizes_and_alignments_are_checked_and_kept() {
    correct(&[], |gpu| {
        let mut block = null_mut();
        let mut allocate = |size, alignment| {
            ze!(zeMemAllocHost(gpu.context, &Default::default(), size, alignment, &mut block))
        };
        assert_eq!(allocate(0, 0), Code::ERROR_UNSUPPORTED_SIZE);
        assert_eq!(allocate(usize::MAX, 0), Code::ERROR_UNSUPPORTED_SIZE);
        assert_eq!(allocate(8, 24), Code::ERROR_UNSUPPORTED_ALIGNMENT);
        assert_eq!(allocate(8, 1 << 63), Code::ERROR_OUT_OF_HOST_MEMORY);
        assert_eq!(allocate(8, 1 << 24), Code::SUCCESS);
        assert_eq!(block.addr() % (1 << 24), 0);
    });
}

#[test]
fn a_large_allocation_needs_relaxed_limits_and_room() {
    correct(&[("SOFT_GPU_PRESET", "dg2"), ("SOFT_GPU_MEMORY", " 8 gib ")], |gpu| {
        assert_eq!(gpu.try_device_memory(5 * GIB, false), Err(Code::ERROR_UNSUPPORTED_SIZE));
        assert_eq!(gpu.try_device_memory(9 * GIB, true), Err(Code::ERROR_UNSUPPORTED_SIZE));
        let block = gpu.try_device_memory(5 * GIB, true).unwrap();
        assert_eq!(gpu.try_device_memory(5 * GIB, true), Err(Code::ERROR_OUT_OF_DEVICE_MEMORY));
        ok!(zeMemFree(gpu.context, block));
        assert!(gpu.try_device_memory(5 * GIB, true).is_ok());
    });
}

#[test]
fn a_blocking_free_waits_and_a_deferred_one_keeps_the_contents() {
    correct(ADVERSARIAL, |gpu| {
        let (list, out, from) = (gpu.immediate(IN_ORDER), gpu.ints(&[0]), gpu.ints(&[1]));
        list.copy(out, from);
        free_with(gpu, ZE_DRIVER_MEMORY_FREE_POLICY_EXT_FLAG_BLOCKING_FREE, from.0);
        assert_eq!(out.read(), [1]);

        let from = gpu.ints(&[2]);
        pause(true);
        list.copy(out, from);
        free_with(gpu, ZE_DRIVER_MEMORY_FREE_POLICY_EXT_FLAG_DEFER_FREE, from.0);
        pause(false);
        list.finish();
        assert_eq!(out.read(), [2]);
    });
}

#[test]
fn the_programs_own_memory_can_be_mapped_or_imported() {
    #[repr(align(4096))]
    struct Page([u8; 4096]);
    correct(&[], |gpu| {
        let mut page = Box::new(Page([7; 4096]));
        let start: *mut c_void = page.0.as_mut_ptr().cast();
        let stype = Tag::EXTERNAL_MEMMAP_SYSMEM_EXT_DESC;
        let system = ze_external_memmap_sysmem_ext_desc_t {
            stype,
            pNext: null(),
            pSystemMemory: start,
            size: 4096,
        };
        let desc = ze_host_mem_alloc_desc_t { pNext: link(&system), ..Default::default() };
        let mapped: *mut c_void = get!(zeMemAllocHost(gpu.context, &desc, 4096, 0));
        assert_eq!((mapped, kind(gpu, start).0), (start, ze_memory_type_t::HOST));
        ok!(zeMemFree(gpu.context, start));
        assert_eq!(page.0[0], 7);

        let import: zexDriverImportExternalPointer =
            gpu.function("zexDriverImportExternalPointer").unwrap();
        let release: zexDriverReleaseImportedPointer =
            gpu.function("zexDriverReleaseImportedPointer").unwrap();
        assert_eq!(call!(import, gpu.driver, start, 100), Code::SUCCESS);
        assert_eq!(
            call!(import, gpu.driver, start.wrapping_byte_add(50), 100),
            Code::ERROR_OVERLAPPING_REGIONS
        );
        assert_eq!(call!(release, gpu.driver, start), Code::SUCCESS);
        assert_eq!(call!(release, gpu.driver, start), Code::ERROR_INVALID_ARGUMENT);
    });
}

#[test]
fn sysman_finds_a_tile_by_its_uuid_and_follows_its_free_memory() {
    correct(&[("SOFT_GPU_PRESET", "pvc-2x2"), ("SOFT_GPU_MEMORY", "2G")], |gpu| {
        let gpu = gpu.devices()[3];
        gpu.device_memory(1 << 20);
        ok!(zesInit(0));
        let (uuid, mut card, mut on_tile) =
            (zes_uuid_t { id: gpu.properties().uuid.id }, null_mut(), 0);
        let tile = get!(zesDriverGetDeviceByUuidExp(
            all!(zesDriverGet())[0],
            uuid,
            &mut card,
            &mut on_tile
        ));
        assert_eq!((on_tile, tile), (1, 1));
        let free = |module| {
            let state: zes_mem_state_t = get!(zesMemoryGetState(module));
            state.free as usize
        };
        let modules = all!(zesDeviceEnumMemoryModules(card));
        assert_eq!(Vec::from_iter(modules.into_iter().map(free)), [GIB, GIB - (1 << 20)]);
    });
}
