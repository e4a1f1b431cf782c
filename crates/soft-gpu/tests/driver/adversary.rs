//! Adversarial mode turns a missing dependency into a wrong answer, and keeps every declared one.

use std::time::{Duration, Instant};

use crate::support::*;

const ROUNDS: usize = 40;

/// In how many rounds a copy missed the fill before it. `run` appends both, and waits.
fn stale_reads(gpu: Gpu, run: impl Fn(Ints, Ints)) -> usize {
    let is_stale = |_: &usize| {
        let (produced, consumed) = (gpu.ints(&[0]), gpu.ints(&[-1]));
        run(produced, consumed);
        consumed.read() != [1]
    };
    (0..ROUNDS).filter(is_stale).count()
}

#[test]
fn a_missing_event_between_two_lists_shows() {
    correct(ADVERSARIAL, |gpu| {
        let (producer, consumer) = (gpu.immediate(IN_ORDER), gpu.immediate(IN_ORDER));
        let stale = |with_event| {
            stale_reads(gpu, |produced, consumed| {
                let event = gpu.counter_event(0);
                producer.fill(produced, 1, event);
                if with_event {
                    consumer.wait_for(event);
                }
                consumer.copy(consumed, produced);
                consumer.finish();
                producer.finish();
            })
        };
        assert!(stale(false) > ROUNDS / 2);
        assert_eq!(stale(true), 0);
    });
}

#[test]
fn a_missing_barrier_within_a_list_shows() {
    correct(ADVERSARIAL, |gpu| {
        let stale = |flags, with_barrier| {
            let list = gpu.immediate(flags);
            stale_reads(gpu, |produced, consumed| {
                list.fill(produced, 1, NO_EVENT);
                if with_barrier {
                    list.barrier();
                }
                list.copy(consumed, produced);
                list.finish();
            })
        };
        assert!(stale(0, false) > ROUNDS / 2);
        assert_eq!(stale(0, true), 0);
        assert_eq!(stale(IN_ORDER, false), 0);
    });
}

#[test]
fn a_missing_wait_on_the_host_shows() {
    correct(ADVERSARIAL, |gpu| {
        let list = gpu.immediate(IN_ORDER);
        let stale = stale_reads(gpu, |produced, consumed| {
            list.fill(produced, 1, NO_EVENT);
            consumed.write(&produced.read());
            list.finish();
        });
        assert!(stale > ROUNDS / 2);
    });
}

#[test]
fn work_that_nobody_waits_for_still_runs() {
    correct(ADVERSARIAL, |gpu| {
        let (out, start) = (gpu.ints(&[0]), Instant::now());
        gpu.immediate(0).fill(out, 1, NO_EVENT);
        while out.read() != [1] {
            assert!(start.elapsed() < Duration::from_secs(30));
            std::thread::yield_now();
        }
    });
}

#[test]
fn fresh_and_freed_memory_are_poisoned() {
    correct(ADVERSARIAL, |gpu| {
        let block = gpu.shared_memory(64);
        let bytes = || call!(std::ptr::read_volatile, block.cast::<[u8; 64]>());
        assert_eq!(bytes(), [0xcd; 64]);
        ok!(zeMemFree(gpu.context, block));
        assert_eq!(bytes(), [0xdd; 64]);
    });
}
