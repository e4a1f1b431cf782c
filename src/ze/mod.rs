//! The edge towards Level Zero: its functions, and handles that free themselves.
//!
//! A wrapper is safe to call given live handles. That memory and kernels outlive the commands
//! that use them is up to the layers above, and to the program.

mod bindless;
mod context;
mod description;
mod device;
mod driver;
mod event;
mod extensions;
mod foreign;
mod functions;
mod image;
mod list;
mod loader;
mod module;
mod owned;
mod semaphore;
mod sharing;
mod slots;
mod structures;
mod sysman;
mod virtual_memory;
mod waiting;

pub use bindless::{BindlessFns, BindlessImage, Pixels};
pub use context::{Context, Placement};
pub use device::Device;
pub use driver::Driver;
pub use event::{Counter, Event, EventPool};
pub use extensions::graph::{CaptureFns, ExecutableGraph, Graph, GraphFns};
pub use extensions::{
    ArgumentFns, CounterEventFns, HostTaskFns, ImmediateAppendFns, ImportFns, MutableListFns,
    Mutation, Mutations,
};
pub use foreign::ForeignMemory;
pub use functions::functions;
pub use image::{Direction, Image, Sampler, Transfer};
pub use list::{CommandQueue, Engine, Fence, List, Region, Sync};
pub use loader::{checks_leaks, is_validated, start};
pub use module::{Kernel, Log, Module, ModuleInput};
pub use owned::destroy_all;
pub use semaphore::{Operation, Semaphore, SemaphoreFns};
pub use sharing::{IpcExport, IpcHandle, Unpooled};
pub use slots::Slots;
pub use structures::{Tagged, text};
pub use sysman::Sysman;
pub use virtual_memory::{Access, Mapping, Origin, Physical, Reservation, View};

use ur_l0_sys::ze::ze_result_t;

use crate::error::{Error, Result};

/// A timeout that never ends.
pub const FOREVER: u64 = u64::MAX;

/// Calls a function of the loader, or with `table =>` one of an extension, giving a `Result`.
macro_rules! call {
    ($name:ident($($argument:expr),* $(,)?)) => {
        $crate::ze::check(stringify!($name), $crate::ze::status!($name($($argument),*)))
    };
    ($table:expr => $name:ident($($argument:expr),* $(,)?)) => {
        $crate::ze::check(
            stringify!($name),
            $crate::ze::announced!($name, ($table.$name)($($argument),*)),
        )
    };
}

/// Like `call!`, but gives the driver's own result.
macro_rules! status {
    ($name:ident($($argument:expr),* $(,)?)) => {
        match $crate::ze::functions().$name {
            Some(function) => $crate::ze::announced!($name, function($($argument),*)),
            None => ur_l0_sys::ze::ze_result_t::ERROR_UNSUPPORTED_FEATURE,
        }
    };
}

/// The call stands twice, so that the plain one has no guard to keep.
macro_rules! announced {
    ($name:ident, $call:expr) => {
        if $crate::ze::is_instrumented() {
            let _turn = $crate::ze::announce(stringify!($name));
            $call
        } else {
            $call
        }
    };
}

/// Calls a query that reports NOT_READY as an answer, giving whether it was ready.
macro_rules! ready {
    ($name:ident($($argument:expr),*)) => {
        match $crate::ze::status!($name($($argument),*)) {
            ur_l0_sys::ze::ze_result_t::NOT_READY => Ok(false),
            result => $crate::ze::check(stringify!($name), result).map(|()| true),
        }
    };
}
use functions::{announce, is_instrumented};
use {announced, call, ready, status};

#[inline]
fn check(call: &'static str, result: ze_result_t) -> Result {
    if result == ze_result_t::SUCCESS { Ok(()) } else { Err(Error::driver(call, result)) }
}

/// Runs a call that writes one value.
fn produce<T: Default>(call: impl FnOnce(*mut T) -> Result) -> Result<T> {
    let mut value = T::default();
    call(&mut value).map(|()| value)
}

/// Runs a call twice: for the count, and then for the elements.
fn enumerate<T: Clone, Count>(
    blank: T,
    mut call: impl FnMut(*mut Count, *mut T) -> Result,
) -> Result<Vec<T>>
where
    Count: Default + Copy + TryInto<usize>,
{
    let mut count = Count::default();
    call(&mut count, std::ptr::null_mut())?;
    let mut elements = vec![blank; count.try_into().unwrap_or(0)];
    if !elements.is_empty() {
        call(&mut count, elements.as_mut_ptr())?;
        elements.truncate(count.try_into().unwrap_or(0));
    }
    Ok(elements)
}
