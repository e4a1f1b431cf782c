//! Threads that do what must happen even if the program makes no further call.
//!
//! Each starts with its first task, and sleeps until its alarm rings. A wake-up can take a core from the
//! program, so a task that is put off moves the alarm instead.

use std::collections::BTreeMap;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, Once};
use std::time::{Duration, Instant};

use parking_lot::{Mutex, ReentrantMutex};

use crate::base::lifecycle::{self, Phase};
use crate::base::os::{self, Alarm};

/// Work may wait for a signal that will never come, and an exit must not hang on that.
pub const EXIT_TIMEOUT: Duration = Duration::from_secs(2);
/// A poll comes after the time so far divided by this, within the two limits below.
const PAUSE_DIVISOR: u32 = 8;
const SHORTEST_PAUSE: Duration = Duration::from_micros(100);
const LONGEST_PAUSE: Duration = Duration::from_millis(100);
/// Moving the alarm is a system call, so it stays if it would ring at most this much too early.
const SLACK: Duration = Duration::from_micros(100);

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
    /// Held while a task runs. A task can run the program's code, which may call the adapter.
    running: ReentrantMutex<()>,
}

struct Tasks {
    /// By when each is due, and its key.
    due: BTreeMap<(Instant, u64), Task>,
    /// The same times, by key.
    times: BTreeMap<u64, Instant>,
    /// Once there is a thread.
    alarm: Option<Arc<Alarm>>,
    rings_at: Option<Instant>,
    is_exiting: bool,
}

impl Tasks {
    fn add(&mut self, key: u64, at: Instant, task: Task) {
        self.due.insert((at, key), task);
        self.times.insert(key, at);
    }

    fn remove(&mut self, key: u64) -> Option<Task> {
        self.due.remove(&(self.times.remove(&key)?, key))
    }

    /// Sets the alarm for the first task, or for that time if it is sooner. Returns whether it will ring.
    fn set_alarm(&mut self, at: Instant) -> bool {
        let first = self.due.keys().next().map_or(at, |(first, _)| at.min(*first));
        if self.rings_at.is_none_or(|old| first < old || first > old + SLACK) {
            let delay = first.saturating_duration_since(Instant::now());
            self.rings_at =
                self.alarm.as_ref().and_then(|it| it.ring_in(delay).ok()).and(Some(first));
        }
        self.rings_at.is_some()
    }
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
    static NEXT_KEY: AtomicU64 = AtomicU64::new(0);
    let (key, task) = (NEXT_KEY.fetch_add(1, Relaxed), move || (!is_done()).then(next));
    let Err(mut task) = RELEASES.schedule(key, next(), task) else { return };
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
        let tasks = Tasks {
            due: BTreeMap::new(),
            times: BTreeMap::new(),
            alarm: None,
            rings_at: None,
            is_exiting: false,
        };
        Self { name, tasks: Mutex::new(tasks), running: ReentrantMutex::new(()) }
    }

    /// Runs `task` at that time. If a task of that key is waiting, that one is moved there instead.
    /// Returns `task` if no thread will run either, as at exit.
    pub fn schedule<T>(&'static self, key: u64, at: Instant, task: T) -> Result<(), T>
    where
        T: FnMut() -> Option<Instant> + Send + 'static,
    {
        let mut tasks = self.tasks.lock();
        if tasks.alarm.is_none() && !tasks.is_exiting {
            tasks.alarm = self.start().ok();
        }
        let waiting = tasks.remove(key);
        if tasks.is_exiting || !tasks.set_alarm(at) {
            return Err(task);
        }
        tasks.add(key, at, waiting.unwrap_or_else(|| Box::new(task)));
        Ok(())
    }

    /// Waits until a task that is running now has returned.
    pub fn await_running_task(&self) {
        drop(self.running.lock());
    }

    #[cold]
    fn start(&'static self) -> std::io::Result<Arc<Alarm>> {
        static STOPS_AT_EXIT: Once = Once::new();
        STOPS_AT_EXIT.call_once(|| os::at_exit(on_exit));
        let alarm = Arc::new(Alarm::new()?);
        let awaited = alarm.clone();
        std::thread::Builder::new().name(self.name.into()).spawn(move || self.run(&awaited))?;
        Ok(alarm)
    }

    fn finish_tasks(&self, deadline: Instant) -> bool {
        let Some(_running) = self.running.try_lock_until(deadline) else { return false };
        loop {
            let keys = Vec::from_iter(self.tasks.lock().due.keys().map(|(_, key)| *key));
            keys.into_iter().for_each(|key| self.run_task(key));
            if self.tasks.lock().due.is_empty() {
                return true;
            }
            if Instant::now() > deadline {
                return false;
            }
            std::thread::sleep(SHORTEST_PAUSE);
        }
    }

    fn run_task(&self, key: u64) {
        let Some(mut task) = self.tasks.lock().remove(key) else { return };
        let run = move || {
            let Some(again) = task() else { return };
            let mut tasks = self.tasks.lock();
            // The key may have been scheduled meanwhile.
            let at = tasks.times.get(&key).map_or(again, |at| again.min(*at));
            let _replaced = tasks.remove(key);
            tasks.set_alarm(at);
            tasks.add(key, at, task);
        };
        let _ = catch_unwind(AssertUnwindSafe(run));
    }

    fn run(&self, alarm: &Alarm) {
        // A wait fails only if the program has closed the alarm's descriptor.
        while alarm.wait().is_ok() {
            while self.run_first() {}
        }
    }

    /// If no task is due, this sets the alarm and returns false.
    fn run_first(&self) -> bool {
        let _running = self.running.lock();
        let mut tasks = self.tasks.lock();
        tasks.is_exiting |= lifecycle::phase() == Phase::TornDown;
        tasks.rings_at = None;
        let first = tasks.due.keys().next().copied().filter(|_| !tasks.is_exiting);
        let Some((at, key)) = first else { return false };
        if at > Instant::now() {
            tasks.set_alarm(at);
            return false;
        }
        drop(tasks);
        self.run_task(key);
        true
    }
}

#[cfg(test)]
mod tests {
    use std::sync::mpsc;

    use super::*;

    #[test]
    fn a_task_can_be_put_off_and_brought_forward() {
        static TIMER: Timer = Timer::new("test");
        let ((ran, runs), now) = (mpsc::channel(), Instant::now());
        let schedule = |key, at| {
            let ran = ran.clone();
            assert!(TIMER.schedule(key, at, move || ran.send(key).ok().and(None)).is_ok());
        };
        let next_run = || runs.recv_timeout(Duration::from_secs(60)).unwrap();
        let paused = TIMER.running.lock();
        schedule(1, now);
        schedule(1, now + Duration::from_secs(3600));
        assert_eq!(TIMER.tasks.lock().rings_at, Some(now + Duration::from_secs(3600)));
        schedule(2, now + Duration::from_millis(20));
        drop(paused);
        assert_eq!(next_run(), 2);
        schedule(1, now);
        assert_eq!(next_run(), 1);
        assert!(TIMER.tasks.lock().due.is_empty());
    }
}
