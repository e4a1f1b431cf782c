//! Tells which oneAPI release is asking for dispatch tables.
//!
//! Every current release passes API version 0.12, though their tables differ. Exported symbols
//! don't always tell them apart: from 2026.2 the SYCL runtime has the loader built in, and exports
//! none of it. But a loader, built in or not, holds the name of each of its entry points as a
//! string, for its tracing layer. That set of names is its fingerprint.

use std::ffi::CStr;
use std::sync::OnceLock;
use std::sync::atomic::Ordering;

use ur_l0_sys::ur::ur_api_version_t;

use super::handle::DISPATCH;
use crate::base::error::{Code, Error, Result};
use crate::base::lock_order::{Mutex, TABLE};
use crate::base::os::Module;
use crate::base::settings::tell_user;

pub struct Releases {
    /// "2025.3, 2026.0" and so on.
    pub names: &'static CStr,
    pub layouts: &'static [TableLayout],
}

/// The dispatch tables of one oneAPI release, or of several whose tables are the same.
pub struct TableLayout {
    pub name: &'static CStr,
    /// The functions in its tables, sorted, with a space between them.
    pub entry_points: &'static str,
    /// Each table's name and entries, in the order of the release's `ur_dditable_t`.
    pub tables: &'static [(&'static str, &'static [Entry])],
    /// The result codes that only later releases define.
    pub unknown_results: &'static [Code],
}

/// The address of a shim, or null in a slot that the loader never calls.
#[derive(Clone, Copy)]
#[repr(transparent)]
pub struct Entry(pub *const ());

// SAFETY: it points at code.
unsafe impl Sync for Entry {}

/// The layout of the tables that every handle points to. The first loader decides it for good,
/// since it may use its handles for as long as the process lives.
static IN_USE: OnceLock<&TableLayout> = OnceLock::new();

/// Caches the layout for the latest caller, since a loader asks for some two dozen tables in a row.
static LAST_CALLER: Mutex<Option<(Module, ur_api_version_t, Result<&TableLayout>)>, TABLE> =
    Mutex::new(None);

impl Releases {
    /// The table that the loader whose code is at `caller` expects.
    pub fn table(&self, name: &str, version: ur_api_version_t, caller: usize) -> Result<&[Entry]> {
        let layout = self.layout_for(Module::at(caller).unwrap_or_default(), version)?;
        let table = layout.tables.iter().find(|(table, _)| *table == name);
        let why = "the loader's release has no such table";
        table.map(|table| table.1).ok_or_else(|| Error::new(Code::ERROR_UNSUPPORTED_VERSION, why))
    }

    /// The layout of the loader in `module`, or the number of its entry points if no layout fits.
    pub fn recognise(&self, module: &Module) -> std::result::Result<&'static TableLayout, usize> {
        let mut names = Vec::new();
        for constants in module.constants_cheapest_first() {
            names.clear();
            names.extend(constants.flat_map(entry_point_names));
            names.sort_unstable();
            names.dedup();
            let all = names.join(&b' ');
            if let Some(layout) = self.layouts.iter().find(|it| it.entry_points.as_bytes() == all) {
                return Ok(layout);
            }
        }
        Err(names.len())
    }

    fn layout_for(
        &self,
        caller: Module,
        version: ur_api_version_t,
    ) -> Result<&'static TableLayout> {
        let mut last = LAST_CALLER.lock();
        if let Some((module, asked, outcome)) = &*last
            && (module, *asked) == (&caller, version)
        {
            return outcome.clone();
        }
        let outcome = self.choose_layout(&caller, version).map_err(|why| {
            let why = format!("refusing to load: {why}");
            tell_user(&why);
            Error::new(Code::ERROR_UNSUPPORTED_VERSION, why)
        });
        *last = Some((caller, version, outcome.clone()));
        outcome
    }

    fn choose_layout(
        &self,
        caller: &Module,
        version: ur_api_version_t,
    ) -> std::result::Result<&'static TableLayout, String> {
        let library = if caller.path.is_empty() { "the program" } else { &caller.path };
        let unknown = |entries: usize| {
            format!(
                "this adapter serves the Unified Runtime loaders of oneAPI {}, \
                 but the one in {library} is another (API {}.{}, {entries} table entries)",
                self.names.to_string_lossy(),
                version.0 >> 16,
                version.0 & 0xffff,
            )
        };
        let layout = self.recognise(caller).map_err(unknown)?;
        if version != ur_api_version_t::CURRENT {
            return Err(unknown(layout.entry_points.split(' ').count()));
        }
        let in_use = *IN_USE.get_or_init(|| layout.publish());
        std::ptr::eq(layout, in_use).then_some(layout).ok_or_else(|| {
            format!(
                "the Unified Runtime loader in {library} is of oneAPI {}, but this process already \
                 uses the adapter through one of oneAPI {}, whose tables differ",
                layout.name.to_string_lossy(),
                in_use.name.to_string_lossy(),
            )
        })
    }
}

impl TableLayout {
    fn publish(&self) -> &Self {
        for (index, entry) in self.tables.iter().flat_map(|(_, entries)| *entries).enumerate() {
            DISPATCH[index].store(entry.0 as usize, Ordering::Release);
        }
        self
    }
}

/// `code`, or `ERROR_INVALID_OPERATION` if the loader's release doesn't define `code`.
pub fn known_to_loader(code: Code) -> Code {
    let is_unknown = IN_USE.get().is_some_and(|layout| layout.unknown_results.contains(&code));
    if is_unknown { Code::ERROR_INVALID_OPERATION } else { code }
}

/// The C strings in `constants` that name a function of a dispatch table.
fn entry_point_names(constants: &[u8]) -> impl Iterator<Item = &[u8]> {
    let in_name = |byte: &u8| byte.is_ascii_alphanumeric() || *byte == b'_';
    memchr::memmem::find_iter(constants, b"ur").filter_map(move |start| {
        let (before, rest) = constants.split_at(start);
        let loaders_own: [&[u8]; _] = [b"urLoader", b"urPrint", b"urDeviceGetSelected"];
        if before.last().is_some_and(in_name)
            || !rest.get(2)?.is_ascii_uppercase()
            || loaders_own.iter().any(|own| rest.starts_with(own))
        {
            return None;
        }
        let end = rest.iter().position(|byte| !in_name(byte)).filter(|end| rest[*end] == 0)?;
        Some(&rest[..end]).filter(|name| !name.ends_with(b"ProcAddrTable"))
    })
}

#[cfg(test)]
mod tests {
    #[test]
    fn only_whole_names_of_table_entries_count() {
        let constants =
            b"urA\0_Z3urB\0urC failed\0urn\0urPrintD\0urGetEProcAddrTable\0\x01urF\0urG";
        assert_eq!(super::entry_point_names(constants).collect::<Vec<_>>(), [b"urA", b"urF"]);
    }
}
