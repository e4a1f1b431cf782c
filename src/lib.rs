//! A Unified Runtime adapter for Level Zero. docs/architecture.md is the guide.
//!
//! The modules stand from the top layer down, and each imports only from those below it.

mod entry;

mod api;

mod description;

mod trace;

mod teardown;

mod ext;

mod queue;

mod command;

mod program;

mod memory;

mod context;

mod address_space;

mod sharing;

mod usm;

mod event;

mod adapter;

mod platform;

mod device;

mod driver;

mod ze;

mod recording;

mod abi;

mod limits;
mod lock;
mod log;

mod lifecycle;

mod settings;

mod os;

mod error;
