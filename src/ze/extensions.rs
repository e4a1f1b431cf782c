//! The function tables of extensions. Each is whole or absent.

mod mutable;

use std::ffi::{CStr, CString};

pub use mutable::{Mutation, Mutations};
use ur_l0_sys::ze::{self, zel_handle_type_t};

use super::driver::translate;
use super::functions::loader;
use super::slots::are_filled;
use super::{Context, Counter, Device, Driver, Event, Slots, call};
use crate::abi::{Address, Callback};
use crate::error::Result;

/// Where an extension's functions are looked up.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
enum Source {
    Loader,
    /// Its functions take translated handles.
    Driver(Driver),
}

impl Source {
    /// # Safety
    ///
    /// `F` is the function's pointer type.
    unsafe fn find<F: Copy>(self, name: &CStr) -> Option<F> {
        // SAFETY: the caller's promise is passed on.
        unsafe {
            match self {
                Self::Loader => loader()?.get(name).ok().map(|function| *function),
                Self::Driver(driver) => driver.function(name),
            }
        }
    }
}

/// Declares a table, whose `resolve` looks each function up under the name that `rename` gives.
macro_rules! table {
    ($(#[$attribute:meta])* $table:ident { $($name:ident,)* }) => {
        $(#[$attribute])*
        #[allow(non_snake_case)]
        pub struct $table {
            source: Source,
            $($name: ze::$name,)*
        }

        impl $table {
            fn resolve(source: Source, rename: fn(&str) -> &str) -> Option<Self> {
                let name = |name| CString::new(rename(name)).ok();
                // SAFETY: each type is the one that the headers give the name.
                unsafe { Some(Self { source, $($name: source.find(&name(stringify!($name))?)?,)* }) }
            }
        }

        impl std::fmt::Debug for $table {
            fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
                f.write_str(if self.source == Source::Loader { "loader" } else { "driver" })
            }
        }
    };
}

fn as_declared(name: &str) -> &str {
    name
}

table! {
    MutableListFns {
        zeCommandListGetNextCommandIdExp,
        zeCommandListGetNextCommandIdWithKernelsExp,
        zeCommandListUpdateMutableCommandsExp,
        zeCommandListUpdateMutableCommandSignalEventExp,
        zeCommandListUpdateMutableCommandWaitEventsExp,
        zeCommandListUpdateMutableCommandKernelsExp,
    }
}

impl MutableListFns {
    pub fn from_loader(slots: Slots) -> Option<Self> {
        let is_whole = are_filled!(
            slots,
            10,
            CommandListExp.pfnGetNextCommandIdExp,
            CommandListExp.pfnGetNextCommandIdWithKernelsExp,
            CommandListExp.pfnUpdateMutableCommandsExp,
            CommandListExp.pfnUpdateMutableCommandSignalEventExp,
            CommandListExp.pfnUpdateMutableCommandWaitEventsExp,
            CommandListExp.pfnUpdateMutableCommandKernelsExp
        );
        is_whole.then(|| Self::resolve(Source::Loader, as_declared))?
    }

    pub fn from_driver(driver: Driver) -> Option<Self> {
        Self::resolve(Source::Driver(driver), as_declared)
    }
}

table! {
    ImmediateAppendFns { zeCommandListImmediateAppendCommandListsExp, }
}

impl ImmediateAppendFns {
    pub fn from_loader(slots: Slots) -> Option<Self> {
        let is_there = are_filled!(slots, 9, CommandListExp.pfnImmediateAppendCommandListsExp);
        is_there.then(|| Self::resolve(Source::Loader, as_declared))?
    }
}

// Below the macro, which it uses.
pub mod graph;

table! {
    HostTaskFns { zeCommandListAppendHostFunction, }
}

impl HostTaskFns {
    pub fn append(&self, list: &mut super::List, task: Callback, sync: super::Sync) -> Result {
        let event = |event| translate(zel_handle_type_t::ZEL_HANDLE_EVENT, event);
        let list = translate(zel_handle_type_t::ZEL_HANDLE_COMMAND_LIST, list.raw());
        let signal = if sync.signal.is_null() { sync.signal } else { event(sync.signal) };
        let mut waits: Vec<_> = sync.waits.iter().map(|wait| event(*wait as _)).collect();
        let first = if waits.is_empty() { std::ptr::null_mut() } else { waits.as_mut_ptr() };
        // SAFETY: translated live handles, and a function that the program wants called so.
        unsafe {
            call!(self => zeCommandListAppendHostFunction(
                list, Some(task.function), task.data as _, std::ptr::null(), signal, waits.len() as u32, first
            ))
        }
    }

    pub fn from_driver(driver: Driver) -> Option<Self> {
        Self::resolve(Source::Driver(driver), as_declared)
    }
}

table! {
    /// Intel's counter-based events, from before they entered the core API.
    CounterEventFns { zexCounterBasedEventCreate2, }
}

impl CounterEventFns {
    pub fn from_driver(driver: Driver) -> Option<Self> {
        Self::resolve(Source::Driver(driver), as_declared)
    }

    pub fn create(&self, context: &Context, device: Device, counter: Counter) -> Result<Event> {
        let description = ze::zex_counter_based_event_desc_t {
            stype: ze::ZEX_STRUCTURE_COUNTER_BASED_EVENT_DESC as _,
            flags: ze::ZEX_COUNTER_BASED_EVENT_FLAG_IMMEDIATE
                | ze::ZEX_COUNTER_BASED_EVENT_FLAG_NON_IMMEDIATE
                | ze::ZEX_COUNTER_BASED_EVENT_FLAG_HOST_VISIBLE
                | match counter {
                    Counter::Plain => 0,
                    Counter::Timed => ze::ZEX_COUNTER_BASED_EVENT_FLAG_KERNEL_TIMESTAMP,
                    Counter::Shared => ze::ZEX_COUNTER_BASED_EVENT_FLAG_IPC,
                },
            signalScope: ze::ZE_EVENT_SCOPE_FLAG_HOST,
            ..Default::default()
        };
        let context = translate(zel_handle_type_t::ZEL_HANDLE_CONTEXT, context.raw());
        let device = translate(zel_handle_type_t::ZEL_HANDLE_DEVICE, device.raw());
        // SAFETY: translated live handles, a tagged description, and room for the answer.
        let event: ze::ze_event_handle_t = super::produce(|event| unsafe {
            call!(self => zexCounterBasedEventCreate2(context, device, &description, event))
        })?;
        Ok(Event::adopt(event as usize, true))
    }
}

table! {
    /// Turns ordinary host memory into host USM, which copies reach faster.
    ImportFns { zexDriverImportExternalPointer, zexDriverReleaseImportedPointer, }
}

impl ImportFns {
    pub fn from_driver(driver: Driver) -> Option<Self> {
        Self::resolve(Source::Driver(driver), as_declared)
    }

    pub fn import(&self, driver: Driver, start: Address, size: usize) -> Result {
        let driver = driver.translated();
        // SAFETY: a translated live handle, and memory that the program vouches for.
        unsafe { call!(self => zexDriverImportExternalPointer(driver, start.pointer(), size)) }
    }

    pub fn release(&self, driver: Driver, start: Address) -> Result {
        // SAFETY: a translated live handle; the driver looks the address up.
        unsafe {
            call!(self => zexDriverReleaseImportedPointer(driver.translated(), start.pointer()))
        }
    }
}

table! {
    /// Tells how much of an argument a kernel reads.
    ArgumentFns { zexKernelGetArgumentSize, }
}

impl ArgumentFns {
    pub fn from_driver(driver: Driver) -> Option<Self> {
        Self::resolve(Source::Driver(driver), as_declared)
    }

    pub fn size(&self, kernel: &super::Kernel, index: u32) -> Result<usize> {
        let kernel = translate(zel_handle_type_t::ZEL_HANDLE_KERNEL, kernel.raw());
        // SAFETY: a translated live handle, and room for the answer.
        let ask = |size| unsafe { call!(self => zexKernelGetArgumentSize(kernel, index, size)) };
        super::produce(ask).map(|size: u32| size as usize)
    }
}
