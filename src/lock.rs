//! The mutex of the hot paths, which is released by a plain store.
//!
//! An atomic exchange takes as long as a hundred instructions, and an ordinary mutex needs two. The
//! price is that a release can miss a thread that is just going to sleep, so sleepers wake by
//! themselves too.

use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release, SeqCst};
use std::time::{Duration, Instant};

use parking_lot::lock_api;
use parking_lot_core::{DEFAULT_PARK_TOKEN, DEFAULT_UNPARK_TOKEN, SpinWait, park, unpark_one};

pub type HotMutex<T> = lock_api::Mutex<RawHotMutex, T>;
pub type HotGuard<'a, T> = lock_api::MutexGuard<'a, RawHotMutex, T>;

/// The longest that a missed sleeper is delayed.
const NAP: Duration = Duration::from_millis(1);

pub struct RawHotMutex {
    is_held: AtomicBool,
    has_sleepers: AtomicBool,
}

// SAFETY: only the exchange that finds `is_held` false takes the lock, and only its holder clears it.
unsafe impl lock_api::RawMutex for RawHotMutex {
    const INIT: Self =
        Self { is_held: AtomicBool::new(false), has_sleepers: AtomicBool::new(false) };
    type GuardMarker = lock_api::GuardNoSend;

    #[inline(always)]
    fn lock(&self) {
        if !self.try_lock() {
            self.contend();
        }
    }

    #[inline(always)]
    fn try_lock(&self) -> bool {
        !self.is_held.swap(true, Acquire)
    }

    #[inline(always)]
    unsafe fn unlock(&self) {
        self.is_held.store(false, Release);
        if self.has_sleepers.load(Relaxed) {
            self.wake_one();
        }
    }
}

/// Whether another thread has been waiting for the lock long enough to go to sleep.
pub fn has_sleepers<T>(guard: &HotGuard<T>) -> bool {
    // SAFETY: the raw mutex is only read, and not unlocked.
    unsafe { HotGuard::mutex(guard).raw() }.has_sleepers.load(Relaxed)
}

impl RawHotMutex {
    fn key(&self) -> usize {
        std::ptr::from_ref(self) as usize
    }

    #[cold]
    fn contend(&self) {
        let mut spinning = SpinWait::new();
        while self.is_held.load(Relaxed) || !lock_api::RawMutex::try_lock(self) {
            if spinning.spin() {
                continue;
            }
            let is_still_held = || {
                self.has_sleepers.store(true, SeqCst);
                self.is_held.load(SeqCst)
            };
            let until = Some(Instant::now() + NAP);
            // SAFETY: the key is this mutex's own, and the closures neither panic nor park.
            unsafe { park(self.key(), is_still_held, || {}, |_, _| {}, DEFAULT_PARK_TOKEN, until) };
            spinning.reset();
        }
    }

    #[cold]
    fn wake_one(&self) {
        // SAFETY: the key is this mutex's own, and the closure neither panics nor parks.
        unsafe {
            unpark_one(self.key(), |woken| {
                self.has_sleepers.store(woken.have_more_threads, Relaxed);
                DEFAULT_UNPARK_TOKEN
            });
        }
    }
}

#[cfg(test)]
mod tests {
    use std::thread;

    use super::*;

    #[test]
    fn threads_that_spin_and_threads_that_sleep_lose_no_update() {
        let count = HotMutex::new(0);
        let add = || {
            for round in 0..20_000 {
                let mut count = count.lock();
                let before = *count;
                if round % 2_000 == 0 {
                    thread::sleep(2 * NAP);
                }
                *count = before + 1;
            }
        };
        thread::scope(|scope| (0..4).for_each(|_| drop(scope.spawn(add))));
        assert_eq!(count.into_inner(), 80_000);
    }

    #[test]
    fn a_sleeper_that_the_release_missed_gets_the_lock() {
        let lock = RawHotMutex { is_held: true.into(), has_sleepers: false.into() };
        thread::scope(|scope| {
            scope.spawn(|| lock.contend());
            while !lock.has_sleepers.load(SeqCst) {
                thread::yield_now();
            }
            lock.is_held.store(false, SeqCst);
        });
        assert!(lock.is_held.into_inner());
    }
}
