//! Ends a process that hangs, and says in which step.

use std::fmt::Display;
use std::sync::{Mutex, Once};
use std::thread::{self, ThreadId};
use std::time::{Duration, Instant};

pub const THREAD: &str = "watchdog";
/// No step needs a hundredth of this on an idle machine, unless it waits out one of the adapter's
/// timeouts.
const PATIENCE: Duration = Duration::from_secs(30);

/// The latest step of each thread, oldest first.
static STEPS: Mutex<Vec<(ThreadId, String, Instant)>> = Mutex::new(Vec::new());
const MOST_THREADS: usize = 4;

/// From the first call on, some thread must call this again in time, or the process must end.
pub fn step(what: impl Display) {
    static START: Once = Once::new();
    let (thread, mut steps) = (thread::current().id(), STEPS.lock().unwrap());
    steps.retain(|step| step.0 != thread);
    if steps.len() == MOST_THREADS {
        steps.remove(0);
    }
    steps.push((thread, what.to_string(), Instant::now()));
    START.call_once(|| drop(thread::Builder::new().name(THREAD.into()).spawn(watch).unwrap()));
}

/// Polls `condition`, with no call of its own to the adapter.
pub fn until(what: impl Display, mut condition: impl FnMut() -> bool) {
    step(what);
    while !condition() {
        thread::sleep(Duration::from_micros(200));
    }
}

fn watch() {
    let quiet = || STEPS.lock().unwrap().last().unwrap().2.elapsed();
    while let Some(left) = PATIENCE.checked_sub(quiet()) {
        thread::sleep(left);
    }
    let steps = Vec::from_iter(STEPS.lock().unwrap().drain(..).map(|step| step.1));
    eprintln!("the test hangs in: {}", steps.join("; "));
    // SAFETY: it skips the exit handlers, which could hang too.
    unsafe { libc::_exit(1) }
}
