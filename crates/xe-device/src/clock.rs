//! The GPU's clock.

pub const FREQUENCY: u32 = 19_200_000;

pub fn nanoseconds(clock: libc::clockid_t) -> u64 {
    let mut time = libc::timespec { tv_sec: 0, tv_nsec: 0 };
    // SAFETY: `time` is writable.
    unsafe { libc::clock_gettime(clock, &mut time) };
    time.tv_sec as u64 * 1_000_000_000 + time.tv_nsec as u64
}

pub fn ticks() -> u64 {
    let now = u128::from(nanoseconds(libc::CLOCK_MONOTONIC_RAW));
    (now * u128::from(FREQUENCY) / 1_000_000_000) as u64
}
