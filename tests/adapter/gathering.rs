//! A default queue gathers a dense burst of launches into batches, and submits all else at once.

use std::ptr::{null, null_mut};

use ur_l0_sys::ur::*;
use ur_l0_sys::ze::{
    ze_device_mem_alloc_desc_t, ze_host_mem_alloc_desc_t, ze_structure_type_t as Tag,
};

use crate::batches::{BATCHED, OUTLETS};
use crate::common::rig::{Argument::*, *};
use crate::common::soft_gpu;
use crate::progress::blockers::{fill, wait};
use crate::progress::watchdog;

const SUBMIT: &str = "zeCommandListImmediateAppendCommandListsExp";
/// So many close launches go at once, and the next opens a batch.
pub const LEAD: usize = 15;
/// The presets that gather: with counter-based events, and with ordinary ones.
const PRESETS: [&str; 4] = ["bmg", "pvc", "lnl", "dg2"];

type Cause<'a> = &'a dyn Fn(Queue, ur_event_handle_t);

/// Launches that each change a number in a way that shows their order.
struct Burst {
    queue: Queue,
    kernel: ur_kernel_handle_t,
    number: Shared<u32>,
    expected: u32,
}

impl Burst {
    fn new(rig: &Rig, flags: u32) -> Self {
        let source =
            "kernel void mix_in(global uint *data, uint salt) { *data = *data * 31 + salt; }";
        let kernel = rig.kernel_of(rig.built(source), c"mix_in");
        Self { queue: rig.queue(flags), kernel, number: rig.host(&[1]), expected: 1 }
    }

    fn launch_on(&mut self, queue: Queue, waits: &[ur_event_handle_t]) -> ur_event_handle_t {
        let salt = self.expected >> 28;
        self.expected = self.expected.wrapping_mul(31).wrapping_add(salt);
        queue.launch(self.kernel, 1, &[Pointer(self.number.start()), Int(salt as i32)], waits)
    }

    fn launch(&mut self, count: usize) {
        (0..count).for_each(|_| ok!(urEventRelease(self.launch_on(self.queue, &[]))));
    }

    fn has_run(&self) -> bool {
        self.number.read() == [self.expected]
    }

    /// For work that must start with no further call.
    fn await_end(&self, what: &str) {
        watchdog::until(what, || self.has_run());
    }
}

/// Without the timer every burst is dense, and a batch stays open until something submits it.
fn on_each_preset(body: impl Fn(&Rig)) {
    for preset in PRESETS {
        with_rig(&[("SOFT_GPU_PRESET", preset), ("SOFT_GPU_SEED", "1"), NO_BATCH_TIMER], &body);
    }
}

#[test]
fn a_burst_goes_in_growing_batches_and_what_follows_a_wait_goes_at_once() {
    on_each_preset(|rig| {
        let mut burst = Burst::new(rig, IN_ORDER);
        for round in 1..=2 {
            burst.launch(LEAD);
            burst.await_end("the start of a burst");
            burst.launch(16 + 32 + 64);
            burst.await_end("full batches");
            assert_eq!(soft_gpu::calls(SUBMIT), 3 * round);
            burst.queue.finish();
        }
    });
}

#[test]
fn whatever_waits_for_a_gathered_launch_or_asks_about_it_submits_it() {
    on_each_preset(|rig| {
        let (other, data) = (rig.queue(IN_ORDER), rig.device_memory(4));
        let causes: [(&str, Cause); 10] = [
            ("a finish", &|queue, _| queue.finish()),
            ("a flush", &|queue, _| ok!(urQueueFlush(queue.0))),
            ("a query of the queue", &|queue, _| _ = queue.is_empty()),
            ("a wait", &|_, event| wait(event)),
            ("a query", &|_, event| _ = is_complete(event)),
            ("a fill", &|queue, _| _ = rig.keep(fill(queue, data, &[]))),
            ("another queue's wait", &|_, event| _ = rig.keep(fill(other, data, &[event]))),
            ("a device's wait", &|_, _| ok!(urDeviceWaitExp(rig.gpu.device))),
            ("the native event", &|_, event| ok!(urEventGetNativeHandle(event, &mut 0))),
            ("the native queue", &|queue, _| {
                ok!(urQueueGetNativeHandle(queue.0, null_mut(), &mut 0))
            }),
        ];
        let mut burst = Burst::new(rig, IN_ORDER);
        for (name, cause) in causes {
            burst.queue = rig.queue(IN_ORDER);
            burst.launch(LEAD + 2);
            let (last, before) = (burst.launch_on(burst.queue, &[]), soft_gpu::calls(SUBMIT));
            assert!(!burst.has_run());
            cause(burst.queue, rig.keep(last));
            assert_eq!(soft_gpu::calls(SUBMIT), before + 1, "{name}");
            burst.await_end(name);
        }
    });
}

#[test]
fn a_gathered_launch_starts_with_no_further_call() {
    for preset in PRESETS {
        // Long enough to make the burst dense on any machine.
        with_rig(&[("SOFT_GPU_PRESET", preset), ("UR_L0_RS_BATCH_DELAY", "200000")], |rig| {
            let mut burst = Burst::new(rig, IN_ORDER);
            while soft_gpu::calls(SUBMIT) == 0 {
                burst.launch(LEAD + 3);
                burst.await_end("the timer's submission");
            }
        });
    }
}

#[test]
fn launches_that_are_far_apart_are_not_gathered() {
    with_rig(&[], |rig| {
        let (gate, mut burst) = (rig.gate(), Burst::new(rig, IN_ORDER));
        rig.keep(burst.launch_on(burst.queue, &[gate.event]));
        for _ in 0..60 {
            burst.launch(1);
            std::thread::sleep(std::time::Duration::from_micros(500));
        }
        gate.open();
        burst.queue.finish();
        assert!(burst.has_run() && soft_gpu::calls(SUBMIT) == 0);
    });
}

#[test]
fn a_program_that_keeps_cutting_batches_short_gets_few() {
    with_rig(&[NO_BATCH_TIMER], |rig| {
        let mut burst = Burst::new(rig, IN_ORDER);
        for _ in 0..100 {
            burst.launch(LEAD + 2);
            burst.queue.finish();
        }
        assert!(burst.has_run() && (1..8).contains(&soft_gpu::calls(SUBMIT)));
    });
}

#[test]
fn a_queue_is_left_alone_if_the_program_or_its_user_says_so() {
    const IMMEDIATE: u32 = UR_QUEUE_FLAG_SUBMISSION_IMMEDIATE;
    let cases: [(&[_], _, _); 4] = [
        (&[("UR_L0_RS_GATHER", "Off")], IN_ORDER, false),
        (&[("UR_L0_USE_IMMEDIATE_COMMANDLISTS", "1")], IN_ORDER, false),
        (&[], IMMEDIATE, false),
        (&[], IN_ORDER, true),
    ];
    for (vars, flags, is_exposed) in cases {
        with_rig(&[vars, &[NO_BATCH_TIMER]].concat(), |rig| {
            let mut burst = Burst::new(rig, flags);
            if is_exposed {
                ok!(urQueueGetNativeHandle(burst.queue.0, null_mut(), &mut 0));
            }
            burst.launch(100);
            burst.await_end("the burst");
            assert_eq!(soft_gpu::calls(SUBMIT), 0);
        });
    }
}

#[test]
fn a_device_that_is_far_behind_gets_no_more_lists() {
    on_each_preset(|rig| {
        let (gate, mut bursts) = (rig.gate(), [0; 2].map(|_| Burst::new(rig, IN_ORDER)));
        for (burst, count) in bursts.iter_mut().zip([1000, 3000]) {
            rig.keep(burst.launch_on(burst.queue, &[gate.event]));
            burst.launch(count);
        }
        ok!(urQueueFlush(bursts[0].queue.0));
        assert!((12..=24).contains(&soft_gpu::calls(SUBMIT)));
        gate.open();
        bursts.iter().for_each(|burst| burst.await_end("the launches past the last batch"));

        // The lists come back.
        bursts.iter().for_each(|burst| burst.queue.finish());
        let before = soft_gpu::calls(SUBMIT);
        bursts[0].launch(LEAD + 16);
        assert_eq!(soft_gpu::calls(SUBMIT), before + 1);
        bursts[0].queue.finish();
    });
}

#[test]
fn no_gathered_launch_is_lost_or_repeated_when_the_driver_runs_out_of_memory() {
    let shortage = ur_l0_sys::ze::ze_result_t::ERROR_OUT_OF_DEVICE_MEMORY;
    for call in ["zeCommandListCreate", "zeCommandListClose", SUBMIT, "zeCommandListReset"] {
        with_rig(&[("SOFT_GPU_SEED", "1"), NO_BATCH_TIMER], |rig| {
            let mut burst = Burst::new(rig, IN_ORDER);
            [1, 3, 4].into_iter().for_each(|nth| soft_gpu::inject(call, nth, shortage));
            for _ in 0..3 {
                burst.launch(300);
                burst.queue.finish();
                assert!(burst.has_run());
            }
            assert!(soft_gpu::calls(call) > 4);
        });
    }
}

/// One chain of launches, in bursts of random lengths on queues of each kind.
#[test]
fn bursts_on_several_queues_keep_their_order() {
    on_each_preset(|rig| {
        let flags = [IN_ORDER, OUT_OF_ORDER, UR_QUEUE_FLAG_PROFILING_ENABLE, OUT_OF_ORDER];
        let (queues, mut burst) = (flags.map(|it| rig.queue(it)), Burst::new(rig, IN_ORDER));
        let mut random = fastrand::Rng::with_seed(1);
        let mut last = burst.launch_on(queues[0], &[]);
        for _ in 0..40 {
            let queue = queues[random.usize(..queues.len())];
            for _ in 0..random.usize(1..100) {
                let next = burst.launch_on(queue, &[last]);
                ok!(urEventRelease(std::mem::replace(&mut last, next)));
            }
            match random.usize(..6) {
                0 => wait(last),
                1 => ok!(urEnqueueEventsWaitWithBarrier(queue.0, 0, null(), null_mut())),
                // An independent launch takes another stream of an out-of-order queue.
                2 => {
                    let arguments = [Pointer(rig.host(&[0]).start()), Int(0)];
                    let aside = rig.keep(queue.launch(burst.kernel, 1, &arguments, &[]));
                    let next = burst.launch_on(queue, &[aside, last]);
                    ok!(urEventRelease(std::mem::replace(&mut last, next)));
                }
                _ => {}
            }
        }
        wait(rig.keep(last));
        assert!(burst.has_run() && soft_gpu::calls(SUBMIT) >= 20);
    });
}

/// Intel's driver would move that memory on the timer's thread, and lose the host's writes meanwhile.
#[test]
fn no_batch_stays_open_beside_shared_memory_that_migrates() {
    let allocate = |rig: &Rig| -> *mut _ {
        get!(urUSMSharedAlloc(rig.context, rig.gpu.device, null(), null_mut(), 4))
    };
    for (outlet, _) in OUTLETS {
        for flags in [IN_ORDER, BATCHED] {
            with_rig(&[outlet, NO_BATCH_TIMER], |rig| {
                let mut burst = Burst::new(rig, flags);
                burst.launch(LEAD + 3);
                let shared = allocate(rig);
                burst.await_end("the batch that was open");
                burst.launch(LEAD + 3);
                burst.await_end("a later burst");
                burst.queue.finish();
                ok!(urUSMFree(rig.context, shared));
            });
        }
    }
    with_rig(&[("SOFT_GPU_PRESET", "lnl"), NO_BATCH_TIMER], |rig| {
        let (shared, mut burst) = (allocate(rig), Burst::new(rig, IN_ORDER));
        burst.launch(LEAD + 16);
        assert_eq!(soft_gpu::calls(SUBMIT), 1, "an integrated GPU moves nothing");
        burst.queue.finish();
        ok!(urUSMFree(rig.context, shared));
    });
}

#[test]
fn no_batch_stays_open_once_a_kernel_takes_shared_memory_from_level_zero() {
    with_rig(&[NO_BATCH_TIMER], |rig| {
        let (context, card, mut shared) = (rig.native_context(), rig.native_device(), null_mut());
        let (device, host) = (Tag::DEVICE_MEM_ALLOC_DESC, Tag::HOST_MEM_ALLOC_DESC);
        let device = ze_device_mem_alloc_desc_t { stype: device, ..Default::default() };
        let host = ze_host_mem_alloc_desc_t { stype: host, ..Default::default() };
        ze!(zeMemAllocShared(context, &device, &host, 4, 0, card, &mut shared));
        let (mut burst, other) = (Burst::new(rig, IN_ORDER), Burst::new(rig, IN_ORDER));
        burst.launch(LEAD + 3);
        wait(rig.keep(other.queue.launch(other.kernel, 1, &[Pointer(shared), Int(0)], &[])));
        burst.await_end("the batch that was open");
        burst.launch(4 * LEAD + 3);
        burst.await_end("a later burst");
        burst.queue.finish();
        ze!(zeMemFree(context, shared));
    });
}

#[test]
fn the_timer_submits_no_backlog_beside_shared_memory_that_migrates() {
    let (outlet, submit) = OUTLETS[1];
    with_rig(&[outlet], |rig| {
        let shared = get!(urUSMSharedAlloc(rig.context, rig.gpu.device, null(), null_mut(), 4));
        let (gate, mut burst) = (rig.gate(), Burst::new(rig, BATCHED));
        rig.keep(burst.launch_on(burst.queue, &[gate.event]));
        burst.launch(100);
        let submitted = soft_gpu::calls(submit);
        assert!(submitted < 100);
        gate.open();
        let_work_run();
        assert_eq!(soft_gpu::calls(submit), submitted);
        ok!(urQueueFlush(burst.queue.0));
        burst.await_end("the flushed batch");
        burst.queue.finish();
        ok!(urUSMFree(rig.context, shared));
    });
}

#[test]
fn a_command_that_waits_for_the_host_overtakes_no_gathered_launch() {
    on_each_preset(|rig| {
        let (gate, mut burst) = (rig.gate(), Burst::new(rig, IN_ORDER));
        burst.launch(LEAD + 3);
        rig.keep(fill(rig.queue(IN_ORDER), rig.device_memory(4), &[gate.event]));
        burst.await_end("the earlier launches");
        gate.open();
    });
}

/// The event owns the counter of its batch, which the driver zeroes once the event is used again.
#[test]
fn a_gathered_launchs_event_is_not_reused_while_another_stream_waits_for_it() {
    with_rig(&[NO_BATCH_TIMER], |rig| {
        let (gate, mut burst) = (rig.gate(), Burst::new(rig, OUT_OF_ORDER));
        let (queue, mut last) = (burst.queue, burst.launch_on(burst.queue, &[]));
        let mut chain = |count| {
            let step = |_| {
                let next = burst.launch_on(queue, &[last]);
                ok!(urEventRelease(std::mem::replace(&mut last, next)));
                next
            };
            Vec::from_iter((0..count).map(step))
        };
        let awaited = chain(LEAD + 10)[LEAD + 9];
        ok!(urEventRetain(awaited));
        let later = chain(1)[0];
        rig.keep(fill(queue, rig.device_memory(4), &[awaited, gate.event]));
        ok!(urEventRelease(awaited));
        wait(later);
        let reused = chain(LEAD + 200).contains(&awaited);
        gate.open();
        wait(rig.keep(last));
        assert!(!reused);
    });
}

#[test]
fn memory_comes_back_though_the_open_batch_is_refused_for_lack_of_it() {
    let shortage = ur_l0_sys::ze::ze_result_t::ERROR_OUT_OF_DEVICE_MEMORY;
    with_rig(&[NO_BATCH_TIMER], |rig| {
        let (mut burst, size) = (Burst::new(rig, IN_ORDER), 1 << 20);
        let allocate =
            || get!(urUSMDeviceAlloc(rig.context, rig.gpu.device, null(), null_mut(), size));
        let freed = allocate();
        burst.launch(LEAD);
        ok!(urUSMFree(rig.context, freed));
        burst.await_end("the launches that may use the memory");
        let_work_run();
        burst.launch(3);
        let held = soft_gpu::held_bytes();
        assert_eq!((soft_gpu::calls("zeCommandListCreate"), soft_gpu::calls(SUBMIT)), (1, 0));
        (1..2000).for_each(|nth| soft_gpu::inject(SUBMIT, nth, shortage));
        let queue = &Shared(burst.queue.0, 0);
        std::thread::scope(|scope| {
            scope.spawn(|| Queue(queue.0).finish());
            watchdog::until("the memory", || soft_gpu::held_bytes() + size <= held);
            assert!(!burst.has_run());
            soft_gpu::inject(SUBMIT, 0, shortage);
        });
        assert!(burst.has_run());
    });
}
