//! Record and replay, and the misuse that Intel's driver punishes with a crash or a wrong graph.

use std::ptr::{null, null_mut};

use crate::support::*;

const STANDARD: Vars = &[("SOFT_GPU_API_VERSION", "1.17"), ("SOFT_GPU_SEED", "1")];

fn begin(list: List) {
    ok!(zeCommandListBeginGraphCaptureExt(list.0, null()));
}

fn end(list: List) -> ze_graph_handle_t {
    get!(zeCommandListEndGraphCaptureExt(list.0, null()))
}

fn signal(list: List, event: ze_event_handle_t) {
    ok!(zeCommandListAppendSignalEvent(list.0, event));
}

fn try_replay(list: List, executable: ze_executable_graph_handle_t) -> Code {
    ze!(zeCommandListAppendGraphExt(list.0, executable, null(), NO_EVENT, 0, null_mut()))
}

#[test]
fn a_fork_runs_between_its_events_on_every_replay() {
    correct(STANDARD, |gpu| {
        let [first, fork, other] = [(); 3].map(|()| gpu.immediate(IN_ORDER));
        let [forked, joined] = [(); 2].map(|()| gpu.counter_event(0));
        let [a, b, c, d] = [(); 4].map(|()| gpu.ints(&[0]));
        begin(first);
        first.copy(b, a);
        signal(first, forked);
        assert_eq!(ze!(zeCommandListIsGraphCaptureEnabledExt(fork.0)), Code::QUERY_FALSE);
        fork.wait_for(forked);
        assert_eq!(ze!(zeCommandListIsGraphCaptureEnabledExt(fork.0)), Code::QUERY_TRUE);
        fork.copy(c, b);
        signal(fork, joined);
        first.wait_for(joined);
        first.copy(d, c);
        let executable = get!(zeGraphInstantiateExt(end(first), null()));
        for value in 1..20 {
            a.write(&[value]);
            assert_eq!((d.read(), try_replay(other, executable)), (vec![value - 1], Code::SUCCESS));
            other.finish();
        }
    });
}

#[test]
fn misuse_during_a_capture_is_reported() {
    let expected = [
        "is synchronized during capture",
        "is given a list or a graph",
        "is destroyed during capture",
        "the host waits for captured",
        "forks from several events",
        "can't capture",
        "is destroyed during its capture",
    ];
    breaching(STANDARD, &expected, |gpu| {
        let (list, mut events) = (gpu.immediate(IN_ORDER), [(); 2].map(|()| gpu.counter_event(0)));
        begin(list);
        let executable = get!(zeGraphInstantiateExt(end(list), null()));
        begin(list);
        events.iter().for_each(|event| signal(list, *event));
        let codes = [
            ze!(zeCommandListHostSynchronize(list.0, 0)),
            try_replay(list, executable),
            ze!(zeCommandListDestroy(list.0)),
            ze!(zeEventHostSynchronize(events[0], 0)),
        ];
        assert_eq!(codes, [Code::ERROR_GRAPH_CAPTURE_UNSUPPORTED; 4]);
        for (fork, count) in [(gpu.immediate(IN_ORDER), 2), (gpu.regular(0), 1)] {
            let code = ze!(zeCommandListAppendWaitOnEvents(fork.0, count, events.as_mut_ptr()));
            assert_ne!(code, Code::SUCCESS);
        }
        let graph = get!(zeCommandListGetGraphExt(list.0));
        ok!(zeGraphDestroyExt(graph));
    });
}

#[test]
fn what_a_graph_uses_must_outlive_it() {
    let expected = ["was reused", "but command list", "which it signals"];
    breaching(STANDARD, &expected, |gpu| {
        let [first, fork] = [(); 2].map(|()| gpu.immediate(IN_ORDER));
        let [outside, forked, joined] = [(); 3].map(|()| gpu.counter_event(0));
        begin(first);
        first.wait_for(outside);
        signal(first, forked);
        fork.wait_for(forked);
        signal(fork, joined);
        first.wait_for(joined);
        let graph = end(first);

        signal(first, outside);
        let executable = get!(zeGraphInstantiateExt(graph, null()));
        ok!(zeCommandListDestroy(fork.0));
        assert_eq!(try_replay(first, executable), Code::SUCCESS);
        first.finish();
        ok!(zeExecutableGraphDestroyExt(executable));
        ok!(zeEventDestroy(joined));
        ok!(zeGraphDestroyExt(graph));
    });
}
