//! A Level Zero driver that executes on the CPU and checks how it is used.
//!
//! A call enters through [`abi`], which turns C arguments into Rust ones, and lands in [`api`].
//! That works on the [`object`]s, and hands commands to the [`engine`], whose thread runs them.
//! Kernels are built and run by the [`compiler`]. `docs/soft-gpu.md` is the manual.

#![cfg_attr(windows, allow(dead_code, reason = "nothing can run at exit there"))]

mod abi;
mod api;
mod clock;
mod compiler;
mod config;
mod engine;
mod error;
mod handle;
mod hooks;
mod object;
mod os;
mod process;
mod report;
