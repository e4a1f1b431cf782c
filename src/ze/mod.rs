//! Wrappers around Level Zero: its functions, and objects that destroy themselves when dropped.
//!
//! A wrapper is safe to call given live handles. The layers above, and the program, must keep
//! memory and kernels alive until the commands that use them have finished.

mod context;
mod device;
mod driver;
mod event;
mod foreign;
mod functions;
mod handle;
mod image;
mod list;
mod loader;
mod module;
mod owned;
mod properties;
mod sharing;
mod structures;
mod sysman;
mod virtual_memory;
mod waiting;

pub use context::{Context, Placement};
pub use driver::translate;
pub use event::{Counter, Event, EventPool};
pub use foreign::ForeignMemory;
pub use functions::{announce, functions, is_instrumented, loader};
pub use handle::*;
pub use image::{Direction, Image, Sampler, Transfer};
pub use list::{CommandQueue, Engine, EventArgs, Fence, List, Region};
pub use loader::{checks_leaks, is_validated, start};
pub use module::{Kernel, Log, Module, ModuleInput};
pub use owned::{Ownership, destroy_all};
pub use sharing::{AllocationId, IpcHandle, Unpooled};
pub use structures::{Tagged, text};
pub use sysman::Sysman;
pub use virtual_memory::{Access, Mapping, Physical, Reservation, Sharing, View};

use ur_l0_sys::ze::ze_result_t;

use crate::base::error::{Error, Result};

/// A timeout that never ends.
pub const FOREVER: u64 = u64::MAX;

/// Calls a function of the loader, or with `table =>` one of an extension, giving a `Result`.
/// With `pointer as`, it calls that pointer, and logs the call under the name that follows.
macro_rules! call {
    ($name:ident($($argument:expr),* $(,)?)) => {
        $crate::ze::check(stringify!($name), $crate::ze::status!($name($($argument),*)))
    };
    ($function:ident as $name:ident($($argument:expr),*)) => {
        $crate::ze::check(stringify!($name), $crate::ze::announced!($name, $function($($argument),*)))
    };
    ($table:expr => $name:ident($($argument:expr),* $(,)?)) => {{
        let function = $table.$name;
        $crate::ze::call!(function as $name($($argument),*))
    }};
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

/// Runs a driver call, traced and serialised if the user asked for that. The call is written twice,
/// so that the plain branch has no guard to drop.
macro_rules! announced {
    ($name:ident, $call:expr) => {
        if $crate::ze::is_instrumented() {
            let _guard = $crate::ze::announce(stringify!($name));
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
pub(crate) use {announced, call, ready, status};

#[inline]
pub fn check(call: &'static str, result: ze_result_t) -> Result {
    if result == ze_result_t::SUCCESS { Ok(()) } else { Err(Error::driver(call, result)) }
}

/// Runs a call that writes one value.
pub fn produce<T: Default>(call: impl FnOnce(*mut T) -> Result) -> Result<T> {
    let mut value = T::default();
    call(&mut value).map(|()| value)
}

/// Runs a call twice: for the count, and then for the elements.
fn enumerate<T: Clone, Count>(
    initial: T,
    mut call: impl FnMut(*mut Count, *mut T) -> Result,
) -> Result<Vec<T>>
where
    Count: Default + Copy + TryInto<usize>,
{
    let mut count = Count::default();
    call(&mut count, std::ptr::null_mut())?;
    let mut elements = vec![initial; count.try_into().unwrap_or(0)];
    if !elements.is_empty() {
        call(&mut count, elements.as_mut_ptr())?;
        elements.truncate(count.try_into().unwrap_or(0));
    }
    Ok(elements)
}

/// Runs a call that lists handles, as [`enumerate`] does.
fn enumerate_handles<H: RawHandle>(
    call: impl FnMut(*mut u32, *mut *mut H::Object) -> Result,
) -> Result<Vec<H>> {
    // SAFETY: the driver has just listed the handle.
    let typed = |raw| unsafe { H::from_raw(raw) };
    Ok(enumerate(std::ptr::null_mut(), call)?.into_iter().filter_map(typed).collect())
}
