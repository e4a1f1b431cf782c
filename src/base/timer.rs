//! Threads that do what must happen even if the program makes no further call.
//!
//! Each starts with its first task, and sleeps without a timeout while it has none.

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

/// Submits open batches.
pub static BATCHES: Timer = Timer::new("ur-l0-batches");
/// Destroys released queues and graphs once their commands are done. The driver may block in that, which must
/// not hold up a batch.
static RELEASES: Timer = Timer::new("ur-l0-releases");

/// Returns when to run again, if at all.
type Task = Box<dyn FnMut() -> Option<Instant> + Send>;

pub struct Timer {
    name: &'static str,
    tasks: Mutex<Tasks>,
    news: Condvar,
    /// Held while a task runs. A task can run the program's code, which may call the adapter.
    running: ReentrantMutex<()>,
}

struct Tasks {
    /// By when each is due, and a serial number.
    due: BTreeMap<(Instant, u64), Task>,
    serial: u64,
    has_thread: bool,
    is_exiting: bool,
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
    let Err(mut task) = RELEASES.schedule(next(), move || (!is_done()).then(next)) else { return };
    while let Some(at) = task() {
        if start.elapsed() > EXIT_TIMEOUT {
            return std::mem::forget(task);
        }
        std::thread::sleep(at.saturating_duration_since(Instant::now()));
    }
}

/// Runs the tasks on this thread until none is left. Returns false if the time is up first.
pub fn finish_tasks(deadline: Instant) -> bool {
    BATCHES.finish_tasks(deadline) & RELEASES.finish_tasks(deadline)
}

/// Lets enqueued work end, and then keeps the threads out of the driver, whose exit handlers are next.
extern "C" fn on_exit() {
    if !matches!(lifecycle::phase(), Phase::Forked | Phase::TornDown) {
        [&BATCHES, &RELEASES].iter().for_each(|timer| timer.tasks.lock().is_exiting = true);
        finish_tasks(Instant::now() + EXIT_TIMEOUT);
    }
}

impl Timer {
    const fn new(name: &'static str) -> Self {
        let tasks = Tasks { due: BTreeMap::new(), serial: 0, has_thread: false, is_exiting: false };
        Self {
            name,
            tasks: Mutex::new(tasks),
            news: Condvar::new(),
            running: ReentrantMutex::new(()),
        }
    }

    /// Runs `task` at that time. Returns it if there is no thread for that, as at exit.
    pub fn schedule<T>(&'static self, at: Instant, task: T) -> Result<(), T>
    where
        T: FnMut() -> Option<Instant> + Send + 'static,
    {
        static STOPS_AT_EXIT: Once = Once::new();
        STOPS_AT_EXIT.call_once(|| os::at_exit(on_exit));
        let mut tasks = self.tasks.lock();
        let spawn = || std::thread::Builder::new().name(self.name.into()).spawn(|| self.run());
        if tasks.is_exiting || !(tasks.has_thread || spawn().is_ok()) {
            return Err(task);
        }
        tasks.has_thread = true;
        self.add(&mut tasks, at, Box::new(task));
        Ok(())
    }

    /// Waits until a task that is running now has returned.
    pub fn await_running_task(&self) {
        drop(self.running.lock());
    }

    fn add(&self, tasks: &mut Tasks, at: Instant, task: Task) {
        if tasks.due.first_key_value().is_none_or(|((first, _), _)| at < *first) {
            self.news.notify_one();
        }
        tasks.serial += 1;
        tasks.due.insert((at, tasks.serial), task);
    }

    fn finish_tasks(&self, deadline: Instant) -> bool {
        let Some(_running) = self.running.try_lock_until(deadline) else { return false };
        loop {
            let due = std::mem::take(&mut self.tasks.lock().due);
            due.into_values().for_each(|task| self.run_task(task));
            if self.tasks.lock().due.is_empty() {
                return true;
            }
            if Instant::now() > deadline {
                return false;
            }
            std::thread::sleep(SHORTEST_PAUSE);
        }
    }

    fn run_task(&self, mut task: Task) {
        let run = move || task().map(|at| self.add(&mut self.tasks.lock(), at, task));
        let _ = catch_unwind(AssertUnwindSafe(run));
    }

    fn run(&self) {
        let mut tasks = self.tasks.lock();
        loop {
            match tasks.due.first_key_value().map(|((at, _), _)| *at) {
                Some(_) if tasks.is_exiting => self.news.wait(&mut tasks),
                Some(at) if at > Instant::now() => _ = self.news.wait_until(&mut tasks, at),
                Some(_) => MutexGuard::unlocked(&mut tasks, || self.run_first()),
                None => self.news.wait(&mut tasks),
            }
        }
    }

    fn run_first(&self) {
        let _running = self.running.lock();
        let mut tasks = self.tasks.lock();
        tasks.is_exiting |= lifecycle::phase() == Phase::TornDown;
        if let Some((_, task)) = (!tasks.is_exiting).then(|| tasks.due.pop_first()).flatten() {
            drop(tasks);
            self.run_task(task);
        }
    }
}
