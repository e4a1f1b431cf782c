//! `ur-l0-rs run`

use std::ffi::{OsStr, OsString};
use std::fs::{self, File};
use std::io::{self, Read};
use std::path::{self, Path, PathBuf};
use std::process::{Command, ExitCode};

use anyhow::{Context, Result, ensure};

use crate::adapter::{Adapter, EXPLAIN};
use crate::{os, soft_gpu, tell};

/// As `env` has them, to set them apart from the command's own.
pub const OUR_FAILURE: u8 = 125;
const CANNOT_START: u8 = 126;
const NOT_FOUND: u8 = 127;

#[derive(clap::Args)]
pub struct Args {
    /// The Level Zero adapter that the program gets
    #[arg(long, value_enum, ignore_case = true, default_value = "rs")]
    adapter: Adapter,
    /// Print the message of each call that fails, and not only that of a lost device
    #[arg(long)]
    explain: bool,
    /// Use the software GPU, which needs no hardware, in place of the machine's own
    #[arg(long)]
    soft_gpu: bool,
    /// Write host calls and device times to a file that Perfetto opens
    #[arg(long, value_name = "FILE")]
    trace: Option<PathBuf>,
    /// Leave the host calls out of the trace, which makes it far smaller
    #[arg(long, requires = "trace")]
    no_host_calls: bool,
    /// Print the hottest kernels, the calls and the memory at exit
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
    os::hand_over_to(&mut command).unwrap_or_else(|error| cannot_start(&args.command[0], &error))
}

pub fn cannot_start(program: &OsStr, error: &io::Error) -> ExitCode {
    tell(format_args!("can't start `{}`: {error}", program.display()));
    if error.kind() == io::ErrorKind::NotFound { NOT_FOUND } else { CANNOT_START }.into()
}

fn prepare(args: &Args, command: &mut Command) -> Result<()> {
    ensure!(
        args.adapter == Adapter::Rs || !(args.trace.is_some() || args.stats || args.explain),
        "--trace, --stats and --explain don't work on Intel's adapter"
    );
    args.adapter.give_to(command)?;
    if args.soft_gpu {
        soft_gpu::prepare(command)?;
    }
    if let Some(file) = &args.trace {
        begin_trace(file).with_context(|| format!("can't trace to {}", file.display()))?;
        command.env("UR_L0_RS_TRACE", path::absolute(file)?);
    }
    command.envs(args.no_host_calls.then_some(("UR_L0_RS_TRACE_HOST_CALLS", "0")));
    command.envs(args.explain.then_some((EXPLAIN, "1")));
    command.envs(args.stats.then_some(("UR_L0_RS_STATS", "1")));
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
