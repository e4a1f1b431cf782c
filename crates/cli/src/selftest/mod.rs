//! `ur-l0-rs selftest`

mod bench;
mod checks;
mod kernels;

use std::env;
use std::io::Write;
use std::time::Duration;

use anyhow::{Context, Result, bail};
use bench::Bench;
use checks::CHECKS;
use ur_l0_sys::ur::*;

use crate::doctor::Machine;
use crate::libraries::ADAPTER;
use crate::ur::Ur;
use crate::{child, devices, os};

const QUEUES: [(&str, ur_queue_flags_t); 3] = [
    ("in-order", 0),
    ("out-of-order", UR_QUEUE_FLAG_OUT_OF_ORDER_EXEC_MODE_ENABLE),
    ("batched", UR_QUEUE_FLAG_SUBMISSION_BATCHED),
];
/// The variables that belong in a report.
const RELEVANT_PREFIXES: [&str; 8] =
    ["UR_", "ZE_", "ZES_", "ZEL_", "SYCL_", "ONEAPI_DEVICE", "NEO", "SOFT_GPU_"];
const MOST_LINES_OF_STDERR: usize = 20;

#[derive(clap::Args)]
pub struct Args {
    /// How long the checks of one queue may take, before they count as hung
    #[arg(long, value_name = "SECONDS", default_value_t = 120)]
    timeout: u32,
}

/// Runs the checks on one queue of one GPU, and answers for each.
#[derive(clap::Args)]
pub struct Exercise {
    gpu: usize,
    flags: ur_queue_flags_t,
    first_check: usize,
}

type Verdict = Result<(), String>;

/// Returns whether every check passed.
pub fn main(args: &Args, out: &mut impl Write) -> Result<bool> {
    writeln!(out, "{}", setting().join("\n"))?;
    let machine = Machine::probe(None).context("the adapter can't start Level Zero")?;
    if let Ok(Some([major, minor, patch])) = machine.loader {
        writeln!(out, "Level Zero loader {major}.{minor}.{patch}")?;
    }
    devices::print(&machine.adapter, out)?;
    if let Some(error) = &machine.adapter.error {
        bail!("{error}\n`ur-l0-rs doctor` tells what to do.");
    }
    let (mut all, mut failed) = (0, 0);
    for gpu in 0..machine.adapter.gpus().count() {
        for (queue, flags) in QUEUES {
            writeln!(out, "\ngpu {gpu}, {queue} queue")?;
            let (verdicts, stderr) =
                run_checks(gpu, flags, Duration::from_secs(args.timeout.into()))?;
            let names = CHECKS.iter().map(|(name, _)| *name).chain(["clean exit"]);
            for (name, verdict) in names.zip(&verdicts) {
                match verdict {
                    Ok(()) => writeln!(out, "  ok      {name}")?,
                    Err(why) => writeln!(out, "  FAILED  {name}: {why}")?,
                }
            }
            let unheard = stderr.lines().count().saturating_sub(MOST_LINES_OF_STDERR);
            stderr.lines().skip(unheard).try_for_each(|line| writeln!(out, "  stderr: {line}"))?;
            all += verdicts.len();
            failed += verdicts.iter().filter(|verdict| verdict.is_err()).count();
        }
    }
    writeln!(out, "\n{} of {all} checks passed.", all - failed)?;
    Ok(failed == 0)
}

/// What can be told without a driver, which may crash.
/// The lines of a report that give our version, the system and the variables that matter.
pub fn setting() -> Vec<String> {
    let version = env!("CARGO_PKG_VERSION");
    let mut lines = vec![format!("ur-adapter-level-zero-rs {version} on {}", os::system())];
    for (name, value) in env::vars_os() {
        if RELEVANT_PREFIXES.iter().any(|prefix| name.to_string_lossy().starts_with(prefix)) {
            lines.push(format!("{}={value:?}", name.display()));
        }
    }
    lines
}

/// A verdict for each check and for the exit. A crash or a hang counts against the running check,
/// and a new process takes the rest.
fn run_checks(gpu: usize, flags: u32, timeout: Duration) -> Result<(Vec<Verdict>, String)> {
    let (mut verdicts, mut stderr) = (Vec::new(), String::new());
    while verdicts.len() <= CHECKS.len() {
        let mut command = child::command(["exercise"])?;
        command.args([gpu, flags as usize, verdicts.len()].map(|number| number.to_string()));
        let outcome = child::run(&mut command, timeout)?;
        verdicts.extend(outcome.answers);
        verdicts.push(outcome.failure.map_or(Ok(()), Err));
        stderr += &outcome.stderr;
    }
    Ok((verdicts, stderr))
}

impl Exercise {
    pub fn main(&self, out: &mut impl Write) -> Result<()> {
        let ur = Ur::start(os::open_library(ADAPTER.path()?)?)?;
        let mut gpus = Vec::new();
        for platform in ur.level_zero_platforms()? {
            gpus.extend(list!(ur, urDeviceGet(platform, ur_device_type_t::GPU))?);
        }
        let gpu = *gpus.get(self.gpu).context("the GPU is gone")?;
        for (_, check) in CHECKS.iter().skip(self.first_check) {
            let verdict = Bench::new(&ur, gpu, self.flags).and_then(|bench| {
                check(&bench)?;
                bench.clear()
            });
            child::answer(out, &verdict.map_err(|error| format!("{error:#}")))?;
        }
        Ok(())
    }
}
