//! Allocating and freeing, with the queues idle and with them busy.

use std::ffi::c_void;
use std::ptr::{null, null_mut};

use ur_l0_sys::ur::*;

use super::guards::*;
use super::meter::BURST;
use super::{Meter, compare, compare_with};
use crate::common::rig::{Argument::*, *};
use crate::virtual_memory::{PAGE, READ_WRITE};

type Allocate = fn(&Rig, usize) -> *mut c_void;

const KINDS: [(&str, Allocate); 3] = [
    ("host", |rig, size| get!(urUSMHostAlloc(rig.context, null(), null_mut(), size))),
    ("device", |rig, size| {
        get!(urUSMDeviceAlloc(rig.context, rig.gpu.device, null(), null_mut(), size))
    }),
    ("shared", |rig, size| {
        get!(urUSMSharedAlloc(rig.context, rig.gpu.device, null(), null_mut(), size))
    }),
];

#[test]
fn memory_of_idle_queues() {
    compare(&[CHANGE_OF_RIGHTS], |meter| {
        let (rig, context, device) = (meter.rig, meter.rig.context, meter.rig.gpu.device);
        for (kind, allocate) in KINDS {
            for size in [8, 1000, 40 << 10, 1 << 20, 2 << 20, 4 << 20, 5 << 20] {
                for count in [1, 4, 40] {
                    meter.warm(&format!("{count} times {size} bytes of {kind} memory"), || {
                        let all: Vec<_> = (0..count).map(|_| allocate(rig, size)).collect();
                        all.into_iter().for_each(|start| ok!(urUSMFree(context, start)));
                    });
                }
            }
            let start = rig.owned(allocate(rig, 64));
            for query in 0..4 {
                meter.warm(&format!("query {query} about {kind} memory"), || {
                    info!(urUSMGetMemAllocInfo(context, start, ur_usm_alloc_info_t(query)));
                });
            }
        }
        let plain = [0u8; 8];
        meter.warm("query about other memory", || {
            info!(urUSMGetMemAllocInfo(context, plain.as_ptr().cast(), ur_usm_alloc_info_t::TYPE));
        });
        for (case, changes) in [("virtual memory", 0), ("change of rights", 1)] {
            meter.warm(case, || {
                let start: *mut c_void = get!(urVirtualMemReserve(context, null(), PAGE));
                let physical = get!(urPhysicalMemCreate(context, device, PAGE, null()));
                ok!(urVirtualMemMap(context, start, PAGE, physical, 0, READ_WRITE));
                let read_only = UR_VIRTUAL_MEM_ACCESS_FLAG_READ_ONLY;
                (0..changes)
                    .for_each(|_| ok!(urVirtualMemSetAccess(context, start, PAGE, read_only)));
                ok!(urVirtualMemUnmap(context, start, PAGE));
                ok!(urPhysicalMemRelease(physical));
                ok!(urVirtualMemFree(context, start, PAGE));
            });
        }
        let (to, from) = (rig.host(&[0; 4]).start(), rig.device_memory(16));
        meter.warm("copy by the context", || ok!(urUSMContextMemcpyExp(context, to, from, 16)));
    });
}

fn copy(Queue(queue): Queue, to: *mut c_void, event: *mut ur_event_handle_t) {
    ok!(urEnqueueUSMMemcpy(queue, false, to, to.wrapping_byte_add(4), 4, 0, null(), event));
}

fn launch(queue: Queue, kernel: ur_kernel_handle_t, on: *mut c_void) {
    let arguments = &c_arguments(&[Pointer(on), Int(1)]);
    let launch = Launch { kernel, arguments, global: 1, local: Some(1), ..Launch::default() };
    assert_eq!(queue.try_launch(launch, null_mut()), ur_result_t::SUCCESS);
}

/// The commands don't use the memory. For a launch, only the program knows that.
fn frees_beside_work(meter: &Meter) {
    let (rig, kept) = (meter.rig, meter.rig.device_memory(8));
    let kernel = rig.kernel(c"add");
    let commands: [(_, &dyn Fn(_)); 2] = [
        ("launch", &|queue| launch(queue, kernel, kept)),
        ("copy", &|queue| copy(queue, kept, null_mut())),
    ];
    for (kind, allocate) in &KINDS[..2] {
        for size in [1000, 40_000, 256 << 10] {
            for (command, enqueue) in commands {
                let case = format!("{size} bytes of {kind} memory around a {command}");
                meter.ahead_of_device(&case, |queue| {
                    let start = allocate(rig, size);
                    enqueue(queue);
                    ok!(urUSMFree(rig.context, start));
                });
            }
        }
    }
}

#[test]
fn memory_of_busy_queues() {
    compare(&[FREED_IN_USE], frees_beside_work);
}

#[test]
fn memory_of_busy_queues_that_is_said_to_be_unused() {
    compare_with(&[("UR_L0_RS_FREES_ONLY_UNUSED", " Yes ")], &[], frees_beside_work);
}

#[test]
fn memory_that_the_program_has_waited_for() {
    compare(&[], |meter| {
        for (kind, allocate) in KINDS {
            meter.on_each_queue(&format!("{kind} memory"), |queue| {
                for _ in 0..BURST {
                    let (start, mut event) = (allocate(meter.rig, 256 << 10), null_mut());
                    copy(queue, start, &mut event);
                    ok!(urEventWait(1, &event));
                    ok!(urEventRelease(event));
                    ok!(urUSMFree(meter.rig.context, start));
                }
            });
        }
    });
}

#[test]
fn memory_in_a_queues_order() {
    compare(&[HELD_EVENTS], |meter| {
        for (case, has_events) in [("without events", false), ("with events", true)] {
            meter.ahead_of_device(case, |Queue(queue)| {
                let (mut start, mut events, pool) = (null_mut(), [null_mut(); 2], null_mut());
                let [first, second] =
                    events.each_mut().map(|event| if has_events { event } else { null_mut() });
                ok!(urEnqueueUSMDeviceAllocExp(
                    queue,
                    pool,
                    8,
                    null(),
                    0,
                    null(),
                    &mut start,
                    first
                ));
                copy(Queue(queue), start, null_mut());
                ok!(urEnqueueUSMFreeExp(queue, pool, start, 0, null(), second));
                events.iter().filter(|_| has_events).for_each(|event| ok!(urEventRelease(*event)));
            });
        }
    });
}
