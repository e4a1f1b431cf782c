//! The emulated device does what the driver's commands say.

use std::ffi::c_void;
use std::ptr::null_mut;
use std::slice;

use testkit::xe::{self, Hold, Kind, Recording};
use ur_l0_sys::ze::*;

use super::card::{Card, Event, FOREVER, NO_EVENT, finish};
use crate::real_driver::expecting_refusal;

on_real_driver! { with super::super::card::run =>
    each_engine_copies_and_fills each_engine_copies_regions timestamps_span_a_kernel
    a_semaphore_holds_a_list_until_the_host_signals a_held_kernel_overlaps_a_blit_and_delays_its_list
    a_lost_device_ends_a_wait sockets_are_refused
}

const SIZE: usize = 3 << 20;

fn lists(card: &Card) -> Vec<ze_command_list_handle_t> {
    [vec![card.list()], card.copy_lists()].concat()
}

#[allow(clippy::mut_from_ref, reason = "each call allocates")]
fn host_bytes(card: &Card) -> &mut [u8] {
    // SAFETY: the allocation is new, has this size, and lasts as long as the card.
    unsafe { slice::from_raw_parts_mut(card.host_memory(SIZE).cast(), SIZE) }
}

fn noise() -> Vec<u8> {
    Vec::from_iter(0..251).repeat(SIZE / 250)[..SIZE].to_vec()
}

fn copy(list: ze_command_list_handle_t, to: *mut c_void, from: *const c_void, size: usize) {
    ze!(zeCommandListAppendMemoryCopy(list, to, from, size, NO_EVENT, 0, null_mut()));
}

fn each_engine_copies_and_fills(card: &Card) {
    let (source, result) = (card.device_memory(SIZE), host_bytes(card));
    let (noise, target) = (noise(), card.device_memory(SIZE));
    for (index, list) in lists(card).into_iter().enumerate() {
        let mut expected = noise.clone();
        copy(list, source, noise.as_ptr().cast(), SIZE);
        copy(list, target, source, SIZE);
        let mut check = |expected: &[u8], what: String| {
            copy(list, result.as_mut_ptr().cast(), target, SIZE);
            finish(list);
            assert!(result == expected, "list {index}: {what}");
        };
        for (to, from, size) in [(0, 1, 1), (3, 64, 4099), (128, 0, 1 << 20), (61, 7, 2_000_003)] {
            copy(list, target.wrapping_byte_add(to), source.wrapping_byte_add(from), size);
            expected[to..][..size].copy_from_slice(&noise[from..][..size]);
            check(&expected, format!("a copy of {size} from {from} to {to}"));
        }
        // A copy engine takes patterns of one byte, or on some parts longer ones.
        let lengths: &[usize] = if index == 0 { &[1, 2, 4, 16, 128] } else { &[1] };
        for &length in lengths {
            for (to, count) in [(0, 1), (1, 67), (256, 20_001), (0, SIZE / length)] {
                let (pattern, size) = (&noise[count % 200 + length..][..length], length * count);
                let (start, bytes) =
                    (target.wrapping_byte_add(to * length), pattern.as_ptr().cast());
                ze!(zeCommandListAppendMemoryFill(
                    list,
                    start,
                    bytes,
                    length,
                    size,
                    NO_EVENT,
                    0,
                    null_mut()
                ));
                expected[to * length..][..size].copy_from_slice(&pattern.repeat(count));
                check(&expected, format!("a fill of {count} times {length} at element {to}"));
            }
        }
    }
    assert!(xe::count(Kind::BuiltIn) > 0);
}

fn each_engine_copies_regions(card: &Card) {
    let (noise, source, result) = (noise(), card.device_memory(SIZE), host_bytes(card));
    for (list, depth) in lists(card).into_iter().flat_map(|list| [(list, 1), (list, 3)]) {
        let region = |x, y, z| ze_copy_region_t {
            originX: x,
            originY: y,
            originZ: z,
            width: 33,
            height: 5,
            depth,
        };
        let (to, from) = (region(3, 1, depth - 1), region(7, 2, 0));
        result.fill(0);
        copy(list, source, noise.as_ptr().cast(), SIZE);
        ze!(zeCommandListAppendMemoryCopyRegion(
            list,
            result.as_mut_ptr().cast(),
            &to,
            50,
            500,
            source,
            &from,
            70,
            910,
            NO_EVENT,
            0,
            null_mut()
        ));
        finish(list);
        let mut expected = vec![0; SIZE];
        for (z, y) in (0..depth as usize).flat_map(|z| (0..5).map(move |y| (z, y))) {
            let row = &noise[7 + (2 + y) * 70 + z * 910..][..33];
            expected[3 + (1 + y) * 50 + (to.originZ as usize + z) * 500..][..33]
                .copy_from_slice(row);
        }
        assert!(result == expected, "a depth of {depth}");
    }
}

fn timestamps_span_a_kernel(card: &Card) {
    let (list, mut event) = (card.out_of_order_list(), card.event(Event::OrdinaryTimed));
    let (recording, hold) = (Recording::start(), Hold::new(7));
    card.launch(list, 7, event);
    recording.kernel(7);
    let mut meanwhile = 0;
    ze!(zeDeviceGetGlobalTimestamps(card.device, &mut 0, &mut meanwhile));
    drop(hold);
    ze!(zeEventHostSynchronize(event, FOREVER));
    let mut times = ze_kernel_timestamp_result_t::default();
    ze!(zeEventQueryKernelTimestamp(event, &mut times));
    // Older parts keep only 32 bits.
    let since_start = |ticks: u64| ticks.wrapping_sub(times.global.kernelStart) as u32;
    assert!(
        since_start(meanwhile) <= since_start(times.global.kernelEnd),
        "{meanwhile}, {times:?}"
    );

    let copied = card.host_memory(size_of_val(&times));
    ze!(zeCommandListAppendQueryKernelTimestamps(
        list,
        1,
        &mut event,
        copied,
        null_mut(),
        NO_EVENT,
        0,
        null_mut()
    ));
    finish(list);
    // SAFETY: the allocation has this size.
    let copied = unsafe { copied.cast::<[u64; 4]>().read() };
    assert_eq!(copied[..2], [times.global.kernelStart, times.global.kernelEnd]);
}

fn a_semaphore_holds_a_list_until_the_host_signals(card: &Card) {
    let (list, mut gate) = (card.list(), card.event(Event::Ordinary));
    let recording = Recording::start();
    card.launch(list, 3, NO_EVENT);
    ze!(zeCommandListAppendWaitOnEvents(list, 1, &mut gate));
    card.launch(list, 5, NO_EVENT);
    recording.kernel(3);
    crate::common::rig::let_work_run();
    assert!(recording.operations().iter().all(|operation| operation.work_items != 5));
    ze!(zeEventHostSignal(gate));
    finish(list);
    assert!(recording.kernel(5).has_ended());
}

fn a_held_kernel_overlaps_a_blit_and_delays_its_list(card: &Card) {
    let Some(&copier) = card.copy_lists().first() else {
        return eprintln!("skipped: the device has no copy engine");
    };
    let (list, to, from) = (card.list(), card.device_memory(SIZE), card.device_memory(SIZE));
    let (recording, hold) = (Recording::start(), Hold::new(3));
    card.launch(list, 3, NO_EVENT);
    card.launch(list, 5, NO_EVENT);
    recording.kernel(3);
    copy(copier, to, from, SIZE);
    finish(copier);
    drop(hold);
    finish(list);
    let (held, operations) = (recording.kernel(3), recording.operations());
    let overlapped = operations.iter().filter(|it| it.kind == Kind::Blit && it.overlaps(&held));
    assert!(
        overlapped.map(|blit| blit.bytes_written).sum::<u64>() >= SIZE as u64,
        "{operations:?}"
    );
    assert!(!recording.kernel(5).overlaps(&held), "{operations:?}");
}

fn a_lost_device_ends_a_wait(card: &Card) {
    let (list, event) = (card.list(), card.event(Event::Ordinary));
    let (recording, _hold) = (Recording::start(), Hold::new(3));
    card.launch(list, 3, event);
    recording.kernel(3);
    xe::lose_device();
    let wait = || try_ze!(zeEventHostSynchronize(event, FOREVER));
    assert_eq!(expecting_refusal("zeEventHostSynchronize", wait), ze_result_t::ERROR_DEVICE_LOST);
}

fn sockets_are_refused(_: &Card) {
    let refusal = std::os::unix::net::UnixDatagram::unbound().unwrap_err();
    assert_eq!(refusal.kind(), std::io::ErrorKind::PermissionDenied);
}
