//! One device's access to the memory of another.

use std::ptr::{null, null_mut};

use ur_l0_sys::ur::{ur_exp_peer_info_t as Info, *};

use crate::command_buffers::support::PLAIN;
use crate::common::rig::*;
use crate::common::*;

/// The first card reaches the second, but not the reverse.
const ONE_WAY: [(&str, &str); 3] =
    [("SOFT_GPU_CARDS", "2"), ("SOFT_GPU_LINK", "fabric"), ("SOFT_GPU_PEERS", "0>1")];

#[test]
fn access_is_reported_in_its_own_direction() {
    on_gpu(&ONE_WAY, |gpu| {
        let (a, b) = (gpu.devices[0], gpu.devices[1]);
        for name in [Info::UR_PEER_ACCESS_SUPPORT, Info::UR_PEER_ATOMICS_SUPPORT] {
            let ask =
                |(from, to)| info!(urUsmP2PPeerAccessGetInfoExp(from, to, name)).value::<i32>();
            assert_eq!([(a, b), (b, a), (b, b)].map(ask), [1, 0, 1]);
        }
        let past_the_end = info!(urUsmP2PPeerAccessGetInfoExp(a, b, Info(2)));
        assert_eq!(past_the_end.code(), ur_result_t::ERROR_INVALID_ENUMERATION);
        fails!(ERROR_INVALID_NULL_HANDLE, urUsmP2PEnablePeerAccessExp(a, null_mut()));
    });
}

#[test]
fn by_default_access_may_be_switched_in_any_order() {
    on_gpu(&ONE_WAY, |gpu| {
        let (a, b) = (gpu.devices[0], gpu.devices[1]);
        ok!(urUsmP2PDisablePeerAccessExp(a, b));
        ok!(urUsmP2PEnablePeerAccessExp(a, b));
        ok!(urUsmP2PEnablePeerAccessExp(a, b));
    });
}

#[test]
fn under_restricted_residency_each_switch_must_change_something() {
    let restricted = [("SYCL_UR_L0_RESTRICT_USM_RESIDENCY_TO_P2P", "1")];
    on_gpu(&[&ONE_WAY[..], &restricted].concat(), |gpu| {
        let (a, b) = (gpu.devices[0], gpu.devices[1]);
        fails!(ERROR_INVALID_OPERATION, urUsmP2PDisablePeerAccessExp(a, b));
        ok!(urUsmP2PEnablePeerAccessExp(a, b));
        fails!(ERROR_INVALID_OPERATION, urUsmP2PEnablePeerAccessExp(a, b));
        ok!(urUsmP2PDisablePeerAccessExp(a, b));
        fails!(ERROR_INVALID_OPERATION, urUsmP2PEnablePeerAccessExp(b, a));
        assert!(last_error().contains("no link"));
    });
}

#[test]
fn devices_of_two_drivers_have_no_access_to_each_other() {
    crate::start_up::with_two_drivers("peers-of-two-drivers", &[], || {
        let device_of = |platform| list!(urDeviceGet(platform, ur_device_type_t::ALL))[0];
        let devices: Vec<_> =
            list!(urPlatformGet(start_adapter())).into_iter().map(device_of).collect();
        let (a, b) = (devices[0], devices[1]);
        for name in [Info::UR_PEER_ACCESS_SUPPORT, Info::UR_PEER_ATOMICS_SUPPORT] {
            assert_eq!(info!(urUsmP2PPeerAccessGetInfoExp(a, b, name)).value::<i32>(), 0);
        }
        // SYCL of 2025.3 passes these on, and Intel's v1 takes them.
        ok!(urUsmP2PEnablePeerAccessExp(a, b));
        ok!(urUsmP2PDisablePeerAccessExp(a, b));
    });
}

/// Runs `body` with memory on each of three cards without peer access, the first of which holds the
/// bytes that it is given.
fn on_unlinked_cards(body: impl Fn(&Rig, [*mut std::ffi::c_void; 3], &[u8])) {
    let bytes: Vec<u8> = (0..9 << 20 | 5).map(|index| (index % 251) as u8).collect();
    for vars in &SUBMIT_MODES[..2] {
        let cards = [("SOFT_GPU_CARDS", "3"), ("SOFT_GPU_PEERS", "none")];
        with_rig(&[*vars, &cards].concat(), |rig| {
            let size = bytes.len();
            let memory = [0, 1, 2].map(|card| {
                let device = rig.gpu.devices[card];
                rig.owned(get!(urUSMDeviceAlloc(rig.context, device, null(), null_mut(), size)))
            });
            ok!(urUSMContextMemcpyExp(rig.context, memory[0], bytes.as_ptr().cast(), size));
            body(rig, memory, &bytes);
        });
    }
}

#[test]
fn a_copy_between_cards_without_peer_access_keeps_its_place_and_does_not_block() {
    on_unlinked_cards(|rig, [first, second, third], bytes| {
        for (card, flags) in [(0, IN_ORDER), (1, OUT_OF_ORDER), (2, UR_QUEUE_FLAG_PROFILING_ENABLE)]
        {
            let (gate, queue) = (rig.gate(), rig.queue_on(rig.gpu.devices[card], flags));
            let (size, zero) = (bytes.len(), [0u8].as_ptr().cast());
            let mut last = gate.event;
            for to in [second, third] {
                last = rig.keep(get!(urEnqueueUSMFill(queue.0, to, 1, zero, size, 1, &last)));
            }
            for (to, from) in [(second, first), (third, second)] {
                last = rig.keep(get!(urEnqueueUSMMemcpy(queue.0, false, to, from, size, 1, &last)));
            }
            assert!(!is_complete(last));
            gate.open();
            assert!(queue.read::<u8>(third, size) == bytes);
        }
    });
}

#[test]
fn so_are_rows_copied_and_the_contexts_own_copy() {
    on_unlinked_cards(|rig, [first, second, third], bytes| {
        let (queue, width, height) = (rig.queue(IN_ORDER), 4099, 1100);
        let none = null_mut();
        ok!(urEnqueueUSMMemcpy2D(
            queue.0,
            true,
            second,
            width,
            first,
            8000,
            width,
            height,
            0,
            null(),
            none
        ));
        ok!(urUSMContextMemcpyExp(rig.context, third, second, width * height));
        let rows = bytes.chunks(8000).take(height).flat_map(|row| &row[..width]);
        assert!(queue.read::<u8>(third, width * height).iter().eq(rows));
    });
}

#[test]
fn an_empty_command_may_name_memory_that_its_device_cannot_reach() {
    on_unlinked_cards(|rig, [first, second, _], bytes| {
        let (queue, commands, zero) = (rig.queue(IN_ORDER), rig.commands(PLAIN), [0u8].as_ptr());
        for (width, height) in [(0, 2), (2, 0)] {
            ok!(urEnqueueUSMMemcpy2D(
                queue.0,
                true,
                first,
                4,
                second,
                4,
                width,
                height,
                0,
                null(),
                null_mut()
            ));
        }
        ok!(urEnqueueUSMFill(queue.0, null_mut(), 1, zero.cast(), 0, 0, null(), null_mut()));
        let record_copy = |size| {
            ur!(urCommandBufferAppendUSMMemcpyExp(
                commands.0,
                first,
                second,
                size,
                0,
                null(),
                0,
                null(),
                null_mut(),
                null_mut(),
                null_mut()
            ))
        };
        let codes = [ur_result_t::SUCCESS, ur_result_t::ERROR_UNSUPPORTED_FEATURE];
        assert_eq!([0, 4].map(record_copy), codes);
        commands.fill(second, &[0], 0);
        commands.finalize().run(queue);
        assert_eq!(queue.read::<u8>(first, 8), bytes[..8]);
    });
}
