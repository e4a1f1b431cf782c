//! Event callbacks. Level Zero has none, so a thread polls the events for as long as any waits.

use std::sync::Once;
use std::time::Duration;

use parking_lot::{Condvar, Mutex};
use ur_l0_sys::ur::ur_execution_info_t;

use super::{Event, EventRef};
use crate::abi::{EventCallback, Handle};
use crate::base::error::{Code, Error, Result};
use crate::base::lifecycle::{self, Phase};
use crate::base::os;

/// The pause between polls doubles from the first to the longest. A new or finished callback resets
/// it.
const FIRST_PAUSE: Duration = Duration::from_micros(20);
const LONGEST_PAUSE: Duration = Duration::from_millis(1);

struct Registration {
    event: EventRef,
    status: ur_execution_info_t,
    callback: EventCallback,
}

struct PendingCallbacks {
    registrations: Vec<Registration>,
    is_running: bool,
}

/// The thread enters the driver only under this lock, which is how a teardown keeps it out.
static PENDING: Mutex<PendingCallbacks> =
    Mutex::new(PendingCallbacks { registrations: Vec::new(), is_running: false });
static NEWS: Condvar = Condvar::new();

impl Event {
    /// Level Zero doesn't show when a command starts, so RUNNING is reported at its end.
    pub fn call_back(&self, status: ur_execution_info_t, callback: EventCallback) -> Result {
        self.flush()?;
        if status == ur_execution_info_t::SUBMITTED {
            callback.notify(self.handle(), status);
            return Ok(());
        }
        static STOPS_AT_EXIT: Once = Once::new();
        STOPS_AT_EXIT.call_once(|| os::at_exit(on_exit));

        let mut pending = PENDING.lock();
        if !pending.is_running {
            std::thread::Builder::new().name("ur-l0-callbacks".into()).spawn(run).map_err(
                |error| {
                    Error::new(
                        Code::ERROR_OUT_OF_RESOURCES,
                        format!("no thread can start: {error}"),
                    )
                },
            )?;
            pending.is_running = true;
        }
        pending.registrations.push(Registration { event: self.share(), status, callback });
        NEWS.notify_one();
        Ok(())
    }
}

/// Gives up on the callbacks that are still waiting, and leaves their events alone.
pub fn cancel_callbacks() {
    std::mem::forget(std::mem::take(&mut PENDING.lock().registrations));
}

/// Stops polling, since the driver's own exit handlers come next.
extern "C" fn on_exit() {
    if lifecycle::phase() != Phase::Forked {
        cancel_callbacks();
    }
}

fn run() {
    let mut pause = FIRST_PAUSE;
    let mut pending = PENDING.lock();
    while !pending.registrations.is_empty() {
        // On a lost device nothing will complete, and the program must not wait for ever.
        let has_ended =
            |registration: &mut Registration| registration.event.is_signalled().unwrap_or(true);
        let due: Vec<_> = pending.registrations.extract_if(.., has_ended).collect();
        if due.is_empty() {
            let has_news = !NEWS.wait_for(&mut pending, pause).timed_out();
            pause = if has_news { FIRST_PAUSE } else { LONGEST_PAUSE.min(pause * 2) };
            continue;
        }
        pause = FIRST_PAUSE;
        drop(pending);
        due.iter().for_each(|registration| {
            registration.callback.notify(registration.event.handle(), registration.status)
        });
        pending = PENDING.lock();
        // A callback may have released the adapter, which destroys the native events.
        due.into_iter()
            .filter(|registration| registration.event.is_stale())
            .for_each(std::mem::forget);
    }
    pending.is_running = false;
}
