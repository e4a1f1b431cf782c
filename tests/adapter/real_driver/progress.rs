//! The programs of `progress` that need no hook of the software GPU, and some beside a held kernel.
//!
//! Queues of one priority share an engine here, so no command passes a blocked one on it. That holds
//! under Intel's v2 too.

use std::collections::BTreeMap;
use std::ffi::c_void;
use std::ptr::{null, null_mut};
use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};

use testkit::xe::{Hold, Recording};
use ur_l0_sys::ur::*;
use ur_l0_sys::ze::{ze_memory_allocation_properties_t, ze_memory_type_t, ze_structure_type_t};

use crate::common::rig::{Argument::*, *};
use crate::progress::blockers::*;
use crate::progress::enqueues::*;
use crate::progress::moves;
use crate::progress::objects::{Kind, Object};
use crate::progress::releases::*;
use crate::progress::starting::*;
use crate::progress::{IDLE_BYTES, MIB, watchdog};

on_real_driver! {
    a_command_runs_while_the_host_polls_memory an_open_batch_behind_a_busy_queue_starts
    a_released_queues_open_batch_starts no_release_waits_for_a_command_that_names_other_memory
    a_release_under_a_blocked_user_returns a_free_under_a_blocked_user_returns_in_the_end
    no_command_blocks_on_a_blocked_queue queries_of_a_blocked_queue_return
    a_wait_returns_before_a_later_blocked_command
    a_command_buffer_runs_again_before_a_later_blocked_command
    a_buffer_moves_beside_a_blocked_queue
    releases_return_beside_a_running_kernel churn_beside_a_running_kernel_holds_little
    flushed_commands_and_callbacks_pile_up_behind_a_running_kernel
    a_pending_async_free_holds_up_no_other_queues
}

/// Runs `body` while a kernel runs on the queue.
fn beside_a_running_kernel(rig: &Rig, queue: Queue, body: impl FnOnce()) {
    let arguments = [Pointer(rig.host(&[0; 5]).start()), Int(1)];
    let (kernel, recording, hold) = (rig.kernel(c"add"), Recording::start(), Hold::new(5));
    let event = rig.keep(queue.launch(kernel, 5, &arguments, &[]));
    watchdog::step("the kernel's start");
    recording.kernel(5);
    body();
    assert!(!is_complete(event));
    drop(hold);
    watchdog::step("the kernel's end");
    queue.finish();
}

/// The bytes of the driver's allocations that still hold any of these addresses.
fn held_around(rig: &Rig, addresses: &[*mut c_void]) -> usize {
    let range = |address: &*mut c_void| {
        let (context, stype) =
            (rig.native_context(), ze_structure_type_t::MEMORY_ALLOCATION_PROPERTIES);
        let mut properties = ze_memory_allocation_properties_t { stype, ..Default::default() };
        ze!(zeMemGetAllocProperties(context, *address, &mut properties, null_mut()));
        (properties.type_ != ze_memory_type_t::UNKNOWN).then(|| {
            let (mut start, mut size) = (null_mut(), 0);
            ze!(zeMemGetAddressRange(context, *address, &mut start, &mut size));
            (start, size)
        })
    };
    BTreeMap::from_iter(addresses.iter().filter_map(range)).values().sum()
}

fn a_buffer_moves_beside_a_blocked_queue(rig: &Rig) {
    if rig.gpu.devices.len() == 1 {
        return eprintln!("skipped: the machine has one device");
    }
    let [here, there] = moves::one_queue_on_each_card(rig);
    let buffer = Object::new(rig, here, Kind::Buffer, MIB).used_on(here);
    // Queues of another priority don't share its engine.
    let stuck = rig.queue(UR_QUEUE_FLAG_PRIORITY_LOW);
    let blocked = Blocker::Fill.enqueue(rig, stuck);
    watchdog::step("the move");
    assert_eq!(there.read_buffer::<i32>(buffer.memory.cast(), 1), [1]);
    blocked.end();
    buffer.release();
}

/// The driver's own free would wait for the kernel, if the memory is older.
fn releases_return_beside_a_running_kernel(rig: &Rig) {
    let (queue, idle) = (rig.queue(IN_ORDER), rig.queue(IN_ORDER));
    // A free of unpooled USM is defined as waiting for such a kernel.
    let older =
        [(Kind::Device, MIB), (Kind::Host, MIB), (Kind::Async, 40 * MIB), (Kind::Buffer, 40 * MIB)];
    let older = older.map(|(kind, size)| (kind, Object::new(rig, idle, kind, size).used_on(idle)));
    beside_a_running_kernel(rig, queue, || {
        for (kind, object) in older {
            watchdog::step(format_args!("the release of an older {kind:?}"));
            object.release();
        }
        for kind in Kind::all(rig) {
            watchdog::step(format_args!("the life of a newer {kind:?}"));
            Object::new(rig, idle, kind, 6 * MIB).release();
        }
    });
    idle.finish();
}

fn churn_beside_a_running_kernel_holds_little(rig: &Rig) {
    let queue = rig.queue(IN_ORDER);
    beside_a_running_kernel(rig, queue, || {
        for kind in [Kind::Host, Kind::Device, Kind::Shared] {
            let life = |_| {
                watchdog::step(format_args!("the life of a {kind:?}"));
                let object = Object::new(rig, queue, kind, 2 * MIB);
                let address = object.memory;
                object.release();
                address
            };
            let held = held_around(rig, &Vec::from_iter((0..100).map(life)));
            assert!(held <= IDLE_BYTES, "{kind:?}: {} MiB are held", held / MIB);
        }
    });
}

fn flushed_commands_and_callbacks_pile_up_behind_a_running_kernel(rig: &Rig) {
    const COUNT: usize = 600;
    static CALLED: AtomicUsize = AtomicUsize::new(0);
    extern "C" fn count(_: ur_event_handle_t, _: ur_execution_info_t, _: *mut c_void) {
        CALLED.fetch_add(1, SeqCst);
    }
    let (queue, data) = (rig.queue(IN_ORDER), rig.device_memory(4));
    beside_a_running_kernel(rig, queue, || {
        for _ in 0..COUNT {
            watchdog::step("a flushed command with a callback");
            let event = fill(queue, data, &[]);
            ok!(urQueueFlush(queue.0));
            ok!(urEventSetCallback(event, ur_execution_info_t::COMPLETE, Some(count), null_mut()));
            ok!(urEventRelease(event));
        }
        assert_eq!(CALLED.load(SeqCst), 0);
    });
    watchdog::until("the callbacks", || CALLED.load(SeqCst) == COUNT);
}

fn a_pending_async_free_holds_up_no_other_queues(rig: &Rig) {
    if std::env::var_os("ZE_FLAT_DEVICE_HIERARCHY").is_some() {
        return eprintln!("skipped: across tiles, queues of all priorities share an engine");
    }
    // Queues of another priority don't share its engine.
    let [stuck, allocator, freer] =
        [UR_QUEUE_FLAG_PRIORITY_LOW, IN_ORDER, IN_ORDER].map(|it| rig.queue(it));
    let blocked = Blocker::Fill.enqueue(rig, stuck);
    Object::new(rig, stuck, Kind::Async, 64).release();
    let life = |_| {
        watchdog::step("an allocation that another queue frees");
        let (pool, mut start, size) = (null_mut(), null_mut(), 8 * MIB);
        let event = get!(urEnqueueUSMDeviceAllocExp(
            allocator.0,
            pool,
            size,
            null(),
            0,
            null(),
            &mut start
        ));
        ok!(urEnqueueUSMFreeExp(freer.0, pool, start, 1, &event, null_mut()));
        ok!(urEventRelease(event));
        [freer, allocator].into_iter().for_each(Queue::finish);
        start
    };
    let held = held_around(rig, &Vec::from_iter((0..20).map(life)));
    assert!(held <= IDLE_BYTES + 8 * MIB, "{} MiB are held", held / MIB);
    blocked.end();
}
