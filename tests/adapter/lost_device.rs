//! What the program is told of a lost device: the kernels that were in flight.

use std::ffi::CString;
use std::ptr::{null, null_mut};
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::SeqCst;

use ur_l0_sys::ur::*;
use ur_l0_sys::ze::ze_result_t;

use crate::command_buffers::support::*;
use crate::common::rig::{Argument::Pointer, *};
use crate::common::*;
use crate::graphs;

/// Kernels of these names, and a way to launch one.
struct Kernels<'a> {
    rig: &'a Rig<'a>,
    all: Vec<ur_kernel_handle_t>,
    arguments: [Argument; 1],
}

impl<'a> Kernels<'a> {
    fn new(rig: &'a Rig, names: &[&str]) -> Self {
        let define = |name| format!("kernel void {name}(global int *out) {{ *out = 1; }}");
        let program = rig.built(&String::from_iter(names.iter().map(define)));
        let all = names.iter().map(|name| rig.kernel_of(program, &CString::new(*name).unwrap()));
        Self { rig, all: all.collect(), arguments: [Pointer(rig.host(&[0]).start())] }
    }

    fn launch(&self, on: Queue, index: usize, waits: &[ur_event_handle_t]) -> ur_event_handle_t {
        self.rig.keep(on.launch(self.all[index], 1, &self.arguments, waits))
    }
}

/// The end of the message when asking about this pending event finds the device lost.
fn suspects(event: ur_event_handle_t) -> String {
    soft_gpu::inject("zeEventQueryStatus", 1, ze_result_t::ERROR_DEVICE_LOST);
    let status = ur_event_info_t::COMMAND_EXECUTION_STATUS;
    fails!(ERROR_DEVICE_LOST, urEventGetInfo(event, status, 0, null_mut(), &mut 0));
    let message = last_error();
    let (_, end) = message.split_once("finds the command; ").expect(&message);
    end.trim_start_matches("kernels in flight, oldest first: ").into()
}

#[test]
fn the_kernels_are_named_oldest_first_without_those_that_have_finished() {
    on_each_submit_mode(|rig| {
        let (gate, queue) = (rig.gate(), rig.queue(IN_ORDER));
        let kernels = Kernels::new(rig, &["c", "_ZTSN2ns5scaleIfEE", "a", "early"]);
        (0..4).for_each(|index| _ = kernels.launch(queue, index, &[]));
        queue.finish();
        assert_eq!(suspects(gate.event), "no kernel was in flight");

        kernels.launch(queue, 0, &[gate.event]);
        [1, 0, 0, 2, 1].into_iter().for_each(|index| _ = kernels.launch(queue, index, &[]));
        assert_eq!(suspects(gate.event), "`c`, `ns::scale<float>`, `a`");
        gate.open();
    });
}

#[test]
fn a_wait_clears_the_kernels_before_its_own_in_the_same_run() {
    with_rig(&[], |rig| {
        let (gate, queue) = (rig.gate(), rig.queue(IN_ORDER));
        let kernels = Kernels::new(rig, &["a", "b", "c", "d"]);
        let events = [0, 1, 2, 2, 3, 0].map(|index| kernels.launch(queue, index, &[]));
        ok!(urEventWait(1, &events[2]));
        assert_eq!(suspects(gate.event), "`c`, `d`, `a`");
        gate.open();
    });
}

#[test]
fn each_queue_has_its_share_of_a_bounded_message() {
    with_rig(&[("SOFT_GPU_CARDS", "2")], |rig| {
        let names = Vec::from_iter((0..300).map(|index| format!("k{index}_{}", "x".repeat(200))));
        let kernels = Kernels::new(rig, &Vec::from_iter(names.iter().map(String::as_str)));
        let gate = rig.gate();
        let queues = [0, 1].map(|device| rig.queue_on(rig.gpu.devices[device], IN_ORDER));
        (0..298).for_each(|index| _ = kernels.launch(queues[0], index, &[gate.event]));
        (298..300).for_each(|index| _ = kernels.launch(queues[1], index, &[gate.event]));
        let list = |names: &[String]| {
            Vec::from_iter(names.iter().map(|name| format!("`{}...`", &name[..137]))).join(", ")
        };
        let (first, second) = (list(&names[..8]), list(&names[298..]));
        let expected =
            format!("{first} on device 0; beside them: {second} on device 1; and 290 more");
        assert_eq!(suspects(gate.event), expected);
        gate.open();
    });
}

#[test]
fn a_command_buffer_stands_for_its_kernels() {
    on_each_queue(|rig, queue| {
        let (gate, commands) = (rig.gate(), rig.commands(ORDERED));
        let kernels = Kernels::new(rig, &["a", "b", "c"]);
        for index in [2, 0, 2, 1] {
            commands.launch(kernels.all[index], 1, &kernels.arguments, Ties::default());
        }
        ok!(urEnqueueCommandBufferExp(queue.0, commands.finalize().0, 1, &gate.event, null_mut()));
        assert_eq!(suspects(gate.event), "`c`, `a`, `b`");
        gate.open();
        queue.finish();
    });
}

#[test]
fn a_kernel_that_an_update_brings_is_named() {
    with_rig(&[], |rig| {
        let (gate, queue, commands) = (rig.gate(), rig.queue(IN_ORDER), rig.commands(UPDATABLE));
        let kernels = Kernels::new(rig, &["old", "new", "unused"]);
        let ties = Ties { alternatives: &kernels.all[1..], ..Ties::default() };
        let command = commands.launch(kernels.all[0], 1, &kernels.arguments, ties).command;
        let (kernel, arguments) = (kernels.all[1], &[(0, Pointer(rig.host(&[0]).start()))]);
        commands.finalize().update(&[Update { command, kernel, arguments, ..Update::default() }]);
        ok!(urEnqueueCommandBufferExp(queue.0, commands.0, 1, &gate.event, null_mut()));
        assert_eq!(suspects(gate.event), "`old`, `new`");
        gate.open();
        queue.finish();
    });
}

#[test]
fn a_graph_stands_for_its_kernels_only_while_it_is_replayed() {
    graphs::in_each_form(|rig| {
        let (gate, queue) = (rig.gate(), rig.queue(IN_ORDER));
        let kernels = Kernels::new(rig, &["a", "b"]);
        let record = || [1, 0, 1].into_iter().for_each(|it| _ = kernels.launch(queue, it, &[]));
        let graph = graphs::instantiate(rig, graphs::capture(rig, queue, record));
        assert_eq!(suspects(gate.event), "no kernel was in flight");
        ok!(urEnqueueGraphExp(queue.0, graph, 1, &gate.event, null_mut()));
        assert_eq!(suspects(gate.event), "`b`, `a`");
        gate.open();
        queue.finish();
    });
}

#[test]
fn the_names_outlast_a_callback_and_a_queue_that_met_the_loss_first() {
    static HAS_RUN: AtomicBool = AtomicBool::new(false);
    extern "C" fn note(_: ur_event_handle_t, _: ur_execution_info_t, _: *mut std::ffi::c_void) {
        HAS_RUN.store(true, SeqCst);
    }
    with_rig(&[], |rig| {
        let (gate, kernels) = (rig.gate(), Kernels::new(rig, &["a"]));
        let references = || {
            info!(urContextGetInfo(rig.context, ur_context_info_t::REFERENCE_COUNT)).value::<u32>()
        };
        let without_queue = references();
        let queue = Queue(get!(urQueueCreate(rig.context, rig.gpu.device, null())));
        let event = kernels.launch(queue, 0, &[gate.event]);
        soft_gpu::lose_device("*", 1);
        ok!(urEventSetCallback(event, ur_execution_info_t::COMPLETE, Some(note), null_mut()));
        eventually(|| HAS_RUN.load(SeqCst));
        ok!(urQueueRelease(queue.0));
        eventually(|| references() == without_queue);
        fails!(ERROR_DEVICE_LOST, urEventWait(1, &gate.event));
        assert!(last_error().ends_with("oldest first: `a`"), "{}", last_error());
        soft_gpu::lose_device("*", 0);
        gate.open();
        ok!(urEventWait(1, &event));
    });
}

#[test]
fn stderr_gets_the_loss_once_or_every_failure() {
    let outputs = ["", " Lost ", "ON"].map(|value| {
        with_rig(&[("UR_L0_RS_EXPLAIN", value)], |rig| {
            let (gate, queue) = (rig.gate(), rig.queue(IN_ORDER));
            fails!(
                ERROR_INVALID_USM_SIZE,
                urUSMHostAlloc(rig.context, null(), null_mut(), 0, &mut null_mut())
            );
            Kernels::new(rig, &["a"]).launch(queue, 0, &[gate.event]);
            (0..3).for_each(|_| assert_eq!(suspects(gate.event), "`a`"));
            gate.open();
        })
    });
    let parts = ["ur-l0-rs: urUSMHostAlloc: the size is zero\n", "DEVICE_LOST", "first: `a`\n"];
    let counts = outputs.map(|output| parts.map(|part| output.stderr.matches(part).count()));
    assert_eq!(counts, [[0, 0, 0], [0, 1, 1], [1, 3, 1]]);
}
