//! Level Zero's extensions: a function table for each, and the capabilities probed from them.
//!
//! A table is whole or absent. Its functions come from the loader, or straight from the driver where
//! the loader doesn't know them.

mod argument_size;
mod bindless;
mod capabilities;
mod counter_event;
mod ddi;
mod graph;
mod host_import;
mod host_task;
mod immediate_append;
mod mutable_list;
mod semaphore;
mod table;
mod version;

pub use bindless::{BindlessFns, BindlessImage, Pixels};
pub use capabilities::{Driver, OPENCL_EXTENSIONS};
pub use graph::{CaptureFns, ExecutableGraph, Graph, GraphFns};
pub use mutable_list::{MutableListFns, Mutations};
pub use semaphore::{Operation, Semaphore, SemaphoreFns};
