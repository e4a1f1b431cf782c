//! Times calls and commands for the trace and the statistics, from outside the handlers.
//!
//! While telemetry is on, every call goes through its `guarded_*` shim, which calls [`call`] or
//! [`command`] to run the handler between two readings of the clock.

mod commands;

use std::sync::Once;
use std::sync::atomic::{AtomicBool, Ordering};

use ur_l0_sys::ur::{
    ur_context_handle_t, ur_event_handle_t, ur_kernel_handle_t, ur_queue_handle_t,
};

use crate::abi::{FromC, Opaque, Unsized, boundary};
use crate::base::error::{Code, Result};
use crate::base::lifecycle::{self, Phase};
use crate::base::os;
use crate::event::{Event, EventRef};
use crate::program::Kernel;
use crate::queue::Queue;
use crate::telemetry::{self, Interval, Work};

static IS_ON: AtomicBool = AtomicBool::new(false);

/// To be called once Level Zero has started, so that our exit handler runs before the driver's.
pub fn start() {
    static STARTED: Once = Once::new();
    if telemetry::is_wanted() {
        STARTED.call_once(|| {
            telemetry::start();
            IS_ON.store(true, Ordering::Relaxed);
            lifecycle::guard_every_call();
            os::at_exit(on_exit);
            os::after_threads_end(telemetry::finish_after_threads_end);
        });
    }
}

extern "C" fn on_exit() {
    // A forked child has only a copy of its parent's telemetry, which the parent writes.
    if lifecycle::phase() != Phase::Forked {
        IS_ON.store(false, Ordering::Relaxed);
        boundary::run_if_driver_usable("tracing", commands::collect_at_exit);
        telemetry::finish();
    }
}

#[cold]
pub fn is_on() -> bool {
    // In a forked child, or once Windows has ended the other threads, a thread that no longer
    // exists may hold the telemetry's lock.
    let is_alone = || lifecycle::phase() == Phase::Forked || os::are_threads_gone();
    IS_ON.load(Ordering::Relaxed) && !is_alone()
}

pub fn call(name: &'static str, make: impl FnOnce() -> Code) -> Code {
    // The adapter's last release destroys the events, so their times are read first.
    let may_tear_down = matches!(name, "urAdapterRelease" | "urLoaderTearDown");
    if may_tear_down {
        boundary::run_if_driver_usable("tracing", commands::collect_all);
    }
    let start = os::host_time();
    let code = make();
    telemetry::call(name, Interval { start, end: os::host_time() }, code);

    if matches!(name, "urQueueFinish" | "urEventWait") {
        boundary::run_if_driver_usable("tracing", commands::collect_in_turn);
    }
    if may_tear_down {
        telemetry::flush();
    }
    code
}

/// Times a queue's finish or release, and collects the queue's commands.
///
/// # Safety
///
/// `queue` is a queue's handle, or null.
pub unsafe fn queue_call(
    name: &'static str,
    queue: ur_queue_handle_t,
    make: impl FnOnce() -> Code,
) -> Code {
    // SAFETY: the caller's promise. The reference ends before the call can release the queue.
    let key = unsafe { <&Queue>::from_c(queue) }.map(commands::Key::of);
    let code = call(name, make);
    if let Ok(key) = key {
        boundary::run_if_driver_usable("tracing", || _ = commands::collect_queue(key));
    }
    code
}

/// Times a context's release, and collects the context's commands.
pub fn context_call(
    name: &'static str,
    context: ur_context_handle_t,
    make: impl FnOnce() -> Code,
) -> Code {
    let code = call(name, make);
    boundary::run_if_driver_usable("tracing", || commands::collect_context(Opaque(context.addr())));
    code
}

/// The arguments of a call that gives the device work.
pub struct Command {
    pub queue: ur_queue_handle_t,
    pub launch: Option<Launch>,
    pub bytes: Option<usize>,
    pub event: *mut ur_event_handle_t,
}

/// The arguments that only a kernel's launch has.
pub struct Launch {
    pub kernel: ur_kernel_handle_t,
    pub dimensions: u32,
    pub global: *const usize,
    pub local: *const usize,
}

impl Launch {
    /// # Safety
    ///
    /// A call has just accepted these arguments.
    unsafe fn work(&self) -> Result<Work> {
        // SAFETY: the caller's promise. Each array has an entry for each dimension, or is null.
        let (kernel, [global, local]) = unsafe {
            let read = |sizes| Unsized::from_c(sizes)?.first(self.dimensions as usize);
            (<&Kernel>::from_c(self.kernel)?, [self.global, self.local].map(read))
        };
        let name = String::from_utf8_lossy(&kernel.name()?).into();
        Ok(Work::Kernel { name, global: global?.into(), local: local.ok().map(Into::into) })
    }
}

/// Times a call that enqueues work, and the work itself. The device times come from the command's
/// event, so the command gets an event even if the program asked for none.
///
/// # Safety
///
/// The arguments are as `ur_api.h` asks.
pub unsafe fn command(
    name: &'static str,
    command: Command,
    make: impl FnOnce(*mut ur_event_handle_t) -> Code,
) -> Code {
    // SAFETY: the caller promises a queue handle, or null.
    let queue = unsafe { <&Queue>::from_c(command.queue) }.ok();
    let Some(queue) = queue.filter(|queue| !queue.is_capturing()) else {
        return call(name, || make(command.event));
    };
    let mut own = std::ptr::null_mut();
    let event_out = if command.event.is_null() { &raw mut own } else { command.event };
    let enqueued = os::host_time();
    let code = call(name, || make(event_out));
    if code != Code::SUCCESS {
        return code;
    }
    boundary::run_if_driver_usable("tracing", || {
        // SAFETY: the call has put an event in `event_out`, and has accepted the launch.
        let (event, kernel) = unsafe {
            let event = match command.event.is_null() {
                true => EventRef::from_c(*event_out),
                false => <&Event>::from_c(*event_out).map(Event::share),
            };
            (event, command.launch.and_then(|launch| launch.work().ok()))
        };
        let Some(event) = event.ok().filter(|event| !event.is_captured()) else { return };
        let work = kernel.unwrap_or(Work::Other { call: name, bytes: command.bytes });
        commands::track(queue, event, work, enqueued);
    });
    code
}
