//! What runs on each product: the tests of `tests/adapter/real_driver`, and real clients.

use std::ffi::OsString;
use std::path::Path;
use std::process::Command;

use anyhow::Result;

use super::{Emulation, Transcript};
use crate::process::Checked;
use crate::setup::onednn;
use crate::stack::Stack;
use crate::{cargo, checkout, python_folder};

const MODULE: &str = "real_driver::";
/// A client prints this before each thing that it has got through.
const STEP: &str = "reached: ";
const ONEDNN_STEPS: &str = "target/onednn_steps";

pub struct Case {
    pub name: String,
    command: Vec<OsString>,
    is_client: bool,
}

impl Case {
    pub fn all(profile: &str) -> Result<Vec<Self>> {
        let program = cargo::build_test(cargo::ADAPTER, "adapter", profile)?;
        let list = Command::new(&program).args(["--list", "--ignored", MODULE]).read()?;
        let test = |name: &str| {
            let arguments = ["--exact", name, "--ignored", "--nocapture"].map(OsString::from);
            let command = [program.clone().into()].into_iter().chain(arguments).collect();
            Self { name: name.replace(MODULE, "").replace("run::", ""), command, is_client: false }
        };
        let tests = list.lines().filter_map(|line| line.strip_suffix(": test")).map(test);
        let client = |name: &str, command| Self { name: name.into(), command, is_client: true };
        let dpnp = vec!["python".into(), python_folder().join("dpnp_steps.py").into()];
        let clients =
            [client("dpnp", dpnp), client("onednn", vec![checkout().join(ONEDNN_STEPS).into()])];
        Ok(tests.chain(clients).collect())
    }

    /// `library` is the adapter of `ours`.
    pub fn run(
        &self,
        stack: &Stack,
        ours: &Emulation,
        intels: &Emulation,
        library: &Path,
    ) -> Result<Transcript> {
        let command = |emulation: &Emulation| {
            let mut command = emulation.command(&self.command[0]);
            command.args(&self.command[1..]).env("ONEAPI_DEVICE_SELECTOR", "level_zero:*");
            command
        };
        if !self.is_client {
            let mut test = command(ours);
            test.env("UR_ADAPTERS_FORCE_LOAD", library);
            test.env("REAL_DRIVER_LAUNCHER", &ours.launcher);
            return Transcript::of(test);
        }
        if self.command[0] == checkout().join(ONEDNN_STEPS) {
            build_onednn(stack)?;
        }
        let mut transcript = Transcript::of(command(ours))?;
        if self.name == "dpnp" {
            transcript.problems.retain(|problem| !is_onemkls_leak(problem));
        }
        let steps = |output: &str| output.lines().filter(|line| line.starts_with(STEP)).count();
        let reference = Transcript::of(command(intels))?.output;
        let (reached, expected) = (steps(&transcript.output), steps(&reference));
        if expected == 0 || reached < expected {
            transcript.problems.push(format!("on Intel's adapter, it went so:\n{reference}"));
        }
        transcript.counts.push((format!("steps of {} on this adapter", self.name), reached));
        transcript.counts.push((format!("steps of {} on Intel's adapter", self.name), expected));
        Ok(transcript)
    }
}

/// oneMKL hands over the one module and kernel of its matrix product, and never releases them. The
/// adapter must leave such objects alone, since XLA destroys its own after handing them over.
fn is_onemkls_leak(problem: &str) -> bool {
    ["zeModuleCreate ", "zeKernelCreate "].iter().any(|call| problem.starts_with(call))
        && problem.ends_with("LEAK = 1")
}

fn build_onednn(stack: &Stack) -> Result<()> {
    let (prefix, program) = (onednn::install(stack)?, checkout().join(ONEDNN_STEPS));
    let library = prefix.join("lib");
    (stack.environment.command("g++").args(["-std=c++17", "-Wall", "-Werror", "-o"]).arg(&program))
        .arg(checkout().join("tests/onednn_steps.cpp"))
        .arg("-isystem")
        .arg(prefix.join("include"))
        .arg("-L")
        .arg(&library)
        .args(["-ldnnl", "-Xlinker", "-rpath", "-Xlinker"])
        .arg(&library)
        .run()
}
