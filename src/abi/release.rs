//! Tells which oneAPI release is asking for dispatch tables.
//!
//! Every current release passes API version 0.12, though their tables differ. Exported symbols
//! don't tell them apart either: from 2026.2 the SYCL runtime has the loader built in, and exports
//! none of it. But a loader, built in or not, holds the name of each of its entry points as a
//! string, for its tracing layer. That set of names is its fingerprint.

use std::collections::BTreeSet;
use std::sync::atomic::Ordering;

use parking_lot::Mutex;
use ur_l0_sys::ur::ur_api_version_t;

use super::handle::DISPATCH;
use crate::error::{Code, Error, Result};
use crate::os::Module;
use crate::settings::tell_user;

pub struct Release {
    pub name: &'static str,
    /// The functions in its tables, sorted.
    pub entry_points: &'static [&'static str],
}

/// The caller that was judged last: a loader asks for some two dozen tables in a row.
static VERDICT: Mutex<Option<(Module, ur_api_version_t, Result)>> = Mutex::new(None);

impl Release {
    /// Succeeds if the calling library is a loader of this release. Handles then lead to `tables`.
    pub fn admit_caller<Tables>(&self, version: ur_api_version_t, tables: &Tables) -> Result {
        let caller = Module::of_caller();
        let mut last = VERDICT.lock();
        if let Some((module, asked, verdict)) = &*last
            && (module, *asked) == (&caller, version)
        {
            return verdict.clone();
        }
        let verdict = self.judge(&caller, version);
        match &verdict {
            Ok(()) => publish(tables),
            Err(why) => tell_user(&why.to_string()),
        }
        *last = Some((caller, version, verdict.clone()));
        verdict
    }

    fn judge(&self, caller: &Module, version: ur_api_version_t) -> Result {
        let names: BTreeSet<&str> = caller.constants().flat_map(entry_point_names).collect();
        if version == ur_api_version_t::CURRENT && names.iter().eq(self.entry_points) {
            return Ok(());
        }
        let why = format!(
            "refusing to load: this adapter serves the Unified Runtime loader of oneAPI {} \
             (API 0.12, {} table entries), but the one in {} is another (API {}.{}, {} entries)",
            self.name,
            self.entry_points.len(),
            if caller.path.is_empty() { "the program" } else { &caller.path },
            version.0 >> 16,
            version.0 & 0xffff,
            names.len(),
        );
        Err(Error::new(Code::ERROR_UNSUPPORTED_VERSION, why))
    }
}

fn publish<Tables>(tables: &Tables) {
    let count = size_of::<Tables>() / size_of::<usize>();
    // SAFETY: a `ur_dditable_t` is nothing but function pointers.
    let entries = unsafe { std::slice::from_raw_parts(std::ptr::from_ref(tables).cast(), count) };
    for (slot, entry) in DISPATCH[..count].iter().zip(entries) {
        slot.store(*entry, Ordering::Release);
    }
}

/// The C strings in `constants` that name a function of a dispatch table.
fn entry_point_names(constants: &[u8]) -> impl Iterator<Item = &str> {
    let in_name = |byte: &u8| byte.is_ascii_alphanumeric() || *byte == b'_';
    memchr::memmem::find_iter(constants, b"ur").filter_map(move |start| {
        let (before, rest) = constants.split_at(start);
        if before.last().is_some_and(in_name) || !rest.get(2)?.is_ascii_uppercase() {
            return None;
        }
        let end = rest.iter().position(|byte| !in_name(byte)).filter(|end| rest[*end] == 0)?;
        let name = str::from_utf8(&rest[..end]).ok()?;
        let loaders_own = ["urLoader", "urPrint", "urDeviceGetSelected"];
        let in_table = !loaders_own.iter().any(|own| name.starts_with(own));
        (in_table && !name.ends_with("ProcAddrTable")).then_some(name)
    })
}

#[cfg(test)]
mod tests {
    #[test]
    fn only_whole_names_of_table_entries_count() {
        let constants =
            b"urA\0_Z3urB\0urC failed\0urn\0urPrintD\0urGetEProcAddrTable\0\x01urF\0urG";
        assert_eq!(super::entry_point_names(constants).collect::<Vec<_>>(), ["urA", "urF"]);
    }
}
