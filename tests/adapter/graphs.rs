//! Capture and replay, through the driver's standard extension and its experimental one.

use std::ffi::{CString, c_void};
use std::ptr::{null, null_mut};
use std::sync::atomic::{AtomicU32, Ordering::SeqCst};

use ur_l0_sys::ur::*;

use crate::batches::BATCHED;
use crate::command_buffers::support::PLAIN;
use crate::common::rig::{Argument::*, *};
use crate::common::tree::ask;
use crate::common::*;
use crate::start_up::with_two_drivers;

const QUEUE_KINDS: [u32; 4] = [IN_ORDER, OUT_OF_ORDER, BATCHED, UR_QUEUE_FLAG_PROFILING_ENABLE];

const EXPERIMENTAL: (&str, &str) = ("SOFT_GPU_API_VERSION", "1.15");
const STANDARD: (&str, &str) = ("SOFT_GPU_API_VERSION", "1.17");
/// Without their suffix.
const FUNCTIONS: [&str; 11] = [
    "zeGraphCreate",
    "zeGraphDestroy",
    "zeGraphIsEmpty",
    "zeGraphDumpContents",
    "zeGraphInstantiate",
    "zeExecutableGraphDestroy",
    "zeCommandListBeginGraphCapture",
    "zeCommandListBeginCaptureIntoGraph",
    "zeCommandListEndGraphCapture",
    "zeCommandListIsGraphCaptureEnabled",
    "zeCommandListAppendGraph",
];

/// In adversarial mode.
#[track_caller]
pub fn in_each_form(body: impl Fn(&Rig)) {
    with_rig(&[EXPERIMENTAL, ("SOFT_GPU_SEED", "1")], &body);
    with_rig(&[STANDARD, ("SOFT_GPU_SEED", "2")], &body);
    // A command queue takes no graph, and so its commands go through a helper queue.
    with_rig(&[STANDARD, ("SOFT_GPU_SEED", "3"), ("UR_L0_USE_IMMEDIATE_COMMANDLISTS", "0")], &body);
}

#[track_caller]
pub fn capture(rig: &Rig, queue: Queue, commands: impl FnOnce()) -> ur_exp_graph_handle_t {
    ok!(urQueueBeginGraphCaptureExp(queue.0));
    commands();
    let graph = get!(urQueueEndGraphCaptureExp(queue.0));
    rig.defer(move || ok!(urGraphDestroyExp(graph)));
    graph
}

#[track_caller]
pub fn instantiate(rig: &Rig, graph: ur_exp_graph_handle_t) -> ur_exp_executable_graph_handle_t {
    let executable = get!(urGraphInstantiateGraphExp(graph));
    rig.defer(move || ok!(urGraphExecutableGraphDestroyExp(executable)));
    executable
}

#[track_caller]
fn replay(queue: Queue, executable: ur_exp_executable_graph_handle_t) {
    ok!(urEnqueueGraphExp(queue.0, executable, 0, null(), null_mut()));
}

#[track_caller]
fn marker(rig: &Rig, queue: Queue, waits: &[ur_event_handle_t]) -> ur_event_handle_t {
    rig.keep(get!(urEnqueueEventsWait(queue.0, waits.len() as u32, wait_list(waits))))
}

fn is_capturing(queue: Queue) -> bool {
    get!(urQueueIsGraphCaptureEnabledExp(queue.0))
}

fn has_graphs(device: ur_device_handle_t) -> bool {
    ask(device, ur_device_info_t::GRAPH_RECORD_AND_REPLAY_SUPPORT_EXP).is_true()
}

/// A number to which launches append digits, which shows their order.
struct Digits(ur_kernel_handle_t, Shared<i32>);

impl Digits {
    fn new(rig: &Rig) -> Self {
        Self(rig.kernel(c"shift_in"), rig.host(&[0]))
    }

    fn append(&self, queue: Queue, digit: i32, waits: &[ur_event_handle_t]) -> ur_event_handle_t {
        queue.launch(self.0, 1, &[Pointer(self.1.start()), Int(digit)], waits)
    }

    fn push(&self, queue: Queue, digit: i32) {
        ok!(urEventRelease(self.append(queue, digit, &[])));
    }

    fn value(&self) -> i32 {
        self.1.read()[0]
    }
}

#[test]
fn commands_run_on_each_replay_and_not_when_captured() {
    in_each_form(|rig| {
        for flags in QUEUE_KINDS {
            // The kernel's first launch is a captured one.
            let (digits, queue) = (Digits::new(rig), rig.queue(flags));
            let graph = capture(rig, queue, || {
                assert!(is_capturing(queue));
                let first = rig.keep(digits.append(queue, 1, &[]));
                rig.keep(digits.append(queue, 2, &[first]));
            });
            assert!(!is_capturing(queue));
            queue.finish();
            assert_eq!(digits.value(), 0);

            let (before, executable) =
                (rig.keep(digits.append(queue, 9, &[])), instantiate(rig, graph));
            ok!(urEnqueueGraphExp(queue.0, executable, 1, &before, null_mut()));
            let end = rig.keep(get!(urEnqueueGraphExp(queue.0, executable, 0, null())));
            let command = info!(urEventGetInfo(end, ur_event_info_t::COMMAND_TYPE));
            assert_eq!(command.value::<ur_command_t>(), ur_command_t::ENQUEUE_GRAPH_EXP);
            ok!(urEventWait(1, &rig.keep(digits.append(queue, 8, &[end]))));
            assert_eq!(digits.value(), 912128);
        }
    });
}

#[test]
fn a_graph_has_an_id_of_its_own_and_native_handles_that_the_driver_takes() {
    with_rig(&[STANDARD], |rig| {
        let (digits, queue) = (Digits::new(rig), rig.queue(IN_ORDER));
        let graphs = [1, 2].map(|digit| capture(rig, queue, || digits.push(queue, digit)));
        let id = |graph| -> u64 { get!(urGraphGetIdExp(graph)) };
        assert_eq!(graphs.map(id), graphs.map(id));
        assert_ne!(id(graphs[0]), id(graphs[1]));

        let (native, mut first): (usize, _) =
            (get!(urGraphGetNativeHandleExp(graphs[0])), null_mut());
        ze!(zeGraphInstantiateExt(native as _, null(), &mut first));
        let second: usize =
            get!(urGraphExecutableGraphGetNativeHandleExp(instantiate(rig, graphs[1])));
        let list: usize = get!(urQueueGetNativeHandle(queue.0, null_mut()));
        for executable in [first, second as _] {
            ze!(zeCommandListAppendGraphExt(
                list as _,
                executable,
                null(),
                null_mut(),
                0,
                null_mut()
            ));
        }
        queue.finish();
        ze!(zeExecutableGraphDestroyExt(first));
        assert_eq!(digits.value(), 12);
    });
}

#[test]
fn queues_fork_and_join_and_their_forks_outlive_them() {
    in_each_form(|rig| {
        for flags in QUEUE_KINDS {
            let (digits, queue, third) = (Digits::new(rig), rig.queue(flags), rig.queue(flags));
            let second =
                Queue(get!(urQueueCreate(rig.context, rig.gpu.device, &queue_properties(flags))));
            let graph = capture(rig, queue, || {
                let two = [rig.keep(digits.append(queue, 1, &[])), marker(rig, queue, &[])];
                let forked = rig.keep(digits.append(second, 2, &two));
                let nested = rig.keep(digits.append(third, 3, &[forked]));
                let graph_of =
                    |queue: Queue| -> ur_exp_graph_handle_t { get!(urQueueGetGraphExp(queue.0)) };
                assert_eq!([graph_of(second), graph_of(third)], [graph_of(queue); 2]);
                let joined = marker(rig, second, &[nested]);
                rig.keep(digits.append(queue, 4, &[joined]));
            });
            assert!(!is_capturing(second) && !is_capturing(third));
            ok!(urQueueRelease(second.0));

            let executable = instantiate(rig, graph);
            (0..2).for_each(|_| replay(queue, executable));
            queue.finish();
            assert_eq!(digits.value(), 12341234);
        }
    });
}

#[test]
fn replays_of_one_instance_never_overlap_even_on_different_queues() {
    in_each_form(|rig| {
        let (digits, queues) = (Digits::new(rig), QUEUE_KINDS.map(|flags| rig.queue(flags)));
        let graph = capture(rig, queues[0], || (1..=2).for_each(|n| digits.push(queues[0], n)));
        let (gate, executable) = (rig.gate(), instantiate(rig, graph));
        ok!(urEnqueueGraphExp(queues[0].0, executable, 1, &gate.event, null_mut()));
        queues[1..].iter().for_each(|queue| replay(*queue, executable));
        let_work_run();
        let_work_run();
        assert_eq!(digits.value(), 0);
        gate.open();
        queues[3].finish();
        assert_eq!(digits.value(), 12121212);
    });
}

#[test]
fn a_wait_for_the_queues_earlier_work_holds_back_a_replay_on_another_queue() {
    in_each_form(|rig| {
        for flags in QUEUE_KINDS {
            let (digits, gate) = (Digits::new(rig), rig.gate());
            let (queue, other) = (rig.queue(flags), rig.queue(IN_ORDER));
            let earlier = digits.append(queue, 1, &[gate.event]);
            let graph = capture(rig, queue, || _ = rig.keep(digits.append(queue, 2, &[earlier])));
            // This would be the next event to be recycled.
            ok!(urEventRelease(earlier));
            marker(rig, other, &[]);
            replay(other, instantiate(rig, graph));
            let_work_run();
            gate.open();
            other.finish();
            assert_eq!(digits.value(), 12);
        }
    });
}

#[test]
fn a_graph_keeps_its_kernels_buffers_and_events_however_many() {
    in_each_form(|rig| {
        const LAUNCHES: i32 = 600;
        let (queue, result) = (rig.queue(IN_ORDER), rig.host(&[0; 6]));
        let kernel = get!(urKernelCreate(rig.built(KERNELS), c"add".as_ptr()));
        let buffer = get!(urMemBufferCreate(rig.context, 0, 24, null()));
        let graph = capture(rig, queue, || {
            let pattern = [1, 2, 3_i32];
            let pattern = pattern.as_ptr().cast();
            ok!(urEnqueueMemBufferFill(queue.0, buffer, pattern, 12, 0, 24, 0, null(), null_mut()));
            for _ in 0..LAUNCHES {
                ok!(urEventRelease(queue.launch(kernel, 6, &[Buffer(buffer), Int(1)], &[])));
            }
            let to = result.start();
            ok!(urEnqueueMemBufferRead(queue.0, buffer, false, 0, 24, to, 0, null(), null_mut()));
        });
        ok!(urKernelRelease(kernel));
        ok!(urMemRelease(buffer));
        queue.finish();

        let (successor, executable) = (rig.buffer(&[7; 6]), instantiate(rig, graph));
        (0..2).for_each(|_| replay(queue, executable));
        assert_eq!(queue.read_buffer::<i32>(successor, 6), [7; 6]);
        assert_eq!(result.read(), [1, 2, 3, 1, 2, 3].map(|start| start + LAUNCHES));
    });
}

#[test]
fn the_heap_sees_the_work_before_a_capture_and_each_replay_but_adds_nothing_to_the_graph() {
    in_each_form(|rig| {
        const SIZE: usize = 4096;
        let allocate = |size| -> *mut c_void {
            get!(urUSMDeviceAlloc(rig.context, rig.gpu.device, null(), null_mut(), size))
        };
        let is_reused = |freed| rig.owned(allocate(SIZE)) == freed;
        let (gates, queue) = ([rig.gate(), rig.gate()], rig.queue(IN_ORDER));
        let fill = |to, waits: &[_]| {
            let (one, count) = (b"1".as_ptr().cast(), waits.len() as u32);
            ok!(urEnqueueUSMFill(queue.0, to, 1, one, SIZE, count, wait_list(waits), null_mut()));
        };
        let (early, replayed) = (allocate(SIZE), allocate(SIZE));
        rig.owned(allocate(SIZE));

        fill(early, &[gates[0].event]);
        let graph = capture(rig, queue, || {
            ok!(urUSMFree(rig.context, early));
            assert!(!is_reused(early) && !queue.is_empty());
            gates[0].open();
            ok!(urDeviceWaitExp(rig.gpu.device));
            assert!(is_reused(early) && queue.is_empty());
        });
        let is_empty: bool = get!(urGraphIsEmptyExp(graph));
        assert!(is_empty);

        let executable = instantiate(rig, capture(rig, queue, || fill(replayed, &[])));
        queue.finish();
        ok!(urEnqueueGraphExp(queue.0, executable, 1, &gates[1].event, null_mut()));
        ok!(urUSMFree(rig.context, replayed));
        assert!(!is_reused(replayed));
        gates[1].open();
    });
}

#[test]
fn host_tasks_and_native_commands_are_captured() {
    unsafe extern "C" fn count(counter: *mut c_void) {
        // SAFETY: the test passes its counter.
        unsafe { &*counter.cast::<AtomicU32>() }.fetch_add(1, SeqCst);
    }
    unsafe extern "C" fn copy_second_over_first(queue: ur_queue_handle_t, pair: *mut c_void) {
        let list: usize = get!(urQueueGetNativeHandle(queue, null_mut()));
        let second = pair.wrapping_byte_add(4);
        ze!(zeCommandListAppendMemoryCopy(list as _, pair, second, 4, null_mut(), 0, null_mut()));
    }
    in_each_form(|rig| {
        for flags in QUEUE_KINDS {
            let (queue, pair, runs) = (rig.queue(flags), rig.host(&[1, 2]), AtomicU32::new(0));
            let graph = capture(rig, queue, || {
                let (counter, native) = (runs.as_ptr().cast(), Some(copy_second_over_first as _));
                ok!(urEnqueueHostTaskExp(
                    queue.0,
                    Some(count),
                    counter,
                    null(),
                    0,
                    null(),
                    null_mut()
                ));
                let (queue, pair) = (queue.0, pair.start());
                rig.keep(get!(urEnqueueNativeCommandExp(
                    queue,
                    native,
                    pair,
                    0,
                    null(),
                    null(),
                    0,
                    null()
                )));
            });
            queue.finish();
            assert_eq!((pair.read(), runs.load(SeqCst)), (vec![1, 2], 0));
            let executable = instantiate(rig, graph);
            (0..3).for_each(|_| replay(queue, executable));
            queue.finish();
            assert_eq!((pair.read(), runs.load(SeqCst)), (vec![2, 2], 3));
        }
    });
}

#[test]
fn what_a_replay_could_not_repeat_is_refused_and_the_capture_goes_on() {
    in_each_form(|rig| {
        let (digits, queue, buffer) = (Digits::new(rig), rig.queue(IN_ORDER), rig.buffer(&[0]));
        let other = instantiate(rig, capture(rig, queue, || digits.push(queue, 9)));
        let commands = rig.commands(PLAIN).finalize().0;
        let graph = capture(rig, queue, || {
            let (queue, data, no_event) = (queue.0, digits.1.start(), null_mut());
            let (mut address, mut event) = (null_mut(), null_mut());
            for code in [
                ur!(urQueueFinish(queue)),
                ur!(urEnqueueCommandBufferExp(queue, commands, 0, null(), no_event)),
                ur!(urEnqueueMemBufferRead(queue, buffer, true, 0, 4, data, 0, null(), no_event)),
                ur!(urEnqueueMemBufferMap(
                    queue,
                    buffer,
                    false,
                    1,
                    0,
                    4,
                    0,
                    null(),
                    no_event,
                    &mut address
                )),
                ur!(urEnqueueTimestampRecordingExp(queue, false, 0, null(), &mut event)),
                ur!(urEnqueueUSMHostAllocExp(
                    queue,
                    null_mut(),
                    4,
                    null(),
                    0,
                    null(),
                    &mut address,
                    no_event
                )),
                ur!(urEnqueueUSMFreeExp(queue, null_mut(), data, 0, null(), no_event)),
                ur!(urEnqueueGraphExp(queue, other, 0, null(), no_event)),
            ] {
                assert_eq!(code, ur_result_t::ERROR_GRAPH_CAPTURE_UNSUPPORTED);
            }
            fails!(ERROR_INVALID_ARGUMENT, urQueueBeginGraphCaptureExp(queue));
            digits.push(Queue(queue), 1);
        });
        fails!(ERROR_INVALID_ARGUMENT, urQueueBeginCaptureIntoGraphExp(queue.0, graph));
        fails!(
            ERROR_COMMAND_LIST_NOT_CAPTURING,
            urQueueEndGraphCaptureExp(queue.0, &mut null_mut())
        );
        replay(queue, instantiate(rig, graph));
        queue.finish();
        assert_eq!(digits.value(), 1);
    });
}

#[test]
fn a_captured_event_means_nothing_outside_its_capture() {
    in_each_form(|rig| {
        let (queue, other, mut event) = (rig.queue(IN_ORDER), rig.queue(IN_ORDER), null_mut());
        capture(rig, queue, || {
            event = marker(rig, queue, &[]);
            fails!(ERROR_GRAPH_INTERNAL_EVENT, urEventWait(1, &event));
            assert!(!is_complete(event));
            capture(rig, other, || {
                let merges = ur!(urEnqueueEventsWait(other.0, 1, &event, null_mut()));
                assert_eq!(merges, ur_result_t::ERROR_GRAPH_CAPTURE_MERGE_ATTEMPT);
            });
        });
        for queue in [queue, other] {
            fails!(ERROR_GRAPH_INTERNAL_EVENT, urEnqueueEventsWait(queue.0, 1, &event, null_mut()));
        }
        fails!(ERROR_GRAPH_INTERNAL_EVENT, urEventWait(1, &event));
    });
}

#[test]
fn a_fork_that_is_not_joined_spoils_the_graph_but_not_the_queues() {
    in_each_form(|rig| {
        let (digits, queue, fork) = (Digits::new(rig), rig.queue(IN_ORDER), rig.queue(IN_ORDER));
        let graph = get!(urGraphCreateExp(rig.context));
        ok!(urQueueBeginCaptureIntoGraphExp(queue.0, graph));
        rig.keep(digits.append(fork, 9, &[marker(rig, queue, &[])]));
        fails!(ERROR_INVALID_ARGUMENT, urGraphInstantiateGraphExp(graph, &mut null_mut()));
        fails!(
            ERROR_COMMAND_LIST_NOT_CAPTURING,
            urQueueEndGraphCaptureExp(fork.0, &mut null_mut())
        );
        fails!(ERROR_GRAPH_UNJOINED_FORKS, urQueueEndGraphCaptureExp(queue.0, &mut null_mut()));
        fails!(ERROR_INVALID_GRAPH, urGraphIsEmptyExp(graph, &mut false));
        fails!(ERROR_INVALID_GRAPH, urGraphInstantiateGraphExp(graph, &mut null_mut()));
        ok!(urGraphDestroyExp(graph));
        ok!(urEventWait(1, &rig.keep(digits.append(fork, 1, &[marker(rig, queue, &[])]))));
        assert_eq!(digits.value(), 1);
    });
}

#[test]
fn a_buffer_that_may_move_invalidates_the_capture() {
    with_rig(&[("SOFT_GPU_CARDS", "2"), ("SOFT_GPU_PEERS", "none")], |rig| {
        let (queue, buffer, to) = (rig.queue(IN_ORDER), rig.buffer(&[1]), rig.host(&[0]).start());
        ok!(urQueueBeginGraphCaptureExp(queue.0));
        fails!(
            ERROR_GRAPH_CAPTURE_INVALIDATED,
            urEnqueueMemBufferRead(queue.0, buffer, false, 0, 4, to, 0, null(), null_mut())
        );
        fails!(
            ERROR_GRAPH_CAPTURE_INVALIDATED,
            urQueueEndGraphCaptureExp(queue.0, &mut null_mut())
        );

        let executable = instantiate(rig, capture(rig, queue, || ()));
        let elsewhere = rig.queue_on(rig.gpu.devices[1], IN_ORDER);
        fails!(
            ERROR_INVALID_DEVICE,
            urEnqueueGraphExp(elsewhere.0, executable, 0, null(), null_mut())
        );
    });
}

#[test]
fn a_capture_ends_with_its_graph_or_its_queue() {
    in_each_form(|rig| {
        let (digits, queue) = (Digits::new(rig), rig.queue(IN_ORDER));
        let graph = get!(urGraphCreateExp(rig.context));
        ok!(urQueueBeginCaptureIntoGraphExp(queue.0, graph));
        digits.push(queue, 9);
        ok!(urGraphDestroyExp(graph));
        assert!(!is_capturing(queue));

        let released = Queue(get!(urQueueCreate(rig.context, rig.gpu.device, null())));
        ok!(urQueueBeginGraphCaptureExp(released.0));
        rig.keep(digits.append(queue, 9, &[marker(rig, released, &[])]));
        ok!(urQueueRelease(released.0));
        digits.push(queue, 1);
        queue.finish();
        assert_eq!((digits.value(), soft_gpu::live("graph")), (1, 0));
    });
}

#[test]
fn destruction_follows_the_replay_and_then_calls_back() {
    unsafe extern "C" fn negate(value: *mut c_void) {
        // SAFETY: the test passes its number.
        unsafe { *value.cast::<i32>() *= -1 };
    }
    in_each_form(|rig| {
        let (digits, queue) = (Digits::new(rig), rig.queue(IN_ORDER));
        ok!(urQueueBeginGraphCaptureExp(queue.0));
        digits.push(queue, 5);
        let graph = get!(urQueueEndGraphCaptureExp(queue.0));
        ok!(urGraphSetDestructionCallbackExp(graph, Some(negate), digits.1.start()));

        let file = tempfile::NamedTempFile::new().unwrap();
        let path = CString::new(file.path().to_str().unwrap()).unwrap();
        ok!(urGraphDumpContentsExp(graph, path.as_ptr()));
        assert!(std::fs::read_to_string(&file).unwrap().contains("launch"));

        let executable = get!(urGraphInstantiateGraphExp(graph));
        replay(queue, executable);
        ok!(urGraphExecutableGraphDestroyExp(executable));
        ok!(urGraphDestroyExp(graph));
        eventually(|| digits.value() == -5);
    });
}

#[test]
fn the_adapters_last_release_frees_a_graph_before_its_events() {
    on_gpu(&[], |gpu| {
        let rig = std::mem::ManuallyDrop::new(Rig::new(gpu));
        let (queue, fork) = (rig.queue(IN_ORDER), rig.queue(IN_ORDER));
        let graph = capture(&rig, queue, || {
            marker(&rig, queue, &[marker(&rig, fork, &[marker(&rig, queue, &[])])]);
        });
        replay(queue, instantiate(&rig, graph));
        ok!(urAdapterRelease(gpu.adapter));
        assert_eq!(soft_gpu::all_live(), 0);
    });
}

#[track_caller]
fn assert_off(vars: &[(&str, &str)]) {
    with_rig(vars, |rig| {
        let queue = rig.queue(IN_ORDER);
        assert!(!has_graphs(rig.gpu.device));
        fails!(ERROR_UNSUPPORTED_FEATURE, urGraphCreateExp(rig.context, &mut null_mut()));
        fails!(ERROR_UNSUPPORTED_FEATURE, urQueueBeginGraphCaptureExp(queue.0));
        assert_eq!(soft_gpu::calls_during(|| assert!(!is_capturing(queue))), 0);
    });
}

#[test]
fn without_any_one_function_graphs_are_off() {
    let only_standard = ("SOFT_GPU_EXTENSIONS", "-ZE_experimental_record_replay_graph");
    for name in FUNCTIONS {
        assert_off(&[STANDARD, only_standard, ("SOFT_GPU_MISSING", &format!("{name}Ext"))]);
        let name = name.replace("GraphInstantiate", "CommandListInstantiateGraph");
        assert_off(&[EXPERIMENTAL, ("SOFT_GPU_MISSING", &format!("{name}Exp"))]);
    }
    for preset in ["dg2", "pvc-2x2", "tgllp"] {
        assert_off(&[("SOFT_GPU_PRESET", preset)]);
    }
    isolated(&[STANDARD, only_standard], || {
        libraries::load_ze_loader_without("zeCommandListAppendGraphExt");
        assert!(!has_graphs(Gpu::start().device));
    });
}

#[test]
fn the_standard_form_is_chosen_if_the_driver_has_slots_for_all_of_it() {
    let listed = ("SOFT_GPU_EXTENSIONS", "+ZE_extension_record_replay_graph");
    for (vars, function) in [
        (&[STANDARD][..], "zeGraphCreateExt"),
        (&[STANDARD, ("SOFT_GPU_MISSING", "zeGraphIsEmptyExt")], "zeGraphCreateExp"),
        (&[EXPERIMENTAL, listed], "zeGraphCreateExp"),
    ] {
        with_rig(vars, |rig| {
            ok!(urGraphDestroyExp(get!(urGraphCreateExp(rig.context))));
            assert_eq!(soft_gpu::calls(function), 1);
        });
    }
}

/// The software GPU reports any handle that isn't its own.
#[test]
fn with_two_drivers_each_function_gets_the_handles_that_it_expects() {
    unsafe extern "C" fn double(value: *mut c_void) {
        // SAFETY: the test passes its number.
        unsafe { *value.cast::<i32>() *= 2 };
    }
    let exercise = |rig: &Rig| {
        let (digits, queue, other) = (Digits::new(rig), rig.queue(IN_ORDER), rig.queue(IN_ORDER));
        let graph = capture(rig, queue, || digits.push(queue, 2));
        let is_empty: bool = get!(urGraphIsEmptyExp(graph));
        let (first, executable) = (rig.keep(digits.append(other, 1, &[])), instantiate(rig, graph));
        let replayed = rig.keep(get!(urEnqueueGraphExp(queue.0, executable, 1, &first)));
        let data = digits.1.start();
        let task = get!(urEnqueueHostTaskExp(other.0, Some(double), data, null(), 1, &replayed));
        ok!(urEventWait(1, &rig.keep(task)));
        assert_eq!((is_empty, digits.value()), (false, 24));

        let mut memory = vec![0_u8; 8192];
        let start = memory.as_mut_ptr().cast();
        ok!(urUSMImportExp(rig.context, start, memory.len()));
        ok!(urUSMReleaseExp(rig.context, start));
    };
    // Without handles that lead to their tables, the loader wraps each in one of its own.
    for extensions in ["", "-ZE_extension_driver_ddi_handles"] {
        // At 1.14 counter-based events come only from Intel's function, or from pools.
        for api in [("SOFT_GPU_API_VERSION", "1.14"), EXPERIMENTAL, STANDARD] {
            with_two_drivers("graphs", &[api, ("SOFT_GPU_EXTENSIONS", extensions)], || {
                let adapter = start_adapter();
                let platforms = list!(urPlatformGet(adapter));
                assert_eq!(platforms.len(), 2);
                for platform in platforms {
                    let devices = list!(urDeviceGet(platform, ur_device_type_t::ALL));
                    exercise(&Rig::new(&Gpu { adapter, platform, device: devices[0], devices }));
                }
                assert_eq!(soft_gpu::calls("zexDriverReleaseImportedPointer"), 1);
                let uses_intels_events = soft_gpu::calls("zexCounterBasedEventCreate2") > 0;
                assert_eq!(uses_intels_events, api.1 == "1.14" && extensions.is_empty());
            });
        }
    }
}

#[test]
fn a_capture_that_was_begun_through_level_zero_is_reported() {
    with_rig(&[STANDARD], |rig| {
        let queue = rig.queue(IN_ORDER);
        let is_capturing = || -> bool { get!(urQueueIsGraphCaptureEnabledExp(queue.0)) };
        let list: usize = get!(urQueueGetNativeHandle(queue.0, null_mut()));
        assert!(!is_capturing());
        ze!(zeCommandListBeginGraphCaptureExt(list as _, null()));
        assert!(is_capturing());
        let native_event = || -> usize {
            let (value, to) = ([1u8].as_ptr().cast(), rig.host(&[0]).start());
            let event = get!(urEnqueueUSMFill(queue.0, to, 1, value, 1, 0, null()));
            (get!(urEventGetNativeHandle(event)), ok!(urEventRelease(event))).0
        };
        let captured: std::collections::BTreeSet<_> = (0..4).map(|_| native_event()).collect();
        assert_eq!(captured.len(), 4, "a captured event was reused");
        let mut graph = null_mut();
        ze!(zeCommandListEndGraphCaptureExt(list as _, null(), &mut graph));
        assert!(!is_capturing());
        ze!(zeGraphDestroyExt(graph));
    });
}
