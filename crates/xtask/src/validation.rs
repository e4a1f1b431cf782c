//! Runs a program under the Level Zero validation layer, and gathers what is found.

use std::fs;
use std::io::{BufRead, BufReader};
use std::process::{Command, ExitStatus, Stdio};

use anyhow::{Context, Result, bail};

use crate::listing::listing;
use crate::process::cannot_start;

/// Handle lifetime tracking stays off: it refuses a driver's default context, which it never saw
/// created. The software GPU checks every handle itself.
const SWITCHES: [&str; 5] = [
    "ZE_ENABLE_VALIDATION_LAYER",
    "ZE_ENABLE_PARAMETER_VALIDATION",
    "ZEL_ENABLE_BASIC_LEAK_CHECKER",
    "ZEL_ENABLE_LOADER_LOGGING",
    "ZEL_LOADER_LOG_CONSOLE",
];
pub const LEAK_TABLE_TITLE: &str = "Check balance of create/destroy calls";

pub fn switch_on(command: &mut Command) {
    command.envs(SWITCHES.map(|switch| (switch, "1")));
    // The layer tells of a refused call only at this level.
    command.env("ZEL_LOADER_LOGGING_LEVEL", "trace");
}

/// Fails on any finding.
pub fn run(mut command: Command) -> Result<ExitStatus> {
    let report = tempfile::NamedTempFile::new()?;
    switch_on(&mut command);
    command.env("SOFT_GPU_REPORT", report.path()).stderr(Stdio::piped());
    let mut child = command.spawn().with_context(|| cannot_start(&command))?;

    let mut findings = Vec::new();
    let (mut leak_checker_ran, mut calls_were_logged) = (false, false);
    for line in BufReader::new(child.stderr.take().context("stderr is piped")?).split(b'\n') {
        let line = String::from_utf8_lossy(&line?).into_owned();
        leak_checker_ran |= line == LEAK_TABLE_TITLE;
        if is_finding(&line) {
            findings.push(line.trim().to_owned());
        }
        if is_loader_log(&line) {
            calls_were_logged |= line.contains("[trace] ze");
        } else {
            eprintln!("{line}");
        }
    }
    let status = child.wait()?;
    findings.extend(fs::read_to_string(report)?.lines().map(String::from));
    if !(leak_checker_ran && calls_were_logged) {
        findings.push(format!(
            "the layer gave no full report: the program ({status}) crashed or never used Level \
             Zero, or the loader is too old"
        ));
    }
    if let Some(findings) = listing("findings under validation", findings) {
        bail!(findings);
    }
    eprintln!("The validation layer, its leak checker and the software GPU found nothing.");
    Ok(status)
}

pub fn is_loader_log(line: &str) -> bool {
    line.starts_with('[') && line.contains("] [thread-id: ")
}

pub fn is_finding(line: &str) -> bool {
    // NOT_READY is an answer, and asking for a function is how one learns that it is missing.
    let refused_call = line.contains("ERROR (ZE_RESULT_")
        && !line.contains("(ZE_RESULT_NOT_READY)")
        && !line.contains(" in zeDriverGetExtensionFunctionAddress(");
    refused_call || line.contains("---> LEAK = ")
}
