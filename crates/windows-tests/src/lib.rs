//! What the tests of the Windows build share. Run them with `cargo xtask test --windows`.

#![cfg(windows)]

#[macro_use]
pub mod calls;

pub mod command;
pub mod folder;
pub mod runtime;
pub mod session;
pub mod sycl;

pub use ur_l0_sys::ur;
