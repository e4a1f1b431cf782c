//! Allocating, freeing, copying and filling USM.

use std::ffi::c_void;
use std::ptr::{null, null_mut};

use ur_l0_sys::ur::{ur_usm_alloc_info_t as Info, *};
use ur_l0_sys::ze::{ze_memory_advice_t, ze_result_t};

use crate::common::rig::{Argument::*, *};
use crate::common::*;

fn allocate(rig: &Rig, size: usize) -> Result<*mut c_void, ur_result_t> {
    let mut start = null_mut();
    match ur!(urUSMDeviceAlloc(rig.context, rig.gpu.device, null(), null_mut(), size, &mut start)) {
        ur_result_t::SUCCESS => Ok(start),
        code => Err(code),
    }
}

fn fill(queue: Queue, to: *mut c_void, pattern: &[u8], size: usize) {
    ok!(urEnqueueUSMFill(
        queue.0,
        to,
        pattern.len(),
        pattern.as_ptr().cast(),
        size,
        0,
        null(),
        null_mut()
    ));
}

#[test]
fn an_address_inside_an_allocation_tells_its_kind_range_and_device() {
    with_rig(&[], |rig| {
        let (context, device) = (rig.context, rig.gpu.device);
        for (size, align) in [(1, 0), (700, 64), (5000, 2048), (100, 1 << 16), (5 << 20, 0)] {
            let description = ur_usm_desc_t { align, ..Default::default() };
            let allocations: [(*mut c_void, _); 3] = [
                (
                    get!(urUSMHostAlloc(context, &description, null_mut(), size)),
                    ur_usm_type_t::HOST,
                ),
                (
                    get!(urUSMDeviceAlloc(context, device, &description, null_mut(), size)),
                    ur_usm_type_t::DEVICE,
                ),
                (
                    get!(urUSMSharedAlloc(context, device, &description, null_mut(), size)),
                    ur_usm_type_t::SHARED,
                ),
            ];
            for (start, kind) in allocations {
                let ask = |name| {
                    info!(urUSMGetMemAllocInfo(context, start.wrapping_byte_add(size - 1), name))
                };
                assert_eq!(start as usize % align.max(1) as usize, 0);
                assert_eq!(ask(Info::TYPE).value::<ur_usm_type_t>(), kind);
                assert_eq!(
                    (ask(Info::BASE_PTR).value(), ask(Info::SIZE).value()),
                    (rig.owned(start), size)
                );
                let owner = if kind == ur_usm_type_t::HOST { null_mut() } else { device };
                assert_eq!(ask(Info::DEVICE).value::<ur_device_handle_t>(), owner);
            }
        }
        let on_stack =
            info!(urUSMGetMemAllocInfo(context, (&raw const context).cast(), Info::TYPE));
        assert_eq!(on_stack.value::<ur_usm_type_t>(), ur_usm_type_t::UNKNOWN);
    });
}

#[test]
fn small_allocations_share_slabs_unless_shared_or_told_not_to() {
    for (disabled, slabs) in [("0", 1), ("true", 100)] {
        with_rig(&[("UR_L0_DISABLE_USM_ALLOCATOR", disabled)], |rig| {
            for _ in 0..100 {
                rig.device_memory(64);
                rig.owned(get!(urUSMSharedAlloc(
                    rig.context,
                    rig.gpu.device,
                    null(),
                    null_mut(),
                    64
                )));
            }
            assert_eq!(
                (soft_gpu::calls("zeMemAllocDevice"), soft_gpu::calls("zeMemAllocShared")),
                (slabs, 100)
            );
        });
    }
}

#[test]
fn memory_freed_under_a_pending_command_is_not_reused_until_that_is_done() {
    on_each_queue(|rig, queue| {
        let (gate, doomed) = (rig.gate(), allocate(rig, 3 << 20).unwrap());
        ok!(urEnqueueUSMFill(
            queue.0,
            doomed,
            1,
            [9u8].as_ptr().cast(),
            3 << 20,
            1,
            &gate.event,
            null_mut()
        ));
        ok!(urUSMFree(rig.context, doomed));
        let others = [0; 3].map(|_| rig.device_memory(3 << 20));
        assert!(!others.contains(&doomed));
        gate.open();
        queue.finish();
        assert_eq!(rig.device_memory(3 << 20), doomed);
    });
}

#[test]
fn a_program_that_only_waits_on_events_still_reuses_its_memory() {
    on_each_queue(|rig, queue| {
        let before = soft_gpu::live("allocation");
        for _ in 0..200 {
            let start = allocate(rig, 1 << 20).unwrap();
            let event =
                get!(urEnqueueUSMFill(queue.0, start, 1, [1u8].as_ptr().cast(), 16, 0, null()));
            ok!(urEventWait(1, &event));
            ok!(urEventRelease(event));
            ok!(urUSMFree(rig.context, start));
        }
        assert!(soft_gpu::live("allocation") - before < 10);
    });
}

#[test]
fn freeing_a_large_allocation_waits_for_its_commands() {
    let without_policies =
        [("SOFT_GPU_EXTENSIONS", "-ZE_extension_memory_free_policies"), ("SOFT_GPU_SEED", "1")];
    for vars in SUBMIT_MODES.into_iter().chain([&without_policies[..]]) {
        with_rig(vars, |rig| {
            let (copy, queue, start) =
                (rig.host(&[0u8; 16]), rig.queue(IN_ORDER), allocate(rig, 8 << 20).unwrap());
            fill(queue, start, &[5], 16);
            ok!(urEnqueueUSMMemcpy(queue.0, false, copy.start(), start, 16, 0, null(), null_mut()));
            ok!(urUSMFree(rig.context, start));
            assert_eq!(copy.read(), [5; 16]);
        });
    }
}

#[test]
fn running_out_gives_cached_memory_back_and_then_fails_cleanly() {
    with_rig(&[("SOFT_GPU_MEMORY", "32M")], |rig| {
        let (kept, queue) = (rig.device_memory(64), rig.queue(IN_ORDER));
        fill(queue, kept, &[3], 64);
        for start in [0; 4].map(|_| allocate(rig, 4 << 20).unwrap()) {
            ok!(urUSMFree(rig.context, start));
        }
        let large = [0; 4].map(|_| rig.owned(allocate(rig, 7 << 20).unwrap()));
        assert_eq!(allocate(rig, 7 << 20), Err(ur_result_t::ERROR_OUT_OF_DEVICE_MEMORY));
        fill(queue, large[3], &[1], 64);

        let before = soft_gpu::live("allocation");
        (1..=2).for_each(|nth| {
            soft_gpu::inject(
                "zeContextMakeMemoryResident",
                nth,
                ze_result_t::ERROR_OUT_OF_DEVICE_MEMORY,
            )
        });
        assert_eq!(allocate(rig, 1 << 20), Err(ur_result_t::ERROR_OUT_OF_DEVICE_MEMORY));
        assert_eq!(soft_gpu::live("allocation"), before);
        assert_eq!(queue.read::<u8>(kept, 64), [3; 64]);
    });
}

#[test]
fn an_allocation_stands_if_residency_fails_for_another_reason_than_memory() {
    with_rig(&[], |rig| {
        soft_gpu::inject("zeContextMakeMemoryResident", 1, ze_result_t::ERROR_INVALID_ARGUMENT);
        let (start, queue) = (rig.owned(allocate(rig, 64).unwrap()), rig.queue(IN_ORDER));
        fill(queue, start, &[3], 64);
        assert_eq!(queue.read::<u8>(start, 64), [3; 64]);
    });
}

#[test]
fn more_than_the_allocation_limit_needs_the_setting_that_the_error_names() {
    let large_card = [("SOFT_GPU_PRESET", "dg2"), ("SOFT_GPU_MEMORY", "16G")];
    with_rig(&large_card, |rig| {
        assert_eq!(allocate(rig, 5 << 30), Err(ur_result_t::ERROR_INVALID_USM_SIZE));
        assert!(last_error().contains("UR_L0_ENABLE_RELAXED_ALLOCATION_LIMITS=1"));
    });
    with_rig(
        &[large_card[0], large_card[1], ("UR_L0_ENABLE_RELAXED_ALLOCATION_LIMITS", "1")],
        |rig| {
            let (last, queue) =
                (rig.device_memory(5 << 30).wrapping_byte_add((5 << 30) - 4), rig.queue(IN_ORDER));
            fill(queue, last, &[0], 4);
            queue.run(rig.kernel(c"add"), 1, &[Pointer(last), Int(8)]);
            assert_eq!(queue.read::<i32>(last, 1), [8]);
            assert_eq!(allocate(rig, usize::MAX), Err(ur_result_t::ERROR_INVALID_USM_SIZE));
        },
    );
}

#[test]
fn memory_is_resident_only_where_it_can_and_may_be_reached() {
    let residencies = || soft_gpu::calls("zeContextMakeMemoryResident");
    let allocate_on = |rig: &Rig, device: usize| {
        let before = residencies();
        let start = rig.owned(get!(urUSMDeviceAlloc(
            rig.context,
            rig.gpu.devices[device],
            null(),
            null_mut(),
            4
        )));
        (start, residencies() - before)
    };
    with_rig(
        &[("SOFT_GPU_CARDS", "2"), ("SOFT_GPU_PEERS", "0>1"), ("SOFT_GPU_LINK", "fabric")],
        |rig| {
            assert_eq!([allocate_on(rig, 0).1, allocate_on(rig, 1).1], [1, 2]);
        },
    );
    with_rig(
        &[("SOFT_GPU_CARDS", "2"), ("SYCL_UR_L0_RESTRICT_USM_RESIDENCY_TO_P2P", "1")],
        |rig| {
            let (start, count) = allocate_on(rig, 1);
            assert_eq!(count, 1);
            ok!(urUsmP2PEnablePeerAccessExp(rig.gpu.devices[0], rig.gpu.devices[1]));
            assert_eq!(residencies(), 2);
            let queue = rig.queue(IN_ORDER);
            fill(queue, start, &[6], 4);
            assert_eq!(queue.read::<u8>(start, 4), [6; 4]);
        },
    );
}

#[test]
fn a_pool_keeps_its_memory_apart_and_zeroes_it_if_asked() {
    with_rig(&[("SOFT_GPU_SEED", "1")], |rig| {
        let mut description = ur_usm_pool_desc_t {
            flags: UR_USM_POOL_FLAG_ZERO_INITIALIZE_BLOCK,
            ..Default::default()
        };
        let (pool, plain) =
            (get!(urUSMPoolCreate(rig.context, &mut description)), rig.device_memory(64));
        let start =
            rig.owned(get!(urUSMDeviceAlloc(rig.context, rig.gpu.device, null(), pool, 64)));
        assert!((start as usize).abs_diff(plain as usize) >= 4096);
        assert_eq!(
            info!(urUSMGetMemAllocInfo(rig.context, start, Info::POOL))
                .value::<ur_usm_pool_handle_t>(),
            pool
        );
        ok!(urUSMPoolRelease(pool));
        assert_eq!(rig.queue(IN_ORDER).read::<u8>(start, 64), [0; 64]);
    });
}

#[test]
fn a_fill_takes_any_pattern_in_few_commands() {
    on_each_queue(|rig, queue| {
        for length in [1, 3, 12, 16, 256, 5000] {
            let mut pattern: Vec<u8> = (0..length).map(|index| (index % 251) as u8).collect();
            let (expected, to) = (pattern.repeat(777), rig.device_memory(length * 777));
            let before = soft_gpu::calls("zeCommandListAppendMemoryCopy");
            let event = rig.keep(get!(urEnqueueUSMFill(
                queue.0,
                to,
                length,
                pattern.as_ptr().cast(),
                length * 777,
                0,
                null()
            )));
            pattern.fill(0xff);
            assert!(soft_gpu::calls("zeCommandListAppendMemoryCopy") - before <= 11);
            let mut result = vec![0u8; expected.len()];
            ok!(urEnqueueUSMMemcpy(
                queue.0,
                true,
                result.as_mut_ptr().cast(),
                to,
                result.len(),
                1,
                &event,
                null_mut()
            ));
            assert!(result == expected, "a pattern of {length} bytes");
        }
    });
}

#[test]
fn two_dimensional_fills_and_copies_leave_the_gaps_alone() {
    on_each_queue(|rig, queue| {
        for (width, pattern) in [(4, &[1u8, 2][..]), (3, &[1, 2, 3, 4]), (8, &[5])] {
            let (filled, copied) = (rig.host(&[0u8; 8 * 12]), rig.host(&[0u8; 9 * 12]));
            let bytes = pattern.as_ptr().cast();
            let event = get!(urEnqueueUSMFill2D(
                queue.0,
                filled.start(),
                8,
                pattern.len(),
                bytes,
                width,
                12,
                0,
                null()
            ));
            ok!(urEnqueueUSMMemcpy2D(
                queue.0,
                true,
                copied.start(),
                9,
                filled.start(),
                8,
                width,
                12,
                1,
                &rig.keep(event),
                null_mut()
            ));
            for (result, pitch) in [(filled.read(), 8), (copied.read(), 9)] {
                let at = |(y, x): (usize, usize)| {
                    if x < width { pattern[(y * width + x) % pattern.len()] } else { 0 }
                };
                assert_eq!(
                    result,
                    (0..pitch * 12)
                        .map(|index| at((index / pitch, index % pitch)))
                        .collect::<Vec<_>>()
                );
            }
        }
    });
}

#[test]
fn a_prefetch_keeps_its_place_in_the_order() {
    on_each_queue(|rig, queue| {
        let (gate, start) = (
            rig.gate(),
            rig.owned(get!(urUSMSharedAlloc(rig.context, rig.gpu.device, null(), null_mut(), 64))),
        );
        let before = soft_gpu::calls("zeCommandListAppendMemoryPrefetch");
        let event = rig.keep(get!(urEnqueueUSMPrefetch(
            queue.0,
            start,
            64,
            UR_USM_MIGRATION_FLAG_HOST_TO_DEVICE,
            1,
            &gate.event
        )));
        assert_eq!(soft_gpu::calls("zeCommandListAppendMemoryPrefetch") - before, 1);
        assert!(!is_complete(event));
        let_work_run();
        assert!(!is_complete(event));
        gate.open();
        ok!(urEventWait(1, &event));
    });
}

#[test]
fn each_advice_flag_becomes_its_own_advice() {
    const LOGGER: &str = r#"
        #include <stdio.h>
        int zeCommandListAppendMemAdvise(void *list, void *device, void *start, size_t size, int advice) {
            printf("advice %d\n", advice);
            return 0;
        }"#;
    let output = isolated(&[], || {
        libraries::load_ze_loader_with(LOGGER);
        let gpu = Gpu::start();
        let rig = Rig::new(&gpu);
        let start =
            rig.owned(get!(urUSMSharedAlloc(rig.context, gpu.device, null(), null_mut(), 64)));
        let flags = UR_USM_ADVICE_FLAG_SET_READ_MOSTLY | UR_USM_ADVICE_FLAG_BIAS_UNCACHED;
        ok!(urEventWait(
            1,
            &rig.keep(get!(urEnqueueUSMAdvise(rig.queue(IN_ORDER).0, start, 64, flags)))
        ));
    });
    let expected = [ze_memory_advice_t::SET_READ_MOSTLY, ze_memory_advice_t::BIAS_UNCACHED];
    assert_eq!(output.stdout, expected.map(|advice| format!("advice {}\n", advice.0)).concat());
}

#[test]
fn host_memory_is_imported_and_copied_outside_any_queue() {
    with_rig(&[], |rig| {
        let (mut bytes, middle) = (vec![4u8; 8192], rig.device_memory(4096));
        let start = bytes.as_mut_ptr().cast();
        ok!(urUSMImportExp(rig.context, start, 8192));
        assert_eq!(soft_gpu::live("imported pointer"), 1);
        ok!(urUSMContextMemcpyExp(rig.context, middle, start, 4096));
        ok!(urUSMReleaseExp(rig.context, start));
        assert_eq!(rig.queue(IN_ORDER).read::<u8>(middle, 4096), [4; 4096]);
    });
}

#[test]
fn imports_and_advice_are_hints_that_never_fail() {
    let without = [("SOFT_GPU_EXTENSIONS", "-ZEX_driver_import_host_pointer")];
    for (vars, imports) in [(&[][..], 1), (&without, 0)] {
        with_rig(vars, |rig| {
            let (mut bytes, context) = (vec![0u8; 4 << 12], rig.context);
            let start: *mut c_void = bytes.as_mut_ptr().cast();
            let page = |index: usize| start.wrapping_byte_add(index << 12);
            ok!(urUSMImportExp(context, null_mut(), 0));
            ok!(urUSMImportExp(context, page(0), 0));
            ok!(urUSMImportExp(context, page(1), 2 << 12));
            // Across its start, within it, and across its end.
            for (first, size) in [(0, 2 << 12), (2, 16), (2, 2 << 12)] {
                ok!(urUSMImportExp(context, page(first), size));
                ok!(urUSMReleaseExp(context, page(first)));
                assert_eq!(soft_gpu::live("imported pointer"), imports);
            }
            for start in [page(1), page(1), null_mut(), rig.host(&[0]).start()] {
                ok!(urUSMReleaseExp(context, start));
                assert_eq!(soft_gpu::live("imported pointer"), 0);
            }
            let (queue, memory) = (rig.queue(IN_ORDER), rig.device_memory(64));
            ok!(urEnqueueUSMAdvise(queue.0, memory, 64, 1 << 30, null_mut()));
        });
    }
}

#[test]
fn bad_requests_are_refused_and_harm_nothing() {
    with_rig(&[], |rig| {
        let (start, queue, byte) =
            (rig.device_memory(64), rig.queue(IN_ORDER), [1u8; 3].as_ptr().cast());
        assert_eq!(allocate(rig, 0), Err(ur_result_t::ERROR_INVALID_USM_SIZE));
        let odd = ur_usm_desc_t { align: 3, ..Default::default() };
        fails!(
            ERROR_INVALID_VALUE,
            urUSMHostAlloc(rig.context, &odd, null_mut(), 8, &mut null_mut())
        );
        assert_ne!(
            ur!(urUSMHostAlloc(rig.context, null(), null_mut(), usize::MAX, &mut null_mut())),
            ur_result_t::SUCCESS
        );

        let freed = allocate(rig, 64).unwrap();
        ok!(urUSMFree(rig.context, freed));
        fails!(ERROR_INVALID_MEM_OBJECT, urUSMFree(rig.context, freed));
        fails!(ERROR_INVALID_MEM_OBJECT, urUSMFree(rig.context, start.wrapping_byte_add(1)));
        fails!(ERROR_INVALID_NULL_POINTER, urUSMFree(rig.context, null_mut()));

        fails!(
            ERROR_INVALID_SIZE,
            urEnqueueUSMFill(queue.0, start, 3, byte, 64, 0, null(), null_mut())
        );
        fails!(
            ERROR_INVALID_SIZE,
            urEnqueueUSMFill(queue.0, start, 0, byte, 64, 0, null(), null_mut())
        );
        fails!(
            ERROR_INVALID_SIZE,
            urEnqueueUSMMemcpy2D(
                queue.0,
                true,
                start,
                1 << 32,
                start,
                8,
                4,
                2,
                0,
                null(),
                null_mut()
            )
        );
        fill(queue, start, &[2], 64);
        assert_eq!(queue.read::<u8>(start, 64), [2; 64]);
    });
}

#[test]
fn contexts_that_share_a_native_one_wait_for_each_others_commands() {
    with_rig(&[], |rig| {
        let (sibling, gate, doomed) = (Rig::new(rig.gpu), rig.gate(), allocate(rig, 64).unwrap());
        let queue = sibling.queue(IN_ORDER);
        ok!(urEnqueueUSMFill(
            queue.0,
            doomed,
            1,
            [9u8].as_ptr().cast(),
            64,
            1,
            &gate.event,
            null_mut()
        ));
        ok!(urUSMFree(sibling.context, doomed));
        assert_ne!(rig.device_memory(64), doomed);
        gate.open();
    });
}
