//! The device's timer, derived from the host's clock.

use std::sync::LazyLock;

use crate::config::{NANOSECONDS_PER_SECOND, settings};
use crate::os::host_nanoseconds;

/// A reading of the device's timer, in all 64 bits. A timestamp keeps only the valid low bits.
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
