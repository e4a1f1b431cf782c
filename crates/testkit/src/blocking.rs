//! Tells whether a call waits for something that the test withholds.

use std::sync::mpsc::{self, RecvTimeoutError};
use std::thread;
use std::time::Duration;

/// A call that takes this long has blocked. Intel's driver gives up its longest spin after 5 s.
const MUST_RETURN: Duration = Duration::from_secs(4);
/// A call that is meant to block is given this long to prove that it doesn't.
const BLOCKS: Duration = Duration::from_millis(50);

/// Runs `call` and then `release`, and panics unless `call` does as `waits` says. If `call` blocks,
/// another thread runs `release` beside it.
#[track_caller]
pub fn check_waits<T>(waits: bool, release: impl FnOnce() + Send, call: impl FnOnce() -> T) -> T {
    let (returned, has_returned) = mpsc::channel::<()>();
    let (result, has_waited) = thread::scope(|scope| {
        let releaser = scope.spawn(move || {
            let outcome = has_returned.recv_timeout(if waits { BLOCKS } else { MUST_RETURN });
            release();
            outcome == Err(RecvTimeoutError::Timeout)
        });
        let result = call();
        drop(returned);
        (result, releaser.join().expect("`release` doesn't panic"))
    });
    assert!(has_waited == waits, "the call {}", if waits { "didn't wait" } else { "blocked" });
    result
}
