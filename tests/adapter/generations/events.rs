//! Waits and queries that return in time, and tell the truth.

use super::*;

const PROFILED: u32 = UR_QUEUE_FLAG_PROFILING_ENABLE;

#[test]
fn a_wait_for_an_event_does_not_wait_for_later_kernels() {
    for preset in ["dg2", "lnl"] {
        with_rig(&[("SOFT_GPU_PRESET", preset)], |rig| {
            let launch = launcher(rig, rig.host(&[0]));
            for flags in [IN_ORDER, OUT_OF_ORDER, UR_QUEUE_FLAG_SUBMISSION_BATCHED] {
                let (gates, queue) = ([rig.gate(), rig.gate()], rig.queue(flags));
                for (gate, later) in gates.iter().zip([queue, rig.queue(flags)]) {
                    let event = rig.keep(launch(queue, 0, &[]));
                    rig.keep(launch(later, 0, &[gate.event]));
                    returns_before(gate, || ok!(urEventWait(1, &event)));
                    later.finish();
                }
            }
        });
    }
}

#[test]
fn a_kernels_writes_have_left_l3_when_a_query_finds_it_complete() {
    for preset in ["dg2", "ptl"] {
        with_rig(&[("SOFT_GPU_PRESET", preset)], |rig| {
            for flags in [IN_ORDER, OUT_OF_ORDER, PROFILED] {
                let data = rig.host(&[0]);
                let event = rig.keep(launcher(rig, data)(rig.queue(flags), 7, &[]));
                while !is_complete(event) {
                    std::thread::yield_now();
                }
                assert_eq!((data.read()[0], soft_gpu::breaches()), (7, 0));
            }
        });
    }
}

#[test]
fn a_query_of_a_pending_profiled_kernel_returns() {
    let cards_out_of_reach = [("SOFT_GPU_CARDS", "2"), ("SOFT_GPU_PEERS", "none")];
    for vars in
        [&[("SOFT_GPU_PRESET", "bmg")][..], &[("SOFT_GPU_PRESET", "lnl")], &cards_out_of_reach]
    {
        with_rig(vars, |rig| {
            let launch = launcher(rig, rig.host(&[0]));
            for flags in [PROFILED, PROFILED | OUT_OF_ORDER] {
                let (gate, queue) = (rig.gate(), rig.queue(flags));
                let event = rig.keep(launch(queue, 0, &[gate.event]));
                assert!(!returns_before(&gate, || is_complete(event)));
                queue.finish();
            }
        });
    }
}

#[test]
fn a_card_waits_for_the_event_of_a_card_that_it_cannot_reach() {
    for preset in ["bmg", "pvc"] {
        let vars =
            [("SOFT_GPU_PRESET", preset), ("SOFT_GPU_CARDS", "2"), ("SOFT_GPU_PEERS", "none")];
        with_rig(&vars, |rig| {
            let (gate, data) = (rig.gate(), rig.host(&[0]));
            let [first, second] = [0, 1].map(|card| rig.queue_on(rig.gpu.devices[card], IN_ORDER));
            let launch = launcher(rig, data);
            let event = rig.keep(launch(first, 1, &[gate.event]));
            rig.keep(launch(second, 2, &[event]));
            gate.open();
            second.finish();
            assert_eq!((data.read()[0], soft_gpu::breaches()), (12, 0));
        });
    }
}
