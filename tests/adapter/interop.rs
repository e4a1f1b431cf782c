//! What a library such as oneDNN learns from Level Zero agrees with what it learns from us.

use std::ptr::{null, null_mut};

use ur_l0_sys::ur::{ur_device_info_t as Info, *};
use ur_l0_sys::ze::*;

use crate::common::rig::*;
use crate::common::tree::*;
use crate::common::*;

const PRESETS: [&str; 4] = ["bmg", "dg2", "pvc-2x2", "tgllp"];

fn native(device: ur_device_handle_t) -> ze_device_handle_t {
    let handle: usize = get!(urDeviceGetNativeHandle(device));
    handle as _
}

#[test]
fn a_device_has_one_native_handle_however_it_is_reached() {
    with_rig(&[("SOFT_GPU_PRESET", "pvc-2x2")], |rig| {
        let driver: usize = get!(urPlatformGetNativeHandle(rig.gpu.platform));
        let mut own = vec![null_mut(); rig.gpu.devices.len()];
        ze!(zeDeviceGet(driver as _, &mut (own.len() as u32), own.as_mut_ptr()));
        let of_context = info!(urContextGetInfo(rig.context, ur_context_info_t::DEVICES)).array();

        for (index, &device) in rig.gpu.devices.iter().enumerate() {
            let queue = rig.queue_on(device, IN_ORDER);
            let memory =
                rig.owned(get!(urUSMDeviceAlloc(rig.context, device, null(), null_mut(), 4)));
            let of_memory = ur_usm_alloc_info_t::DEVICE;
            for reached in [
                device,
                of_context[index],
                info!(urQueueGetInfo(queue.0, ur_queue_info_t::DEVICE)).value(),
                info!(urUSMGetMemAllocInfo(rig.context, memory, of_memory)).value(),
            ] {
                assert_eq!(native(reached), own[index]);
            }

            let (stype, mut owner) =
                (ze_structure_type_t::MEMORY_ALLOCATION_PROPERTIES, null_mut());
            let mut properties = ze_memory_allocation_properties_t { stype, ..Default::default() };
            ze!(zeMemGetAllocProperties(rig.native_context(), memory, &mut properties, &mut owner));
            assert_eq!(owner, own[index]);
        }
    });
}

#[test]
fn the_uuid_ip_version_and_eu_count_are_level_zeros() {
    for preset in PRESETS {
        on_gpu(&[("SOFT_GPU_PRESET", preset), ("ZE_FLAT_DEVICE_HIERARCHY", "COMPOSITE")], |gpu| {
            for device in whole_tree(&gpu.devices) {
                let stype = ze_structure_type_t::EU_COUNT_EXT;
                let mut units = ze_eu_count_ext_t { stype, ..Default::default() };
                let mut ip = ze_device_ip_version_ext_t {
                    stype: ze_structure_type_t::DEVICE_IP_VERSION_EXT,
                    pNext: (&raw mut units).cast(),
                    ipVersion: 0,
                };
                let mut core = ze_device_properties_t {
                    stype: ze_structure_type_t::DEVICE_PROPERTIES,
                    pNext: (&raw mut ip).cast(),
                    ..Default::default()
                };
                ze!(zeDeviceGetProperties(native(device), &mut core));
                assert!(ip.ipVersion > 0 && units.numTotalEUs > 0);
                assert_eq!(ask(device, Info::UUID).value::<[u8; 16]>(), core.uuid.id);
                assert_eq!(ask(device, Info::IP_VERSION).value::<u32>(), ip.ipVersion);
                assert_eq!(ask(device, Info::GPU_EU_COUNT).value::<u32>(), units.numTotalEUs);
            }
        });
    }
}

/// UR has no query of its own for them: SYCL offers atomics on each type that the device has.
#[test]
fn a_float_type_is_claimed_exactly_where_level_zero_has_its_atomics() {
    for preset in PRESETS {
        on_gpu(&[("SOFT_GPU_PRESET", preset)], |gpu| {
            let stype = ze_structure_type_t::FLOAT_ATOMIC_EXT_PROPERTIES;
            let mut atomics = ze_float_atomic_ext_properties_t { stype, ..Default::default() };
            let mut module = ze_device_module_properties_t {
                stype: ze_structure_type_t::DEVICE_MODULE_PROPERTIES,
                pNext: (&raw mut atomics).cast(),
                ..Default::default()
            };
            ze!(zeDeviceGetModuleProperties(native(gpu.device), &mut module));
            for (query, flags) in [
                (Info::HALF_FP_CONFIG, atomics.fp16Flags),
                (Info::SINGLE_FP_CONFIG, atomics.fp32Flags),
                (Info::DOUBLE_FP_CONFIG, atomics.fp64Flags),
            ] {
                assert_eq!(ask(gpu.device, query).value::<u32>() != 0, flags != 0, "{query:?}");
            }
            let has_wide_atomics = module.flags & ZE_DEVICE_MODULE_FLAG_INT64_ATOMICS != 0;
            assert_eq!(ask(gpu.device, Info::ATOMIC_64).is_true(), has_wide_atomics);
        });
    }
}

/// A native command that uses 40 MiB of scratch memory in turn. Returns how often it made the
/// adapter synchronise a list.
fn churn_natively(rig: &Rig, queue: Queue) -> u64 {
    unsafe extern "C" fn churn(_: ur_queue_handle_t, data: *mut std::ffi::c_void) {
        // SAFETY: the caller gives this pair, and waits.
        let (rig, asked) = unsafe { &mut *data.cast::<(&Rig, u64)>() };
        let before = soft_gpu::calls("zeCommandListHostSynchronize");
        for _ in 0..40 {
            let start =
                get!(urUSMDeviceAlloc(rig.context, rig.gpu.device, null(), null_mut(), 1 << 20));
            ok!(urUSMFree(rig.context, start));
        }
        *asked = soft_gpu::calls("zeCommandListHostSynchronize") - before;
    }
    let mut pair = (rig, u64::MAX);
    let data = (&raw mut pair).cast();
    ok!(urEnqueueNativeCommandExp(
        queue.0,
        Some(churn),
        data,
        0,
        null(),
        null(),
        0,
        null(),
        null_mut()
    ));
    queue.finish();
    pair.1
}

#[test]
fn a_native_commands_scratch_memory_is_reused_without_touching_its_list_meanwhile() {
    with_rig(&[], |rig| {
        let queue = rig.queue(IN_ORDER);
        (0..10).for_each(|_| assert_eq!(churn_natively(rig, queue), 0));
        assert!(soft_gpu::live("allocation") < 200);
    });
}

#[test]
fn a_native_command_that_runs_out_of_memory_gets_what_it_freed() {
    with_rig(&[("SOFT_GPU_MEMORY", "16M")], |rig| {
        churn_natively(rig, rig.queue(IN_ORDER));
        assert!(soft_gpu::calls("zeMemAllocDevice") > 16 && soft_gpu::live("allocation") <= 16);
    });
}

/// The calls that use an immediate list from outside a command.
fn calls_into_lists() -> u64 {
    soft_gpu::calls("zeCommandListHostSynchronize") + soft_gpu::calls("zeCommandListAppendBarrier")
}

#[test]
fn no_call_outside_a_queue_touches_the_list_that_the_program_holds() {
    for vars in [&SUBMIT_MODES[0], &SUBMIT_MODES[3]] {
        with_rig(&[*vars, &[("SOFT_GPU_MEMORY", "96M")]].concat(), |rig| {
            let (gate, queue, kernel) = (rig.gate(), rig.queue(IN_ORDER), rig.kernel(c"add"));
            let allocate = |size| {
                get!(urUSMDeviceAlloc(rig.context, rig.gpu.device, null(), null_mut(), size))
            };
            let _: usize = get!(urQueueGetNativeHandle(queue.0, null_mut()));
            let used = allocate(1 << 20);
            let (arguments, waits) = ([Argument::Pointer(used), Argument::Int(1)], &[gate.event]);
            let arguments = &c_arguments(&arguments);
            let launch = Launch { kernel, arguments, global: 1, waits, ..Launch::default() };
            assert_eq!(queue.try_launch(launch, null_mut()), ur_result_t::SUCCESS);

            let before = calls_into_lists();
            ok!(urUSMFree(rig.context, used));
            for _ in 0..40 {
                let start = allocate(1 << 20);
                assert_ne!(start, used, "a pending command still uses it");
                ok!(urUSMFree(rig.context, start));
            }
            gate.open();
            // Far more than the card has, so freed memory must come back without a finish.
            (0..500).for_each(|_| ok!(urUSMFree(rig.context, allocate(1 << 20))));
            ok!(urDeviceWaitExp(rig.gpu.device));
            assert_eq!(calls_into_lists(), before);
        });
    }
}

#[test]
fn another_thread_waits_for_a_native_commands_callback() {
    use std::sync::Barrier;

    unsafe extern "C" fn linger(_: ur_queue_handle_t, data: *mut std::ffi::c_void) {
        // SAFETY: the caller gives this pair, and waits.
        let (meeting, calls) = unsafe { &mut *data.cast::<(&Barrier, u64)>() };
        *calls = soft_gpu::calls_during(|| {
            meeting.wait();
            let_work_run();
        });
    }
    with_rig(&[], |rig| {
        let (queue, bytes, meeting) = (rig.queue(IN_ORDER), rig.host(&[1u8, 0]), Barrier::new(2));
        let mut pair = (&meeting, u64::MAX);
        std::thread::scope(|scope| {
            scope.spawn(|| {
                let (queue, bytes) = (&queue, &bytes);
                let (to, from) = (bytes.start().wrapping_add(1), bytes.start());
                meeting.wait();
                ok!(urEnqueueUSMMemcpy(queue.0, false, to, from, 1, 0, null(), null_mut()));
                queue.finish();
            });
            let (callback, data) = (Some(linger as _), (&raw mut pair).cast());
            let none = null();
            ok!(urEnqueueNativeCommandExp(
                queue.0,
                callback,
                data,
                0,
                null(),
                null(),
                0,
                none,
                null_mut()
            ));
        });
        assert_eq!((pair.1, bytes.read()), (0, vec![1, 1]));
    });
}
