//! Copies and fills give the right bytes.

use std::ffi::c_void;
use std::ptr::{null, null_mut};

use testkit::xe::{self, Hold, Recording};
use ur_l0_sys::ur::*;

use super::held::MUST_RETURN;
use super::{BATCHED, PROFILED};
use crate::command_buffers::support::{ORDERED, PLAIN};
use crate::common::rig::*;

on_real_driver! {
    copies_and_fills_agree_with_the_host buffers_move_between_cards
    nothing_is_complete_early_around_a_transfer_with_an_event
    another_queue_can_wait_for_a_transfer the_steps_of_a_fill_keep_their_order
}

const SIZE: usize = 2 << 20;

/// Random copies and fills between each kind of memory, which the host repeats on its own arrays.
fn copies_and_fills_agree_with_the_host(rig: &Rig) {
    let mut random = fastrand::Rng::with_seed(1);
    let noise = Vec::from_iter(0..251).repeat(SIZE / 200);
    let mut ordinary = vec![0_u8; SIZE];
    let shared = get!(urUSMSharedAlloc(rig.context, rig.gpu.device, null(), null_mut(), SIZE));
    let starts: [*mut c_void; 5] = [
        rig.device_memory(SIZE),
        rig.device_memory(SIZE),
        rig.host(&ordinary).start(),
        rig.owned(shared),
        ordinary.as_mut_ptr().cast(),
    ];
    for flags in [IN_ORDER, BATCHED, PROFILED] {
        let queue = rig.queue(flags);
        let mut models = [0, 1, 2, 3, 4].map(|shift| noise[shift..][..SIZE].to_vec());
        for (start, model) in starts.iter().zip(&models) {
            ok!(urEnqueueUSMMemcpy(
                queue.0,
                true,
                *start,
                model.as_ptr().cast(),
                SIZE,
                0,
                null(),
                null_mut()
            ));
        }
        for round in 0..8 {
            for _ in 0..10 {
                let (to, size) =
                    (random.usize(..5), 1 + random.usize(..SIZE / 2) / (1 << random.u32(..18)));
                let (from, offset) = ((to + random.usize(1..5)) % 5, random.usize(..SIZE / 4));
                // UR fills only USM.
                if to < 4 && random.bool() {
                    let length = 1 << random.u32(..8);
                    let (pattern, count) = (&noise[offset..][..length], size.div_ceil(length));
                    let (offset, size) = (offset.next_multiple_of(length), length * count);
                    let start = starts[to].wrapping_byte_add(offset);
                    ok!(urEnqueueUSMFill(
                        queue.0,
                        start,
                        length,
                        pattern.as_ptr().cast(),
                        size,
                        0,
                        null(),
                        null_mut()
                    ));
                    models[to][offset..][..size].copy_from_slice(&pattern.repeat(count));
                } else {
                    let skipped = random.usize(..SIZE / 4);
                    let (target, source) = (
                        starts[to].wrapping_byte_add(offset),
                        starts[from].wrapping_byte_add(skipped),
                    );
                    ok!(urEnqueueUSMMemcpy(
                        queue.0,
                        false,
                        target,
                        source,
                        size,
                        0,
                        null(),
                        null_mut()
                    ));
                    let [target, source] = models.get_disjoint_mut([to, from]).unwrap();
                    target[offset..][..size].copy_from_slice(&source[skipped..][..size]);
                }
            }
            queue.finish();
            for (index, (start, model)) in starts.iter().zip(&models).enumerate() {
                let found = match index {
                    0 | 1 => queue.read::<u8>(*start, SIZE),
                    // SAFETY: the host reaches these, and the queue is idle.
                    _ => unsafe { std::slice::from_raw_parts(start.cast(), SIZE) }.to_vec(),
                };
                assert!(
                    found == *model,
                    "array {index} after round {round}, with flags {flags:#x}"
                );
            }
        }
    }
}

fn buffers_move_between_cards(rig: &Rig) {
    let [first, .., last] = rig.gpu.devices[..] else {
        return eprintln!("skipped: the device has no peer");
    };
    let support = ur_exp_peer_info_t::UR_PEER_ACCESS_SUPPORT;
    let is_peer = info!(urUsmP2PPeerAccessGetInfoExp(last, first, support)).value::<i32>() == 1;
    let has_cards = std::env::var_os("ZE_AFFINITY_MASK").is_none();
    assert!(!has_cards || is_peer == std::env::var_os("XE_DEVICE_PEER_ACCESS").is_some());
    let mut expected = vec![0_u8; SIZE];
    let (buffer, queues) =
        (rig.buffer(&expected), [first, last].map(|card| rig.queue_on(card, IN_ORDER)));
    for step in 1..5_u8 {
        let (writer, reader) = (queues[usize::from(step % 2)], queues[usize::from(1 - step % 2)]);
        let (offset, pattern) = (usize::from(step) << 16, (&raw const step).cast());
        ok!(urEnqueueMemBufferFill(
            writer.0,
            buffer,
            pattern,
            1,
            offset,
            SIZE / 2,
            0,
            null(),
            null_mut()
        ));
        writer.finish();
        expected[offset..][..SIZE / 2].fill(step);
        assert!(reader.read_buffer::<u8>(buffer, SIZE) == expected, "step {step}");
    }
}

fn nothing_is_complete_early_around_a_transfer_with_an_event(rig: &Rig) {
    const SIZE: usize = 1 << 16;
    let (kernel, to, from) = (rig.kernel(c"add"), rig.device_memory(SIZE), rig.device_memory(SIZE));
    let launch = |queue: Queue| {
        let event =
            rig.keep(queue.launch(kernel, 3, &[Argument::Pointer(from), Argument::Int(1)], &[]));
        ok!(urQueueFlush(queue.0));
        event
    };
    let transfer = |Queue(queue), is_fill, waits: &[_]| {
        let (count, waits, pattern) = (waits.len() as u32, wait_list(waits), [1_u8, 2, 3, 4]);
        rig.keep(match is_fill {
            true => {
                get!(urEnqueueUSMFill(queue, to, 4, pattern.as_ptr().cast(), SIZE, count, waits))
            }
            false => get!(urEnqueueUSMMemcpy(queue, false, to, from, SIZE, count, waits)),
        })
    };
    for flags in [IN_ORDER, BATCHED, PROFILED] {
        for is_fill in [false, true] {
            let (queue, other, hold) = (rig.queue(flags), rig.queue(IN_ORDER), Hold::new(3));
            transfer(queue, is_fill, &[launch(other)]);
            let (is_empty, _) = hold.during(MUST_RETURN, || queue.is_empty());
            assert!(!is_empty, "a queue with flags {flags:#x} is empty before its transfer");
            queue.finish();

            let (recording, hold) = (Recording::start(), Hold::new(3));
            transfer(queue, is_fill, &[]);
            let event = launch(queue);
            recording.kernel(3);
            let (is_done, _) = hold.during(MUST_RETURN, || is_complete(event) || queue.is_empty());
            assert!(!is_done, "a running kernel is done on a queue with flags {flags:#x}");
            queue.finish();
        }
    }
}

fn another_queue_can_wait_for_a_transfer(rig: &Rig) {
    const SIZE: usize = 4096;
    let (kernel, from, middle) =
        (rig.kernel(c"add"), rig.device_memory(SIZE), rig.device_memory(SIZE));
    for (value, flags) in (1_u8..).zip([IN_ORDER, BATCHED, PROFILED, BATCHED | PROFILED]) {
        let ([first, second], to) = ([flags; 2].map(|it| rig.queue(it)), rig.host(&[0_u8; SIZE]));
        ok!(urEnqueueUSMFill(
            first.0,
            from,
            1,
            (&raw const value).cast(),
            SIZE,
            0,
            null(),
            null_mut()
        ));
        // The kernel keeps the event pending, or the driver would leave the wait out.
        let hold = Hold::new(3);
        rig.keep(first.launch(kernel, 3, &[Argument::Pointer(middle), Argument::Int(1)], &[]));
        let copy = |Queue(queue), to, from, waits: &[_]| {
            let (count, waits) = (waits.len() as u32, wait_list(waits));
            rig.keep(get!(urEnqueueUSMMemcpy(queue, false, to, from, SIZE, count, waits)))
        };
        let written = copy(first, middle, from, &[]);
        copy(second, to.start(), middle, &[written]);
        drop(hold);
        second.finish();
        assert!(to.read() == [value; SIZE], "with flags {flags:#x}");
    }
}

/// A pattern of twelve bytes takes short fills, and then copies of what is filled so far.
fn the_steps_of_a_fill_keep_their_order(rig: &Rig) {
    const WORDS: usize = 30_000;
    xe::delay_at_random(3);
    let (size, mut value) = (WORDS * size_of::<i32>(), 0);
    for to in [rig.device_memory(size), rig.host(&[0; WORDS]).start()] {
        for (index, queue) in super::queues(rig)[..5].iter().enumerate() {
            for kind in [None, Some(PLAIN), Some(ORDERED)] {
                value += 3;
                let pattern = [value, value + 1, value + 2];
                let filled = rig.keep(match kind.map(|kind| rig.commands(kind)) {
                    Some(commands) => {
                        commands.fill(to, &pattern, size);
                        get!(urEnqueueCommandBufferExp(queue.0, commands.finalize().0, 0, null()))
                    }
                    None => get!(urEnqueueUSMFill(
                        queue.0,
                        to,
                        12,
                        pattern.as_ptr().cast(),
                        size,
                        0,
                        null()
                    )),
                });
                ok!(urEventWait(1, &filled));
                let found = rig.queue(IN_ORDER).read::<i32>(to, WORDS);
                assert!(found == pattern.repeat(WORDS / 3), "{value} on queue {index}");
            }
        }
    }
}
