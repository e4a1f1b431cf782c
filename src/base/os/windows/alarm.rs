//! A waitable timer, whose time can change without waking the thread that waits for it.

use std::io;
use std::os::windows::io::{AsRawHandle, HandleOrNull, OwnedHandle};
use std::ptr::null;
use std::time::Duration;

use windows_sys::Win32::Foundation::{FALSE, WAIT_FAILED};
use windows_sys::Win32::System::Threading::{
    CREATE_WAITABLE_TIMER_HIGH_RESOLUTION, CreateWaitableTimerExW, INFINITE, SetWaitableTimer,
    TIMER_ALL_ACCESS, WaitForSingleObject,
};

pub struct Alarm(OwnedHandle);

impl Alarm {
    pub fn new() -> io::Result<Self> {
        // Other timers ring only at the system's tick, which comes every 16 ms.
        let flags = CREATE_WAITABLE_TIMER_HIGH_RESOLUTION;
        // SAFETY: the timer needs no attributes or name. Its handle is new, so nothing else owns it.
        let handle = unsafe {
            HandleOrNull::from_raw_handle(CreateWaitableTimerExW(
                null(),
                null(),
                flags,
                TIMER_ALL_ACCESS,
            ))
        };
        handle.try_into().map(Self).map_err(|_| io::Error::last_os_error())
    }

    /// Replaces any time that was set before.
    pub fn ring_in(&self, delay: Duration) -> io::Result<()> {
        // A negative time counts from now, in units of 100 ns.
        let time = -i64::try_from(delay.as_nanos() / 100 + 1).unwrap_or(i64::MAX);
        // SAFETY: a live timer, and no routine to call.
        match unsafe { SetWaitableTimer(self.0.as_raw_handle(), &time, 0, None, null(), FALSE) } {
            FALSE => Err(io::Error::last_os_error()),
            _ => Ok(()),
        }
    }

    pub fn wait(&self) -> io::Result<()> {
        // SAFETY: a live timer.
        match unsafe { WaitForSingleObject(self.0.as_raw_handle(), INFINITE) } {
            WAIT_FAILED => Err(io::Error::last_os_error()),
            _ => Ok(()),
        }
    }
}
