//! `ur-l0-rs`. docs/guide/run.md is its manual.

#[macro_use]
mod ur;

mod adapter;
mod child;
mod compare;
mod description;
mod devices;
mod doctor;
mod install;
mod libraries;
#[cfg_attr(unix, path = "os/linux.rs")]
#[cfg_attr(windows, path = "os/windows.rs")]
mod os;
mod run;
mod runtimes;
mod search_path;
mod selftest;
mod soft_gpu;

use std::io::{self, Write};
use std::path::PathBuf;
use std::process::ExitCode;

use clap::Parser;

/// Runs SYCL programs on ur-adapter-level-zero-rs, a Unified Runtime adapter for Intel GPUs.
#[derive(Parser)]
#[command(name = "ur-l0-rs", version)]
enum Command {
    /// Run a command on this adapter, leaving SYCL's other back ends on
    Run(run::Args),
    /// Run a command on this adapter and on Intel's, and compare time, memory and output
    Compare(compare::Args),
    /// Put the adapter in a folder for UR_ADAPTERS_SEARCH_PATH
    Install {
        /// It is made if it doesn't exist
        #[arg(value_name = "DIR")]
        folder: PathBuf,
    },
    /// Take the adapter out of a folder again
    Uninstall {
        /// The folder that was given to `install`
        #[arg(value_name = "DIR")]
        folder: PathBuf,
    },
    /// List the platforms and devices, their extensions, and how their queues submit
    Devices {
        /// Print JSON
        #[arg(long)]
        json: bool,
    },
    /// Say why there is no GPU, or why this adapter isn't in use, and what to do
    Doctor(doctor::Args),
    /// Try copies, kernels, events and command buffers on each GPU, and print a report
    Selftest(selftest::Args),
    #[command(hide = true, subcommand)]
    Probe(doctor::Probe),
    #[command(hide = true)]
    Exercise(selftest::Exercise),
}

fn main() -> ExitCode {
    let out = &mut io::stdout();
    let succeed = |()| ExitCode::SUCCESS;
    let judge = |is_well| if is_well { ExitCode::SUCCESS } else { ExitCode::FAILURE };
    let outcome = match Command::parse() {
        Command::Run(args) => return run::main(&args),
        Command::Compare(args) => return compare::main(&args),
        Command::Install { folder } => install::install(&folder, out).map(succeed),
        Command::Uninstall { folder } => install::uninstall(&folder, out).map(succeed),
        Command::Devices { json } => devices::main(json, out).map(succeed),
        Command::Doctor(args) => doctor::main(&args, out).map(judge),
        Command::Selftest(args) => selftest::main(&args, out).map(judge),
        Command::Probe(probe) => probe.main(out).map(succeed),
        Command::Exercise(exercise) => exercise.main(out).map(succeed),
    };
    outcome.unwrap_or_else(|error| {
        // As with `| head`.
        let has_no_reader = |error: &io::Error| error.kind() == io::ErrorKind::BrokenPipe;
        if !error.downcast_ref().is_some_and(has_no_reader) {
            tell(format_args!("{error:#}"));
        }
        ExitCode::FAILURE
    })
}

fn tell(message: impl std::fmt::Display) {
    // With stderr closed there is nobody to tell.
    let _ = writeln!(io::stderr(), "ur-l0-rs: {message}");
}
