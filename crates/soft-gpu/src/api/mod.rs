//! The entry points, with their arguments already in Rust types. `abi::tables` lists them.

// The signatures are Level Zero's.
#![allow(clippy::too_many_arguments)]

pub mod append;
pub mod bindless;
pub mod context;
pub mod device;
pub mod driver;
pub mod event;
pub mod fabric;
pub mod fence;
pub mod graph;
pub mod image;
pub mod kernel;
pub mod launch;
pub mod list;
pub mod memory;
pub mod module;
pub mod mutable;
pub mod properties;
pub mod queue;
pub mod semaphore;
pub mod sharing;
pub mod sysman;
pub mod transfer;
pub mod virtual_memory;

use crate::error::Result;

/// The body of a getter.
fn answer<T>(out: &mut T, value: T) -> Result {
    *out = value;
    Ok(())
}
