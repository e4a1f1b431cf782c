//! A call that runs out of memory reclaims what it can, and waits only for work that would help.

use std::ptr::{null, null_mut};
use std::thread;
use std::time::{Duration, Instant};

use ur_l0_sys::ur::*;
use ur_l0_sys::ze::ze_result_t;

use super::blockers::*;
use super::objects::{Kind, Object};
use super::{MIB, watchdog, without_stalling};
use crate::command_buffers::support::{Commands, PLAIN};
use crate::common::rig::*;
use crate::common::soft_gpu;

on_every_machine! {
    with &[("SOFT_GPU_MEMORY", "128M")] =>
    each_call_reclaims_idle_memory each_call_reclaims_what_finished_commands_held
    each_call_reclaims_another_contexts_memory commands_reclaim_memory_for_the_drivers_own_needs
    what_cannot_fit_fails_without_waiting_for_work_that_would_not_help
    an_allocation_waits_for_work_that_would_help_and_no_other
    a_command_waits_for_released_memory_whatever_the_host_holds
    an_allocation_gives_up_on_work_that_stays_blocked
    a_released_command_buffer_holds_its_buffers_only_until_its_run_ends
    an_async_allocation_takes_a_much_larger_pending_free_if_it_must
    memory_that_waits_to_go_back_to_the_driver_is_reused
    memory_outside_the_heap_counts_as_taken threads_that_together_fit_never_run_out
}

fn capacity(rig: &Rig) -> usize {
    let total = info!(urDeviceGetInfo(rig.gpu.device, ur_device_info_t::GLOBAL_MEM_SIZE));
    total.value::<u64>() as usize
}

/// Those that take the device's memory. On an integrated GPU, a buffer takes the host's.
fn on_the_device(rig: &Rig) -> Vec<Kind> {
    use Kind::*;
    let is_integrated = super::supports(rig, ur_device_info_t::HOST_UNIFIED_MEMORY);
    let mut kinds = Kind::among(
        rig,
        &[Device, Pitched, Async, Buffer, Image, BindlessImage, Mapped, Exportable],
    );
    kinds.retain(|kind| !(is_integrated && *kind == Buffer));
    kinds
}

/// A buffer or an image may get its memory only at its first use.
fn try_take(rig: &Rig, queue: Queue, kind: Kind, size: usize) -> Result<(), ur_result_t> {
    watchdog::step(format_args!("taking {} MiB as {kind:?}", size / MIB));
    let object = Object::try_new(rig, queue, kind, size)?;
    let outcome = object.try_write(queue, &[]).map(wait_and_release);
    object.release();
    queue.finish();
    outcome
}

/// Each kind must get nearly the whole device, after `hoard` has left 8 MiB or more behind.
#[track_caller]
fn check_each_call(rig: &Rig, hoard: impl Fn()) {
    let (queue, blocked) = (rig.queue(IN_ORDER), Blocker::Fill.block_a_queue(rig));
    let fails = |kind| {
        hoard();
        Some((kind, try_take(rig, queue, kind, capacity(rig) - 4 * MIB).err()?))
    };
    assert_eq!(Vec::from_iter(on_the_device(rig).into_iter().filter_map(fails)), []);
    blocked.end();
}

fn leave_idle_memory(rig: &Rig, queue: Queue) {
    let objects = [(); 4].map(|()| Object::new(rig, queue, Kind::Device, 2 * MIB));
    objects.into_iter().for_each(Object::release);
}

fn each_call_reclaims_idle_memory(rig: &Rig) {
    let queue = rig.queue(IN_ORDER);
    check_each_call(rig, || leave_idle_memory(rig, queue));
}

fn each_call_reclaims_another_contexts_memory(rig: &Rig) {
    let other = Rig::new(rig.gpu);
    let queue = other.queue(IN_ORDER);
    check_each_call(rig, || leave_idle_memory(&other, queue));
}

fn each_call_reclaims_what_finished_commands_held(rig: &Rig) {
    let queue = rig.queue(IN_ORDER);
    for holder in Kind::among(rig, &[Kind::Device, Kind::Async, Kind::Image]) {
        check_each_call(rig, || {
            let (gate, flag) = (rig.gate(), rig.host(&[0]));
            for object in [(); 2].map(|()| Object::new(rig, queue, holder, 4 * MIB)) {
                ok!(urEventRelease(object.write(queue, &[gate.event])));
                object.release();
            }
            fill_unobserved(queue, flag.start(), &[]);
            ok!(urQueueFlush(queue.0));
            gate.open();
            await_flag("the commands", flag);
        });
    }
    queue.finish();
}

/// The driver takes device memory for lists, events and modules too.
fn commands_reclaim_memory_for_the_drivers_own_needs(rig: &Rig) {
    let (queue, data) = (rig.queue(IN_ORDER), rig.device_memory(4));
    let record = || {
        let commands = Commands::new(rig, PLAIN);
        commands.fill(data, &[1], 4);
        commands.finalize().run(queue);
        ok!(urCommandBufferReleaseExp(commands.0));
    };
    let on_a_new_queue = || wait_and_release(fill(rig.queue(OUT_OF_ORDER), data, &[]));
    let calls: [(&str, &dyn Fn()); 4] = [
        ("zeCommandListAppendMemoryFill", &|| wait_and_release(fill(queue, data, &[]))),
        ("zeCommandListAppendMemoryFill", &record),
        ("zeCommandListCreate*", &on_a_new_queue),
        ("zeCommandListAppendMemoryCopy", &|| assert_eq!(queue.read::<i32>(data, 1), [1])),
    ];
    for (function, call) in calls {
        leave_idle_memory(rig, queue);
        let functions = match function.strip_suffix('*') {
            Some(regular) => vec![regular, "zeCommandListCreateImmediate"],
            None => vec![function],
        };
        let inject = |nth| {
            let error = ze_result_t::ERROR_OUT_OF_DEVICE_MEMORY;
            functions.iter().for_each(|function| soft_gpu::inject(function, nth, error));
        };
        watchdog::step(function);
        inject(1);
        call();
        inject(0);
    }
}

fn what_cannot_fit_fails_without_waiting_for_work_that_would_not_help(rig: &Rig) {
    let (gate, stuck, queue) = (rig.gate(), rig.queue(IN_ORDER), rig.queue(IN_ORDER));
    let small = Object::new(rig, stuck, Kind::Device, 1024);
    ok!(urEventRelease(small.write(stuck, &[gate.event])));
    small.release();
    let size = capacity(rig) / 4 * 3;
    rig.device_memory(size);
    for kind in on_the_device(rig) {
        let calls = soft_gpu::calls_during(|| {
            let outcome =
                without_stalling(format_args!("{kind:?}"), || try_take(rig, queue, kind, size));
            let is_told = matches!(
                outcome,
                Err(ur_result_t::ERROR_OUT_OF_DEVICE_MEMORY
                    | ur_result_t::ERROR_MEM_OBJECT_ALLOCATION_FAILURE)
            );
            assert!(is_told, "{kind:?}: {outcome:?}");
        });
        // A wait that sleeps would poll the blocked queue again and again.
        assert!(calls <= 40, "{kind:?} makes {calls} driver calls");
    }
    gate.open();
    stuck.finish();
}

fn an_allocation_waits_for_work_that_would_help_and_no_other(rig: &Rig) {
    let (holder, queue) = (rig.queue(IN_ORDER), rig.queue(IN_ORDER));
    let (size, blocked) = (capacity(rig) / 4 * 3, Blocker::Fill.block_a_queue(rig));
    let (gate, held) = (rig.gate(), Object::new(rig, holder, Kind::Async, size));
    ok!(urEventRelease(held.write(holder, &[gate.event])));
    held.release();
    let attempts = soft_gpu::calls("zeMemAllocDevice");
    thread::scope(|scope| {
        scope.spawn(|| {
            watchdog::until("the first attempt", || soft_gpu::calls("zeMemAllocDevice") > attempts);
            let_work_run();
            gate.open();
        });
        assert_eq!(try_take(rig, queue, Kind::Device, size), Ok(()));
    });
    blocked.end();
    holder.finish();
}

fn a_command_waits_for_released_memory_whatever_the_host_holds(rig: &Rig) {
    const FILL: &str = "zeCommandListAppendMemoryFill";
    let (holder, queue, data) = (rig.queue(IN_ORDER), rig.queue(IN_ORDER), rig.host(&vec![0; MIB]));
    let (gate, held) = (rig.gate(), Object::new(rig, holder, Kind::Async, MIB));
    ok!(urEventRelease(held.write(holder, &[gate.event])));
    held.release();
    let attempts = soft_gpu::calls(FILL);
    soft_gpu::inject(FILL, 1, ze_result_t::ERROR_OUT_OF_DEVICE_MEMORY);
    thread::scope(|scope| {
        scope.spawn(|| {
            watchdog::until("the first attempt", || soft_gpu::calls(FILL) > attempts);
            let_work_run();
            gate.open();
        });
        wait_and_release(fill(queue, data.start(), &[]));
    });
    holder.finish();
}

fn an_allocation_gives_up_on_work_that_stays_blocked(rig: &Rig) {
    let (holder, queue, size) = (rig.queue(IN_ORDER), rig.queue(IN_ORDER), capacity(rig) / 4 * 3);
    let (gate, held) = (rig.gate(), Object::new(rig, holder, Kind::Async, size));
    ok!(urEventRelease(held.write(holder, &[gate.event])));
    held.release();
    let take = || try_take(rig, queue, Kind::Device, size);
    assert_eq!(take(), Err(ur_result_t::ERROR_OUT_OF_DEVICE_MEMORY));
    gate.open();
    assert_eq!(take(), Ok(()));
    holder.finish();
}

fn a_released_command_buffer_holds_its_buffers_only_until_its_run_ends(rig: &Rig) {
    let (queue, gate, size) = (rig.queue(IN_ORDER), rig.gate(), capacity(rig) / 4 * 3);
    let (buffer, commands) =
        (Object::new(rig, queue, Kind::Buffer, size), Commands::new(rig, PLAIN));
    let arguments = [Argument::Buffer(buffer.memory.cast()), Argument::Int(1)];
    commands.launch(rig.kernel(c"add"), 1, &arguments, Default::default());
    ok!(urEnqueueCommandBufferExp(queue.0, commands.finalize().0, 1, &gate.event, null_mut()));
    ok!(urCommandBufferReleaseExp(commands.0));
    buffer.release();
    gate.open();
    queue.finish();
    super::assert_holds_at_most(super::IDLE_BYTES, "after the finish");
}

fn an_async_allocation_takes_a_much_larger_pending_free_if_it_must(rig: &Rig) {
    let (queue, gate, quarter) = (rig.queue(IN_ORDER), rig.gate(), capacity(rig) / 4);
    let large = Object::new(rig, queue, Kind::Async, 3 * quarter);
    ok!(urEventRelease(large.write(queue, &[gate.event])));
    large.release();
    Object::new(rig, queue, Kind::Async, quarter + MIB).release();
    gate.open();
    queue.finish();
}

fn memory_that_waits_to_go_back_to_the_driver_is_reused(rig: &Rig) {
    let (queue, size) = (rig.queue(IN_ORDER), capacity(rig) / 4 * 3);
    let first = Object::new(rig, queue, Kind::Buffer, size).used_on(queue);
    let (blocked, held) = (Blocker::Kernel.block_a_queue(rig), soft_gpu::held_bytes());
    first.release();
    let second = Object::new(rig, queue, Kind::Buffer, size).used_on(queue);
    super::assert_holds_at_most(held, "with the second buffer");
    second.release();
    blocked.end();
}

fn memory_outside_the_heap_counts_as_taken(rig: &Rig) {
    if super::supports(rig, ur_device_info_t::HOST_UNIFIED_MEMORY) {
        return eprintln!("skipped: the adapter can't know how much of the host's memory is taken");
    }
    let (queue, size) = (rig.queue(IN_ORDER), capacity(rig) / 4 * 3);
    for kind in Kind::among(rig, &[Kind::Mapped, Kind::Image, Kind::Exportable]) {
        let large = Object::new(rig, queue, kind, size).used_on(queue);
        let small = Object::new(rig, queue, Kind::Device, 2 * MIB);
        soft_gpu::pause(true);
        fill_unobserved(queue, small.memory, &[]);
        small.release();
        watchdog::step(format_args!("an allocation beside a large {kind:?}"));
        assert!(Object::try_new(rig, queue, Kind::Device, size).is_err());
        soft_gpu::pause(false);
        large.release();
        queue.finish();
    }
}

/// Runs `meanwhile` on another thread during an allocation that needs a slow command's memory. That
/// command waits for `waits`, and outlasts the adapter's wait for a command behind a gate.
fn take_a_slow_commands_memory(
    rig: &Rig,
    waits: &[ur_event_handle_t],
    meanwhile: impl Fn() + Sync,
) {
    let (queue, size) = (rig.queue(IN_ORDER), capacity(rig) / 4 * 3);
    let held = Object::new(rig, queue, Kind::Async, size);
    soft_gpu::pause(true);
    ok!(urEventRelease(held.write(queue, waits)));
    held.release();
    thread::scope(|scope| {
        scope.spawn(|| {
            let start = Instant::now();
            while start.elapsed() < Duration::from_millis(2500) {
                meanwhile();
            }
            soft_gpu::pause(false);
        });
        assert_eq!(try_take(rig, queue, Kind::Device, size), Ok(()));
    });
}

#[test]
fn a_gate_that_has_opened_does_not_shorten_the_wait_for_memory() {
    with_rig(&[("SOFT_GPU_MEMORY", "128M")], |rig| {
        let (gate, flag) = (rig.gate(), rig.host(&[0]));
        let waited_for = rig.keep(fill(rig.queue(IN_ORDER), rig.device_memory(4), &[gate.event]));
        fill_unobserved(rig.queue(IN_ORDER), flag.start(), &[gate.event]);
        gate.open();
        wait(waited_for);
        await_flag("the command that nobody waits for", flag);
        take_a_slow_commands_memory(rig, &[waited_for], let_work_run);
    });
}

#[test]
fn another_threads_frees_do_not_end_the_wait_for_memory() {
    with_rig(&[("SOFT_GPU_MEMORY", "128M")], |rig| {
        let context = rig.context as usize;
        take_a_slow_commands_memory(rig, &[], || {
            ok!(urUSMFree(
                context as _,
                get!(urUSMHostAlloc(context as _, null(), null_mut(), 64))
            ));
        });
    });
}

fn threads_that_together_fit_never_run_out(rig: &Rig) {
    const THREADS: usize = 32;
    let (context, device) = (rig.context as usize, rig.gpu.device as usize);
    // Together they take at most half of the device.
    let unit = capacity(rig) / 2 / THREADS / 4;
    let failures_of = |thread: usize, queue: Queue| {
        let fails = |round: &usize| {
            let (size, mut start) = ((1 + (thread + round * 7 / 3) % 4) * unit, null_mut());
            let (context, device) = (context as _, device as _);
            let code = ur!(urUSMDeviceAlloc(context, device, null(), null_mut(), size, &mut start));
            if code == ur_result_t::SUCCESS {
                fill_unobserved(queue, start, &[]);
                queue.finish();
                ok!(urUSMFree(context, start));
            }
            code != ur_result_t::SUCCESS
        };
        (0..20).filter(fails).count()
    };
    let queues = [IN_ORDER; THREADS].map(|it| rig.queue(it));
    // The queues are never all idle.
    let blocked = Blocker::Fill.block_a_queue(rig);
    let failures: usize = thread::scope(|scope| {
        let (queues, failures_of) = (&queues, &failures_of);
        let spawn = |index| scope.spawn(move || failures_of(index, queues[index]));
        std::array::from_fn::<_, THREADS, _>(spawn).map(|it| it.join().unwrap()).iter().sum()
    });
    assert_eq!(failures, 0);
    blocked.end();
}
