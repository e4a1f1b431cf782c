//! `ur-l0-rs doctor`: follows the chain from the GPU up to SYCL's loader, and names what is broken.

mod level_zero;
mod probe;
mod runtime;
mod settings;

use std::fmt;
use std::io::Write;
use std::path::PathBuf;

use anyhow::Result;
pub use probe::{Machine, Probe, Runtime};

#[derive(clap::Args)]
pub struct Args {
    /// The UR loader (libur_loader, or libsycl) of your program's oneAPI, if it isn't found by itself
    #[arg(long, value_name = "FILE")]
    runtime: Option<PathBuf>,
    /// Where `sys` and `dev` are
    #[arg(long, hide = true, default_value = "/")]
    system_root: PathBuf,
}

pub enum Finding {
    Fine(String),
    Note(String),
    Problem { cause: String, remedy: String },
}

impl Finding {
    pub fn problem(cause: impl Into<String>, remedy: impl Into<String>) -> Self {
        Self::Problem { cause: cause.into(), remedy: remedy.into() }
    }

    fn is_problem(&self) -> bool {
        matches!(self, Self::Problem { .. })
    }
}

impl fmt::Display for Finding {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        match self {
            Self::Fine(fact) => write!(f, "ok       {fact}"),
            Self::Note(fact) => write!(f, "note     {fact}"),
            Self::Problem { cause, remedy } => write!(f, "PROBLEM  {cause}\n         {remedy}"),
        }
    }
}

/// Returns whether all is well.
pub fn main(args: &Args, out: &mut impl Write) -> Result<bool> {
    let mut findings = Vec::new();
    match Machine::probe(None) {
        Ok(machine) => {
            findings.extend(settings::check(&machine.adapter));
            findings.extend(level_zero::check(&machine, &args.system_root));
            findings.extend(machine.bad_exit.as_ref().map(|how| {
                Finding::problem(
                    format!("Level Zero starts, but at exit {how}"),
                    "Update the driver and the loader. If it stays, report `ur-l0-rs selftest`'s output.",
                )
            }));
            let gpus = machine.adapter.gpus().count();
            findings.extend(runtime::check_loaders(args.runtime.as_deref(), gpus));
        }
        Err(error) => findings.push(Finding::problem(
            format!("the adapter can't start Level Zero: {error:#}"),
            "UR_L0_DEBUG=1 ur-l0-rs devices shows each call that it makes.",
        )),
    }
    findings.push(runtime::check_search());

    findings.iter().try_for_each(|finding| writeln!(out, "{finding}"))?;
    let problems = findings.iter().filter(|finding| finding.is_problem()).count();
    match problems {
        0 => writeln!(out, "\nNo problem found. `ur-l0-rs selftest` tries the GPU."),
        1 => writeln!(out, "\n1 problem found."),
        _ => writeln!(out, "\n{problems} problems found."),
    }?;
    Ok(problems == 0)
}
