//! `cargo xtask run`

use std::ffi::{OsStr, OsString};
use std::os::unix::process::{CommandExt, ExitStatusExt};
use std::path::PathBuf;
use std::process::{Command, ExitCode};

use anyhow::{Context, Result};

use crate::process::cannot_start;
use crate::real_driver::{Emulation, Product};
use crate::stack::{Adapter, Stack};
use crate::{checkout, validation, value_name};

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
    /// Put SYCL's and Level Zero's headers and libraries on a C++ compiler's paths
    #[arg(long)]
    headers: bool,
    /// Run over Intel's GPU driver, on an emulation of this product that skips kernels
    #[arg(long, value_enum, value_name = "PRODUCT")]
    real_driver: Option<Product>,
    /// The program to run, in the current folder
    program: OsString,
    /// Its arguments
    #[arg(trailing_var_arg = true, allow_hyphen_values = true)]
    arguments: Vec<OsString>,
}

pub fn main(args: &Args) -> Result<ExitCode> {
    let mut command = match args.real_driver {
        Some(product) => {
            let Options { adapter, profile, .. } = &args.options;
            Emulation::new(&Stack::install()?, product, *adapter, profile, &args.options.stage())?
                .command(&args.program)
        }
        None => over_soft_gpu(&args.options, &args.program)?,
    };
    command.args(&args.arguments);
    if args.headers {
        Stack::install()?.with_headers()?.environment.apply(&mut command);
    }
    if !args.options.validate {
        // With no process in between, signals and the terminal are the command's own.
        return Err(command.exec()).context(cannot_start(&command));
    }
    let status = validation::run(command)?;
    // As a shell does it.
    let code = status.code().or(status.signal().map(|signal| 128 + signal));
    Ok(code.and_then(|code| u8::try_from(code).ok()).map_or(ExitCode::FAILURE, ExitCode::from))
}

pub fn over_soft_gpu(options: &Options, program: impl AsRef<OsStr>) -> Result<Command> {
    let Options { adapter, profile, .. } = options;
    Ok(Stack::install()?.over_soft_gpu(*adapter, profile, &options.stage())?.command(program))
}

impl Options {
    pub fn stage(&self) -> PathBuf {
        checkout().join(format!("target/stage/{}-{}", self.profile, value_name(&self.adapter)))
    }
}
