//! The project's commands. `docs/internals/testing.md` is their manual.

mod apps;
mod bench;
mod bindings;
mod cargo;
mod conformance;
mod demo;
mod differential;
mod generate;
mod listing;
mod package;
mod parallel;
mod process;
mod real_driver;
mod releases;
mod reliability;
mod run;
mod sanitize;
mod setup;
mod stack;
mod suites;
mod supervise;
mod sycl_tests;
mod test;
mod validation;
mod windows;

use std::path::{Path, PathBuf};
use std::process::ExitCode;

use clap::Parser;

/// Each command sets up what it needs, in a cache outside the checkout.
#[derive(Parser)]
#[command(bin_name = "cargo xtask")]
enum Task {
    /// Run a dpnp computation on the software GPU, and check it against NumPy
    Demo(run::Options),
    /// Run a command over the software GPU; `python` there has dpctl and dpnp
    Run(run::Args),
    /// Run all tests, or with arguments only those cargo tests
    Test(test::Args),
    /// Check real applications against the CPU, on our adapter and on Intel's
    Apps(apps::Args),
    /// Compare our adapter with Intel's on dpctl's and dpnp's test suites
    Suites(suites::Args),
    /// Compare our adapter with Intel's on UR's conformance suite
    Conformance(conformance::Args),
    /// Compare our adapter with Intel's on a folder of SYCL programs
    Differential(differential::Args),
    /// Check or build the libraries for Windows
    #[command(subcommand)]
    Windows(windows::Task),
    /// Run the reliability tests at full length
    Reliability(reliability::Args),
    /// Run the adapter's tests under AddressSanitizer and ThreadSanitizer
    Sanitize(sanitize::Args),
    /// Build the tarball and the wheel in target/dist
    Package(package::Args),
    /// Compare our adapter's cost per call with that of Intel's
    Bench(bench::Args),
    /// Write the bindings in crates/sys and crates/xe-device, and the C header in include
    Generate(generate::Args),
}

fn main() -> ExitCode {
    let succeed = |()| ExitCode::SUCCESS;
    let outcome = match Task::parse() {
        Task::Demo(options) => demo::main(&options).map(succeed),
        Task::Run(args) => run::main(&args),
        Task::Test(args) => test::main(&args).map(succeed),
        Task::Apps(args) => apps::main(&args).map(succeed),
        Task::Suites(args) => suites::main(&args).map(succeed),
        Task::Conformance(args) => conformance::main(&args).map(succeed),
        Task::Differential(args) => differential::main(&args).map(succeed),
        Task::Windows(task) => windows::main(&task).map(succeed),
        Task::Reliability(args) => reliability::main(&args).map(succeed),
        Task::Sanitize(args) => sanitize::main(&args).map(succeed),
        Task::Package(args) => package::main(&args).map(succeed),
        Task::Bench(args) => bench::main(&args).map(succeed),
        Task::Generate(args) => generate::main(&args).map(succeed),
    };
    outcome.unwrap_or_else(|error| {
        eprintln!("error: {error:#}");
        ExitCode::FAILURE
    })
}

fn checkout() -> &'static Path {
    Path::new(env!("CARGO_MANIFEST_DIR")).ancestors().nth(2).expect("this is crates/xtask")
}

fn python_folder() -> PathBuf {
    checkout().join("python")
}

/// The name that the command line uses.
fn value_name(value: &impl clap::ValueEnum) -> String {
    value.to_possible_value().expect("no value is hidden").get_name().to_owned()
}
