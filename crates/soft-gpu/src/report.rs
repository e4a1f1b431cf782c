//! Reports breaches (misuses of Level Zero) and leaks, each as a line on stderr or in the file
//! `SOFT_GPU_REPORT`.

use std::fmt::Display;
use std::fs::OpenOptions;
use std::io::{self, Write};
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use crate::error::Error;
use crate::function::Function;

static BREACHES: AtomicU64 = AtomicU64::new(0);

/// Something that the program created and has yet to destroy.
pub struct LiveObject {
    pub kind: &'static str,
    /// How a leak report names the object.
    pub text: String,
}

/// Reports a misuse that a real driver would let through.
macro_rules! breach {
    ($($message:tt)+) => { $crate::report::record_breach(format_args!($($message)+)) };
}
pub(crate) use breach;

/// Reports a misuse, and gives the error that the call returns for it.
macro_rules! refusal {
    ($($error:tt)+) => { $crate::report::record_refusal($crate::error::error!($($error)+)) };
}
pub(crate) use refusal;

/// Tells the user of something that a GPU does and the software GPU can't, and gives the error
/// that the call returns for it.
macro_rules! unsupported {
    ($($message:tt)+) => {{
        let error = $crate::error::error!(ERROR_UNSUPPORTED_FEATURE, $($message)+);
        $crate::report::complain(&error.message);
        error
    }};
}
pub(crate) use unsupported;

pub fn record_breach(message: impl Display) {
    BREACHES.fetch_add(1, Relaxed);
    let function = Function::current().map_or("device", |function| function.name);
    write(&format!("soft-gpu: breach: {function}: {message}\n"));
}

pub fn record_refusal(error: Error) -> Error {
    record_breach(&error.message);
    error
}

pub fn breach_count() -> u64 {
    BREACHES.load(Relaxed)
}

pub fn leak(object: impl Display) {
    write(&format!("soft-gpu: leak: {object}\n"));
}

/// Tells the user of a problem with the set-up. Always on stderr, where the user will see it.
pub fn complain(message: impl Display) {
    to_stderr(&format!("soft-gpu: {message}\n"));
}

/// Writes the line in one call, so that the lines of several processes don't mix.
fn write(line: &str) {
    let Some(path) = std::env::var_os("SOFT_GPU_REPORT").filter(|path| !path.is_empty()) else {
        return to_stderr(line);
    };
    let file = OpenOptions::new().create(true).append(true).open(&path);
    if let Err(cause) = file.and_then(|mut file| file.write_all(line.as_bytes())) {
        complain(format_args!("SOFT_GPU_REPORT: can't write to {}: {cause}", path.display()));
        to_stderr(line);
    }
}

fn to_stderr(line: &str) {
    // With stderr closed there is nobody left to tell.
    let _ = io::stderr().write_all(line.as_bytes());
}
