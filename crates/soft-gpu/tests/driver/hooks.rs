//! The functions that the driver exports for tests.

use std::ffi::{c_char, c_int, c_void};
use std::ptr::null;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use crate::support::*;

#[test]
fn calls_are_counted_by_name_and_in_all() {
    let output = correct(&[], |gpu| {
        let before = count("softGpuCallCount", None);
        let _ = (gpu.device_memory(1), gpu.device_memory(1), gpu.queue());
        assert_eq!(count("softGpuCallCount", Some("zeMemAllocDevice")), 2);
        assert_eq!(count("softGpuCallCount", None) - before, 3);
        assert_eq!(count("softGpuCallCount", Some("zeMisspelt")), u64::MAX);
        assert_eq!(count("softGpuLiveObjects", Some("widget")), u64::MAX);
    });
    assert!(
        output.stderr.contains("`zeMisspelt` is not") && output.stderr.contains("`widget` is no")
    );
}

#[test]
fn the_peak_counts_each_kind_of_memory_until_it_is_freed() {
    correct(&[], |gpu| {
        let peak = *symbol::<extern "C" fn() -> u64>(&DRIVER, "softGpuPeakBytes");
        let before = peak();
        for _ in 0..2 {
            for memory in [gpu.device_memory(4096), gpu.shared_memory(200), gpu.ints(&[0; 4]).0] {
                ok!(zeMemFree(gpu.context, memory));
            }
            assert_eq!(peak() - before, 4096 + 200 + 16);
        }
    });
}

#[test]
fn an_injected_error_fails_one_call_which_does_nothing() {
    correct(&[], |gpu| {
        let inject =
            symbol::<extern "C" fn(*const c_char, u64, Code)>(&DRIVER, "softGpuInjectError");
        let errors = || [(); 3].map(|()| gpu.try_device_memory(1, false).err());
        inject(c"zeMemAllocDevice".as_ptr(), 2, Code::ERROR_OUT_OF_DEVICE_MEMORY);
        assert_eq!(errors(), [None, Some(Code::ERROR_OUT_OF_DEVICE_MEMORY), None]);
        inject(null(), 1, Code::ERROR_DEVICE_LOST);
        assert_eq!(errors(), [Some(Code::ERROR_DEVICE_LOST), None, None]);
        assert_eq!(count("softGpuLiveObjects", Some("allocation")), 4);
    });
}

#[test]
fn a_pause_holds_even_work_that_the_host_waits_for() {
    in_both_modes(|gpu| {
        let (list, out) = (gpu.immediate(IN_ORDER), gpu.ints(&[0]));
        pause(true);
        list.fill(out, 1, NO_EVENT);
        assert_eq!(ze!(zeCommandListHostSynchronize(list.0, 100_000_000)), Code::NOT_READY);
        assert_eq!(out.read(), [0]);
        pause(false);
        list.finish();
        assert_eq!(out.read(), [1]);
    });
}

#[test]
fn a_wait_stalls_only_if_it_blocks_while_nothing_can_run() {
    in_both_modes(|gpu| {
        let stalls = *symbol::<extern "C" fn() -> u64>(&DRIVER, "softGpuStalledWaits");
        let (list, gate, out) = (gpu.immediate(IN_ORDER), gpu.event(), gpu.ints(&[0]));
        list.wait_for(gate);
        list.fill(out, 1, NO_EVENT);
        for (timeout, count) in [(0, 0), (20_000_000, 1)] {
            assert_eq!(ze!(zeEventHostSynchronize(gate, timeout)), Code::NOT_READY);
            assert_eq!(stalls(), count);
        }
        ok!(zeEventHostSignal(gate));
        list.finish();
        assert_eq!(stalls(), 1);
    });
}

#[test]
fn held_bytes_count_host_and_device_memory() {
    correct(&[], |gpu| {
        let held = *symbol::<extern "C" fn() -> u64>(&DRIVER, "softGpuHeldBytes");
        let _ = (gpu.device_memory(4096), gpu.ints(&[0; 3]));
        assert_eq!(held(), 4096 + 12);
    });
}

#[test]
fn a_thread_is_inside_the_driver_only_during_a_call() {
    static INSIDE_HOOK: AtomicUsize = AtomicUsize::new(0);
    static SEEN_INSIDE: AtomicUsize = AtomicUsize::new(0);
    extern "C" fn sample(_: c_int) {
        // SAFETY: the test stored the hook's address before it installed this handler.
        let inside: extern "C" fn() -> c_int =
            unsafe { std::mem::transmute(INSIDE_HOOK.load(Relaxed)) };
        SEEN_INSIDE.fetch_add(inside() as usize, Relaxed);
    }
    correct(&[], |gpu| {
        let inside = *symbol::<extern "C" fn() -> c_int>(&DRIVER, "softGpuInsideDriver");
        INSIDE_HOOK.store(inside as usize, Relaxed);
        call!(libc::signal, libc::SIGUSR1, sample as *const c_void as usize);
        let (list, gate, waiter) =
            (gpu.immediate(IN_ORDER), gpu.event(), call!(libc::pthread_self,));
        list.wait_for(gate);
        let gate = gate as usize;
        let sampler = std::thread::spawn(move || {
            while SEEN_INSIDE.load(Relaxed) == 0 {
                assert_eq!(inside(), 0);
                call!(libc::pthread_kill, waiter, libc::SIGUSR1);
                std::thread::yield_now();
            }
            ok!(zeEventHostSignal(gate as _));
        });
        list.finish();
        sampler.join().unwrap();
        assert_eq!(inside(), 0);
    });
}
