//! Two cards with peer access over PCIe.

use std::ffi::c_void;
use std::ptr::{null, null_mut};

use testkit::xe;
use ur_l0_sys::ur::{ur_exp_peer_info_t as Info, *};

use super::{PROFILED, lacks};
use crate::command_buffers::support::{Commands, PLAIN, Ties, description};
use crate::common::rig::Argument::{Buffer, Int, Pointer};
use crate::common::rig::{IN_ORDER, Launch, Queue, Rig};
use crate::virtual_memory::{READ_WRITE, fill, physical, reserve};

on_real_driver! {
    an_idle_peer_imports_only_what_it_copies
    a_peer_that_launches_a_kernel_reaches_all_memory
    a_peer_that_records_a_kernel_reaches_all_memory
    a_peer_with_access_enabled_reaches_all_memory
    a_buffer_moves_to_the_card_that_uses_it
    a_captured_buffer_stays_where_the_graph_finds_it
    a_peer_waits_for_a_profiled_reusable_event
    a_peer_copies_mapped_memory
}

/// Too large to share a slab.
const SIZE: usize = 8 << 20;
const SEVENS: Option<u64> = Some(7 << 32 | 7);

/// Runs `body` with a queue on each card, and the second card.
fn on_linked_cards(rig: &Rig, body: impl FnOnce([Queue; 2], ur_device_handle_t)) {
    let (owner, peer) = (rig.gpu.device, *rig.gpu.devices.last().unwrap());
    let ask = |name| info!(urUsmP2PPeerAccessGetInfoExp(peer, owner, name)).value::<i32>();
    if [Info::UR_PEER_ACCESS_SUPPORT, Info::UR_PEER_ATOMICS_SUPPORT].map(ask) != [1, 0] {
        return eprintln!("skipped: the device has no peer over PCIe");
    }
    body([owner, peer].map(|card| rig.queue_on(card, IN_ORDER)), peer);
}

fn sevens(rig: &Rig, queue: Queue) -> *mut c_void {
    let start = rig.device_memory(SIZE);
    fill(queue, start, 8, 7);
    queue.finish();
    start
}

fn an_idle_peer_imports_only_what_it_copies(rig: &Rig) {
    on_linked_cards(rig, |[near, far], _| {
        let [copied, private] = [(); 2].map(|()| sevens(rig, near));
        near.run(rig.kernel(c"add"), 1, &[Pointer(private), Int(0)]);
        assert_eq!(far.read::<i32>(copied, 2), [7, 7]);
        assert_eq!([0, 1].map(|card| xe::load(card, private)), [SEVENS, None]);
    });
}

/// A kernel may follow a pointer that it finds in memory, of which the driver knows nothing.
fn reaches_all_memory_after(rig: &Rig, step: impl FnOnce(Queue, ur_device_handle_t)) {
    on_linked_cards(rig, |[near, far], peer| {
        let earlier = sevens(rig, near);
        let freed = get!(urUSMDeviceAlloc(rig.context, rig.gpu.device, null(), null_mut(), SIZE));
        ok!(urUSMFree(rig.context, freed));
        // The card gets an exec queue, through which to read.
        far.read::<i32>(rig.host(&[0]).start(), 1);
        step(far, peer);
        let later = sevens(rig, near);
        assert_eq!([earlier, later].map(|start| xe::load(1, start)), [SEVENS; 2]);
    });
}

fn a_peer_that_launches_a_kernel_reaches_all_memory(rig: &Rig) {
    reaches_all_memory_after(rig, |far, _| {
        // The kernel is warm from the other card, and has no argument to be set first.
        let kernel = rig.kernel_of(rig.built("kernel void bare() {}"), c"bare");
        let launch = Launch { kernel, global: 1, local: Some(1), ..Default::default() };
        for queue in [rig.queue(IN_ORDER), far] {
            assert_eq!(queue.try_launch(launch, null_mut()), ur_result_t::SUCCESS);
        }
    });
}

fn a_peer_that_records_a_kernel_reaches_all_memory(rig: &Rig) {
    reaches_all_memory_after(rig, |_, peer| {
        let commands = get!(urCommandBufferCreateExp(rig.context, peer, &description(PLAIN)));
        let arguments = [Pointer(rig.host(&[0]).start()), Int(0)];
        Commands(commands, PLAIN).launch(rig.kernel(c"add"), 1, &arguments, Ties::default());
        ok!(urCommandBufferReleaseExp(commands));
    });
}

fn a_peer_with_access_enabled_reaches_all_memory(rig: &Rig) {
    reaches_all_memory_after(rig, |_, peer| ok!(urUsmP2PEnablePeerAccessExp(peer, rig.gpu.device)));
}

/// The link has no atomics, so a kernel must find a buffer in its own card's memory.
fn a_buffer_moves_to_the_card_that_uses_it(rig: &Rig) {
    on_linked_cards(rig, |[near, far], peer| {
        let (kernel, buffer) = (rig.kernel(c"add"), rig.buffer(&[7; 64]));
        for (queue, card) in [(near, rig.gpu.device), (far, peer), (near, rig.gpu.device)] {
            queue.run(kernel, 64, &[Buffer(buffer), Int(0)]);
            let start: usize = get!(urMemGetNativeHandle(buffer, card));
            let name = ur_usm_alloc_info_t::DEVICE;
            let home = info!(urUSMGetMemAllocInfo(rig.context, start as _, name));
            assert_eq!(home.value::<ur_device_handle_t>(), card);
            assert_eq!(queue.read_buffer::<i32>(buffer, 64), [7; 64]);
        }
    });
}

fn a_captured_buffer_stays_where_the_graph_finds_it(rig: &Rig) {
    if lacks(rig, ur_device_info_t::GRAPH_RECORD_AND_REPLAY_SUPPORT_EXP, "graphs") {
        return;
    }
    on_linked_cards(rig, |[near, far], _| {
        let (buffer, eight) = (rig.buffer(&[7; 4]), [8_i32].as_ptr().cast());
        ok!(urQueueBeginGraphCaptureExp(near.0));
        ok!(urEnqueueMemBufferFill(near.0, buffer, eight, 4, 0, 16, 0, null(), null_mut()));
        let graph = get!(urQueueEndGraphCaptureExp(near.0));
        let executable = get!(urGraphInstantiateGraphExp(graph));
        assert_eq!(far.read_buffer::<i32>(buffer, 4), [7; 4]);
        ok!(urEnqueueGraphExp(near.0, executable, 0, null(), null_mut()));
        near.finish();
        assert_eq!(far.read_buffer::<i32>(buffer, 4), [8; 4]);
        ok!(urGraphExecutableGraphDestroyExp(executable));
        ok!(urGraphDestroyExp(graph));
    });
}

fn a_peer_waits_for_a_profiled_reusable_event(rig: &Rig) {
    on_linked_cards(rig, |[_, far], _| {
        let (stype, flags) =
            (ur_structure_type_t::EXP_EVENT_DESC, UR_EXP_EVENT_FLAG_ENABLE_PROFILING);
        let description = ur_exp_event_desc_t { stype, flags, ..Default::default() };
        let mut event = rig.keep(get!(urEventCreateExp(rig.context, rig.gpu.device, &description)));
        let (near, data) = (rig.queue(PROFILED), rig.device_memory(8));
        fill(near, data, 8, 7);
        ok!(urEnqueueEventsWaitWithBarrierExt(near.0, null(), 0, null(), &mut event));
        ok!(urEnqueueEventsWait(far.0, 1, &event, null_mut()));
        assert_eq!(far.read::<i32>(data, 2), [7, 7]);
    });
}

fn a_peer_copies_mapped_memory(rig: &Rig) {
    on_linked_cards(rig, |[near, far], _| {
        let (size, context) = (2 << 20, rig.context);
        let start = reserve(rig, size);
        for value in [7, 8] {
            ok!(urVirtualMemMap(context, start, size, physical(rig, size), 0, READ_WRITE));
            fill(near, start, 8, value);
            near.finish();
            assert_eq!(far.read::<i32>(start, 2), [value; 2]);
            fill(far, start, 4, -value);
            far.finish();
            assert_eq!(near.read::<i32>(start, 2), [-value, value]);
            ok!(urVirtualMemUnmap(context, start, size));
        }
    });
}
