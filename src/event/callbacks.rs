//! Event callbacks. Level Zero has none, so a thread polls the events for as long as any waits.
//!
//! A stream runs in order, so only its earliest event is polled, however many callbacks it has.

use std::collections::BTreeMap;
use std::sync::Once;
use std::time::{Duration, Instant};

use parking_lot::{Condvar, Mutex, ReentrantMutex};
use ur_l0_sys::ur::ur_execution_info_t;

use super::{Event, EventRef};
use crate::abi::{EventCallback, Handle, Id};
use crate::base::error::{Code, Error, Result};
use crate::base::lifecycle::{self, Phase};
use crate::base::os;

/// The pause between polls doubles from the first to the longest. A new or finished callback resets
/// it.
const FIRST_PAUSE: Duration = Duration::from_micros(20);
const LONGEST_PAUSE: Duration = Duration::from_millis(1);
/// With many streams to poll, the thread rests this many times as long as a poll of all has taken.
const REST_FACTOR: u32 = 4;

struct Registration {
    event: EventRef,
    status: ur_execution_info_t,
    callback: EventCallback,
}

/// What the polling thread has yet to hear of.
struct Inbox {
    registrations: Vec<Registration>,
    is_cancelled: bool,
    has_thread: bool,
}

static INBOX: Mutex<Inbox> =
    Mutex::new(Inbox { registrations: Vec::new(), is_cancelled: false, has_thread: false });
static NEWS: Condvar = Condvar::new();
/// The thread enters the driver only under this lock, which is how a teardown keeps it out.
static POLLING: ReentrantMutex<()> = ReentrantMutex::new(());

/// By stream, and then in the stream's order. An event of no stream counts as a stream of its own.
#[derive(Default)]
struct Pending {
    streams: BTreeMap<(bool, u64), BTreeMap<(u64, u64), Registration>>,
    serial: u64,
}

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

        let mut inbox = INBOX.lock();
        if !inbox.has_thread {
            std::thread::Builder::new().name("ur-l0-callbacks".into()).spawn(run).map_err(
                |error| {
                    Error::new(
                        Code::ERROR_OUT_OF_RESOURCES,
                        format!("no thread can start: {error}"),
                    )
                },
            )?;
            inbox.has_thread = true;
        }
        inbox.registrations.push(Registration { event: self.share(), status, callback });
        NEWS.notify_one();
        Ok(())
    }
}

/// Gives up on the callbacks that are still waiting, and leaves their events alone.
pub fn cancel_callbacks() {
    let (_polling, mut inbox) = (POLLING.lock(), INBOX.lock());
    std::mem::forget(std::mem::take(&mut inbox.registrations));
    inbox.is_cancelled = inbox.has_thread;
}

/// Stops polling, since the driver's own exit handlers come next.
extern "C" fn on_exit() {
    if lifecycle::phase() != Phase::Forked {
        cancel_callbacks();
    }
}

impl Pending {
    /// Takes in the news. Returns false if the thread is to end, since nothing waits.
    fn read_inbox(&mut self) -> bool {
        let mut inbox = INBOX.lock();
        if std::mem::take(&mut inbox.is_cancelled) {
            std::mem::forget(std::mem::take(self));
        }
        let new = std::mem::take(&mut inbox.registrations);
        inbox.has_thread = !(new.is_empty() && self.streams.is_empty());
        drop(inbox);
        new.into_iter().for_each(|registration| self.add(registration));
        !self.streams.is_empty()
    }

    fn add(&mut self, registration: Registration) {
        let (queue, position) = (registration.event.queue(), registration.event.position());
        let (stream, sequence) = match queue != Id::default() && position.is_fixed() {
            true => ((true, position.stream_key(queue)), position.sequence()),
            false => ((false, registration.event.handle() as u64), 0),
        };
        self.serial += 1;
        self.streams.entry(stream).or_default().insert((sequence, self.serial), registration);
    }

    fn take_due(&mut self) -> Vec<Registration> {
        let mut due = Vec::new();
        self.streams.retain(|_, stream| {
            let (before, mut is_lost) = (due.len(), false);
            // On a lost device nothing will complete, and the program must not wait for ever.
            while let Some(first) = stream.first_entry()
                && first.get().event.is_signalled().inspect_err(|_| is_lost = true).unwrap_or(true)
            {
                due.push(first.remove());
            }
            // The stream must go on knowing what was in flight when the device was lost.
            let last = due[before..].last().filter(|_| !is_lost);
            last.inspect(|last: &&Registration| last.event.note_complete());
            !stream.is_empty()
        });
        due
    }
}

fn run() {
    let (mut pending, mut pause) = (Pending::default(), FIRST_PAUSE);
    loop {
        let (polling, start) = (POLLING.lock(), Instant::now());
        if !pending.read_inbox() {
            return;
        }
        let due = pending.take_due();
        drop(polling);
        if due.is_empty() {
            std::thread::sleep(FIRST_PAUSE.max(start.elapsed() * REST_FACTOR));
            let mut inbox = INBOX.lock();
            let has_news =
                !inbox.registrations.is_empty() || !NEWS.wait_for(&mut inbox, pause).timed_out();
            pause = if has_news { FIRST_PAUSE } else { LONGEST_PAUSE.min(pause * 2) };
            continue;
        }
        pause = FIRST_PAUSE;
        due.iter().for_each(|it| it.callback.notify(it.event.handle(), it.status));
        let _polling = POLLING.lock();
        // A callback may have released the adapter, which destroys the native events.
        due.into_iter().filter(|it| it.event.is_stale()).for_each(std::mem::forget);
    }
}
