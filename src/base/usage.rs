//! Tells `ur-l0-rs compare` whether a program really ran on this adapter, in `UR_L0_RS_USAGE_FILE`.
//!
//! Being loaded proves nothing, since SYCL loads every adapter even for a program that uses the CPU.

use std::fs::File;
use std::io::Write;

use crate::base::settings::{settings, tell_user};

/// Appends a line. Any number of processes may share the file.
pub fn note(kind: &str, text: &str) {
    let Some(path) = &settings().usage_file else { return };
    let line = format!("{kind}: {}\n", text.replace('\n', " "));
    let file = File::options().append(true).create(true).open(path);
    if let Err(error) = file.and_then(|mut file| file.write_all(line.as_bytes())) {
        tell_user(&format!("UR_L0_RS_USAGE_FILE names {path:?}, which can't be written: {error}"));
    }
}
