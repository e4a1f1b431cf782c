//! Turns a device's timestamps, which are short and wrap, into nanoseconds that only grow.
//!
//! The host's clock says roughly what the device's must read, and so how often that has wrapped.

use std::time::Instant;

use ur_l0_sys::ze::ze_device_properties_t;

use crate::base::error::Result;
use crate::base::lock_order::Mutex;
use crate::ze;

const NANOSECONDS_PER_SECOND: i128 = 1_000_000_000;

pub struct Clock {
    device: ze::Device,
    ticks_per_second: i128,
    global_bits: u32,
    kernel_bits: u32,
    /// When the device's clock was last read, and the unwrapped ticks that it gave.
    last_reading: Mutex<Option<(Instant, i128)>>,
}

/// A command's times, in the nanoseconds of [`Clock::now`].
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Span {
    pub submitted: u64,
    pub started: u64,
    pub ended: u64,
}

impl Span {
    /// Keeps the times in order around a submission time that the program already has.
    pub fn submitted_at(self, submitted: u64) -> Self {
        Self { submitted, started: self.started.max(submitted), ended: self.ended.max(submitted) }
    }
}

impl Clock {
    pub fn new(device: ze::Device, properties: &ze_device_properties_t) -> Self {
        Self {
            device,
            ticks_per_second: properties.timerResolution.max(1).into(),
            global_bits: properties.timestampValidBits,
            kernel_bits: properties.kernelTimestampValidBits,
            last_reading: Mutex::new(None),
        }
    }

    /// The device's time and the host's, in nanoseconds.
    pub fn now(&self) -> Result<(u64, u64)> {
        let (host, ticks) = self.read()?;
        Ok((self.nanoseconds(ticks), host))
    }

    /// The device's time at a past moment on the host's clock.
    pub fn time_at(&self, moment: Instant) -> Result<u64> {
        self.ticks_at(moment).map(|ticks| self.nanoseconds(ticks))
    }

    /// The times of a command, from its kernel timestamps.
    pub fn span(&self, submitted: Instant, (start, end): (u64, u64)) -> Result<Span> {
        let submitted = self.ticks_at(submitted)?;
        let start = unwrap_ticks(start, self.kernel_bits, submitted);
        let duration = i128::from(end.wrapping_sub(start as u64)) % period(self.kernel_bits);
        Ok(self.span_of(submitted, start, start + duration))
    }

    /// The times of a command that only wrote the global timestamp.
    pub fn timestamp_span(&self, submitted: Instant, written: u64) -> Result<Span> {
        let submitted = self.ticks_at(submitted)?;
        let written = unwrap_ticks(written, self.global_bits.min(self.kernel_bits), submitted);
        Ok(self.span_of(submitted, written, written))
    }

    fn span_of(&self, submitted: i128, start: i128, end: i128) -> Span {
        let [submitted, started, ended] =
            [submitted.min(start), start, end].map(|ticks| self.nanoseconds(ticks));
        Span { submitted, started, ended }
    }

    /// Calls `zeDeviceGetGlobalTimestamps`. Returns the host's nanoseconds and the unwrapped ticks.
    fn read(&self) -> Result<(u64, i128)> {
        let mut last_reading = self.last_reading.lock();
        let (host, raw) = self.device.timestamps()?;
        let now = Instant::now();
        let ticks = match *last_reading {
            Some(last) => unwrap_ticks(raw, self.global_bits, self.extrapolate(last, now)),
            // Start one period above zero, so that commands from before the first reading have a
            // time too.
            None if self.global_bits < 48 => {
                unwrap_ticks(raw, self.global_bits, period(self.global_bits) * 5 / 4)
            }
            None => i128::from(raw) % period(self.global_bits),
        };
        *last_reading = Some((now, ticks));
        Ok((host, ticks))
    }

    fn ticks_at(&self, moment: Instant) -> Result<i128> {
        // If the last reading is from after `moment`, a new one would be no nearer to it.
        let known = self.last_reading.lock().filter(|(then, _)| *then >= moment);
        let read = || self.read().map(|(_, ticks)| (Instant::now(), ticks));
        Ok(self.extrapolate(known.map_or_else(read, Ok)?, moment))
    }

    fn extrapolate(&self, (then, ticks): (Instant, i128), to: Instant) -> i128 {
        let ahead = to.saturating_duration_since(then).as_nanos() as i128;
        let behind = then.saturating_duration_since(to).as_nanos() as i128;
        ticks + (ahead - behind) * self.ticks_per_second / NANOSECONDS_PER_SECOND
    }

    fn nanoseconds(&self, ticks: i128) -> u64 {
        (ticks.max(0) * NANOSECONDS_PER_SECOND / self.ticks_per_second) as u64
    }
}

fn period(valid_bits: u32) -> i128 {
    1 << if (1..64).contains(&valid_bits) { valid_bits } else { 64 }
}

/// Restores the high bits of a timestamp. The result has the low `valid_bits` of `raw`, and lies
/// from a quarter of a period before `expected` to three quarters after it: a command starts after
/// its submission, but clocks drift.
fn unwrap_ticks(raw: u64, valid_bits: u32, expected: i128) -> i128 {
    let period = period(valid_bits);
    let earliest = expected - period / 4;
    earliest + (i128::from(raw) - earliest).rem_euclid(period)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_count_is_unwrapped_on_either_side_of_the_wrap() {
        for bits in [32, 36, 64] {
            let wrap = 3 * period(bits);
            assert_eq!(unwrap_ticks(5, bits, wrap - 10), wrap + 5);
            assert_eq!(unwrap_ticks(u64::MAX - 4, bits, wrap + 10), wrap - 5);
        }
    }
}
