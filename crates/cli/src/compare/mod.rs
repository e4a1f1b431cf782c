//! `ur-l0-rs compare`: runs a program on our adapter and on Intel's, in turn.

mod evidence;
mod input;
mod output;
mod report;

use std::ffi::OsString;
use std::fs::File;
use std::io;
use std::process::{Command, ExitCode, ExitStatus};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::{Duration, Instant};

use anyhow::{Context, Result};
use evidence::{Evidence, Logs};
use input::Input;
use output::Difference;
use signal_hook::consts::SIGINT;

use crate::adapter::Adapter;
use crate::run::{self, OUR_FAILURE};
use crate::{os, soft_gpu, tell};

/// As a shell reports SIGINT.
const INTERRUPTED: u8 = 130;

#[derive(clap::Args)]
pub struct Args {
    /// How often to measure each adapter, after one run of each that warms the caches
    #[arg(long, value_name = "COUNT", default_value_t = 5, value_parser = clap::value_parser!(u32).range(1..))]
    runs: u32,
    /// Use the software GPU, which needs no hardware, in place of the machine's own
    #[arg(long)]
    soft_gpu: bool,
    /// The program and its arguments
    #[arg(required = true, trailing_var_arg = true)]
    command: Vec<OsString>,
}

/// What a process and its descendants have used.
pub struct Usage {
    pub cpu: Duration,
    /// In bytes, of the process that had most.
    pub peak_memory: u64,
}

/// One adapter's runs.
struct Side {
    adapter: Adapter,
    command: Command,
    /// The warm-up's comes first.
    statuses: Vec<ExitStatus>,
    /// Wall time and usage, without the warm-up's.
    measured: Vec<(Duration, Usage)>,
    /// The first measured run's stdout.
    output: Option<File>,
    /// How a later run's first differed from it.
    variation: Option<Difference>,
    /// The warm-up's, or that of a later run which didn't use the adapter.
    evidence: Option<Evidence>,
    /// The end of stderr, from the first run that failed or didn't use the adapter.
    last_words: Option<Vec<String>>,
}

pub fn main(args: &Args) -> ExitCode {
    compare(args).unwrap_or_else(|error| match error.downcast() {
        Ok(CannotStart(error)) => run::cannot_start(&args.command[0], &error),
        Err(error) => {
            tell(format_args!("{error:#}"));
            OUR_FAILURE.into()
        }
    })
}

#[derive(Debug, thiserror::Error)]
#[error(transparent)]
struct CannotStart(io::Error);

fn compare(args: &Args) -> Result<ExitCode> {
    let mut sides = [Side::new(Adapter::Rs, args)?, Side::new(Adapter::Intel, args)?];
    let input = Input::take().context("can't keep stdin for each run")?;

    // The terminal tells the program of Ctrl-C too. The first lets it end, and the second ends both.
    let stop = Arc::new(AtomicBool::new(false));
    signal_hook::flag::register_conditional_shutdown(SIGINT, INTERRUPTED.into(), stop.clone())?;
    signal_hook::flag::register(SIGINT, stop.clone())?;

    let mut interrupted = None;
    'rounds: for round in 0..=args.runs {
        // Each goes first in turn, so that a machine which heats up favours neither.
        for index in if round % 2 == 0 { [0, 1] } else { [1, 0] } {
            let side = &mut sides[index];
            let run = match round {
                0 => format!("the warm-up on {}", side.adapter),
                _ => format!("run {round} of {} on {}", args.runs, side.adapter),
            };
            tell(&run);
            if !side.run(&input, &stop)? {
                interrupted = Some(run);
                break 'rounds;
            }
        }
        if !sides.iter().all(Side::is_genuine) {
            break;
        }
    }
    let is_well = report::print(args, &sides, interrupted.as_deref(), &mut io::stdout())?;
    Ok(ExitCode::from(match () {
        () if interrupted.is_some() => INTERRUPTED,
        () if !sides.iter().all(Side::is_genuine) => OUR_FAILURE,
        () => u8::from(!is_well),
    }))
}

impl Side {
    fn new(adapter: Adapter, args: &Args) -> Result<Self> {
        let mut command = Command::new(&args.command[0]);
        adapter.give_to(command.args(&args.command[1..]))?;
        if args.soft_gpu {
            soft_gpu::prepare(&mut command)?;
        }
        Ok(Self {
            adapter,
            command,
            statuses: Vec::new(),
            measured: Vec::new(),
            output: None,
            variation: None,
            evidence: None,
            last_words: None,
        })
    }

    /// Whether every run so far has used the adapter.
    fn is_genuine(&self) -> bool {
        self.evidence.as_ref().is_none_or(|evidence| evidence.fault.is_none())
    }

    /// Returns false, and records nothing, once `stop` is set.
    fn run(&mut self, input: &Input, stop: &AtomicBool) -> Result<bool> {
        let is_warm_up = self.statuses.is_empty();
        let logs = Logs::ask_of(&mut self.command, self.adapter, is_warm_up)?;
        // Files and not pipes: reading those would compete with the program, and would never end if
        // it left a daemon behind.
        let new_file = || tempfile::tempfile().context("can't make a temporary file");
        let (stdout, stderr) = (new_file()?, new_file()?);
        self.command.stdin(input.replay()?).stdout(stdout.try_clone()?).stderr(stderr.try_clone()?);
        if stop.load(Ordering::Relaxed) {
            return Ok(false);
        }
        let start = Instant::now();
        let (status, usage) = os::run_measured(&mut self.command).map_err(CannotStart)?;
        let wall = start.elapsed();
        if stop.load(Ordering::Relaxed) {
            return Ok(false);
        }

        let evidence = logs.read(self.adapter);
        let is_genuine = evidence.fault.is_none();
        if self.last_words.is_none() && !(is_genuine && status.success()) {
            self.last_words = Some(output::last_lines(&stderr)?);
        }
        if is_warm_up || !is_genuine {
            self.evidence = Some(evidence);
        }
        self.statuses.push(status);
        // A first run often says more, as when it downloads or compiles something.
        if !is_warm_up {
            self.measured.push((wall, usage));
            match &self.output {
                None => self.output = Some(stdout),
                Some(_) if self.variation.is_some() => {}
                Some(first) => self.variation = output::first_difference([first, &stdout])?,
            }
        }
        Ok(true)
    }
}
