//! The host's waits. The driver spins through them, unless the user asks for sleep.

use std::thread::sleep;
use std::time::{Duration, Instant};

use super::FOREVER;
use crate::base::error::Result;
use crate::base::settings::settings;

/// A wait that ends this soon isn't worth a sleep.
const SPIN: Duration = Duration::from_micros(200);
/// Each sleep lasts the wait so far divided by this, which bounds the delay that it adds.
const NAP_DIVISOR: u32 = 16;
const LONGEST_NAP: Duration = Duration::from_millis(1);
/// Intel's driver looks for a hung GPU only half a second into a wait, so now and then it gets a
/// wait this long.
const HANG_CHECK: Duration = Duration::from_millis(600);
const HANG_CHECK_INTERVAL: Duration = Duration::from_secs(15);

/// Waits without limit. `is_done_within` waits in the driver, for at most the nanoseconds given.
#[inline]
pub fn wait(mut is_done_within: impl FnMut(u64) -> Result<bool>) -> Result {
    match settings().sleeping_waits {
        true => poll_with_sleeps(&mut is_done_within, HANG_CHECK_INTERVAL),
        false => is_done_within(FOREVER).map(drop),
    }
}

/// Like [`wait`], for at most `timeout`. Returns whether the work finished.
pub fn wait_for(
    timeout: Duration,
    mut is_done_within: impl FnMut(u64) -> Result<bool>,
) -> Result<bool> {
    let (deadline, mut is_done) = (Instant::now() + timeout, false);
    wait(|nanoseconds| {
        let left = deadline.saturating_duration_since(Instant::now()).as_nanos() as u64;
        is_done = is_done_within(nanoseconds.min(left))?;
        Ok(is_done || left == 0)
    })?;
    Ok(is_done)
}

/// Waits without limit, for something that the driver can only be asked about.
pub fn poll(mut is_done: impl FnMut() -> Result<bool>) -> Result {
    poll_with_sleeps(&mut |_| is_done(), HANG_CHECK_INTERVAL)
}

fn poll_with_sleeps(
    is_done_within: &mut dyn FnMut(u64) -> Result<bool>,
    hang_check_interval: Duration,
) -> Result {
    let start = Instant::now();
    let (mut timeout, mut next_hang_check) = (SPIN, hang_check_interval);
    while !is_done_within(timeout.as_nanos() as u64)? {
        let waited = start.elapsed();
        sleep(LONGEST_NAP.min(waited / NAP_DIVISOR));
        timeout = Duration::ZERO;
        if waited >= next_hang_check {
            (timeout, next_hang_check) = (HANG_CHECK, waited + hang_check_interval);
        }
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::base::error::{Code, Error};

    #[test]
    fn a_hang_that_only_a_long_wait_shows_is_found() {
        let mut hung = |nanoseconds| match nanoseconds {
            ..=500_000_000 => Ok(false),
            _ => Err(Error::new(Code::ERROR_DEVICE_LOST, "the GPU hangs")),
        };
        let error = poll_with_sleeps(&mut hung, Duration::from_millis(5)).unwrap_err();
        assert_eq!(error.code(), Code::ERROR_DEVICE_LOST);
    }
}
