//! The life of the process around the driver: its threads, `fork` and exit.

use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

pub type ThreadId = libc::pthread_t;

static FORKED: AtomicBool = AtomicBool::new(false);

pub fn thread_id() -> ThreadId {
    // SAFETY: `pthread_self` has no preconditions.
    unsafe { libc::pthread_self() }
}

/// The driver can't work in a forked child: its threads are gone, and may have left locks held.
pub fn is_forked_child() -> bool {
    FORKED.load(Relaxed)
}

/// Never on Linux, where threads run on during the exit handlers.
pub fn exit_has_ended_threads() -> bool {
    false
}

pub fn watch_for_fork() {
    extern "C" fn in_child() {
        FORKED.store(true, Relaxed);
    }
    // SAFETY: the handler is async-signal-safe, and this library is never unloaded.
    unsafe { libc::pthread_atfork(None, None, Some(in_child)) };
}
