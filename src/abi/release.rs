//! Tells which oneAPI release is asking for dispatch tables.
//!
//! Every release since 2025.2 passes API version 0.12, though their tables differ. Exported symbols
//! don't always tell them apart: from 2026.2 the SYCL runtime has the loader built in, and exports
//! none of it. But a loader, built in or not, holds the name of each of its entry points as a
//! string, for its tracing layer. That set of names is its fingerprint.

use std::ffi::CStr;
use std::sync::OnceLock;
use std::sync::atomic::Ordering;

use ur_l0_sys::ur::ur_api_version_t;

use super::Out;
use super::fallback::{Alias, Fallback};
use super::handle::DISPATCH;
use crate::base::error::{Code, Error, Result};
use crate::base::lock_order::{Mutex, TABLE};
use crate::base::os::Module;

pub struct Releases {
    /// "2025.3, 2026.0" and so on.
    pub names: &'static CStr,
    pub layouts: &'static [TableLayout],
}

/// The dispatch tables of one oneAPI release, or of several whose tables are the same.
pub struct TableLayout {
    pub name: &'static CStr,
    pub api_version: ur_api_version_t,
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

/// What each loader gets, since a loader asks for some two dozen tables in a row.
static CALLERS: Mutex<Vec<(Module, ur_api_version_t, Tables)>, TABLE> = Mutex::new(Vec::new());

#[derive(Clone, Copy)]
enum Tables {
    Ours(&'static TableLayout),
    Other(Fallback),
}

/// The first table of a loader up to oneAPI 2025.2, which later became `Adapter`.
pub(super) const GLOBAL: &str = "Global";

impl Releases {
    /// Writes the table that the loader whose code is at `caller` expects of the file that it
    /// opened as `alias`, and gives the code that the loader is to see.
    ///
    /// # Safety
    ///
    /// `out` has room for that loader's table `name`.
    pub unsafe fn fill(
        &self,
        name: &str,
        version: ur_api_version_t,
        out: Out<Entry>,
        caller: usize,
        alias: Alias,
    ) -> Result<Code> {
        let layout = match self.tables_for(Module::at(caller).unwrap_or_default(), version, name) {
            Tables::Ours(layout) => layout,
            Tables::Other(fallback) => {
                // SAFETY: the caller's promise is passed on.
                return Ok(unsafe { fallback.fill(name, version, out, alias) });
            }
        };
        // oneAPI 2025.2 opens one name or the other. Later loaders open both, and would list each
        // GPU twice.
        if alias == Alias::V2 && layout.table(GLOBAL).is_none() {
            return Ok(Code::ERROR_UNINITIALIZED);
        }
        let why = "the loader's release has no such table";
        let table = layout.table(name);
        let table = table.ok_or_else(|| Error::new(Code::ERROR_UNSUPPORTED_VERSION, why))?;
        // SAFETY: the layout is that of the caller's loader.
        unsafe { out.put_all(table) };
        Ok(Code::SUCCESS)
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

    fn tables_for(&self, caller: Module, version: ur_api_version_t, table: &str) -> Tables {
        let mut callers = CALLERS.lock();
        if let Some((.., tables)) = callers.iter().find(|it| (&it.0, it.1) == (&caller, version)) {
            return *tables;
        }
        let tables = match self.choose_layout(&caller, version) {
            Ok(layout) => Tables::Ours(layout),
            Err(why) => Tables::Other(Fallback::choose(&caller.path, version, table, &why)),
        };
        callers.push((caller, version, tables));
        tables
    }

    fn choose_layout(
        &self,
        caller: &Module,
        version: ur_api_version_t,
    ) -> std::result::Result<&'static TableLayout, String> {
        let library = caller.path.to_string_lossy();
        let library = if library.is_empty() { "the program" } else { &library };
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
        if version != layout.api_version {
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
    fn table(&self, name: &str) -> Option<&'static [Entry]> {
        self.tables.iter().find(|(table, _)| *table == name).map(|(_, entries)| *entries)
    }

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
