//! Wraps every call from C: catches panics, and turns each error into a UR code and a message for
//! `urAdapterGetLastError`.

use std::any::Any;
use std::cell::Cell;
use std::ffi::c_char;
use std::io::Write;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::OnceLock;
use std::sync::atomic::{AtomicBool, Ordering};

use crate::base::error::{Code, Error, Result};
use crate::base::lifecycle::{self, Phase};
use crate::base::os;
use crate::base::settings::{Explain, settings, tell_user};

/// What an entry point does once the driver can't be called: at exit, or in a forked child.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Call {
    /// Fails with `ERROR_UNINITIALIZED`.
    Ordinary,
    /// Succeeds at once, since it would only release something.
    Release,
    /// Runs as usual, since it takes no lock and calls no driver.
    Diagnostic,
}

const MESSAGE_CAPACITY: usize = 2048;

/// Describes the kernels that are in flight. It comes from the queues, which are above this layer.
static SUSPECTS: OnceLock<fn() -> String> = OnceLock::new();

thread_local! {
    // Plain bytes, since calls arrive after this thread's destructors have run.
    static MESSAGE: Cell<[u8; MESSAGE_CAPACITY]> = const { Cell::new([0; MESSAGE_CAPACITY]) };
    static DRIVER_RESULT: Cell<i32> = const { Cell::new(0) };
}

/// Runs `body` as the entry point `name`, if the process's phase allows.
#[inline(always)]
pub fn enter(name: &'static str, call: Call, body: impl FnOnce() -> Result) -> Code {
    if !lifecycle::allows_direct_calls()
        && let Some(code) = early_result(name, call)
    {
        return code;
    }
    run(name, call, body)
}

/// For work that no entry point asked for. Skips it if the process is exiting or is a forked child,
/// and lets no panic out.
pub fn run_if_driver_usable(name: &'static str, work: impl FnOnce()) {
    enter(name, Call::Release, || {
        work();
        Ok(())
    });
}

/// [`enter`] without the check of the phase. The generated shims make that check themselves, so
/// that they can add tracing to its slow path.
#[inline(always)]
pub fn run(name: &'static str, call: Call, body: impl FnOnce() -> Result) -> Code {
    match catch_unwind(AssertUnwindSafe(body)) {
        Ok(Ok(())) => Code::SUCCESS,
        Ok(Err(error)) if call == Call::Release && error.is_stale() => Code::SUCCESS,
        Ok(Err(error)) => report(name, error),
        Err(panic) => report(name, from_panic(panic)),
    }
}

/// This thread's last error message, valid until its next failure, and the driver's result code.
pub fn last_error() -> (*const c_char, i32) {
    (MESSAGE.with(|message| message.as_ptr().cast_const().cast()), DRIVER_RESULT.get())
}

/// The code that a call returns without running, or `None` if the process's phase lets it run.
#[cold]
pub fn early_result(name: &str, call: Call) -> Option<Code> {
    let why = match (lifecycle::phase(), call) {
        (_, Call::Diagnostic) | (Phase::Running | Phase::Guarded, _) => return None,
        (_, Call::Release) => return Some(Code::SUCCESS),
        (Phase::Exiting, _) => return None,
        (Phase::TornDown, _) => "Level Zero has been torn down, as the process is exiting",
        (Phase::Forked, _) => {
            "Level Zero can't be used in a process forked after it started; \
             spawn the child instead, or fork first"
        }
    };
    // Not logged, and not allocated: a thread that no longer exists may hold the log's lock, or
    // the allocator's.
    let mut bytes = [0; MESSAGE_CAPACITY];
    let _ = write!(&mut bytes[..MESSAGE_CAPACITY - 1], "{name}: {why}");
    MESSAGE.set(bytes);
    DRIVER_RESULT.set(0);
    if settings().explain == Explain::Failures {
        for part in ["ur-l0-rs: ", name, ": ", why, "\n"] {
            let _ = os::write_to_stderr(part);
        }
    }
    Some(Code::ERROR_UNINITIALIZED)
}

pub fn name_suspects_with(describe: fn() -> String) {
    SUSPECTS.get_or_init(|| describe);
}

#[cold]
fn report(name: &str, error: Error) -> Code {
    let (code, brief) = (error.code(), format!("{name}: {error}"));
    let describe = SUSPECTS.get().filter(|_| error.is_device_lost());
    let suspects = describe.and_then(|describe| catch_unwind(describe).ok());
    let message = suspects.map_or_else(|| brief.clone(), |suspects| format!("{brief}; {suspects}"));

    // Every call fails once a device is lost, and the first says it all.
    static HAS_LOST_DEVICE: AtomicBool = AtomicBool::new(false);
    let is_first_loss = error.is_device_lost() && !HAS_LOST_DEVICE.swap(true, Ordering::Relaxed);
    match settings().explain {
        Explain::LostDevice | Explain::Failures if is_first_loss => tell_user(&message),
        Explain::Failures => tell_user(&brief),
        Explain::LostDevice | Explain::Nothing => {}
    }
    match code {
        // Not logged as errors, since runtimes probe for features by making the call.
        Code::ERROR_UNSUPPORTED_FEATURE | Code::ERROR_UNSUPPORTED_ENUMERATION => {
            tracing::info!("{message}")
        }
        _ => tracing::error!("{message}"),
    }
    set_last_error(&message, &error);
    super::release::known_to_loader(code)
}

/// Sets what `urAdapterGetLastError` gives this thread: `message`, and the driver's result in
/// `cause`.
pub fn set_last_error(message: &str, cause: &Error) {
    let mut bytes = [0; MESSAGE_CAPACITY];
    let length = message.floor_char_boundary(MESSAGE_CAPACITY - 1);
    bytes[..length].copy_from_slice(&message.as_bytes()[..length]);
    MESSAGE.set(bytes);
    DRIVER_RESULT.set(cause.driver_result().map_or(0, |result| result.0 as i32));
}

#[cold]
fn from_panic(panic: Box<dyn Any + Send>) -> Error {
    let text = panic.downcast_ref::<String>().map(String::as_str);
    let text = text.or(panic.downcast_ref::<&str>().copied()).unwrap_or("a panic");
    Error::new(Code::ERROR_UNKNOWN, format!("a fault in the adapter, please report it: {text}"))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn last_message() -> String {
        // SAFETY: the message is always terminated.
        unsafe { std::ffi::CStr::from_ptr(last_error().0) }.to_str().unwrap().into()
    }

    #[test]
    fn a_panic_becomes_an_error_that_names_the_call() {
        assert_eq!(enter("urThing", Call::Ordinary, || panic!("oh {}", 1)), Code::ERROR_UNKNOWN);
        assert!(last_message().starts_with("urThing: ") && last_message().ends_with("oh 1"));
    }

    #[test]
    fn a_long_message_is_cut_between_characters() {
        set_last_error(&"é".repeat(MESSAGE_CAPACITY), &Error::unsupported(""));
        assert_eq!(last_message(), "é".repeat(MESSAGE_CAPACITY / 2 - 1));
    }
}
