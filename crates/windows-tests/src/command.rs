//! `ur-l0-rs`, as pip has installed it from the wheel.

use std::env;
use std::path::{Path, PathBuf};
use std::process::Command;

pub struct Outcome {
    pub stdout: String,
    pub stderr: String,
}

/// A file under the wheel's prefix.
pub fn installed(name: &str) -> PathBuf {
    Path::new(&env::var_os("WINDOWS_WHEEL").expect("run `cargo xtask test --windows`")).join(name)
}

pub fn ur_l0_rs<const N: usize>(arguments: [&str; N]) -> Command {
    let mut command = Command::new(installed(r"bin\ur-l0-rs.exe"));
    command.args(arguments);
    command
}

#[track_caller]
pub fn exits_with(expected: i32, command: &mut Command) -> Outcome {
    let output = command.output().expect("the command starts");
    let [stdout, stderr] =
        [output.stdout, output.stderr].map(|bytes| String::from_utf8_lossy(&bytes).into_owned());
    let code = output.status.code().expect("every process has a code");
    assert_eq!(code, expected, "{command:?}\n--- stdout\n{stdout}\n--- stderr\n{stderr}");
    Outcome { stdout, stderr }
}
