//! `cargo xtask test`

use anyhow::Result;

use crate::cargo::{self, build_library, cargo};
use crate::process::Checked;
use crate::setup::level_zero::loader_is_current;
use crate::stack::{Adapter, Stack};
use crate::{demo, package, releases, run, suites, sycl_tests};

/// The cargo tests that are skipped with the system's Level Zero loader, one name to a line.
const NEED_CURRENT_LOADER: &str = include_str!("../need-current-loader.txt");

#[derive(clap::Args)]
pub struct Args {
    /// Run the tests of the Windows build instead, under Wine
    #[arg(long)]
    windows: bool,
    /// Run only the tests on Intel's GPU driver; arguments are words of their names
    #[arg(long, conflicts_with = "windows")]
    real_driver: bool,
    /// With --real-driver, the adapter to test
    #[arg(long, value_enum, default_value = "rs", requires = "real_driver")]
    adapter: Adapter,
    /// Run only the programs of tests/sycl; arguments are words of their names, then options
    #[arg(long, conflicts_with_all = ["windows", "real_driver"])]
    sycl: bool,
    /// Arguments for `cargo test`, such as `-p soft-gpu` or a test's name
    #[arg(trailing_var_arg = true, allow_hyphen_values = true)]
    cargo_args: Vec<String>,
}

pub fn main(args: &Args) -> Result<()> {
    if args.windows {
        return crate::windows::test(&args.cargo_args);
    }
    if args.real_driver {
        return crate::real_driver::main(args.adapter, &args.cargo_args);
    }
    if args.sycl {
        return sycl_tests::main(&args.cargo_args);
    }
    cargo_test(&args.cargo_args)?;
    if !args.cargo_args.is_empty() {
        return Ok(());
    }
    println!("\n== the packages");
    package::main(&package::Args { profile: "dev".into(), check: Some(package::Check::Quick) })?;
    if !loader_is_current() {
        println!("\n== the demo");
        demo::main(&run::Options {
            adapter: Adapter::Rs,
            validate: false,
            profile: "release".into(),
        })?;
        println!("\nskipped, for want of a current Level Zero loader:");
        println!("  {} cargo tests, shown above as filtered out", skipped_tests().len());
        println!(
            "  the demo under validation and on Intel's two adapters, tests/sycl and the quick suites"
        );
        return Ok(());
    }
    for adapter in [Adapter::Rs, Adapter::V1, Adapter::V2] {
        println!("\n== the demo on {}", adapter.file_name());
        let validate = adapter == Adapter::Rs;
        demo::main(&run::Options { adapter, validate, profile: "release".into() })?;
    }
    println!("\n== the SYCL programs");
    sycl_tests::main(&[])?;
    println!("\n== the quick suites");
    suites::main(&suites::Args::quick())
}

fn cargo_test(args: &[String]) -> Result<()> {
    let stack = Stack::install()?.with_headers()?;
    let selection = Selection::of(args);
    // Cargo builds no shared library for a test. The software GPU's tests don't load the adapter.
    build_library(cargo::SOFT_GPU, selection.profile)?;
    let mut command = cargo();
    command.envs(releases::runtimes::variables(&stack)?);
    if selection.packages != [cargo::SOFT_GPU] {
        build_library(cargo::ADAPTER, selection.profile)?;
        build_library(cargo::PLACEHOLDER, selection.profile)?;
    }
    stack.environment.apply(&mut command);
    command.arg("test").args(selection.packages.is_empty().then_some("--workspace"));
    command.args(args).args(args.iter().all(|arg| arg != "--").then_some("--"));
    command.args(skipped_tests().into_iter().flat_map(|name| ["--skip", name])).run()
}

pub fn skipped_tests() -> Vec<&'static str> {
    let is_name = |line: &&str| !line.is_empty() && !line.starts_with('#');
    if loader_is_current() {
        Vec::new()
    } else {
        NEED_CURRENT_LOADER.lines().filter(is_name).collect()
    }
}

/// What the arguments for `cargo test` choose.
#[derive(Debug, PartialEq)]
struct Selection<'a> {
    packages: Vec<&'a str>,
    profile: &'a str,
}

impl<'a> Selection<'a> {
    fn of(args: &'a [String]) -> Self {
        let mut selection = Self { packages: Vec::new(), profile: "dev" };
        let mut words =
            args.iter().take_while(|arg| *arg != "--").flat_map(|arg| arg.splitn(2, '='));
        while let Some(word) = words.next() {
            match word {
                "-p" | "--package" => selection.packages.extend(words.next()),
                "-r" | "--release" => selection.profile = "release",
                "--profile" => selection.profile = words.next().unwrap_or(selection.profile),
                "--workspace" => selection.packages.push("*"),
                _ => selection.packages.extend(word.strip_prefix("-p")),
            }
        }
        selection
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_packages_and_the_profile_are_read_up_to_the_harnesss_arguments() {
        let args = "-p a --package=b -pc name --release -- --profile x";
        let args: Vec<String> = args.split(' ').map(String::from).collect();
        let expected = Selection { packages: vec!["a", "b", "c"], profile: "release" };
        assert_eq!(Selection::of(&args), expected);
    }
}
