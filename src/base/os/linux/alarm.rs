//! A `timerfd`, whose time can change without waking the thread that waits for it.

use std::fs::File;
use std::io::{self, Read};
use std::os::fd::{AsRawFd, FromRawFd};
use std::time::Duration;

pub struct Alarm(File);

impl Alarm {
    pub fn new() -> io::Result<Self> {
        // SAFETY: the call takes no pointer.
        match unsafe { libc::timerfd_create(libc::CLOCK_MONOTONIC, libc::TFD_CLOEXEC) } {
            -1 => Err(io::Error::last_os_error()),
            // SAFETY: the descriptor is new, so nothing else owns it.
            number => Ok(Self(unsafe { File::from_raw_fd(number) })),
        }
    }

    /// Replaces any time that was set before.
    pub fn ring_in(&self, delay: Duration) -> io::Result<()> {
        let time = |it: Duration| libc::timespec {
            tv_sec: it.as_secs() as _,
            tv_nsec: it.subsec_nanos().into(),
        };
        // Zero would turn the timer off.
        let it_value = time(delay.max(Duration::from_nanos(1)));
        let once = libc::itimerspec { it_value, it_interval: time(Duration::ZERO) };
        // SAFETY: the setting is valid for the call, and the old one isn't asked for.
        match unsafe { libc::timerfd_settime(self.0.as_raw_fd(), 0, &once, std::ptr::null_mut()) } {
            -1 => Err(io::Error::last_os_error()),
            _ => Ok(()),
        }
    }

    pub fn wait(&self) -> io::Result<()> {
        (&self.0).read_exact(&mut [0; size_of::<u64>()])
    }
}
