//! `cargo xtask reliability`

use anyhow::Result;

use crate::cargo::{ADAPTER, SOFT_GPU, build_library, cargo};
use crate::process::Checked;
use crate::stack::Stack;
use crate::{test, value_name};

#[derive(Clone, Copy, clap::ValueEnum)]
enum Part {
    /// Each way for a process to end, 1,000 times
    Endings,
    /// Ten million mixed operations, and a million launches that nothing waits for
    Soak,
    /// 500 random cases on each machine
    Model,
    /// A fault at every driver call
    Sweep,
}

#[derive(clap::Args)]
pub struct Args {
    #[arg(default_values = ["endings", "soak", "model", "sweep"])]
    parts: Vec<Part>,
}

pub fn main(args: &Args) -> Result<()> {
    let stack = Stack::install()?.with_headers()?;
    build_library(SOFT_GPU, "release")?;
    build_library(ADAPTER, "release")?;
    let mut command = cargo();
    stack.environment.with("RELIABILITY_FULL_LENGTH", "1").apply(&mut command);
    command.args(["test", "--release", "--package", ADAPTER, "--test", "adapter"]);
    command.args(["--", "--show-output"]);
    command.args(args.parts.iter().map(|part| format!("reliability::{}::", value_name(part))));
    command.args(test::skipped_tests().into_iter().flat_map(|name| ["--skip", name])).run()
}
