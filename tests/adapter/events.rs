//! What events tell: their command, their status and their times.

use std::ptr::{null, null_mut};
use std::time::Instant;

use ur_l0_sys::ur::{ur_profiling_info_t as Time, *};
use ur_l0_sys::ze::ze_result_t;

use crate::common::rig::{Argument::*, *};
use crate::common::*;

fn times(event: ur_event_handle_t) -> [u64; 3] {
    [Time::COMMAND_SUBMIT, Time::COMMAND_START, Time::COMMAND_END]
        .map(|name| info!(urEventGetProfilingInfo(event, name)).value())
}

fn device_time(rig: &Rig) -> u64 {
    let mut time = 0;
    ok!(urDeviceGetGlobalTimestamps(rig.gpu.device, &mut time, null_mut()));
    time
}

#[test]
fn an_event_describes_its_command() {
    on_each_queue(|rig, queue| {
        let event = rig.keep(get!(urEnqueueEventsWaitWithBarrier(queue.0, 0, null())));
        let ask = |name| info!(urEventGetInfo(event, name));
        assert_eq!(ask(ur_event_info_t::COMMAND_QUEUE).value::<ur_queue_handle_t>(), queue.0);
        assert_eq!(ask(ur_event_info_t::CONTEXT).value::<ur_context_handle_t>(), rig.context);
        assert_eq!(
            ask(ur_event_info_t::COMMAND_TYPE).value::<ur_command_t>(),
            ur_command_t::EVENTS_WAIT_WITH_BARRIER
        );
        assert_eq!(ask(ur_event_info_t(99)).code(), ur_result_t::ERROR_INVALID_ENUMERATION);
        // Polling alone must get it there, even from an open batch.
        while !is_complete(event) {
            std::thread::yield_now();
        }
        let unprofiled = info!(urEventGetProfilingInfo(event, Time::COMMAND_START));
        assert_eq!(unprofiled.code(), ur_result_t::ERROR_PROFILING_INFO_NOT_AVAILABLE);
    });
}

#[test]
fn recycled_events_have_their_own_times_between_two_readings_of_the_clock() {
    on_each_submit_mode(|rig| {
        let (kernel, data) = (rig.kernel(c"add"), rig.device_memory(4));
        let queue = rig.queue(UR_QUEUE_FLAG_PROFILING_ENABLE);
        for _ in 0..20 {
            let before = device_time(rig);
            ok!(urEventRelease(queue.launch(kernel, 1, &[Pointer(data), Int(1)], &[])));
            let event = queue.launch(kernel, 1, &[Pointer(data), Int(1)], &[]);
            ok!(urEventWait(1, &event));
            let [submit, start, end] = times(event);
            assert!(submit <= start && [before, start, end, device_time(rig)].is_sorted());
            ok!(urEventRelease(event));
            queue.finish();
        }
    });
}

#[test]
fn times_keep_growing_while_the_timer_wraps() {
    // At 19.2 MHz, each timer wraps a fifth of a second after it is first read.
    // Ponte Vecchio's own has 36 bits, of which kernel timestamps keep 32.
    for (bits, wrap) in [("32", 1u64 << 32), ("36", 1 << 36), ("64", 1 << 40), ("", 1 << 36)] {
        let timer = format!("19200000:{bits}:{}", wrap - 3_840_000);
        with_rig(&[("SOFT_GPU_PRESET", "pvc"), ("SOFT_GPU_TIMER", &timer)], |rig| {
            let (from, to) = (rig.device_memory(1 << 20), rig.device_memory(1 << 20));
            let queue = rig.queue(UR_QUEUE_FLAG_PROFILING_ENABLE);
            let (began, first) = (Instant::now(), device_time(rig));
            let mut latest = first;
            while latest - first < 400_000_000 {
                let event = get!(urEnqueueUSMMemcpy(queue.0, true, to, from, 1 << 20, 0, null()));
                let ([submit, start, end], now) = (times(event), device_time(rig));
                assert!(
                    submit <= start && [latest, start, end, now].is_sorted(),
                    "{latest} {start} {end} {now}"
                );
                latest = now;
                ok!(urEventRelease(event));
            }
            // The device's clock can't have run ahead of the host's, as it would by a missed wrap.
            assert!(u128::from(latest - first) <= began.elapsed().as_nanos() + 1000);
        });
    }
}

#[test]
fn a_recorded_timestamp_comes_after_earlier_work_and_may_be_released_at_once() {
    on_each_queue(|rig, queue| {
        let (gate, data) = (rig.gate(), rig.device_memory(1));
        ok!(urEnqueueUSMFill(
            queue.0,
            data,
            1,
            [0u8].as_ptr().cast(),
            1,
            1,
            &gate.event,
            null_mut()
        ));
        ok!(urEventRelease(get!(urEnqueueTimestampRecordingExp(queue.0, false, 0, null()))));
        let stamp = rig.keep(get!(urEnqueueTimestampRecordingExp(queue.0, false, 0, null())));
        let_work_run();
        let opened = device_time(rig);
        gate.open();
        let [submit, start, end] = times(stamp);
        assert!([submit, opened, start, end, device_time(rig)].is_sorted());
        fails!(
            ERROR_INVALID_NULL_POINTER,
            urEnqueueTimestampRecordingExp(queue.0, false, 0, null(), null_mut())
        );
    });
}

#[test]
fn a_lost_device_is_no_complete_event() {
    with_rig(&[], |rig| {
        let event = rig.keep(get!(urEnqueueEventsWait(rig.queue(IN_ORDER).0, 0, null())));
        let (status, mut value) = (ur_event_info_t::COMMAND_EXECUTION_STATUS, 0u32);
        soft_gpu::inject("zeEventQueryStatus", 1, ze_result_t::ERROR_DEVICE_LOST);
        fails!(
            ERROR_DEVICE_LOST,
            urEventGetInfo(event, status, 4, (&raw mut value).cast(), null_mut())
        );
        soft_gpu::inject("zeEventHostSynchronize", 1, ze_result_t::ERROR_DEVICE_LOST);
        fails!(ERROR_DEVICE_LOST, urEventWait(1, &event));
        assert!(last_error().starts_with(
            "urEventWait: zeEventHostSynchronize returned ZE_RESULT_ERROR_DEVICE_LOST"
        ));
    });
}

#[test]
fn a_failed_command_hands_out_no_event() {
    on_each_queue(|rig, queue| {
        let (to, from, mut event) = (rig.host(&[0]), rig.host(&[7]), null_mut());
        let mut copy = || {
            ur!(urEnqueueUSMMemcpy(
                queue.0,
                true,
                to.start(),
                from.start(),
                4,
                0,
                null(),
                &mut event
            ))
        };
        soft_gpu::inject(
            "zeCommandListAppendMemoryCopy",
            1,
            ze_result_t::ERROR_OUT_OF_DEVICE_MEMORY,
        );
        assert_eq!(copy(), ur_result_t::ERROR_OUT_OF_DEVICE_MEMORY);
        assert!(event.is_null());
        rig.keep(get!(urEnqueueUSMMemcpy(queue.0, true, to.start(), from.start(), 4, 0, null())));
        assert_eq!(to.read(), [7]);
    });
}

#[test]
fn counter_based_events_come_from_the_best_call_that_the_driver_has() {
    let cases = [
        ("", "zeEventCounterBasedCreate"),
        ("zeEventCounterBasedCreate", "zexCounterBasedEventCreate2"),
        ("zeEventCounterBasedCreate,zexCounterBasedEventCreate2", "zeEventCreate"),
    ];
    for (missing, used) in cases {
        with_rig(&[("SOFT_GPU_MISSING", missing)], |rig| {
            let queue = rig.queue(IN_ORDER);
            for _ in 0..10 {
                ok!(urEventRelease(get!(urEnqueueEventsWait(queue.0, 0, null()))));
            }
            assert_eq!((soft_gpu::calls(used), soft_gpu::live("event")), (1, 1));
        });
    }
}

#[test]
fn a_null_native_handle_gives_a_complete_event() {
    // Without peer access, in-order immediate lists signal ordinary events, which are recycled.
    for vars in [&[][..], &[("SOFT_GPU_CARDS", "2"), ("SOFT_GPU_PEERS", "none")]] {
        with_rig(vars, |rig| {
            let queue = rig.queue(IN_ORDER);
            ok!(urEventRelease(get!(urEnqueueEventsWait(queue.0, 0, null()))));
            queue.finish();
            let event = get!(urEventCreateWithNativeHandle(0, rig.context, null()));
            assert!(is_complete(rig.keep(event)));
        });
    }
}

#[test]
fn a_barrier_across_tiles_is_profiled_with_an_event_of_a_pool() {
    with_rig(&[("SOFT_GPU_TILES", "2"), ("ZE_FLAT_DEVICE_HIERARCHY", "COMPOSITE")], |rig| {
        let queue = rig.queue(UR_QUEUE_FLAG_PROFILING_ENABLE);
        let event = rig.keep(get!(urEnqueueEventsWaitWithBarrier(queue.0, 0, null())));
        ok!(urEventWait(1, &event));
        assert!(times(event).is_sorted());
        assert_eq!(soft_gpu::calls("zeEventCounterBasedCreate"), 0);
    });
}

#[test]
fn an_events_own_native_handle_leads_back_to_it_while_it_lives() {
    on_each_queue(|rig, queue| {
        let event = get!(urEnqueueEventsWait(queue.0, 0, null()));
        let native = get!(urEventGetNativeHandle(event));
        assert_eq!(
            event,
            rig.keep(get!(urEventCreateWithNativeHandle(native, rig.context, null())))
        );
        ok!(urEventRelease(event));
        queue.finish();
        assert_ne!(event, rig.keep(get!(urEnqueueEventsWait(queue.0, 0, null()))));

        let untimed =
            ur!(urEventGetProfilingInfo(event, Time::COMMAND_END, 8, null_mut(), null_mut()));
        assert_eq!(untimed, ur_result_t::ERROR_PROFILING_INFO_NOT_AVAILABLE);
    });
}

#[test]
fn a_reusable_event_starts_complete_and_follows_its_latest_barrier() {
    for vars in &SUBMIT_MODES[..2] {
        with_rig(vars, |rig| {
            let description = ur_exp_event_desc_t {
                flags: UR_EXP_EVENT_FLAG_ENABLE_PROFILING,
                ..Default::default()
            };
            let reusable =
                rig.keep(get!(urEventCreateExp(rig.context, rig.gpu.device, &description)));
            assert!(is_complete(reusable));
            let (kernel, number, follower) =
                (rig.kernel(c"shift_in"), rig.host(&[0]), rig.queue(IN_ORDER));
            for flags in [IN_ORDER, OUT_OF_ORDER] {
                let (gate, queue, mut event) = (rig.gate(), rig.queue(flags), reusable);
                rig.keep(queue.launch(
                    kernel,
                    1,
                    &[Pointer(number.start()), Int(1)],
                    &[gate.event],
                ));
                ok!(urEnqueueEventsWaitWithBarrierExt(queue.0, null(), 0, null(), &mut event));
                rig.keep(follower.launch(
                    kernel,
                    1,
                    &[Pointer(number.start()), Int(2)],
                    &[reusable],
                ));
                assert!(event == reusable && !is_complete(reusable));
                let opened = device_time(rig);
                gate.open();
                follower.finish();
                assert!(times(reusable)[2] >= opened);
            }
            assert_eq!(number.read(), [1212]);
        });
    }
    with_rig(&[OLD_DRIVER], |rig| {
        fails!(
            ERROR_UNSUPPORTED_FEATURE,
            urEventCreateExp(rig.context, rig.gpu.device, &Default::default(), &mut null_mut())
        );
    });
}

#[test]
fn events_work_under_a_loader_that_wraps_handles() {
    for api in ["1.13", "1.15"] {
        let vars = [
            ("ZE_ENABLE_LOADER_INTERCEPT", "1"),
            ("SOFT_GPU_EXTENSIONS", "-ZE_extension_driver_ddi_handles"),
            ("SOFT_GPU_API_VERSION", api),
        ];
        with_rig(&vars, |rig| {
            let (kernel, sum) = (rig.kernel(c"add"), rig.host(&[0]));
            let add = |waits: &[_]| {
                rig.keep(rig.queue(IN_ORDER).launch(
                    kernel,
                    1,
                    &[Pointer(sum.start()), Int(1)],
                    waits,
                ))
            };
            ok!(urEventWait(1, &add(&[add(&[])])));
            assert_eq!(sum.read(), [2]);
        });
    }
}

#[test]
fn no_device_is_made_to_wait_for_a_counter_that_it_cannot_reach() {
    with_rig(
        &[("SOFT_GPU_CARDS", "2"), ("SOFT_GPU_PEERS", "none"), ("SOFT_GPU_SEED", "1")],
        |rig| {
            let (kernel, sum) = (rig.kernel(c"add"), rig.host(&[0]));
            let [first, second] =
                [0, 1].map(|index| rig.queue_on(rig.gpu.devices[index], IN_ORDER));
            let arguments = [Pointer(sum.start()), Int(1)];
            let added = rig.keep(second.launch(kernel, 1, &arguments, &[]));
            rig.keep(first.launch(kernel, 1, &arguments, &[added]));
            assert_eq!(soft_gpu::calls("zeEventCounterBasedCreate"), 0);

            let mut reusable =
                rig.keep(get!(urEventCreateExp(rig.context, rig.gpu.device, &Default::default())));
            ok!(urEnqueueEventsWaitWithBarrierExt(first.0, null(), 0, null(), &mut reusable));
            ok!(urEnqueueEventsWait(second.0, 1, &reusable, null_mut()));
            assert_eq!((sum.read(), soft_gpu::calls("zeEventHostSynchronize")), (vec![2], 1));
        },
    );
}

#[test]
fn an_event_that_another_queue_awaits_is_not_recycled_and_only_a_reusable_one_is_signalled_again() {
    with_rig(&[], |rig| {
        let (gate, first, second) = (rig.gate(), rig.queue(IN_ORDER), rig.queue(IN_ORDER));
        let event = get!(urEnqueueEventsWait(first.0, 1, &gate.event));
        for old in [event, std::ptr::dangling_mut()] {
            let mut new = old;
            ok!(urEnqueueEventsWaitWithBarrierExt(first.0, null(), 0, null(), &mut new));
            assert_ne!(rig.keep(new), old);
        }
        ok!(urEnqueueEventsWait(second.0, 1, &event, null_mut()));
        ok!(urEventRelease(event));
        assert_ne!(event, rig.keep(get!(urEnqueueEventsWait(first.0, 0, null()))));
        gate.open();
    });
}

#[test]
fn an_event_names_no_queue_or_context_that_came_after_its_own() {
    on_gpu(&[], |gpu| {
        let create = || {
            let context = get!(urContextCreate(1, &gpu.device, null()));
            (context, get!(urQueueCreate(context, gpu.device, null())))
        };
        let release = |(context, queue)| {
            ok!(urQueueFinish(queue));
            ok!(urQueueRelease(queue));
            ok!(urContextRelease(context));
        };
        let own = create();
        let event = get!(urEnqueueEventsWait(own.1, 0, null()));
        let owners = || {
            let context = info!(urEventGetInfo(event, ur_event_info_t::CONTEXT)).value();
            (context, info!(urEventGetInfo(event, ur_event_info_t::COMMAND_QUEUE)).value())
        };
        assert_eq!(owners(), own);
        release(own);
        let later = create();
        assert_eq!(owners(), (null_mut(), null_mut()));
        ok!(urEventRelease(event));
        release(later);
    });
}

#[test]
fn a_reusable_event_names_the_queue_that_it_was_given_to() {
    with_rig(&[("SOFT_GPU_PRESET", "tgllp")], |rig| {
        let mut event =
            rig.keep(get!(urEventCreateExp(rig.context, rig.gpu.device, &Default::default())));
        let queue = rig.queue(IN_ORDER);
        ok!(urEnqueueEventsWaitWithBarrierExt(queue.0, null(), 0, null(), &mut event));
        assert_eq!(queue.0, info!(urEventGetInfo(event, ur_event_info_t::COMMAND_QUEUE)).value());
    });
}

#[test]
fn a_signal_does_not_erase_another_threads_export() {
    use std::sync::atomic::{AtomicPtr, AtomicUsize, Ordering::SeqCst};

    with_rig(&[("SOFT_GPU_IDLE", "on")], |rig| {
        let queue = rig.queue(IN_ORDER);
        let create = || get!(urEventCreateExp(rig.context, rig.gpu.device, &Default::default()));
        let events: Vec<_> = (0..2000).map(|_| AtomicPtr::new(create())).collect();
        let exported = AtomicUsize::new(0);
        let natives: Vec<usize> = std::thread::scope(|scope| {
            scope.spawn(|| {
                let queue = &queue;
                while let Some(event) = events.get(exported.load(SeqCst)) {
                    let mut event = event.load(SeqCst);
                    ok!(urEnqueueEventsWaitWithBarrierExt(queue.0, null(), 0, null(), &mut event));
                }
            });
            let export = |(index, event): (usize, &AtomicPtr<_>)| {
                (0..index % 1000).for_each(|_| std::hint::spin_loop());
                let native = get!(urEventGetNativeHandle(event.load(SeqCst)));
                exported.fetch_add(1, SeqCst);
                native
            };
            events.iter().enumerate().map(export).collect()
        });
        queue.finish();
        events.iter().for_each(|event| ok!(urEventRelease(event.load(SeqCst))));
        // These get the addresses of the released events.
        let others: Vec<_> = events.iter().map(|_| rig.keep(create())).collect();
        for native in natives {
            let wrapped =
                rig.keep(get!(urEventCreateWithNativeHandle(native, rig.context, null())));
            assert!(!others.contains(&wrapped));
        }
    });
}

#[test]
fn the_submission_time_of_a_pending_command_comes_at_once_and_stays() {
    on_each_submit_mode(|rig| {
        let (gate, queue) = (rig.gate(), rig.queue(UR_QUEUE_FLAG_PROFILING_ENABLE));
        let commands =
            get!(urCommandBufferCreateExp(rig.context, rig.gpu.device, &Default::default()));
        rig.defer(move || ok!(urCommandBufferReleaseExp(commands)));
        ok!(urCommandBufferFinalizeExp(commands));
        let before = device_time(rig);
        let events = [
            get!(urEnqueueEventsWait(queue.0, 1, &gate.event)),
            get!(urEnqueueTimestampRecordingExp(queue.0, false, 0, null())),
            get!(urEnqueueCommandBufferExp(queue.0, commands, 0, null())),
        ];
        let ask = |event, name| info!(urEventGetProfilingInfo(event, name)).value::<u64>();
        let submitted = events.map(|event| ask(rig.keep(event), Time::COMMAND_SUBMIT));
        // SYCL asks this for a graph's submission time.
        assert!(ask(events[2], Time::COMMAND_START) >= before);
        let_work_run();
        let opened = device_time(rig);
        gate.open();
        queue.finish();
        for (event, submitted) in events.into_iter().zip(submitted) {
            let [again, started, ended] = times(event);
            assert!(again == submitted && submitted < opened, "{again} {submitted} {opened}");
            assert!(submitted <= started && started <= ended && opened <= ended);
        }
    });
}

#[test]
fn a_command_of_several_steps_is_profiled_from_its_first() {
    on_each_submit_mode(|rig| {
        let queue = rig.queue(UR_QUEUE_FLAG_PROFILING_ENABLE);
        let (bytes, pattern) = (rig.host(&[0u8; 3000]), [1u8, 2, 3]);
        let (start, pattern) = (bytes.start(), pattern.as_ptr().cast());
        let event = rig.keep(get!(urEnqueueUSMFill(queue.0, start, 3, pattern, 3000, 0, null())));
        queue.finish();
        let before = soft_gpu::calls("zeEventQueryKernelTimestamp");
        let [submitted, started, ended] = times(event);
        assert_eq!(soft_gpu::calls("zeEventQueryKernelTimestamp") - before, 2);
        assert!(submitted <= started && started < ended);
    });
}

/// As SYCL does if the first of a device global's two initialising commands is seen to end alone.
#[test]
fn an_event_that_is_released_twice_is_handed_out_once() {
    with_rig(&[], |rig| {
        let (queue, kernel, number) = (rig.queue(IN_ORDER), rig.kernel(c"add"), rig.host(&[0]));
        let launch = || queue.launch(kernel, 1, &[Pointer(number.start()), Int(1)], &[]);
        let event = launch();
        queue.finish();
        ok!(urEventRelease(event));
        ok!(urEventRelease(event));
        assert_ne!(rig.keep(launch()), rig.keep(launch()));
        queue.finish();
    });
}
