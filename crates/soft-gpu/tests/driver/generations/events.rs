//! Where counter-based events block, leave stale data or are out of reach.

use super::*;

fn poll(event: ze_event_handle_t) {
    while ze!(zeEventQueryStatus(event)) == Code::NOT_READY {
        std::thread::yield_now();
    }
}

#[test]
fn a_host_wait_for_a_counter_waits_for_later_work_where_l3_needs_a_flush() {
    for part in PARTS {
        correct(&[("SOFT_GPU_PRESET", part)], |gpu| {
            let needs_flush = !["bmg", "pvc"].contains(&part);
            let [list, other] = [(); 2].map(|()| gpu.immediate(IN_ORDER));
            for (later, timeout) in [(list, FOREVER), (other, 0)] {
                for (event, waits) in [(gpu.counter_event(0), needs_flush), (gpu.event(), false)] {
                    list.fill(gpu.ints(&[0]), 1, event);
                    list.finish();
                    Gate::on(gpu, later)
                        .holds_up(waits, || ok!(zeEventHostSynchronize(event, timeout)));
                    later.finish();
                }
            }
        });
    }
}

#[test]
fn a_query_that_finds_a_kernels_counter_complete_before_a_flush_is_a_breach() {
    for part in PARTS {
        let is_stale = ["dg2", "mtl", "lnl", "ptl"].contains(&part);
        breaching(&[("SOFT_GPU_PRESET", part)], &breach_if(is_stale, "still in L3"), |gpu| {
            let (list, event) = (gpu.immediate(IN_ORDER), gpu.counter_event(0));
            launch(list, gpu.kernel(SET).with(0, gpu.ints(&[0]).0), event);
            poll(event);
        });
    }
}

#[test]
fn a_wait_or_an_ordinary_event_flushes_l3_and_device_memory_needs_no_flush() {
    correct(&[("SOFT_GPU_PRESET", "lnl")], |gpu| {
        let (list, event, ordinary) = (gpu.immediate(IN_ORDER), gpu.counter_event(0), gpu.event());
        let kernel = gpu.kernel(SET);
        let flushes: [&dyn Fn(); 3] =
            [&|| ok!(zeEventHostSynchronize(event, FOREVER)), &|| list.finish(), &|| {
                ok!(zeCommandListAppendSignalEvent(list.0, ordinary));
                poll(ordinary);
            }];
        for flush in flushes {
            launch(list, kernel.with(0, gpu.ints(&[0]).0), event);
            flush();
            ok!(zeEventQueryStatus(event));
        }
        launch(list, kernel.with(0, gpu.device_memory(4)), event);
        poll(event);
    });
}

#[test]
fn a_query_of_a_kernels_timed_counter_waits_for_the_kernel() {
    for (part, spins) in [("bmg", true), ("dg2", true), ("tgllp", false)] {
        correct(&[("SOFT_GPU_PRESET", part)], |gpu| {
            let (list, kernel) =
                (gpu.immediate(IN_ORDER), gpu.kernel(SET).with(0, gpu.device_memory(4)));
            let timed = gpu.counter_event(ZEX_COUNTER_BASED_EVENT_FLAG_KERNEL_TIMESTAMP);
            let flags = ZE_EVENT_POOL_FLAG_HOST_VISIBLE | ZE_EVENT_POOL_FLAG_KERNEL_TIMESTAMP;
            // Battlemage makes it counter-based.
            let ordinary = gpu.event_with(flags, HOST);
            for (event, waits) in
                [(timed, spins), (gpu.counter_event(0), false), (ordinary, part == "bmg")]
            {
                let gate = Gate::on(gpu, list);
                launch(list, kernel, event);
                assert_eq!(ze!(zeEventHostSynchronize(event, 0)), Code::NOT_READY);
                gate.holds_up(waits, || ze!(zeEventQueryStatus(event)));
                list.finish();
            }
        });
    }
}

#[test]
fn a_wait_for_a_counter_on_a_card_out_of_reach_is_a_breach() {
    let (plain, for_ipc) = (Some(0), Some(ZE_EVENT_POOL_FLAG_IPC));
    for (part, peers, pool_flags, list_flags, aborts) in [
        ("bmg", "none", plain, IN_ORDER, true),
        ("pvc", "0>1", plain, IN_ORDER, true),
        ("dg2", "none", None, IN_ORDER, true),
        ("bmg", "1>0", plain, IN_ORDER, false),
        ("bmg", "none", for_ipc, IN_ORDER, false),
        ("bmg", "none", plain, 0, false),
        ("dg2", "none", plain, IN_ORDER, false),
    ] {
        let vars = [("SOFT_GPU_PRESET", part), ("SOFT_GPU_CARDS", "2"), ("SOFT_GPU_PEERS", peers)];
        breaching(&vars, &breach_if(aborts, "card 1 can't reach the counter"), |gpu| {
            let event = match pool_flags {
                Some(flags) => gpu.event_with(ZE_EVENT_POOL_FLAG_HOST_VISIBLE | flags, HOST),
                None => gpu.counter_event(0),
            };
            gpu.immediate(list_flags).fill(gpu.ints(&[0]), 1, event);
            let waiter = gpu.devices()[1].immediate(IN_ORDER);
            waiter.wait_for(event);
            waiter.finish();
        });
    }
}
