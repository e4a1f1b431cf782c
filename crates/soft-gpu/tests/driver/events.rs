//! Ordinary and counter-based events, and timestamps.

use std::ptr::{null, null_mut};
use std::thread::sleep;
use std::time::Duration;

use crate::support::*;

const TIMED: u32 = ZE_EVENT_POOL_FLAG_HOST_VISIBLE | ZE_EVENT_POOL_FLAG_KERNEL_TIMESTAMP;

#[test]
fn a_list_signals_waits_for_and_resets_an_ordinary_event() {
    in_both_modes(|gpu| {
        let (waiter, signaller, event, out) =
            (gpu.immediate(0), gpu.immediate(0), gpu.event(), gpu.ints(&[0]));
        waiter.wait_for(event);
        waiter.fill(out, 1, NO_EVENT);
        ok!(zeCommandListAppendEventReset(waiter.0, event));
        assert_eq!(ze!(zeCommandListHostSynchronize(waiter.0, 50_000_000)), Code::NOT_READY);
        ok!(zeCommandListAppendSignalEvent(signaller.0, event));
        waiter.finish();
        assert_eq!((out.read()[0], ze!(zeEventQueryStatus(event))), (1, Code::NOT_READY));
    });
}

#[test]
fn each_kind_of_counter_based_event_starts_complete_and_follows_its_command() {
    correct(&[], |gpu| {
        let flags = ZE_EVENT_COUNTER_BASED_FLAG_HOST_VISIBLE;
        let core = ze_event_counter_based_desc_t { flags, signal: HOST, ..Default::default() };
        let counting = ze_event_pool_counter_based_exp_desc_t {
            stype: Tag::COUNTER_BASED_EVENT_POOL_EXP_DESC,
            ..Default::default()
        };
        let flags = ZE_EVENT_POOL_FLAG_HOST_VISIBLE;
        let pool =
            ze_event_pool_desc_t { pNext: link(&counting), flags, count: 1, ..Default::default() };
        let pool = get!(zeEventPoolCreate(gpu.context, &pool, 0, null_mut()));
        let events = [
            get!(zeEventCounterBasedCreate(gpu.context, gpu.device, &core)),
            get!(zeEventCreate(pool, &ze_event_desc_t { signal: HOST, ..Default::default() })),
            gpu.counter_event(0),
        ];
        for event in events {
            ok!(zeEventQueryStatus(event));
            let out = gpu.ints(&[0]);
            pause(true);
            gpu.immediate(IN_ORDER).fill(out, 1, event);
            assert_eq!(ze!(zeEventQueryStatus(event)), Code::NOT_READY);
            pause(false);
            ok!(zeEventHostSynchronize(event, FOREVER));
            assert_eq!(out.read(), [1]);
        }
    });
}

#[test]
fn a_wait_keeps_the_state_that_a_counter_based_event_had_at_its_append() {
    in_both_modes(|gpu| {
        let [first, waiter, second] = [(); 3].map(|()| gpu.immediate(IN_ORDER));
        let (event, gate, from, to) =
            (gpu.counter_event(0), gpu.event(), gpu.ints(&[0]), gpu.ints(&[0]));
        first.wait_for(gate);
        first.fill(from, 5, event);
        waiter.wait_for(event);
        waiter.copy(to, from);
        ok!(zeCommandListAppendSignalEvent(second.0, event));
        ok!(zeEventHostSynchronize(event, FOREVER));
        ok!(zeEventDestroy(event));
        assert_eq!(ze!(zeCommandListHostSynchronize(waiter.0, 50_000_000)), Code::NOT_READY);
        ok!(zeEventHostSignal(gate));
        waiter.finish();
        assert_eq!(to.read(), [5]);
    });
}

#[test]
fn running_a_regular_list_again_rearms_its_counter_based_events() {
    correct(&[], |gpu| {
        let (list, queue) = (gpu.regular(ZE_COMMAND_LIST_FLAG_IN_ORDER), gpu.queue());
        let event = gpu.counter_event(ZEX_COUNTER_BASED_EVENT_FLAG_NON_IMMEDIATE);
        list.fill(gpu.ints(&[0]), 1, event);
        list.close();
        for _ in 0..2 {
            pause(true);
            list.execute(queue);
            assert_eq!(ze!(zeEventQueryStatus(event)), Code::NOT_READY);
            pause(false);
            ok!(zeEventHostSynchronize(event, FOREVER));
        }
    });
}

#[test]
fn timestamps_lie_between_the_clock_readings_around_them() {
    in_both_modes(|gpu| {
        let now = || get!(zeDeviceGetGlobalTimestamps(gpu.device, &mut 0));
        let (list, mut event) = (gpu.immediate(IN_ORDER), gpu.event_with(TIMED, HOST));
        let (before, mut written) = (now(), 0_u64);
        let mut copied = ze_kernel_timestamp_result_t::default();
        list.fill(gpu.ints(&vec![0; 1 << 20]), 1, event);
        let place = (&raw mut copied).cast();
        ok!(zeCommandListAppendQueryKernelTimestamps(
            list.0,
            1,
            &mut event,
            place,
            null(),
            NO_EVENT,
            0,
            null_mut()
        ));
        ok!(zeCommandListAppendWriteGlobalTimestamp(list.0, &mut written, NO_EVENT, 0, null_mut()));
        list.finish();
        let ze_kernel_timestamp_result_t { global, .. } = get!(zeEventQueryKernelTimestamp(event));
        assert!([before, global.kernelStart, global.kernelEnd, written, now()].is_sorted());
        assert!(global.kernelStart < global.kernelEnd);
        assert_eq!(copied.global.kernelEnd, global.kernelEnd);
    });
}

#[test]
fn the_timer_has_its_rate_and_wraps_at_its_valid_bits() {
    // A quarter of a second before the wrap.
    correct(&[("SOFT_GPU_TIMER", "19200000:32:4290167296")], |gpu| {
        let mut properties =
            ze_device_properties_t { stype: Tag::DEVICE_PROPERTIES_1_2, ..Default::default() };
        ok!(zeDeviceGetProperties(gpu.device, &mut properties));
        assert_eq!((properties.timerResolution, properties.timestampValidBits), (19_200_000, 32));
        assert_eq!(gpu.properties().timerResolution, 52);

        let before: u64 = get!(zeDeviceGetGlobalTimestamps(gpu.device, &mut 0));
        sleep(Duration::from_millis(260));
        let event = gpu.event_with(TIMED, HOST);
        ok!(zeEventHostSignal(event));
        let after: ze_kernel_timestamp_result_t = get!(zeEventQueryKernelTimestamp(event));
        assert!(after.global.kernelEnd < before);
        assert!(after.global.kernelEnd + (1 << 32) - before >= 19_200 * 260);
    });
}
