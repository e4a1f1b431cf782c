//! One thread that does what must happen even if the program makes no further call: it submits open
//! batches, and destroys released objects once their commands are done.
//!
//! It starts with its first task, and sleeps without a timeout while it has none.

use std::collections::BTreeMap;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::Once;
use std::time::{Duration, Instant};

use parking_lot::{Condvar, Mutex, MutexGuard, ReentrantMutex};

use crate::base::lifecycle::{self, Phase};
use crate::base::os;

/// Work may wait for a signal that will never come, and an exit must not hang on that.
pub const EXIT_TIMEOUT: Duration = Duration::from_secs(2);
/// A poll comes after the time so far divided by this, within the two limits below.
const PAUSE_DIVISOR: u32 = 8;
const SHORTEST_PAUSE: Duration = Duration::from_micros(100);
const LONGEST_PAUSE: Duration = Duration::from_millis(100);

/// Returns when to run again, if at all. It must not wait for the device.
type Task = Box<dyn FnMut() -> Option<Instant> + Send>;

struct Tasks {
    /// By when each is due, and a serial number.
    due: BTreeMap<(Instant, u64), Task>,
    serial: u64,
    has_thread: bool,
    is_exiting: bool,
}

static TASKS: Mutex<Tasks> =
    Mutex::new(Tasks { due: BTreeMap::new(), serial: 0, has_thread: false, is_exiting: false });
static NEWS: Condvar = Condvar::new();
/// Held while a task runs. A task can run the program's code, which may call the adapter.
static RUNNING: ReentrantMutex<()> = ReentrantMutex::new(());

/// Runs `task` at that time. Returns it if there is no thread for that, as at exit.
pub fn schedule<T>(at: Instant, task: T) -> Result<(), T>
where
    T: FnMut() -> Option<Instant> + Send + 'static,
{
    static STOPS_AT_EXIT: Once = Once::new();
    STOPS_AT_EXIT.call_once(|| os::at_exit(on_exit));
    let mut tasks = TASKS.lock();
    let spawn = || std::thread::Builder::new().name("ur-l0-timer".into()).spawn(run).is_ok();
    if tasks.is_exiting || !(tasks.has_thread || spawn()) {
        return Err(task);
    }
    tasks.has_thread = true;
    if tasks.due.first_key_value().is_none_or(|((first, _), _)| at < *first) {
        NEWS.notify_one();
    }
    tasks.add(at, Box::new(task));
    Ok(())
}

/// Calls `is_done` now, and then ever less often until it returns true. Without the thread, this
/// waits a while itself, and then leaks `is_done`.
pub fn poll(mut is_done: impl FnMut() -> bool + Send + 'static) {
    if is_done() {
        return;
    }
    let start = Instant::now();
    let next = move || {
        Instant::now() + (start.elapsed() / PAUSE_DIVISOR).clamp(SHORTEST_PAUSE, LONGEST_PAUSE)
    };
    let Err(mut task) = schedule(next(), move || (!is_done()).then(next)) else { return };
    while let Some(at) = task() {
        if start.elapsed() > EXIT_TIMEOUT {
            return std::mem::forget(task);
        }
        std::thread::sleep(at.saturating_duration_since(Instant::now()));
    }
}

/// Waits until a task that is running now has returned.
pub fn await_running_task() {
    drop(RUNNING.lock());
}

/// Runs the tasks on this thread until none is left. Returns false if the time is up first.
pub fn finish_tasks(deadline: Instant) -> bool {
    let Some(_running) = RUNNING.try_lock_until(deadline) else { return false };
    loop {
        let due = std::mem::take(&mut TASKS.lock().due);
        due.into_values().for_each(run_task);
        if TASKS.lock().due.is_empty() {
            return true;
        }
        if Instant::now() > deadline {
            return false;
        }
        std::thread::sleep(SHORTEST_PAUSE);
    }
}

/// Lets enqueued work end, and then keeps the thread out of the driver, whose exit handlers are next.
extern "C" fn on_exit() {
    if !matches!(lifecycle::phase(), Phase::Forked | Phase::TornDown) {
        TASKS.lock().is_exiting = true;
        finish_tasks(Instant::now() + EXIT_TIMEOUT);
    }
}

impl Tasks {
    fn add(&mut self, at: Instant, task: Task) {
        self.serial += 1;
        self.due.insert((at, self.serial), task);
    }
}

fn run_task(mut task: Task) {
    let _ = catch_unwind(AssertUnwindSafe(move || task().map(|at| TASKS.lock().add(at, task))));
}

fn run() {
    let mut tasks = TASKS.lock();
    loop {
        match tasks.due.first_key_value().map(|((at, _), _)| *at) {
            Some(_) if tasks.is_exiting => NEWS.wait(&mut tasks),
            Some(at) if at > Instant::now() => _ = NEWS.wait_until(&mut tasks, at),
            Some(_) => MutexGuard::unlocked(&mut tasks, run_first),
            None => NEWS.wait(&mut tasks),
        }
    }
}

fn run_first() {
    let _running = RUNNING.lock();
    let mut tasks = TASKS.lock();
    tasks.is_exiting |= lifecycle::phase() == Phase::TornDown;
    if let Some((_, task)) = (!tasks.is_exiting).then(|| tasks.due.pop_first()).flatten() {
        drop(tasks);
        run_task(task);
    }
}
