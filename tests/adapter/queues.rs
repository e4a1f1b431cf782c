//! The order in which commands run, on every kind of queue.

use std::ptr::{null, null_mut};
use std::thread;

use ur_l0_sys::ur::*;
use ur_l0_sys::ze::*;

use crate::common::rig::{Argument::*, *};
use crate::common::*;

#[test]
fn an_in_order_queue_runs_its_commands_in_order() {
    on_each_submit_mode(|rig| {
        let (kernel, number, queue) =
            (rig.kernel(c"shift_in"), rig.host(&[0]), rig.queue(IN_ORDER));
        for digit in 1..=9 {
            rig.keep(queue.launch(kernel, 1, &[Pointer(number.start()), Int(digit)], &[]));
        }
        queue.finish();
        assert_eq!(number.read(), [123456789]);
    });
}

#[test]
fn wait_lists_order_commands_within_and_between_queues() {
    on_each_submit_mode(|rig| {
        let (kernel, number) = (rig.kernel(c"shift_in"), rig.host(&[0]));
        let (add, other) = (rig.kernel(c"add"), rig.device_memory(4));
        let queues = [rig.queue(OUT_OF_ORDER), rig.queue(IN_ORDER), rig.queue(OUT_OF_ORDER)];
        let mut waits = vec![];
        for digit in 1..=9 {
            let queue = queues[digit as usize / 2 % 3];
            let event = queue.launch(kernel, 1, &[Pointer(number.start()), Int(digit)], &waits);
            // Now the event isn't its stream's last, and the next command may go to another stream.
            rig.keep(queue.launch(add, 1, &[Pointer(other), Int(0)], &[event]));
            waits.drain(..).for_each(|event| ok!(urEventRelease(event)));
            waits.push(event);
        }
        ok!(urEventWait(1, &rig.keep(waits[0])));
        assert_eq!(number.read(), [123456789]);
    });
}

#[test]
fn nothing_passes_a_barrier_with_an_empty_list() {
    on_each_queue(|rig, queue| {
        let (kernel, gate) = (rig.kernel(c"add"), rig.gate());
        let cells: Vec<_> = (0..12).map(|_| rig.host(&[0])).collect();
        let add = |index: usize, waits: &[_]| {
            rig.keep(queue.launch(kernel, 1, &[Pointer(cells[index].start()), Int(1)], waits))
        };
        add(0, &[]);
        add(1, &[gate.event]);
        ok!(urEnqueueEventsWaitWithBarrier(queue.0, 0, null(), null_mut()));
        (2..12).for_each(|index| _ = add(index, &[]));
        ok!(urQueueFlush(queue.0));
        let_work_run();
        assert!(cells[1..].iter().all(|cell| cell.read() == [0]));
        gate.open();
        queue.finish();
        assert!(cells.iter().all(|cell| cell.read() == [1]));
    });
}

#[test]
fn a_marker_with_an_empty_list_waits_for_every_earlier_command() {
    on_each_queue(|rig, queue| {
        let (kernel, gate, cells) =
            (rig.kernel(c"add"), rig.gate(), [rig.host(&[0]), rig.host(&[0])]);
        rig.keep(queue.launch(kernel, 1, &[Pointer(cells[0].start()), Int(1)], &[]));
        rig.keep(queue.launch(kernel, 1, &[Pointer(cells[1].start()), Int(1)], &[gate.event]));
        let marker = rig.keep(get!(urEnqueueEventsWait(queue.0, 0, null())));
        assert!(!is_complete(marker));
        let_work_run();
        assert!(!is_complete(marker) && !queue.is_empty());
        gate.open();
        ok!(urEventWait(1, &marker));
        assert_eq!(cells.map(|cell| cell.read()[0]), [1, 1]);
    });
}

#[test]
fn an_out_of_order_queue_runs_past_a_pending_command() {
    with_rig(&[], |rig| {
        let (kernel, gate, queue) = (rig.kernel(c"add"), rig.gate(), rig.queue(OUT_OF_ORDER));
        let (held, free) = (rig.host(&[0]), rig.host(&[0]));
        rig.keep(queue.launch(kernel, 1, &[Pointer(held.start()), Int(1)], &[gate.event]));
        ok!(urEventWait(
            1,
            &rig.keep(queue.launch(kernel, 1, &[Pointer(free.start()), Int(1)], &[]))
        ));
        assert_eq!((held.read(), free.read()), (vec![0], vec![1]));
        gate.open();
        queue.finish();
    });
}

#[test]
fn queues_exchange_barrier_events_that_are_released_early() {
    on_each_submit_mode(|rig| {
        let (kernel, sum) = (rig.kernel(c"add"), rig.host(&[0]));
        let queues = [rig.queue(IN_ORDER), rig.queue(IN_ORDER)];
        for round in 0..600 {
            let (this, other) = (queues[round % 2], queues[1 - round % 2]);
            ok!(urEventRelease(this.launch(kernel, 1, &[Pointer(sum.start()), Int(1)], &[])));
            let done = get!(urEnqueueEventsWaitWithBarrier(this.0, 0, null()));
            ok!(urEnqueueEventsWaitWithBarrier(other.0, 1, &done, null_mut()));
            ok!(urEventRelease(done));
        }
        queues.into_iter().for_each(Queue::finish);
        assert_eq!(sum.read(), [600]);
    });
}

#[test]
fn a_thread_in_finish_lets_another_use_the_queue() {
    on_each_queue(|rig, queue| {
        let (gate, cell) = (rig.gate(), rig.host(&[0u8]));
        ok!(urEnqueueEventsWait(queue.0, 1, &gate.event, null_mut()));
        thread::scope(|scope| {
            let shared = &queue;
            scope.spawn(move || shared.finish());
            let_work_run();
            assert!(!queue.is_empty());
            ok!(urEnqueueUSMFill(
                queue.0,
                cell.start(),
                1,
                [7u8].as_ptr().cast(),
                1,
                0,
                null(),
                null_mut()
            ));
            gate.open();
        });
        queue.finish();
        assert!(queue.is_empty());
        assert_eq!(cell.read(), [7]);
    });
}

#[test]
fn threads_share_a_kernel_and_a_queue() {
    on_each_submit_mode(|rig| {
        let (kernel, shared) = (rig.kernel(c"add") as usize, rig.queue(IN_ORDER));
        let work: Vec<_> =
            [shared, shared, rig.queue(IN_ORDER)].map(|queue| (queue, rig.host(&[0]))).into();
        thread::scope(|scope| {
            for (amount, job) in (1..).zip(&work) {
                scope.spawn(move || {
                    let (queue, sum) = job;
                    for _ in 0..300 {
                        ok!(urEventRelease(queue.launch(
                            kernel as _,
                            1,
                            &[Pointer(sum.start()), Int(amount)],
                            &[]
                        )));
                    }
                    queue.finish();
                    assert_eq!(sum.read(), [300 * amount]);
                });
            }
        });
    });
}

#[test]
fn a_queue_that_is_never_finished_keeps_few_driver_objects() {
    on_each_submit_mode(|rig| {
        let (program, sum, queue) = (rig.built(KERNELS), rig.host(&[0]), rig.queue(IN_ORDER));
        for round in 0..3000 {
            let kernel = get!(urKernelCreate(program, c"add".as_ptr()));
            let event = queue.launch(kernel, 1, &[Pointer(sum.start()), Int(1)], &[]);
            ok!(urKernelRelease(kernel));
            if round % 50 == 49 {
                ok!(urEventWait(1, &event));
            }
            ok!(urEventRelease(event));
        }
        assert_eq!(sum.read(), [3000]);
        assert!(soft_gpu::all_live() < 1000, "{} objects", soft_gpu::all_live());
    });
}

#[test]
fn a_released_queue_runs_on_and_its_events_stay_usable() {
    on_each_submit_mode(|rig| {
        let (kernel, sum) = (rig.kernel(c"add"), rig.host(&[0]));
        let queue = Queue(get!(urQueueCreate(rig.context, rig.gpu.device, null())));
        let event = rig.keep(queue.launch(kernel, 1, &[Pointer(sum.start()), Int(5)], &[]));
        ok!(urQueueRelease(queue.0));
        ok!(urEventWait(1, &event));
        assert_eq!(sum.read(), [5]);
        let next = rig.queue(OUT_OF_ORDER);
        ok!(urEventWait(
            1,
            &rig.keep(next.launch(kernel, 1, &[Pointer(sum.start()), Int(5)], &[event]))
        ));
        assert_eq!(sum.read(), [10]);
    });
}

#[test]
fn each_device_gets_the_strategy_that_suits_it_unless_told_otherwise() {
    let (immediate, batched) =
        (UR_QUEUE_FLAG_SUBMISSION_IMMEDIATE, UR_QUEUE_FLAG_SUBMISSION_BATCHED);
    let cases = [
        (&[][..], 0, true),
        (&[], batched, false),
        (&[("SOFT_GPU_PRESET", "tgllp")], 0, false),
        (&[("SOFT_GPU_PRESET", "tgllp")], immediate, true),
        (&[OLD_DRIVER], 0, false),
        (&[("SYCL_PI_LEVEL_ZERO_USE_IMMEDIATE_COMMANDLISTS", "off")], 0, false),
        (
            &[
                ("SYCL_PI_LEVEL_ZERO_USE_IMMEDIATE_COMMANDLISTS", "0"),
                ("UR_L0_USE_IMMEDIATE_COMMANDLISTS", "1"),
            ],
            0,
            true,
        ),
        (&[("UR_L0_V2_FORCE_BATCHED", " ON ")], immediate, false),
    ];
    for (vars, flags, is_immediate) in cases {
        with_rig(vars, |rig| {
            let mut flag = -1i32;
            let mut description = ur_queue_native_desc_t {
                pNativeData: (&raw mut flag).cast(),
                ..Default::default()
            };
            ok!(urQueueGetNativeHandle(rig.queue(flags).0, &mut description, &mut 0));
            assert_eq!(flag, i32::from(is_immediate));
            assert_eq!(soft_gpu::live("command queue"), u64::from(!is_immediate));
        });
    }
}

#[test]
fn an_old_and_a_new_gpu_in_one_context_each_get_their_own_strategy() {
    let ip_version = ze_structure_type_t::DEVICE_IP_VERSION_EXT.0;
    let one_is_tiger_lake = format!(
        "struct link {{ int type; struct link *next; unsigned version; }};
        int zeDeviceGetProperties(void *device, struct link *out) {{
            static void *old;
            int result = REAL(zeDeviceGetProperties)(device, out);
            if (!old) old = device;
            for (; out; out = out->next)
                if (device == old && out->type == {ip_version}) out->version = 0x03000000;
            return result;
        }}"
    );
    isolated(&[("SOFT_GPU_CARDS", "2"), ("SOFT_GPU_SEED", "1")], || {
        libraries::load_ze_loader_with(&one_is_tiger_lake);
        let gpu = Gpu::start();
        let rig = Rig::new(&gpu);
        let queues = [0, 1].map(|index| rig.queue_on(gpu.devices[index], IN_ORDER));
        let (kernel, number, mut last) = (rig.kernel(c"shift_in"), rig.host(&[0]), None);
        for (digit, queue) in (1..=5).zip(queues.iter().cycle()) {
            let arguments = [Pointer(number.start()), Int(digit)];
            last = Some(rig.keep(queue.launch(kernel, 1, &arguments, last.as_slice())));
        }
        queues[0].finish();
        assert_eq!(number.read(), [12345]);
        assert_eq!(soft_gpu::live("command queue"), 1);
    });
}

#[test]
fn the_serialising_setting_holds() {
    with_rig(&[("UR_L0_SERIALIZE", "3"), ("SOFT_GPU_SEED", "1")], |rig| {
        let (kernel, sum, queue) = (rig.kernel(c"add"), rig.host(&[0]), rig.queue(OUT_OF_ORDER));
        for expected in 1..20 {
            rig.keep(queue.launch(kernel, 1, &[Pointer(sum.start()), Int(1)], &[]));
            assert_eq!(sum.read(), [expected]);
        }
    });
}

#[test]
fn a_native_list_or_queue_is_adopted_owned_or_borrowed() {
    with_rig(&[("SOFT_GPU_SEED", "5")], |rig| {
        let (kernel, context, device) =
            (rig.kernel(c"shift_in"), rig.native_context(), rig.native_device());
        let (stype, mode) =
            (ze_structure_type_t::COMMAND_QUEUE_DESC, ze_command_queue_mode_t::ASYNCHRONOUS);
        let wanted = ze_command_queue_desc_t { stype, mode, ..Default::default() };
        for (mut is_immediate, is_owned) in [(1i32, true), (1, false), (0, true), (0, false)] {
            let (mut list, mut native_queue, before) =
                (null_mut(), null_mut(), soft_gpu::live("command queue"));
            match is_immediate {
                1 => ze!(zeCommandListCreateImmediate(context, device, &wanted, &mut list)),
                _ => ze!(zeCommandQueueCreate(context, device, &wanted, &mut native_queue)),
            }
            let mut kind = ur_queue_native_desc_t {
                stype: ur_structure_type_t::QUEUE_NATIVE_DESC,
                pNativeData: (&raw mut is_immediate).cast(),
                ..Default::default()
            };
            let properties = ur_queue_native_properties_t {
                pNext: (&raw mut kind).cast(),
                isNativeHandleOwned: is_owned,
                ..Default::default()
            };
            let handle = list as usize | native_queue as usize;
            let queue = Queue(get!(urQueueCreateWithNativeHandle(
                handle,
                rig.context,
                rig.gpu.device,
                &properties
            )));
            let number = rig.host(&[0]);
            for digit in 1..=9 {
                ok!(urEventRelease(queue.launch(
                    kernel,
                    1,
                    &[Pointer(number.start()), Int(digit)],
                    &[]
                )));
            }
            assert_eq!(handle, get!(urQueueGetNativeHandle(queue.0, null_mut())));
            ok!(urQueueRelease(queue.0));
            // The program may destroy its own handle next, so only that release waits.
            assert!(is_owned || number.read() == [123456789]);
            eventually(|| number.read() == [123456789]);
            match (is_owned, is_immediate) {
                (false, 1) => ze!(zeCommandListDestroy(list)),
                (false, _) => ze!(zeCommandQueueDestroy(native_queue)),
                _ => {}
            }
            eventually(|| soft_gpu::live("command queue") == before);
        }
    });
}

#[test]
fn finish_waits_for_work_that_was_appended_natively() {
    with_rig(&[("SOFT_GPU_SEED", "6")], |rig| {
        let (bytes, queue) = (rig.host(&[0u8; 64]), rig.queue(IN_ORDER));
        let list: usize = get!(urQueueGetNativeHandle(queue.0, null_mut()));
        for value in 1..10u8 {
            let pattern = (&raw const value).cast();
            ze!(zeCommandListAppendMemoryFill(
                list as _,
                bytes.start(),
                pattern,
                1,
                64,
                null_mut(),
                0,
                null_mut()
            ));
            queue.finish();
            assert_eq!(bytes.read(), [value; 64]);
        }
    });
}

#[test]
fn bad_queues_and_wait_lists_are_refused() {
    with_rig(&[], |rig| {
        let create = |flags| {
            ur!(urQueueCreate(
                rig.context,
                rig.gpu.device,
                &queue_properties(flags),
                &mut null_mut()
            ))
        };
        assert_eq!(create(1 << 30), ur_result_t::ERROR_INVALID_ENUMERATION);
        for clash in [
            UR_QUEUE_FLAG_PRIORITY_LOW | UR_QUEUE_FLAG_PRIORITY_HIGH,
            UR_QUEUE_FLAG_SUBMISSION_BATCHED | UR_QUEUE_FLAG_SUBMISSION_IMMEDIATE,
        ] {
            assert_eq!(create(clash), ur_result_t::ERROR_INVALID_QUEUE_PROPERTIES);
        }
        let mut looping = queue_properties(0);
        looping.pNext = (&raw mut looping).cast();
        fails!(
            ERROR_INVALID_VALUE,
            urQueueCreate(rig.context, rig.gpu.device, &looping, &mut null_mut())
        );
        fails!(
            ERROR_INVALID_NULL_POINTER,
            urQueueCreate(rig.context, rig.gpu.device, null(), null_mut())
        );

        let queue = rig.queue(IN_ORDER);
        let event = rig.keep(get!(urEnqueueEventsWait(queue.0, 0, null())));
        fails!(ERROR_INVALID_EVENT_WAIT_LIST, urEnqueueEventsWait(queue.0, 1, null(), null_mut()));
        // An empty vector may have an address.
        ok!(urEnqueueEventsWait(queue.0, 0, &event, null_mut()));
        fails!(ERROR_INVALID_VALUE, urEventWait(0, &event));
        fails!(
            ERROR_INVALID_EVENT_WAIT_LIST,
            urEnqueueEventsWait(queue.0, 1, &null_mut(), null_mut())
        );
        ok!(urEventWait(1, &rig.keep(get!(urEnqueueEventsWait(queue.0, 1, &event)))));
    });
    on_gpu(&[("SOFT_GPU_CARDS", "2")], |gpu| {
        let context = get!(urContextCreate(1, &gpu.device, null()));
        fails!(
            ERROR_INVALID_DEVICE,
            urQueueCreate(context, gpu.devices[1], null(), &mut null_mut())
        );
        ok!(urContextRelease(context));
    });
}

#[test]
fn a_queues_native_handle_is_taken_back_without_a_word_on_its_kind() {
    on_each_queue(|rig, queue| {
        let native = get!(urQueueGetNativeHandle(queue.0, null_mut()));
        let twin =
            Queue(get!(urQueueCreateWithNativeHandle(native, rig.context, rig.gpu.device, null())));
        assert_eq!(twin.read::<i32>(rig.host(&[4]).start(), 1), [4]);
        ok!(urQueueRelease(twin.0));
    });
}

#[test]
fn waiting_for_a_device_waits_for_all_its_queues() {
    on_each_submit_mode(|rig| {
        let (kernel, cells) = (rig.kernel(c"add"), [rig.host(&[0]), rig.host(&[0])]);
        for (cell, flags) in cells.iter().zip([IN_ORDER, OUT_OF_ORDER]) {
            rig.keep(rig.queue(flags).launch(kernel, 1, &[Pointer(cell.start()), Int(1)], &[]));
        }
        ok!(urDeviceWaitExp(rig.gpu.device));
        assert_eq!(cells.map(|cell| cell.read()[0]), [1, 1]);
    });
}

#[test]
fn a_command_waits_for_every_event_of_a_shuffled_list_of_many_queues() {
    with_rig(&[("SOFT_GPU_SEED", "3")], |rig| {
        let (kernel, last) = (rig.kernel(c"add"), rig.queue(IN_ORDER));
        for count in [2, 12] {
            let queues: Vec<_> =
                (0..count).map(|_| (rig.queue(IN_ORDER), rig.host(&[0]))).collect();
            for held in 0..count {
                let (gate, mut waits) = (rig.gate(), Vec::new());
                for round in 0..3 {
                    for (index, (queue, data)) in queues.iter().enumerate() {
                        let behind =
                            if (index, round) == (held, 2) { &[gate.event][..] } else { &[] };
                        waits.push(rig.keep(queue.launch(
                            kernel,
                            1,
                            &[Pointer(data.start()), Int(1)],
                            behind,
                        )));
                    }
                }
                waits.rotate_left(count);
                let end =
                    rig.keep(get!(urEnqueueEventsWait(last.0, waits.len() as u32, waits.as_ptr())));
                let_work_run();
                assert!(!is_complete(end), "queue {held} of {count}");
                gate.open();
                last.finish();
            }
        }
    });
}
