//! What one process did on the driver, read from its output and the validation layer's log.

use std::collections::BTreeSet;
use std::io::{Read, Seek};
use std::process::{Command, Stdio};
use std::time::Duration;

use anyhow::{Context, Result};
use wait_timeout::ChildExt;

use crate::process::cannot_start;
use crate::validation;

const TIME_LIMIT: Duration = Duration::from_secs(90);
/// A test announces the emulated device's errors as refusals by this name.
const DEVICE: &str = "xe-device";
const DEVICE_ERROR: &str = "xe-device: error: ";

#[derive(Default)]
pub struct Transcript {
    /// Without the layer's log.
    pub output: String,
    pub problems: Vec<String>,
    pub skipped: Option<String>,
    /// Those that were called through the layer.
    pub functions: BTreeSet<String>,
    /// What the process counted, and how many.
    pub counts: Vec<(String, usize)>,
}

impl Transcript {
    pub fn of(mut command: Command) -> Result<Self> {
        let mut log = tempfile::tempfile()?;
        validation::switch_on(&mut command);
        // The layer then follows the pointers of every call, and not only of those that fail.
        command.env("ZEL_LOADER_LOGGING_ENABLE_SUCCESS_PRINT", "1");
        command.stdin(Stdio::null()).stdout(log.try_clone()?).stderr(log.try_clone()?);
        let mut child = command.spawn().with_context(|| cannot_start(&command))?;
        let status = child.wait_timeout(TIME_LIMIT)?;
        if status.is_none() {
            child.kill().and_then(|()| child.wait())?;
        }
        let mut bytes = Vec::new();
        log.rewind().and_then(|()| log.read_to_end(&mut bytes))?;
        let mut transcript = Self::read(&String::from_utf8_lossy(&bytes));
        match status {
            Some(status) if status.success() => {}
            Some(status) => transcript.problems.push(format!("the process ended with {status}")),
            None => transcript.problems.push(format!("the process took over {TIME_LIMIT:?}")),
        }
        Ok(transcript)
    }

    fn read(log: &str) -> Self {
        let (mut this, mut expected) = (Self::default(), String::new());
        for line in log.lines() {
            let name_after = |mark| Some(line.split_once(mark)?.1.split_once('(')?.0);
            let is_expected = |name| expected.split(' ').any(|each| Some(each) == name);
            let is_refusal = validation::is_finding(line) && !is_expected(name_after(") in "));
            if is_refusal || line.contains(DEVICE_ERROR) && !is_expected(Some(DEVICE)) {
                this.problems.push(line.trim().into());
            }
            if validation::is_loader_log(line) {
                let called = name_after("[trace] ").filter(|name| name.starts_with("ze"));
                this.functions.extend(called.map(Into::into));
            } else if let Some((_, function)) = line.split_once("refusals expected: ") {
                expected = function.into();
            } else if let Some((_, why)) = line.split_once("skipped: ") {
                this.skipped = Some(why.into());
            } else if let Some((_, counted)) = line.split_once("counted: ") {
                let (count, what) = counted.split_once(' ').unwrap_or_default();
                this.counts.push((what.into(), count.parse().unwrap_or(0)));
            } else if !line.contains("--->") && !line.ends_with('|') {
                this.output.extend([line, "\n"]);
            }
        }
        if this.functions.is_empty() || !log.contains(validation::LEAK_TABLE_TITLE) {
            this.problems.push("the validation layer gave no full report".into());
        }
        this.problems.dedup();
        this.problems.truncate(20);
        this
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_refusal_is_a_problem_unless_it_was_announced() {
        let entry = |text: &str| format!("[1] [thread-id: 1] [trace] {text}\n");
        let refusal = |name| entry(&format!("ERROR (ZE_RESULT_ERROR_UNKNOWN) in {name}(a=1)"));
        let log = [
            entry("zeInit(flags)"),
            "refusals expected: zeModuleCreate\n".into(),
            refusal("zeModuleCreate"),
            refusal("zeKernelCreate"),
            "refusals expected: none\n".into(),
            refusal("zeModuleCreate"),
            validation::LEAK_TABLE_TITLE.into(),
        ];
        let transcript = Transcript::read(&log.concat());
        assert_eq!(transcript.problems, [log[3].trim(), log[5].trim()]);
        assert_eq!(Vec::from_iter(transcript.functions), ["zeInit"]);
        assert_eq!(Transcript::read("").problems.len(), 1);
        assert_eq!(Transcript::read(DEVICE_ERROR).problems.len(), 2);
    }
}
