//! Each misuse that the driver can see is reported, once.

use std::ffi::c_void;
use std::ptr::{null, null_mut};
use std::thread;
use std::time::Duration;

use crate::modules::linked_statically;
use crate::support::*;

const STORE: &str = "kernel void k(global int *out) { *out = 1; }";
const STORE_THROUGH_STRUCTURE: &str = "
    typedef struct { int value; global int *out; } Box;
    kernel void k(Box box) { *box.out = box.value; }";
const DG2: Vars = &[("SOFT_GPU_PRESET", "dg2")];

#[repr(C)]
struct Boxed(i32, *mut c_void);

#[test]
fn counter_based_events_are_for_in_order_lists_alone() {
    let expected = [
        "isn't in-order",
        "not created for regular",
        "signalled from the host",
        "be reset",
        "be reset",
    ];
    breaching(&[], &expected, |gpu| {
        let event = gpu.counter_event(0);
        let codes = [
            ze!(zeCommandListAppendSignalEvent(gpu.immediate(0).0, event)),
            ze!(zeCommandListAppendSignalEvent(
                gpu.regular(ZE_COMMAND_LIST_FLAG_IN_ORDER).0,
                event
            )),
            ze!(zeEventHostSignal(event)),
            ze!(zeEventHostReset(event)),
            ze!(zeCommandListAppendEventReset(gpu.immediate(IN_ORDER).0, event)),
        ];
        assert_eq!(codes, [Code::ERROR_INVALID_ARGUMENT; 5]);
    });
}

#[test]
fn the_host_cannot_signal_an_event_that_an_in_order_immediate_list_has() {
    breaching(&[], &["an in-order immediate list has signalled"], |gpu| {
        let (event, list) = (gpu.event(), gpu.immediate(IN_ORDER));
        assert_eq!(ze!(zeCommandListAppendSignalEvent(list.0, event)), Code::SUCCESS);
        list.finish();
        assert_eq!(ze!(zeEventHostReset(event)), Code::SUCCESS);
        assert_eq!(ze!(zeEventHostSignal(event)), Code::ERROR_UNSUPPORTED_FEATURE);
    });
}

#[test]
fn a_barrier_across_tiles_takes_no_timed_event_without_a_pool() {
    let card = [("SOFT_GPU_TILES", "2"), ("ZE_FLAT_DEVICE_HIERARCHY", "COMPOSITE")];
    breaching(&card, &["across tiles"], |gpu| {
        let event = gpu.counter_event(ZE_EVENT_COUNTER_BASED_FLAG_DEVICE_TIMESTAMP);
        let list = gpu.immediate(IN_ORDER);
        assert_eq!(ze!(zeCommandListAppendBarrier(list.0, event, 0, null_mut())), Code::SUCCESS);
        list.finish();
    });
}

#[test]
fn a_regular_list_does_not_open_with_the_signal_of_a_counter_based_event() {
    breaching(&[], &["opens with a signal"; 2], |gpu| {
        let event = gpu.counter_event(ZEX_COUNTER_BASED_EVENT_FLAG_NON_IMMEDIATE);
        let list = gpu.regular(ZE_COMMAND_LIST_FLAG_IN_ORDER);
        let signal_both_ways = || {
            ok!(zeCommandListAppendBarrier(list.0, event, 0, null_mut()));
            ok!(zeCommandListAppendSignalEvent(list.0, event));
        };
        let codes = [
            ze!(zeCommandListAppendBarrier(list.0, event, 0, null_mut())),
            ze!(zeCommandListAppendSignalEvent(list.0, event)),
        ];
        assert_eq!(codes, [Code::SUCCESS; 2]);
        list.wait_for(gpu.event());
        signal_both_ways();
    });
}

#[test]
fn an_ordinary_event_in_flight_is_left_alone() {
    let expected = [
        "that signals it is in flight",
        "again without a reset",
        "is destroyed while",
        "that waits for it",
    ];
    breaching(&[], &expected, |gpu| {
        let (list, out, signalled, awaited) =
            (gpu.immediate(0), gpu.ints(&[0]), gpu.event(), gpu.event());
        pause(true);
        list.fill(out, 1, signalled);
        ok!(zeEventHostReset(signalled));
        list.fill(out, 1, signalled);
        ok!(zeEventDestroy(signalled));
        list.wait_for(awaited);
        ok!(zeEventHostSignal(awaited));
        ok!(zeEventHostReset(awaited));
    });
}

#[test]
fn a_pools_places_are_not_shared_and_outlive_its_events() {
    breaching(&[], &["already holds an event", "before 1 of its events"], |gpu| {
        let pool = gpu.pool(0);
        let _: [ze_event_handle_t; 2] =
            [(); 2].map(|()| get!(zeEventCreate(pool, &Default::default())));
        ok!(zeEventPoolDestroy(pool));
    });
}

#[test]
fn the_host_waits_only_for_events_made_for_it() {
    let expected =
        ["isn't host-visible", "scope isn't HOST", "was not submitted", "without timestamps"];
    breaching(&[], &expected, |gpu| {
        let recorded = gpu.event();
        gpu.regular(0).fill(gpu.ints(&[0]), 1, recorded);
        let device_scope =
            gpu.event_with(ZE_EVENT_POOL_FLAG_HOST_VISIBLE, ZE_EVENT_SCOPE_FLAG_DEVICE);
        for event in [gpu.event_with(0, HOST), device_scope, recorded] {
            assert_eq!(ze!(zeEventHostSynchronize(event, 1000)), Code::NOT_READY);
        }
        let code = ze!(zeEventQueryKernelTimestamp(recorded, &mut Default::default()));
        assert_eq!(code, Code::ERROR_INVALID_SYNCHRONIZATION_OBJECT);
    });
}

#[test]
fn nothing_is_destroyed_under_work_in_flight_which_still_completes() {
    let expected = [
        "zeMemFree: allocation",
        "zeKernelDestroy: kernel",
        "zeModuleDestroy: module",
        "zeCommandListDestroy: command list",
        "zeFenceReset: fence",
        "zeFenceDestroy: fence",
        "zeCommandQueueDestroy: command queue",
        "zeContextDestroy: context",
    ];
    breaching(&[], &expected, |gpu| {
        let (module, list, queue, out) =
            (gpu.module(STORE), gpu.regular(0), gpu.queue(), gpu.ints(&[0]));
        let (kernel, freed) = (Kernel::of(module, "k").with(0, out.0), gpu.ints(&[0]));
        let fence = get!(zeFenceCreate(queue, &Default::default()));
        list.launch(kernel, 1);
        list.fill(freed, 1, NO_EVENT);
        pause(true);
        assert_eq!(list.close().try_execute(queue, fence), Code::SUCCESS);
        ok!(zeMemFree(gpu.context, freed.0));
        ok!(zeKernelDestroy(kernel.0));
        ok!(zeModuleDestroy(module));
        ok!(zeCommandListDestroy(list.0));
        ok!(zeFenceReset(fence));
        ok!(zeFenceDestroy(fence));
        ok!(zeCommandQueueDestroy(queue));
        ok!(zeContextDestroy(gpu.context));
        pause(false);
        ok!(zeDeviceSynchronize(gpu.device));
        assert_eq!(out.read(), [1]);
    });
}

#[test]
fn what_is_gone_is_not_used() {
    let expected = [
        "before 1 of its kernels",
        "is not a live kernel",
        "is in a freed",
        "not the start of a live",
        "is gone",
        "is gone",
        "is gone",
    ];
    breaching(&[], &expected, |gpu| {
        let (module, list, out) = (gpu.module(STORE), gpu.regular(0), gpu.ints(&[0]));
        let kernel = Kernel::of(module, "k").with(0, out.0);
        list.launch(kernel, 1);
        ok!(zeModuleDestroy(module));
        ok!(zeKernelDestroy(kernel.0));
        assert_eq!(list.try_launch(kernel, 1), Code::ERROR_INVALID_ARGUMENT);
        ok!(zeMemFree(gpu.context, out.0));
        assert_eq!(list.try_fill(out.0, &[0], 1, NO_EVENT), Code::ERROR_INVALID_ARGUMENT);
        assert_eq!(ze!(zeMemFree(gpu.context, out.0)), Code::ERROR_INVALID_ARGUMENT);
        list.close().execute(gpu.queue());
    });
}

#[test]
fn a_kernel_is_one_threads_from_its_setters_to_its_launch() {
    breaching(&[], &["another thread changed"], |gpu| {
        let (list, kernel) = (gpu.immediate(IN_ORDER), gpu.kernel("kernel void k(int value) {}"));
        let launch_elsewhere =
            || thread::spawn(move || list.launch(kernel.with(0, 2), 1)).join().unwrap();
        list.launch(kernel.with(0, 1), 1);
        launch_elsewhere();
        kernel.with(0, 3);
        launch_elsewhere();
        list.launch(kernel, 1);
    });
}

#[test]
fn a_launch_has_all_its_arguments_whole() {
    breaching(
        &[],
        &["argument 0 of kernel", "given only 4", "is missing", "copy engine can't"],
        |gpu| {
            let (list, kernel) = (gpu.immediate(0), gpu.kernel("kernel void k(long value) {}"));
            assert_eq!(list.try_launch(kernel, 1), Code::ERROR_INVALID_ARGUMENT);
            kernel.with(0, 1_i32);
            let size = ze_group_size_t { groupSizeX: 1, groupSizeY: 1, groupSizeZ: 1 };
            let code = ze!(zeCommandListAppendLaunchKernelWithArguments(
                list.0,
                kernel.0,
                groups(1),
                size,
                &mut null_mut(),
                null(),
                NO_EVENT,
                0,
                null_mut()
            ));
            assert_eq!(code, Code::ERROR_INVALID_NULL_POINTER);
            assert_eq!(
                gpu.immediate_on(1, 0).try_launch(kernel, 1),
                Code::ERROR_INVALID_COMMAND_LIST_TYPE
            );
        },
    );
}

#[test]
fn a_pointer_in_a_structure_needs_indirect_access_or_residency() {
    breaching(&[], &["without indirect access"], |gpu| {
        let (list, kernel) = (gpu.immediate(IN_ORDER), gpu.kernel(STORE_THROUGH_STRUCTURE));
        let (resident, other) = (gpu.device_memory(4), gpu.device_memory(4));
        ok!(zeContextMakeMemoryResident(gpu.context, gpu.device, resident, 4));
        list.launch(kernel.with(0, Boxed(1, resident)), 1);
        list.launch(kernel.with(0, Boxed(1, other)), 1);
        ok!(zeKernelSetIndirectAccess(kernel.0, ZE_KERNEL_INDIRECT_ACCESS_FLAG_DEVICE));
        list.launch(kernel, 1);
    });
}

#[test]
fn a_peers_memory_needs_access_and_residency() {
    let vars = [("SOFT_GPU_CARDS", "2"), ("SOFT_GPU_PEERS", "0 > 1")];
    let expected = [
        "card 1 has no access",
        "card 1 has no access",
        "not made resident on card 0",
        "built for another card",
    ];
    breaching(&vars, &expected, |near| {
        let far = near.devices()[1];
        let can_access =
            |from: Gpu, to: Gpu| -> u8 { get!(zeDeviceCanAccessPeer(from.device, to.device)) };
        assert_eq!((can_access(near, far), can_access(far, near)), (1, 0));
        let (near_block, far_block) = (near.device_memory(4), far.device_memory(4));
        let code = ze!(zeContextMakeMemoryResident(near.context, far.device, near_block, 4));
        assert_eq!(code, Code::ERROR_INVALID_ARGUMENT);
        assert_eq!(
            far.immediate(0).try_copy(far_block, near_block, 4),
            Code::ERROR_INVALID_ARGUMENT
        );

        let (list, kernel) =
            (near.immediate(0), near.kernel(STORE_THROUGH_STRUCTURE).with(0, Boxed(1, far_block)));
        list.launch(kernel, 1);
        ok!(zeContextMakeMemoryResident(near.context, near.device, far_block, 4));
        list.launch(kernel, 1);
        assert_eq!(far.immediate(0).try_launch(kernel, 1), Code::ERROR_INVALID_ARGUMENT);
    });
}

#[test]
fn a_context_has_only_its_own_devices() {
    breaching(&[("SOFT_GPU_CARDS", "2")], &["is not in context"], |mut gpu| {
        let context = get!(zeContextCreateEx(gpu.driver, &Default::default(), 1, &mut gpu.device));
        let outsider = Gpu { context, ..gpu.devices()[1] };
        assert_eq!(outsider.try_device_memory(4, false), Err(Code::ERROR_INVALID_ARGUMENT));
    });
}

#[test]
fn a_buffer_above_4_gib_needs_its_build_option() {
    breaching(DG2, &["built without -ze-opt-greater-than-4GB"], |gpu| {
        let (list, block, code) =
            (gpu.immediate(IN_ORDER), gpu.try_device_memory(5 << 30, true).unwrap(), spirv(STORE));
        for options in [c"-ze-opt-greater-than-4GB-buffer-required", c""] {
            let module = gpu.try_module(&ze_module_desc_t {
                pBuildFlags: options.as_ptr(),
                ..module_desc(&code)
            });
            list.launch(Kernel::of(module.unwrap(), "k").with(0, block), 1);
        }
    });
}

#[test]
fn copies_and_fills_keep_to_their_memory_and_their_engine() {
    let expected = [
        "not a power of two",
        "passes the engine's 16",
        "run past the end",
        "of shared memory",
        "no memory advice",
    ];
    breaching(DG2, &expected, |gpu| {
        let (compute, copy, block) =
            (gpu.immediate(0), gpu.immediate_on(1, 0), gpu.device_memory(96));
        assert_eq!(compute.try_fill(block, &[0; 3], 96, NO_EVENT), Code::ERROR_INVALID_SIZE);
        assert_eq!(compute.try_fill(block, &[0; 32], 96, NO_EVENT), Code::SUCCESS);
        assert_eq!(copy.try_fill(block, &[0; 32], 96, NO_EVENT), Code::ERROR_INVALID_SIZE);
        assert_eq!(copy.try_fill(block, &[0; 1], 97, NO_EVENT), Code::ERROR_INVALID_SIZE);
        assert_eq!(copy.try_copy(block, gpu.shared_memory(96), 96), Code::SUCCESS);
        ok!(zeCommandListAppendMemoryPrefetch(compute.0, block, 96));
        ok!(zeCommandListAppendMemAdvise(
            compute.0,
            gpu.device,
            block,
            96,
            ze_memory_advice_t::BIAS_CACHED
        ));
        ok!(zeCommandListAppendMemAdvise(
            compute.0,
            gpu.device,
            block,
            96,
            ze_memory_advice_t(1 << 10)
        ));
    });
}

#[test]
fn a_list_is_not_changed_beside_its_synchronization() {
    let output = process(&[], || {
        let gpu = Gpu::open();
        let (list, gate) = (gpu.immediate(IN_ORDER), gpu.event());
        list.wait_for(gate);
        let waiter = thread::spawn(move || list.finish());
        while symbol::<extern "C" fn() -> u64>(&DRIVER, "softGpuBreachCount")() == 0 {
            thread::sleep(Duration::from_millis(10));
            list.barrier();
        }
        ok!(zeEventHostSignal(gate));
        waiter.join().unwrap();
    });
    assert!(reports(&output.stderr, "breach")[0].contains("thread"));
}

#[test]
fn a_regular_list_is_closed_and_idle_when_submitted() {
    let expected = [
        "is not closed",
        "is closed",
        "is still running",
        "reset while it is running",
        "is immediate",
    ];
    breaching(&[], &expected, |gpu| {
        let (list, queue, out) = (gpu.regular(0), gpu.queue(), gpu.ints(&[0]));
        list.fill(out, 1, NO_EVENT);
        assert_eq!(list.try_execute(queue, null_mut()), Code::ERROR_INVALID_ARGUMENT);
        assert_eq!(list.close().try_fill(out.0, &[0], 1, NO_EVENT), Code::ERROR_INVALID_ARGUMENT);
        pause(true);
        list.execute(queue);
        list.execute(queue);
        ok!(zeCommandListReset(list.0));
        assert_eq!(
            gpu.immediate(0).try_execute(queue, null_mut()),
            Code::ERROR_INVALID_COMMAND_LIST_TYPE
        );
    });
}

#[test]
fn the_module_program_extension_gets_several_inputs() {
    breaching(&[], &["a single input"], |gpu| assert!(linked_statically(gpu, &[STORE]).is_ok()));
}

#[test]
fn an_old_driver_is_not_asked_for_what_it_gets_wrong() {
    let use_new_features = |gpu: Gpu| {
        let list = gpu.immediate(ZE_COMMAND_QUEUE_FLAG_COPY_OFFLOAD_HINT);
        gpu.regular(ZE_COMMAND_LIST_FLAG_COPY_OFFLOAD_HINT);
        let (kernel, size) = (
            gpu.kernel("kernel void k() {}"),
            ze_group_size_t { groupSizeX: 1, groupSizeY: 1, groupSizeZ: 1 },
        );
        ok!(zeCommandListAppendLaunchKernelWithArguments(
            list.0,
            kernel.0,
            groups(1),
            size,
            null_mut(),
            null(),
            NO_EVENT,
            0,
            null_mut()
        ));
        ok!(zeDeviceSynchronize(gpu.device));
        assert!(gpu.function::<fn()>("zeGraphGetIdExt").is_some());
    };
    let expected = ["1.14.0", "1.15.0", "1.14.36035", "1.13.36015", "1.15.38921"];
    breaching(&[("SOFT_GPU_DRIVER_VERSION", "1.6.32149")], &expected, use_new_features);
    correct(&[], use_new_features);
}
