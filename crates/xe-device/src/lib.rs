//! An emulated `xe` kernel device. With this library preloaded, Intel's unmodified GPU driver runs
//! in hardware mode, and an interpreter executes its command buffers.
//! `docs/internals/intel-driver.md` is the manual.

#![cfg(all(target_os = "linux", target_arch = "x86_64"))]

mod built_in;
mod clock;
mod config;
mod device;
mod engine;
mod history;
mod hooks;
mod interpose;
mod kernel;
mod operation;
mod tree;

/// The interface of Linux's `xe` driver.
#[rustfmt::skip]
#[allow(dead_code, nonstandard_style, unsafe_op_in_unsafe_fn)]
#[allow(clippy::all, clippy::undocumented_unsafe_blocks)]
mod uapi;

/// Prints a line that fails the run under `cargo xtask test --real-driver`.
fn report(error: &anyhow::Error) {
    eprintln!("xe-device: error: {error:#}");
}
