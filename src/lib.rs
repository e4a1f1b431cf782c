//! A Unified Runtime adapter for Level Zero. docs/internals/architecture.md is the guide.
//!
//! The modules stand from the top layer down, and each imports only from those below it.
//! A module that needs `unsafe` says why, here or at its own declaration.

#![deny(unsafe_code)]

#[allow(unsafe_code, reason = "the C entry points")]
mod entry;

#[allow(unsafe_code, reason = "only a handler knows the length of some C arrays")]
mod api;

mod interop;

mod graph;

mod queue;

mod command;

#[allow(unsafe_code, reason = "passes the program's kernel arguments on without copying them")]
mod program;

mod memory;

mod context;

mod usm;

mod event;

mod adapter;

mod platform;

mod device;

#[allow(unsafe_code, reason = "calls the functions of Level Zero's extensions")]
mod ext;

#[allow(unsafe_code, reason = "calls Level Zero")]
mod ze;

mod telemetry;

#[allow(unsafe_code, reason = "converts C's pointers")]
mod abi;

mod base;
