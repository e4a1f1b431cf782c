//! `ur-l0-rs run`

use std::ffi::OsString;
use std::fs::{self, File};
use std::io::Read;
use std::path::{self, Path, PathBuf};
use std::process::{Command, ExitCode};
use std::{env, io};

use anyhow::{Context, Result, ensure};

use crate::doctor::Runtime;
use crate::libraries::ADAPTER;
use crate::search_path::{self, FORCE_LOAD};
use crate::{os, runtimes, soft_gpu, tell};

/// As `env` has them, to set them apart from the command's own.
const OUR_FAILURE: u8 = 125;
const CANNOT_START: u8 = 126;
const NOT_FOUND: u8 = 127;

#[derive(clap::Args)]
pub struct Args {
    /// Use the software GPU, which needs no hardware, in place of the machine's own
    #[arg(long)]
    soft_gpu: bool,
    /// Write host calls and device times to a file that Perfetto opens
    #[arg(long, value_name = "FILE")]
    trace: Option<PathBuf>,
    /// Print a table of calls, time and memory at exit
    #[arg(long)]
    stats: bool,
    /// The program and its arguments
    #[arg(required = true, trailing_var_arg = true)]
    command: Vec<OsString>,
}

pub fn main(args: &Args) -> ExitCode {
    let mut command = Command::new(&args.command[0]);
    command.args(&args.command[1..]);
    if let Err(error) = prepare(args, &mut command) {
        tell(format_args!("{error:#}"));
        return OUR_FAILURE.into();
    }
    os::hand_over_to(&mut command).unwrap_or_else(|error| {
        tell(format_args!("can't start `{}`: {error}", command.get_program().display()));
        if error.kind() == io::ErrorKind::NotFound { NOT_FOUND } else { CANNOT_START }.into()
    })
}

fn prepare(args: &Args, command: &mut Command) -> Result<()> {
    search_path::prefer_ours(command)?;
    if env::var_os(FORCE_LOAD).is_some() {
        tell(format_args!(
            "running without {FORCE_LOAD}, which would override the choice of adapter"
        ));
    }
    pass_built_in_adapters(command)?;
    if args.soft_gpu {
        soft_gpu::prepare(command)?;
    }
    if let Some(file) = &args.trace {
        begin_trace(file).with_context(|| format!("can't trace to {}", file.display()))?;
        command.env("UR_L0_RS_TRACE", path::absolute(file)?);
    }
    command.envs(args.stats.then_some(("UR_L0_RS_STATS", "1")));
    Ok(())
}

/// A loader with Intel's adapters built in never opens the files that the search path leads to.
/// Only `UR_ADAPTERS_FORCE_LOAD` gets past them, but every loader in the program obeys that, and
/// then loads nothing else.
fn pass_built_in_adapters(command: &mut Command) -> Result<()> {
    let all = runtimes::near(command.get_program());
    let Some(runtime) = all.iter().find(|it| runtimes::has_intels_adapters(it)) else {
        return Ok(());
    };
    let fact = format!("{} has Intel's adapters built in", runtime.display());
    let obstacle = match all.iter().find(|other| other.parent() != runtime.parent()) {
        Some(other) => Some(format!("the program may load {} instead", other.display())),
        None => match Runtime::probe(runtime, None)?.0 {
            Ok(Runtime::Served { .. }) => None,
            Ok(Runtime::Unknown { .. }) => Some("its release is not served".into()),
            Err(error) => Some(format!("it fails to start: {error}")),
        },
    };
    if let Some(obstacle) = obstacle {
        tell(format_args!(
            "{fact}, and a program that loads it gets them and not this adapter, which can't be forced on it because {obstacle}"
        ));
        return Ok(());
    }
    let mut forced = search_path::entry(&ADAPTER.path()?)?;
    let others = os::OTHER_ADAPTERS.map(|name| runtime.with_file_name(name));
    for other in others.iter().filter(|other| other.exists()) {
        forced.extend([",".into(), search_path::entry(other)?]);
    }
    command.env(FORCE_LOAD, forced);
    tell(format_args!(
        "{fact}, so {FORCE_LOAD} loads this adapter, and the other back ends that are built in are off"
    ));
    Ok(())
}

/// Each process that uses the adapter adds its events to this file.
fn begin_trace(file: &Path) -> Result<()> {
    const OPENING: &str = "{\"traceEvents\":[\n";
    if file.exists() {
        ensure!(file.is_file(), "it is not a regular file");
        let mut start = Vec::new();
        File::open(file)?.take(OPENING.len() as u64).read_to_end(&mut start)?;
        // As after `run --trace script.py`.
        ensure!(
            start.is_empty() || start == OPENING.as_bytes(),
            "it exists, and is not a trace of ours"
        );
    }
    Ok(fs::write(file, format!("{OPENING}]}}\n"))?)
}
