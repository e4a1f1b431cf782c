//! A Level Zero driver that executes on the CPU and checks how it is used.
//!
//! A call enters through [`abi`], which turns C arguments into Rust ones, and lands in [`api`].
//! The function there works on [`object`]s, and hands commands to the [`engine`], whose thread
//! runs them. The [`compiler`] builds and runs kernels. `docs/guide/software-gpu.md` is the manual.
//!
//! Outside `object`, no files import one another in a circle. Where a lower layer needs something
//! of a higher one, [`lifecycle`] hands it in when the library is loaded.

#![allow(rustdoc::private_intra_doc_links, reason = "a cdylib is documented with private items")]
#![cfg_attr(windows, allow(dead_code, reason = "on Windows, the driver runs nothing at exit"))]

mod abi;
mod api;
mod clock;
mod compiler;
mod config;
mod engine;
mod error;
mod function;
mod handle;
mod hooks;
#[cfg(target_os = "linux")]
mod icd;
mod lifecycle;
mod object;
mod os;
mod process;
mod report;
