//! A release waits for no command that can't be using its object, and seldom for one that can.

use std::ptr::{null, null_mut};

use ur_l0_sys::ur::*;
use ur_l0_sys::ze::{ze_context_desc_t, ze_structure_type_t};

use super::blockers::*;
use super::objects::{Kind, Object};
use super::starting::QUEUE_KINDS;
use super::{MIB, assert_holds_at_most, supports, watchdog, without_stalling};
use crate::command_buffers::support::{Commands, PLAIN};
use crate::common::images::plain_modes;
use crate::common::rig::{Argument::*, *};
use crate::common::{soft_gpu, tree};
use crate::virtual_memory::{PAGE, READ_WRITE, physical, reserve};

/// One that is pooled, and one that isn't.
const SIZES: [usize; 2] = [64 << 10, 6 * MIB];

on_every_machine! {
    no_release_waits_for_a_command_that_names_other_memory
    no_release_waits_for_a_command_from_before_its_object
    no_release_waits_for_a_later_command_of_its_users_queue
    a_release_under_a_blocked_user_returns a_free_under_a_blocked_user_returns_in_the_end
    a_release_beside_a_kernel_that_polls_the_host_returns
    a_blocked_queue_is_released_at_once_and_still_runs
    handles_are_released_under_blocked_commands
    a_host_task_holds_no_device_memory a_context_ends_beside_another_contexts_blocked_kernel
    pools_and_contexts_end_beside_a_blocked_queue mappings_change_beside_a_blocked_queue
}

fn each_object(rig: &Rig) -> impl Iterator<Item = (Kind, usize)> {
    Kind::all(rig).into_iter().flat_map(|kind| SIZES.map(|size| (kind, size)))
}

/// Registered memory needs the driver's plain free, and so does imported memory on an old driver. On
/// Ponte Vecchio and Battlemage, that waits for all work on the engines that have used the memory.
/// Intel's driver also waits so for images, IPC handles and registered memory, on every part.
fn each_used_object(rig: &Rig) -> impl Iterator<Item = (Kind, usize)> {
    let version = tree::ask(rig.gpu.device, ur_device_info_t::IP_VERSION).value::<u32>();
    let drains_engines = [(12, 60), (20, 1)].contains(&(version >> 22, version >> 14 & 0xff));
    let is_old = std::env::var(OLD_DRIVER.0).is_ok_and(|it| it == OLD_DRIVER.1);
    let is_freed_plainly = move |kind| kind == Kind::Registered || is_old && kind == Kind::External;
    let is_waited_for = move |kind| {
        use Kind::*;
        drains_engines && is_freed_plainly(kind)
            || super::is_on_intels_driver()
                && matches!(kind, Image | BindlessImage | Opened | Registered)
    };
    each_object(rig).filter(move |(kind, _)| !is_waited_for(*kind))
}

pub fn no_release_waits_for_a_command_that_names_other_memory(rig: &Rig) {
    let queue = rig.queue(IN_ORDER);
    // Like a kernel, a host task doesn't name what it uses.
    for blocker in Blocker::without_kernel(rig).into_iter().filter(|it| *it != Blocker::HostTask) {
        let new = |(kind, size)| (kind, size, Object::new(rig, queue, kind, size).used_on(queue));
        let objects = Vec::from_iter(each_used_object(rig).map(new));
        let blocked = blocker.block_a_queue(rig);
        for (kind, size, object) in objects {
            let what = format!("the release of {size} bytes of {kind:?} beside a {blocker:?}");
            without_stalling(what, || object.release());
        }
        blocked.end();
    }
}

fn no_release_waits_for_a_command_from_before_its_object(rig: &Rig) {
    let blockers = Blocker::without_kernel(rig).into_iter().chain([Blocker::Kernel]);
    let (queue, blocked) = (rig.queue(IN_ORDER), blockers.map(|it| it.block_a_queue(rig)));
    let blocked = Vec::from_iter(blocked);
    for (kind, size) in each_used_object(rig) {
        without_stalling(format_args!("the life of {size} bytes of {kind:?}"), || {
            Object::new(rig, queue, kind, size).used_on(queue).release();
        });
    }
    blocked.into_iter().for_each(Blocked::end);
}

fn no_release_waits_for_a_later_command_of_its_users_queue(rig: &Rig) {
    let (queue, other) = (rig.queue(IN_ORDER), rig.device_memory(4));
    for (kind, size) in each_used_object(rig) {
        let (gate, object) = (rig.gate(), Object::new(rig, queue, kind, size));
        // The program doesn't say that the write is done, and no event shows it.
        ok!(urEventRelease(object.write(queue, &[])));
        fill_unobserved(queue, other, &[gate.event]);
        let what = format!("the release of {size} bytes of {kind:?}");
        without_stalling(what, || object.release());
        gate.open();
        queue.finish();
    }
}

/// The software GPU reports memory that is freed or unmapped under a command.
pub fn a_release_under_a_blocked_user_returns(rig: &Rig) {
    // UR defines these as waiting, or gives the memory back to the program.
    let waits = |kind| {
        use Kind::*;
        matches!(kind, Device | Host | Shared | Pitched | Registered)
    };
    let (gate, queue) = (rig.gate(), rig.queue(IN_ORDER));
    for (kind, size) in each_object(rig).filter(|(kind, _)| !waits(*kind)) {
        watchdog::step(format_args!("the life of {size} bytes of {kind:?}"));
        let object = Object::new(rig, queue, kind, size);
        ok!(urEventRelease(object.write(queue, &[gate.event])));
        object.release();
    }
    assert!(!queue.is_empty());
    gate.open();
    queue.finish();
}

/// The gate opens only after the frees, so they must give up their waits.
pub fn a_free_under_a_blocked_user_returns_in_the_end(rig: &Rig) {
    let (gate, queue) = (rig.gate(), rig.queue(IN_ORDER));
    for (kind, size) in [Kind::Device, Kind::Host, Kind::Shared].into_iter().zip([6 * MIB, 64, 64])
    {
        watchdog::step(format_args!("the free of {size} bytes of {kind:?}"));
        let object = Object::new(rig, queue, kind, size);
        ok!(urEventRelease(object.write(queue, &[gate.event])));
        object.release();
    }
    assert!(!queue.is_empty());
    gate.open();
    queue.finish();
}

/// No gate tells the adapter that this kernel waits for the host. It also keeps the software GPU
/// from running anything else, so the objects aren't used.
fn a_release_beside_a_kernel_that_polls_the_host_returns(rig: &Rig) {
    const SPIN: &str = "kernel void spin(volatile global int *flags) {
        flags[0] = 1;
        while (flags[1] == 0) {}
    }";
    let (queue, idle, flags) = (rig.queue(IN_ORDER), rig.queue(IN_ORDER), rig.host(&[0, 0]));
    // A kernel reaches a buffer or an image only as an argument, and a pooled free needs no wait.
    let older =
        Kind::among(rig, &[Kind::Buffer, Kind::Image, Kind::Device, Kind::Host, Kind::Async]);
    let new = |kind| (kind, Object::new(rig, idle, kind, MIB).used_on(idle));
    let older = Vec::from_iter(older.into_iter().map(new));
    let spin = rig.kernel_of(rig.built(SPIN), c"spin");
    let event = rig.keep(queue.launch(spin, 1, &[Pointer(flags.start())], &[]));
    await_flag("the kernel's start", flags);

    // The software GPU copies exported memory between two commands.
    for (kind, size) in each_object(rig).filter(|(kind, _)| *kind != Kind::Opened) {
        watchdog::step(format_args!("the life of {size} bytes of {kind:?}"));
        Object::new(rig, idle, kind, size).release();
    }
    for (kind, object) in older {
        watchdog::step(format_args!("the release of an older {kind:?}"));
        object.release();
    }
    assert!(!is_complete(event));
    // SAFETY: the allocation has two elements.
    unsafe { flags.0.add(1).write_volatile(1) };
    [queue, idle].into_iter().for_each(Queue::finish);
}

fn a_blocked_queue_is_released_at_once_and_still_runs(rig: &Rig) {
    let new_queue =
        |flags| Queue(get!(urQueueCreate(rig.context, rig.gpu.device, &queue_properties(flags))));
    for blocker in Blocker::without_kernel(rig) {
        for flags in QUEUE_KINDS {
            let (queue, flag) = (new_queue(flags), rig.host(&[0]));
            let blocked = blocker.enqueue(rig, queue);
            let last = rig.keep(fill(queue, flag.start(), &[blocked.event]));
            let what = format!("the release of a queue with flags {flags:#x} and a {blocker:?}");
            without_stalling(what, || ok!(urQueueRelease(queue.0)));

            // A new queue must not get the lists that are still blocked.
            let next = new_queue(flags);
            without_stalling("the next queue", || {
                wait_and_release(fill(next, rig.device_memory(4), &[]));
                ok!(urQueueRelease(next.0));
            });
            assert_eq!(flag.read(), [0]);
            blocked.end();
            wait(last);
            assert_eq!(flag.read(), [1]);
        }
    }
}

/// The command buffer holds the buffer's last reference, while a blocked command still uses the memory.
#[test]
fn a_wait_that_ends_a_released_command_buffer_waits_for_nothing_else() {
    with_rig(&[], |rig| {
        let (gates, queues) = ([rig.gate(), rig.gate()], [0; 2].map(|_| rig.queue(IN_ORDER)));
        let buffer = get!(urMemBufferCreate(rig.context, 0, 12 * MIB, null()));
        let commands = Commands::new(rig, PLAIN);
        commands.launch(rig.kernel(c"add"), 1, &[Buffer(buffer), Int(1)], Default::default());
        let replay =
            get!(urEnqueueCommandBufferExp(queues[0].0, commands.finalize().0, 1, &gates[0].event));
        let (queue, from, waits) = (queues[1].0, rig.host(&[0]).start(), &gates[1].event);
        ok!(urEnqueueMemBufferWrite(queue, buffer, false, 64, 4, from, 1, waits, null_mut()));
        ok!(urMemRelease(buffer));
        ok!(urCommandBufferReleaseExp(commands.0));
        gates[0].open();
        without_stalling("the wait", || wait(rig.keep(replay)));
        gates[1].open();
        queues.into_iter().for_each(Queue::finish);
    });
}

fn handles_are_released_under_blocked_commands(rig: &Rig) {
    let (context, gate, queue) = (rig.context, rig.gate(), rig.queue(IN_ORDER));
    let (sum, code) = (rig.host(&[0]), testkit::spirv(KERNELS));
    let program = get!(urProgramCreateWithIL(context, code.as_ptr().cast(), code.len(), null()));
    ok!(urProgramBuild(context, program, null()));
    let kernel = get!(urKernelCreate(program, c"add".as_ptr()));
    let add = |amount| [Pointer(sum.start()), Int(amount)];
    let event = queue.launch(kernel, 1, &add(1), &[gate.event]);
    without_stalling("an event's release", || ok!(urEventRelease(event)));

    let commands = Commands::new(rig, PLAIN);
    commands.launch(kernel, 1, &add(10), Default::default());
    commands.finalize().submit(queue);
    without_stalling("a command buffer's release", || ok!(urCommandBufferReleaseExp(commands.0)));

    let has_graphs = supports(rig, ur_device_info_t::GRAPH_RECORD_AND_REPLAY_SUPPORT_EXP);
    if has_graphs {
        let recorder = rig.queue(IN_ORDER);
        ok!(urQueueBeginGraphCaptureExp(recorder.0));
        ok!(urEventRelease(recorder.launch(kernel, 1, &add(100), &[])));
        let graph = get!(urQueueEndGraphCaptureExp(recorder.0));
        let instance = get!(urGraphInstantiateGraphExp(graph));
        ok!(urEnqueueGraphExp(queue.0, instance, 0, null(), null_mut()));
        without_stalling("a graph's release", || {
            ok!(urGraphExecutableGraphDestroyExp(instance));
            ok!(urGraphDestroyExp(graph));
        });
    }
    if supports(rig, ur_device_info_t::IMAGE_SUPPORT) {
        let sampler = get!(urSamplerCreate(context, &plain_modes()));
        without_stalling("a sampler's release", || ok!(urSamplerRelease(sampler)));
    }
    without_stalling("a kernel's release", || ok!(urKernelRelease(kernel)));
    without_stalling("a program's release", || ok!(urProgramRelease(program)));
    gate.open();
    queue.finish();
    assert_eq!(sum.read(), [if has_graphs { 111 } else { 11 }]);
}

fn pools_and_contexts_end_beside_a_blocked_queue(rig: &Rig) {
    let (context, device, queue) = (rig.context, rig.gpu.device, rig.queue(IN_ORDER));
    let stype = ur_structure_type_t::USM_POOL_DESC;
    let mut plain = ur_usm_pool_desc_t { stype, ..Default::default() };
    let pools = [
        get!(urUSMPoolCreate(context, &mut plain)),
        get!(urUSMPoolCreateExp(context, device, &mut plain)),
    ];
    let (blocked, before) = (Blocker::Fill.block_a_queue(rig), soft_gpu::held_bytes());
    for pool in pools {
        let start = get!(urUSMDeviceAlloc(context, device, null(), pool, MIB));
        wait_and_release(fill(queue, start, &[]));
        ok!(urUSMFree(context, start));
    }
    without_stalling("a pool's release", || ok!(urUSMPoolRelease(pools[0])));
    without_stalling("a trim", || ok!(urUSMPoolTrimToExp(context, device, pools[1], 0)));
    assert_eq!(soft_gpu::held_bytes(), before);
    without_stalling("a pool's end", || ok!(urUSMPoolDestroyExp(context, device, pools[1])));
    without_stalling("another context's life", || {
        let other = Rig::new(rig.gpu);
        wait_and_release(fill(other.queue(IN_ORDER), other.device_memory(4), &[]));
    });
    blocked.end();
}

fn a_host_task_holds_no_device_memory(rig: &Rig) {
    for blocker in Blocker::without_kernel(rig) {
        let object = Object::new(rig, rig.queue(IN_ORDER), Kind::Device, 32 * MIB);
        let blocked = blocker.block_a_queue(rig);
        without_stalling(format_args!("a free beside a {blocker:?}"), || object.release());
        assert_holds_at_most(MIB, format_args!("beside a {blocker:?}"));
        blocked.end();
    }
}

fn a_context_ends_beside_another_contexts_blocked_kernel(rig: &Rig) {
    let (stype, mut native) = (ze_structure_type_t::CONTEXT_DESC, null_mut());
    let driver: usize = get!(urPlatformGetNativeHandle(rig.gpu.platform));
    ze!(zeContextCreate(
        driver as _,
        &ze_context_desc_t { stype, ..Default::default() },
        &mut native
    ));
    let stype = ur_structure_type_t::CONTEXT_NATIVE_PROPERTIES;
    let owned =
        ur_context_native_properties_t { stype, pNext: null_mut(), isNativeHandleOwned: true };
    let (adapter, device) = (rig.gpu.adapter, rig.gpu.device);
    let other = get!(urContextCreateWithNativeHandle(native as usize, adapter, 1, &device, &owned));
    ok!(urUSMFree(other, get!(urUSMDeviceAlloc(other, device, null(), null_mut(), 64))));

    let (queue, gate, kernel) = (rig.queue(IN_ORDER), rig.gate(), rig.kernel(c"add"));
    let indirect = ur_kernel_exec_info_t::USM_INDIRECT_ACCESS;
    ok!(urKernelSetExecInfo(kernel, indirect, 1, null(), [true].as_ptr().cast()));
    rig.keep(queue.launch(kernel, 1, &[Pointer(rig.device_memory(4)), Int(1)], &[gate.event]));
    without_stalling("the context's release", || ok!(urContextRelease(other)));
    gate.open();
    queue.finish();
}

fn mappings_change_beside_a_blocked_queue(rig: &Rig) {
    let (context, queue, start) = (rig.context, rig.queue(IN_ORDER), reserve(rig, PAGE));
    let pages = [(); 2].map(|()| physical(rig, PAGE));
    ok!(urVirtualMemMap(context, start, PAGE, pages[0], 0, READ_WRITE));
    let blocked = Blocker::Fill.block_a_queue(rig);
    without_stalling("a change of rights", || {
        wait_and_release(fill(queue, start, &[]));
        ok!(urVirtualMemSetAccess(context, start, PAGE, UR_VIRTUAL_MEM_ACCESS_FLAG_READ_ONLY));
    });
    for (page, contents) in [(pages[1], 0), (pages[0], 1)] {
        without_stalling("mapping other memory", || {
            ok!(urVirtualMemUnmap(context, start, PAGE));
            ok!(urVirtualMemMap(context, start, PAGE, page, 0, READ_WRITE));
        });
        assert_eq!(queue.read::<i32>(start, 1), [contents]);
    }
    blocked.end();
    ok!(urVirtualMemUnmap(context, start, PAGE));
}
