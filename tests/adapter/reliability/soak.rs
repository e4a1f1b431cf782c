//! However long a program runs, the process's memory and the driver's objects stay level.

use std::ffi::c_void;
use std::ptr::{null, null_mut};

use fastrand::Rng;
use ur_l0_sys::ur::*;

use super::{at_length, length};
use crate::command_buffers::support::{Commands, PLAIN, Ties};
use crate::common::rig::{Argument::*, *};
use crate::common::tree::ask;
use crate::common::*;

/// A run is measured after each of so many equal parts.
const PARTS: usize = 20;
/// The mixed operations finish their queues at least so often.
const ROUND: usize = 250;
/// Of the thousand choices of an operation, so many never wait for the device.
const NEVER_WAITING: usize = 920;
const MEGABYTE: u64 = 1 << 20;

#[derive(Clone, Copy, Debug)]
struct Usage {
    resident: u64,
    /// What `malloc` has handed out, in which a small leak shows long before it does in pages.
    heap: u64,
    objects: u64,
}

impl Usage {
    fn now() -> Self {
        let status = std::fs::read_to_string("/proc/self/statm").unwrap();
        let pages: u64 = status.split(' ').nth(1).unwrap().parse().unwrap();
        // SAFETY: it takes nothing.
        let heap = unsafe { libc::mallinfo2() };
        Self {
            resident: pages * 4096,
            heap: (heap.uordblks + heap.hblkhd) as u64,
            objects: soft_gpu::all_live(),
        }
    }
}

/// Caches fill in the first half. In the second, nothing may pass that level by more than `slack`.
fn assert_level(slack: Usage, mut run_part: impl FnMut()) {
    let samples = [(); PARTS].map(|()| (run_part(), Usage::now()).1);
    let [first, second] = [0, 1].map(|half| {
        let most =
            |of: fn(&Usage) -> u64| samples[half * PARTS / 2..][..PARTS / 2].iter().map(of).max();
        let [resident, heap, objects] =
            [most(|it| it.resident), most(|it| it.heap), most(|it| it.objects)].map(Option::unwrap);
        Usage { resident, heap, objects }
    });
    println!("at most {first:?} in the first half, and {second:?} in the second");
    let is_level = second.resident <= first.resident + slack.resident
        && second.heap <= first.heap + slack.heap
        && second.objects <= first.objects + slack.objects;
    assert!(is_level, "{samples:?}");
}

/// Random operations. Launches add to `sum`, each behind the one before.
struct Mixer<'a> {
    rig: &'a Rig<'a>,
    random: Rng,
    program: ur_program_handle_t,
    kernel: ur_kernel_handle_t,
    /// The even ones are on the first device.
    queues: [Queue; 4],
    commands: Commands,
    graph: Option<ur_exp_executable_graph_handle_t>,
    sum: Shared<i32>,
    launches: i32,
    last: ur_event_handle_t,
}

impl<'a> Mixer<'a> {
    fn new(rig: &'a Rig) -> Self {
        let (program, sum) = (rig.built(KERNELS), rig.host(&[0]));
        let kernel = rig.kernel_of(program, c"add");
        let mut devices = rig.gpu.devices.iter().cycle();
        let flags = [
            IN_ORDER,
            OUT_OF_ORDER,
            UR_QUEUE_FLAG_SUBMISSION_BATCHED,
            UR_QUEUE_FLAG_PROFILING_ENABLE,
        ];
        let queues = flags.map(|flags| rig.queue_on(*devices.next().unwrap(), flags));
        let mut mixer = Self {
            rig,
            random: Rng::with_seed(1),
            program,
            kernel,
            queues,
            commands: rig.commands(PLAIN),
            graph: None,
            sum,
            launches: 0,
            last: get!(urEnqueueEventsWait(queues[0].0, 0, null())),
        };
        mixer.record(mixer.commands);
        if ask(rig.gpu.device, ur_device_info_t::GRAPH_RECORD_AND_REPLAY_SUPPORT_EXP).is_true() {
            let graph = mixer.capture();
            rig.defer(move || ok!(urGraphExecutableGraphDestroyExp(graph)));
            mixer.graph = Some(graph);
        }
        mixer
    }

    fn below(&mut self, limit: usize) -> usize {
        self.random.usize(..limit)
    }

    fn add_one(&self) -> [Argument; 2] {
        [Pointer(self.sum.start()), Int(1)]
    }

    fn record(&self, commands: Commands) {
        commands.launch(self.kernel, 1, &self.add_one(), Ties::default());
        commands.finalize();
    }

    fn capture(&self) -> ur_exp_executable_graph_handle_t {
        let queue = self.queues[0];
        ok!(urQueueBeginGraphCaptureExp(queue.0));
        ok!(urEventRelease(queue.launch(self.kernel, 1, &self.add_one(), &[])));
        let graph = get!(urQueueEndGraphCaptureExp(queue.0));
        let instance = get!(urGraphInstantiateGraphExp(graph));
        ok!(urGraphDestroyExp(graph));
        instance
    }

    fn follow(&mut self, event: ur_event_handle_t) {
        ok!(urEventRelease(std::mem::replace(&mut self.last, event)));
    }

    fn count(&mut self, launch: ur_event_handle_t) {
        self.follow(launch);
        self.launches += 1;
    }

    fn launch(&mut self, queue: Queue, kernel: ur_kernel_handle_t) {
        self.count(queue.launch(kernel, 1, &self.add_one(), &[self.last]));
    }

    fn fill(&mut self, Queue(queue): Queue, to: *mut c_void) {
        let (pattern, length) = ([1, 2, 3].as_ptr().cast(), [4, 12][self.below(2)]);
        self.follow(get!(urEnqueueUSMFill(queue, to, length, pattern, 24, 1, &self.last)));
    }

    fn operate(&mut self, choices: usize) {
        let (context, device, turn) = (self.rig.context, self.rig.gpu.device, self.below(4));
        let (queue, at_home, size) =
            (self.queues[turn], self.queues[turn & 2], 24 << self.below(10));
        match self.below(choices) {
            0..300 => self.launch(queue, self.kernel),
            300..400 => self.follow(get!(urEnqueueEventsWaitWithBarrier(queue.0, 1, &self.last))),
            400..500 => drop(is_complete(self.last)),
            500..650 => {
                let start = get!(urUSMDeviceAlloc(context, device, null(), null_mut(), size));
                self.fill(queue, start);
                ok!(urUSMFree(context, start));
            }
            650..750 => {
                let to = get!(urUSMHostAlloc(context, null(), null_mut(), size));
                let from = self.sum.start();
                self.follow(get!(urEnqueueUSMMemcpy(queue.0, false, to, from, 4, 1, &self.last)));
                ok!(urUSMFree(context, to));
            }
            750..850 => {
                let (mut start, pool) = (null_mut(), null_mut());
                self.follow(get!(urEnqueueUSMDeviceAllocExp(
                    queue.0,
                    pool,
                    size,
                    null(),
                    1,
                    &self.last,
                    &mut start
                )));
                self.fill(queue, start);
                ok!(urEnqueueUSMFreeExp(queue.0, pool, start, 1, &self.last, null_mut()));
            }
            850..NEVER_WAITING => self.map_a_buffer(queue, size),
            NEVER_WAITING..940 => ok!(urEventWait(1, &self.last)),
            940..960 => queue.finish(),
            960..970 => self.count(get!(urEnqueueCommandBufferExp(
                at_home.0,
                self.commands.0,
                1,
                &self.last
            ))),
            970..980 => self.graph.into_iter().for_each(|graph| {
                self.count(get!(urEnqueueGraphExp(at_home.0, graph, 1, &self.last)))
            }),
            980..990 => fails!(
                ERROR_INVALID_MEM_OBJECT,
                urUSMFree(context, (&raw mut self.launches).cast())
            ),
            _ => self.use_something_new(queue),
        }
    }

    fn map_a_buffer(&mut self, Queue(queue): Queue, size: usize) {
        let buffer = get!(urMemBufferCreate(self.rig.context, 0, size, null()));
        let (mut mapped, flags) = (null_mut(), UR_MAP_FLAG_WRITE);
        let mut event = null_mut();
        ok!(urEnqueueMemBufferMap(
            queue,
            buffer,
            false,
            flags,
            0,
            4,
            1,
            &self.last,
            &mut event,
            &mut mapped
        ));
        self.follow(event);
        self.follow(get!(urEnqueueMemUnmap(queue, buffer, mapped, 1, &self.last)));
        ok!(urMemRelease(buffer));
    }

    fn use_something_new(&mut self, queue: Queue) {
        let (context, device, first) = (self.rig.context, self.rig.gpu.device, self.queues[0].0);
        match self.below(100) {
            0..25 => {
                let kernel = get!(urKernelCreate(self.program, c"add".as_ptr()));
                self.launch(queue, kernel);
                ok!(urKernelRelease(kernel));
            }
            25..50 => {
                let flags = [OUT_OF_ORDER, UR_QUEUE_FLAG_SUBMISSION_BATCHED][self.below(2)];
                let queue = get!(urQueueCreate(context, device, &queue_properties(flags)));
                self.launch(Queue(queue), self.kernel);
                ok!(urQueueRelease(queue));
            }
            50..65 => {
                let commands = Commands::new(self.rig, PLAIN);
                self.record(commands);
                self.count(get!(urEnqueueCommandBufferExp(first, commands.0, 1, &self.last)));
                ok!(urCommandBufferReleaseExp(commands.0));
            }
            65..80 if self.graph.is_some() => {
                let graph = self.capture();
                self.count(get!(urEnqueueGraphExp(first, graph, 1, &self.last)));
                ok!(urGraphExecutableGraphDestroyExp(graph));
            }
            65..90 => {
                let start = get!(urUSMSharedAlloc(context, device, null(), null_mut(), 24));
                self.fill(queue, start);
                ok!(urUSMFree(context, start));
            }
            _ => {
                let other = Rig::new(self.rig.gpu);
                assert_eq!(other.queue(IN_ORDER).read_buffer::<i32>(other.buffer(&[7]), 1), [7]);
            }
        }
    }
}

#[test]
fn mixed_operations() {
    at_length(&[("SOFT_GPU_CARDS", "2")], |gpu| {
        let (rig, operations) = (Rig::new(gpu), length(40_000, 10_000_000));
        let mut mixer = Mixer::new(&rig);
        // Pools grow to the longest backlog, so that comes first.
        soft_gpu::pause(true);
        (0..2 * ROUND).for_each(|_| mixer.operate(NEVER_WAITING));
        soft_gpu::pause(false);
        assert_level(Usage { resident: 4 * MEGABYTE, heap: MEGABYTE / 2, objects: 100 }, || {
            for _ in 0..operations / PARTS / ROUND {
                (0..ROUND).for_each(|_| mixer.operate(1000));
                mixer.queues.into_iter().for_each(Queue::finish);
                // The last launch may be on a queue that has been released.
                ok!(urEventWait(1, &mixer.last));
                assert_eq!(mixer.sum.read(), [mixer.launches]);
            }
        });
        ok!(urEventRelease(mixer.last));
        println!("{operations} operations, of which {} launched a kernel", mixer.launches);
    });
}

#[test]
fn launches_with_no_event_and_no_finish() {
    for (vars, flags) in [(&[][..], OUT_OF_ORDER), (&[("SOFT_GPU_PRESET", "tgllp")], IN_ORDER)] {
        at_length(vars, |gpu| {
            const COUNT: &str = "kernel void count(global int *sum) { atomic_inc(sum); }";
            let (rig, launches) = (Rig::new(gpu), length(40_000, 1_000_000));
            let (kernel, sum) = (rig.kernel_of(rig.built(COUNT), c"count"), rig.host(&[0]));
            let (queue, arguments) = (rig.queue(flags), &c_arguments(&[Pointer(sum.start())]));
            let launch = Launch { kernel, arguments, global: 1, ..Launch::default() };
            // The slack is for the driver's backlog of commands, which comes and goes.
            assert_level(
                Usage { resident: 16 * MEGABYTE, heap: 8 * MEGABYTE, objects: 200 },
                || {
                    for _ in 0..launches / PARTS {
                        assert_eq!(queue.try_launch(launch, null_mut()), ur_result_t::SUCCESS);
                    }
                },
            );
            queue.finish();
            assert_eq!(sum.read(), [launches as i32]);
        });
    }
}
