//! Memory that moves between cards waits only for the commands that use it.

use std::ptr::{null, null_mut};

use super::blockers::*;
use super::objects::{Kind, Object};
use super::{MIB, assert_holds_at_most, watchdog, without_stalling};
use crate::command_buffers::support::PLAIN;
use crate::common::rig::*;
use crate::common::soft_gpu;

on_every_machine! {
    with &[("SOFT_GPU_CARDS", "2"), ("SOFT_GPU_PEERS", "none")] =>
    a_move_waits_for_no_queue_that_does_not_use_the_memory
    a_move_waits_for_no_later_command_of_its_users_queue
    a_recorded_buffer_moves_after_its_command_buffer_and_beside_a_blocked_kernel
    a_copy_between_cards_returns_behind_a_blocked_command a_waiting_move_holds_up_no_other_memory
    a_kernel_holds_no_memory_that_its_card_cannot_reach a_copy_between_cards_passes_blocked_ones
}

pub fn one_queue_on_each_card(rig: &Rig) -> [Queue; 2] {
    [rig.gpu.device, *rig.gpu.devices.last().unwrap()].map(|it| rig.queue_on(it, IN_ORDER))
}

fn movable(rig: &Rig) -> Vec<Kind> {
    Kind::among(rig, &[Kind::Buffer, Kind::Image])
}

#[track_caller]
fn assert_is_written(queue: Queue, kind: Kind, object: &Object) {
    let first = match kind {
        Kind::Image => queue.read_row(object.memory.cast(), 1),
        _ => queue.read_buffer(object.memory.cast(), 1),
    };
    assert_eq!(first, [1], "{kind:?}");
}

fn a_move_waits_for_no_queue_that_does_not_use_the_memory(rig: &Rig) {
    let [here, there] = one_queue_on_each_card(rig);
    for blocker in [Blocker::Fill, Blocker::Kernel] {
        for kind in movable(rig) {
            let object = Object::new(rig, here, kind, MIB).used_on(here);
            let blocked = blocker.block_a_queue(rig);
            without_stalling(format_args!("moving a {kind:?} beside a {blocker:?}"), || {
                [there, here].into_iter().for_each(|queue| assert_is_written(queue, kind, &object));
            });
            blocked.end();
            object.release();
        }
    }
}

fn a_move_waits_for_no_later_command_of_its_users_queue(rig: &Rig) {
    let [here, there] = one_queue_on_each_card(rig);
    for kind in movable(rig) {
        let object = Object::new(rig, here, kind, MIB);
        ok!(urEventRelease(object.write(here, &[])));
        let blocked = Blocker::Fill.enqueue(rig, here);
        without_stalling(format_args!("moving a {kind:?}"), || {
            assert_is_written(there, kind, &object);
        });
        blocked.end();
        object.release();
    }
}

fn a_recorded_buffer_moves_after_its_command_buffer_and_beside_a_blocked_kernel(rig: &Rig) {
    let ([here, there], gate) = (one_queue_on_each_card(rig), rig.gate());
    let (buffer, commands) = (rig.buffer(&[0]), rig.commands(PLAIN));
    let arguments = [Argument::Buffer(buffer), Argument::Int(1)];
    commands.launch(rig.kernel(c"add"), 1, &arguments, Default::default());
    let run =
        rig.keep(get!(urEnqueueCommandBufferExp(here.0, commands.finalize().0, 1, &gate.event)));
    let blocked = Blocker::Kernel.block_a_queue(rig);
    watchdog::step("the move");
    std::thread::scope(|scope| {
        scope.spawn(|| {
            let_work_run();
            gate.open();
        });
        let seen = rig.host(&[0]);
        ok!(urEnqueueMemBufferRead(there.0, buffer, true, 0, 4, seen.start(), 1, &run, null_mut()));
        assert_eq!(seen.read(), [1]);
    });
    blocked.end();
}

fn a_copy_between_cards_returns_behind_a_blocked_command(rig: &Rig) {
    let ([here, there], far) = (one_queue_on_each_card(rig), *rig.gpu.devices.last().unwrap());
    let to = rig.owned(get!(urUSMDeviceAlloc(rig.context, far, null(), null_mut(), 4)));
    let (gate, from) = (rig.gate(), rig.device_memory(4));
    let written = rig.keep(fill(here, from, &[gate.event]));
    without_stalling("the copy", || {
        ok!(urEnqueueUSMMemcpy(there.0, false, to, from, 4, 1, &written, null_mut()));
    });
    gate.open();
    assert_eq!(there.read::<i32>(to, 1), [1]);
}

fn a_waiting_move_holds_up_no_other_memory(rig: &Rig) {
    const WAIT: &str = "zeEventHostSynchronize";
    let ([here, there], third) = (one_queue_on_each_card(rig), rig.queue(IN_ORDER));
    // On an integrated GPU, a buffer is in the host's memory, and stays there.
    let is_integrated = super::supports(rig, ur_l0_sys::ur::ur_device_info_t::HOST_UNIFIED_MEMORY);
    for kind in movable(rig).into_iter().filter(|it| !(is_integrated && *it == Kind::Buffer)) {
        let [moved, other] = [(); 2].map(|()| Object::new(rig, here, kind, MIB).used_on(here));
        let gate = rig.gate();
        ok!(urEventRelease(moved.write(here, &[gate.event])));
        let waits = soft_gpu::calls(WAIT);
        std::thread::scope(|scope| {
            scope.spawn(|| assert_is_written(there, kind, &moved));
            watchdog::until("the move's wait", || soft_gpu::calls(WAIT) > waits);
            without_stalling(format_args!("another {kind:?}"), || {
                wait_and_release(other.write(third, &[]));
            });
            gate.open();
        });
        [moved, other].into_iter().for_each(Object::release);
    }
}

fn a_kernel_holds_no_memory_that_its_card_cannot_reach(rig: &Rig) {
    let ([here, there], gate) = (one_queue_on_each_card(rig), rig.gate());
    let arguments = [Argument::Pointer(rig.host(&[0]).start()), Argument::Int(1)];
    let object = Object::new(rig, here, Kind::Device, 32 * MIB);
    rig.keep(there.launch(rig.kernel(c"add"), 1, &arguments, &[gate.event]));
    without_stalling("the free", || object.release());
    assert_holds_at_most(MIB, "after the free");
    gate.open();
    there.finish();
}

fn a_copy_between_cards_passes_blocked_ones(rig: &Rig) {
    let (queue, far) = (rig.queue(OUT_OF_ORDER), *rig.gpu.devices.last().unwrap());
    let (there, from) = (rig.queue_on(far, IN_ORDER), rig.device_memory(4));
    wait_and_release(fill(queue, from, &[]));
    let copy = |waits: &[_]| {
        let to = rig.owned(get!(urUSMDeviceAlloc(rig.context, far, null(), null_mut(), 4)));
        let (count, waits) = (waits.len() as u32, wait_list(waits));
        (to, rig.keep(get!(urEnqueueUSMMemcpy(queue.0, false, to, from, 4, count, waits))))
    };
    let gates = [(); 3].map(|()| rig.gate());
    let held = gates.map(|gate| copy(&[gate.event]));
    let check = |(to, event)| {
        without_stalling("a copy that can run", || wait(event));
        assert_eq!(there.read::<i32>(to, 1), [1]);
    };
    check(copy(&[]));
    for (gate, copy) in gates.into_iter().zip(held).rev() {
        gate.open();
        check(copy);
    }
}
