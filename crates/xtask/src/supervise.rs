//! Runs a test program that may crash, hang or leave processes behind.

use std::fs::File;
use std::io::{BufRead, BufReader, Seek, SeekFrom};
use std::os::unix::process::CommandExt;
use std::path::Path;
use std::process::{Child, Command, ExitStatus, Stdio};
use std::time::{Duration, Instant};
use std::{env, mem};

use anyhow::{Context, Result};
use rustix::process::{Pid, Signal, kill_process_group, set_parent_process_death_signal};
use wait_timeout::ChildExt;

use crate::process::cannot_start;
use crate::stack::Environment;

const POLL_INTERVAL: Duration = Duration::from_millis(200);

/// A command without the caller's variables that would alter the preset, the tests or their output.
pub fn command(program: &Path, environment: &Environment) -> Command {
    let would_change_the_run = |name: &str| {
        name.starts_with("GTEST_") || name.starts_with("SOFT_GPU_") && name != "SOFT_GPU_OPENCL"
    };
    let mut command = Command::new(program);
    for (name, _) in env::vars_os() {
        if name.to_str().is_some_and(would_change_the_run) {
            command.env_remove(name);
        }
    }
    environment.apply(&mut command);
    command
}

/// Appends the program's output to `log`, and gives each line to `is_progress`.
///
/// Gives no status where the program made no progress for `timeout`. Output alone is no progress,
/// since a test may print for ever.
pub fn run(
    mut command: Command,
    log: &Path,
    timeout: Duration,
    is_progress: impl FnMut(&str) -> bool,
) -> Result<Option<ExitStatus>> {
    let sink = File::options().create(true).append(true).open(log)?;
    let mut output = File::open(log)?;
    output.seek(SeekFrom::End(0))?;
    // Some tests write files.
    let scratch = tempfile::tempdir()?;
    command.current_dir(&scratch).stdin(Stdio::null()).stdout(sink.try_clone()?).stderr(sink);
    // Ctrl-C doesn't reach another process group, so the program is told of our end instead.
    let end_with_us = || Ok(set_parent_process_death_signal(Some(Signal::KILL))?);
    // SAFETY: `end_with_us` is one system call, which is safe between `fork` and `exec`.
    unsafe { command.process_group(0).pre_exec(end_with_us) };
    let mut child = command.spawn().with_context(|| cannot_start(&command))?;
    let exit = watch(&mut child, BufReader::new(output), timeout, is_progress);
    // This fails if the whole group has already ended.
    let _ = kill_process_group(Pid::from_child(&child), Signal::KILL);
    child.kill()?;
    child.wait()?;
    exit
}

fn watch(
    child: &mut Child,
    mut output: impl BufRead,
    timeout: Duration,
    mut is_progress: impl FnMut(&str) -> bool,
) -> Result<Option<ExitStatus>> {
    let (mut line, mut last_step) = (Vec::new(), Instant::now());
    loop {
        let exit = child.wait_timeout(POLL_INTERVAL)?;
        while last_step.elapsed() < 2 * timeout && output.read_until(b'\n', &mut line)? > 0 {
            if line.ends_with(b"\n")
                && is_progress(String::from_utf8_lossy(&mem::take(&mut line)).trim_end())
            {
                last_step = Instant::now();
            }
        }
        if exit.is_some() || last_step.elapsed() > timeout {
            if !line.is_empty() {
                is_progress(String::from_utf8_lossy(&line).trim_end());
            }
            return Ok(exit);
        }
    }
}

/// Puts what [`run`] gave into words.
pub fn describe(exit: Option<ExitStatus>, timeout: Duration) -> String {
    match exit {
        Some(status) => format!("the process ended ({status})"),
        None => format!("no progress for {timeout:?}"),
    }
}
