//! The device's timer, derived from the host's clock.

use std::sync::LazyLock;

use crate::config::settings;
use crate::os::host_nanoseconds;

const NANOSECONDS_PER_SECOND: u64 = 1_000_000_000;

#[derive(Clone, Copy)]
pub struct Timer {
    pub hertz: u64,
    pub global_bits: u32,
    pub kernel_bits: u32,
    /// The count when the timer is first read.
    pub start: u64,
}

impl Timer {
    pub fn nanoseconds_per_tick(&self) -> u64 {
        NANOSECONDS_PER_SECOND / self.hertz
    }
}

/// A reading of the timer, before it is cut to its valid bits.
#[derive(Clone, Copy, Default)]
pub struct Ticks(u64);

impl Ticks {
    pub fn now() -> Self {
        static ORIGIN: LazyLock<u64> = LazyLock::new(host_nanoseconds);
        let (timer, origin) = (settings().timer, *ORIGIN);
        let elapsed = u128::from(host_nanoseconds() - origin);
        let ticks = elapsed * u128::from(timer.hertz) / u128::from(NANOSECONDS_PER_SECOND);
        Self(timer.start.wrapping_add(ticks as u64))
    }

    pub fn global(self) -> u64 {
        self.low_bits(settings().timer.global_bits)
    }

    pub fn kernel(self) -> u64 {
        self.low_bits(settings().timer.kernel_bits)
    }

    fn low_bits(self, bits: u32) -> u64 {
        self.0 & (u64::MAX >> (u64::BITS - bits))
    }
}
