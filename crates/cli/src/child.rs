//! Runs a part of this command in a process of its own, so that a driver's crash or hang is a
//! finding, and not the end of the report.

use std::env;
use std::fs::File;
use std::io::{Read, Seek};
use std::process::{Command, Stdio};
use std::time::Duration;

use anyhow::{Context, Result};
use serde::Serialize;
use serde::de::DeserializeOwned;
use wait_timeout::ChildExt;

/// Drivers and logs write to stdout too.
const ANSWER: &str = "ur-l0-rs answers: ";

pub struct Outcome<T> {
    pub answers: Vec<T>,
    /// How it ended, unless that was well.
    pub failure: Option<String>,
    pub stderr: String,
}

pub fn command<const N: usize>(arguments: [&str; N]) -> Result<Command> {
    let mut command = Command::new(env::current_exe().context("the command can't find itself")?);
    command.args(arguments);
    Ok(command)
}

/// In the child.
pub fn answer(out: &mut impl std::io::Write, value: &impl Serialize) -> Result<()> {
    Ok(out.write_all(format!("\n{ANSWER}{}\n", serde_json::to_string(value)?).as_bytes())?)
}

pub fn run<T: DeserializeOwned>(command: &mut Command, timeout: Duration) -> Result<Outcome<T>> {
    let (stdout, stderr) = (tempfile::tempfile()?, tempfile::tempfile()?);
    command.stdin(Stdio::null()).stdout(stdout.try_clone()?).stderr(stderr.try_clone()?);
    let mut child = command.spawn().context("can't start a process")?;
    let failure = match child.wait_timeout(timeout)? {
        Some(status) => (!status.success()).then(|| format!("the process ended with {status}")),
        None => {
            // It is not waited for: a process that hangs in the kernel's driver may never end.
            child.kill()?;
            Some(format!("the process hung, and was stopped after {} s", timeout.as_secs()))
        }
    };
    let parse = |line: &str| serde_json::from_str(line.strip_prefix(ANSWER)?).ok();
    let answers = read(stdout)?.lines().filter_map(parse).collect();
    Ok(Outcome { answers, failure, stderr: read(stderr)? })
}

fn read(mut file: File) -> Result<String> {
    let mut bytes = Vec::new();
    file.rewind()?;
    file.read_to_end(&mut bytes)?;
    Ok(String::from_utf8_lossy(&bytes).into())
}
