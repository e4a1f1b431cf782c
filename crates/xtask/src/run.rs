//! `cargo xtask run`

use std::ffi::OsString;
use std::os::unix::process::ExitStatusExt;
use std::process::{ExitCode, ExitStatus};

use anyhow::{Context, Result};

use crate::process::cannot_start;
use crate::stack::{Adapter, Stack};
use crate::validation;

#[derive(clap::Args)]
pub struct Options {
    /// The UR adapter for Level Zero
    #[arg(long, value_enum, default_value = "rs")]
    pub adapter: Adapter,
    /// Fail on any finding of the validation layer, its leak checker or the software GPU
    #[arg(long)]
    pub validate: bool,
    /// The cargo profile of our adapter and the software GPU
    #[arg(long, default_value = "release")]
    pub profile: String,
}

#[derive(clap::Args)]
pub struct Args {
    #[command(flatten)]
    options: Options,
    /// The program and its arguments
    #[arg(required = true, trailing_var_arg = true)]
    command: Vec<OsString>,
}

pub fn main(args: &Args) -> Result<ExitCode> {
    let status = over_soft_gpu(&args.options, &args.command)?;
    // As a shell does it.
    let code = status.code().or(status.signal().map(|signal| 128 + signal));
    Ok(code.and_then(|code| u8::try_from(code).ok()).map_or(ExitCode::FAILURE, ExitCode::from))
}

pub fn over_soft_gpu(options: &Options, words: &[OsString]) -> Result<ExitStatus> {
    let (program, arguments) = words.split_first().context("there is no command")?;
    let stage = tempfile::tempdir()?;
    let stack = Stack::install()?;
    let environment = stack.over_soft_gpu(options.adapter, &options.profile, stage.path())?;
    let mut command = environment.command(program);
    command.args(arguments);
    if options.validate {
        validation::run(command, stage.path())
    } else {
        command.status().with_context(|| cannot_start(&command))
    }
}
