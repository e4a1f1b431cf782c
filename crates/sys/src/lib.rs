//! The C types of Unified Runtime and Level Zero, written by `cargo xtask generate`.
//!
//! Nothing is linked: each C function appears as a function pointer type of the same name.
//! A C enum is an integer newtype, since a caller may pass any value, and its constants drop
//! the enum's prefix. Flags are plain `u32` constants.

#![no_std]
#![allow(nonstandard_style, unpredictable_function_pointer_comparisons, clippy::all)]

/// The newest Unified Runtime API.
#[rustfmt::skip]
pub mod ur;

/// The API of each oneAPI release: that of the next newer one, and what differs from it.
#[rustfmt::skip]
pub mod release;

/// Level Zero: its API, its dispatch tables, its loader and Intel's extensions.
#[rustfmt::skip]
pub mod ze;

/// The one module that is not generated.
pub mod intel_semaphores;
