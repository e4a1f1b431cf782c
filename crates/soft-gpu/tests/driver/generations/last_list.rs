//! An event remembers the last immediate list that signalled it.

use super::*;

#[test]
fn a_list_skips_its_wait_for_an_event_that_a_regular_list_has_taken_over() {
    for is_seen_by_host in [false, true] {
        breaching(&[], &breach_if(!is_seen_by_host, "skips its wait"), |gpu| {
            let event = gpu.counter_event(ZEX_COUNTER_BASED_EVENT_FLAG_NON_IMMEDIATE);
            let (list, regular) =
                (gpu.immediate(IN_ORDER), gpu.regular(ZE_COMMAND_LIST_FLAG_IN_ORDER));
            let (from, to) = (gpu.ints(&[0]), gpu.ints(&[0]));
            list.fill(from, 1, event);
            list.wait_for(event);
            list.finish();
            if is_seen_by_host {
                ok!(zeEventQueryStatus(event));
            }
            let gate = Gate::on(gpu, regular);
            regular.fill(from, 2, event);
            regular.close().execute(gpu.queue());
            list.wait_for(event);
            list.copy(to, from);
            gate.holds_up(is_seen_by_host, || list.finish());
            assert_eq!(to.read(), [if is_seen_by_host { 2 } else { 1 }]);
        });
    }
}

#[test]
fn a_wait_query_or_reset_after_the_list_is_destroyed_is_a_breach_on_new_drivers() {
    let uses: [fn(ze_event_handle_t); 3] = [
        |event| ok!(zeEventHostSynchronize(event, FOREVER)),
        |event| ok!(zeEventQueryStatus(event)),
        |event| ok!(zeEventHostReset(event)),
    ];
    for (version, count) in [("1.15.38308", 3), ("1.14.37833", 0)] {
        breaching(
            &[("SOFT_GPU_DRIVER_VERSION", version)],
            &vec!["and is destroyed"; count],
            |gpu| {
                for use_event in uses {
                    let (list, seen, unseen) = (gpu.immediate(0), gpu.event(), gpu.event());
                    [seen, unseen]
                        .into_iter()
                        .for_each(|event| list.fill(gpu.ints(&[0]), 1, event));
                    list.finish();
                    ok!(zeEventQueryStatus(seen));
                    ok!(zeCommandListDestroy(list.0));
                    [seen, unseen].into_iter().for_each(use_event);
                }
            },
        );
    }
}
