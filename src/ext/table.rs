//! Declares the function table of an extension.

use std::ffi::CString;

use ur_l0_sys::ze::{ze_command_list_handle_t, zel_handle_type_t as Kind};

use crate::ze::{self, Driver, EventArgs, EventHandle, List, RawHandle};

/// Where an extension's functions are looked up.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Source {
    Loader,
    /// These calls bypass the loader, so they take the driver's own handles.
    Driver(Driver),
}

impl Source {
    /// The loader is asked for the first of `names`, and a driver for the last.
    ///
    /// # Safety
    ///
    /// `F` is the function's pointer type.
    pub unsafe fn find<F: Copy>(self, names: &[&str]) -> Option<F> {
        // SAFETY: the caller's promise is passed on.
        unsafe {
            match self {
                Self::Loader => ze::loader()?.get(names[0]).ok().map(|function| *function),
                Self::Driver(driver) => driver.function(&CString::new(*names.last()?).ok()?),
            }
        }
    }

    /// A handle as the functions from this source take it.
    pub fn translate<T>(self, kind: Kind, handle: *mut T) -> *mut T {
        if self == Self::Loader { handle } else { ze::translate(kind, handle) }
    }

    pub fn list(self, list: &List) -> ze_command_list_handle_t {
        self.translate(Kind::ZEL_HANDLE_COMMAND_LIST, list.raw())
    }

    /// Gives `append` the events as the functions from this source take them.
    pub fn with_events<T>(self, events: EventArgs, append: impl FnOnce(EventArgs) -> T) -> T {
        // SAFETY: a translated handle names the same live event.
        let translate = |event: &EventHandle| unsafe {
            EventHandle::from_raw(self.translate(Kind::ZEL_HANDLE_EVENT, event.raw()))
        };
        let waits: Vec<_> = events.waits.iter().filter_map(translate).collect();
        append(EventArgs { waits: &waits, signal: events.signal.as_ref().and_then(translate) })
    }
}

/// Declares a table, with a row for each function: `name = Table.slot or forerunner`.
///
/// - `= Table.slot` is the function's slot in the driver's DDI tables, as of Level Zero 1.`since`.
///   A table with slots gets `from_loader`, which checks them.
/// - `or forerunner` is the name to ask a driver for, if it had the function under another name first.
macro_rules! table {
    ($(#[$attribute:meta])* $table:ident since $minor:literal {
        $($name:ident = $group:ident.$slot:ident $(or $forerunner:ident)?,)*
    }) => {
        table!($(#[$attribute])* $table { $($name $(or $forerunner)?),* });

        impl $table {
            /// `is_listed` says whether the driver lists the extension.
            pub(super) fn from_loader(is_listed: bool, ddi: super::ddi::DdiTables) -> Option<Self> {
                let is_whole = is_listed && super::ddi::are_filled!(ddi, $minor, $($group.$slot),*);
                is_whole.then(|| Self::resolve(Source::Loader))?
            }
        }
    };
    ($(#[$attribute:meta])* $table:ident { $($name:ident $(or $forerunner:ident)?),* $(,)? }) => {
        $(#[$attribute])*
        #[allow(non_snake_case)]
        pub struct $table {
            source: Source,
            $($name: ur_l0_sys::ze::$name,)*
        }

        impl $table {
            pub(super) fn resolve(source: Source) -> Option<Self> {
                // SAFETY: each type is the one that the headers give the name.
                unsafe {
                    Some(Self { source, $($name: source.find(&[stringify!($name) $(, stringify!($forerunner))?])?,)* })
                }
            }
        }

        impl std::fmt::Debug for $table {
            fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
                f.write_str(if self.source == Source::Loader { "loader" } else { "driver" })
            }
        }
    };
}
pub(super) use table;
