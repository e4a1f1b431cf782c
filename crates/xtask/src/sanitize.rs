//! `cargo xtask sanitize`
//!
//! The adapter, the software GPU and the test program are all instrumented. The sanitizer's runtime
//! is in the test program, which exports it to the two libraries.

use std::process::Command;

use anyhow::Result;

use crate::cargo::{ADAPTER, SOFT_GPU, cargo};
use crate::process::Checked;
use crate::setup::rust_source::RustSource;
use crate::stack::Stack;
use crate::{checkout, releases, test, value_name};

/// Naming it keeps the flags away from build scripts.
const TARGET: &str = "x86_64-unknown-linux-gnu";
/// These run code that has no sanitizer's runtime, or measure the memory or the wake-ups that it changes.
const LEFT_OUT: [&str; 7] = [
    "call_counts::",
    "examples::",
    "no_thread_wakes_while_nothing_is_pending",
    "releases::sycl::",
    "device_sanitizers::",
    "reliability::endings::",
    "reliability::soak::",
];

#[derive(Clone, Copy, PartialEq, clap::ValueEnum)]
enum Sanitizer {
    Address,
    Thread,
}

#[derive(clap::Args)]
pub struct Args {
    /// Which to run
    #[arg(long, value_delimiter = ',', default_value = "address,thread")]
    only: Vec<Sanitizer>,
    /// Parts of the names of the tests to run; all by default
    tests: Vec<String>,
}

pub fn main(args: &Args) -> Result<()> {
    let stack = Stack::install()?.with_headers()?;
    for sanitizer in &args.only {
        println!("\n== the {} sanitizer", value_name(sanitizer));
        let cargo = |verb| instrumented(&stack, *sanitizer, verb);
        cargo("build")?.args(["--lib", "--package", ADAPTER, "--package", SOFT_GPU]).run()?;
        let mut tests = cargo("test")?;
        stack.environment.apply(tests.envs(releases::runtimes::variables(&stack)?));
        let skipped = LEFT_OUT.into_iter().chain(test::skipped_tests());
        tests.args(["--package", ADAPTER, "--test", "adapter", "--"]).args(&args.tests);
        tests.args(skipped.flat_map(|name| ["--skip", name])).run()?;
    }
    Ok(())
}

fn instrumented(stack: &Stack, sanitizer: Sanitizer, verb: &str) -> Result<Command> {
    let (name, mut cargo) = (value_name(&sanitizer), cargo());
    let flags = format!("-Zsanitizer={name} --cfg sanitized -Clink-arg=-Wl,--export-dynamic");
    cargo.args([verb, "--target", TARGET, "--target-dir"]);
    cargo.arg(checkout().join(format!("target/{name}-sanitizer")));
    cargo.env("RUSTC_BOOTSTRAP", "1").env("RUSTFLAGS", flags).env("CARGO_INCREMENTAL", "0");
    match sanitizer {
        // Intel's libraries leak, and so by design does the adapter's last release. The soak
        // watches for growth.
        Sanitizer::Address => cargo.env("ASAN_OPTIONS", "detect_leaks=0"),
        // It can't see the synchronisation in code that isn't instrumented, and would report races.
        Sanitizer::Thread => {
            RustSource::install(&stack.cache)?.apply(&mut cargo);
            let suppressions = checkout().join("crates/xtask/thread-sanitizer.supp");
            cargo.env("TSAN_OPTIONS", format!("halt_on_error=1 suppressions={suppressions:?}"))
        }
    };
    Ok(cargo)
}
