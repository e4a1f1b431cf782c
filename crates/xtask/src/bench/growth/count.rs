//! Runs a scene under callgrind, and reads what each of its calls costs.

use std::collections::BTreeMap;
use std::fs;
use std::time::Duration;

use anyhow::{Context, Result};

use super::super::callgrind;
use super::super::cases::Program;
use super::super::subject::{Bench, Subject};
use super::scenes::{Scene, Setup};
use crate::supervise;

/// Making the objects takes seconds, unless each costs more than the one before.
const PATIENCE: Duration = Duration::from_secs(120);

#[derive(Default)]
pub struct Costs {
    /// By call, and then by the number of objects: the adapter's instructions for one operation.
    pub calls: BTreeMap<String, BTreeMap<usize, f64>>,
    /// Why the scene didn't run to its end.
    pub failure: Option<String>,
}

impl Costs {
    pub fn count(bench: &Bench, scene: &Scene, setup: &Setup, objects: usize) -> Result<Self> {
        let traced = if setup.is_traced { "-traced" } else { "" };
        let folder =
            bench.empty_folder(&format!("growth/{}-{}{traced}", scene.name, setup.preset))?;
        let (profile, log) = (folder.join("profile"), folder.join("log"));
        let driver = (scene.driver)(setup.preset);
        let mut valgrind = bench.command(Subject::Ours, driver, Program::Ur, "valgrind".as_ref());
        valgrind.args(callgrind::OPTIONS).envs([callgrind::NO_BATCH_TIMER]);
        valgrind.arg(format!("--callgrind-out-file={}", profile.display()));
        valgrind.args([&bench.folder.join("growth"), &bench.folder]);
        valgrind.args([scene.name, &objects.to_string()]);
        if setup.is_traced {
            valgrind.envs([("UR_L0_RS_TRACE", "trace.json"), ("UR_L0_RS_STATS", "on")]);
        }
        let mut windows = Vec::new();
        let exit = supervise::run(valgrind, &log, PATIENCE, |line| {
            line.strip_prefix("counted ").map(|window| windows.push(window.to_owned())).is_some()
        })?;

        let mut costs = Self::default();
        for (window, number) in windows.iter().zip(1..) {
            let (objects, rest) = window.split_once(' ').context("a window has no operations")?;
            let (operations, call) = rest.split_once(' ').context("a window has no call")?;
            let profile = fs::read_to_string(profile.with_extension(number.to_string()))?;
            let cost = callgrind::adapters_instructions(&profile) / operations.parse::<f64>()?;
            let least = costs.calls.entry(call.into()).or_default().entry(objects.parse()?);
            least.and_modify(|least| *least = least.min(cost)).or_insert(cost);
        }
        if !exit.is_some_and(|status| status.success()) {
            let why = supervise::describe(exit, PATIENCE);
            costs.failure = Some(format!("{why}; see {}", log.display()));
        }
        Ok(costs)
    }

    /// Each call that was counted twice, with its costs beside few objects and beside many.
    pub fn pairs(&self) -> impl Iterator<Item = (&str, f64, f64)> {
        self.calls.iter().filter_map(|(call, costs)| {
            let mut costs = costs.values();
            Some((call.as_str(), *costs.next()?, *costs.next()?))
        })
    }
}
