//! Tells which oneAPI release is asking for dispatch tables.
//!
//! Every current release passes API version 0.12, though their tables differ. Exported symbols
//! don't tell them apart either: from 2026.2 the SYCL runtime has the loader built in, and exports
//! none of it. But a loader, built in or not, holds the name of each of its entry points as a
//! string, for its tracing layer. That set of names is its fingerprint.

use std::collections::BTreeSet;
use std::ffi::{CStr, c_int, c_void};
use std::ops::Range;
use std::sync::atomic::Ordering;

use parking_lot::Mutex;
use ur_l0_sys::ur::ur_api_version_t;

use super::handle::DISPATCH;
use crate::error::{Code, Error, Result};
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

/// A loaded program or library.
#[derive(Default, PartialEq, Eq)]
struct Module {
    path: String,
    code: Vec<Range<usize>>,
    read_only: Vec<Range<usize>>,
}

impl Module {
    /// The nearest module up the stack that isn't this library.
    fn of_caller() -> Self {
        let mut frames = [std::ptr::null_mut(); 32];
        // SAFETY: the array has the room that is passed.
        let depth = unsafe { libc::backtrace(frames.as_mut_ptr(), frames.len() as c_int) };
        let mut modules = Self::all();
        let index_of = |code: usize| {
            modules.iter().position(|module| module.code.iter().any(|range| range.contains(&code)))
        };
        let ours = index_of(Self::of_caller as *const () as usize);
        let callers = frames[..depth as usize].iter().map(|frame| index_of(*frame as usize));
        // A sanitizer's interceptor of `backtrace` may come before our own frames.
        let caller = callers.skip_while(|module| *module != ours).find(|module| *module != ours);
        caller.flatten().map(|index| modules.swap_remove(index)).unwrap_or_default()
    }

    fn all() -> Vec<Self> {
        unsafe extern "C" fn add(
            info: *mut libc::dl_phdr_info,
            _: usize,
            to: *mut c_void,
        ) -> c_int {
            // SAFETY: the C library passes a module's valid description, and our own vector.
            let (info, modules, path, headers) = unsafe {
                let info = &*info;
                let headers = std::slice::from_raw_parts(info.dlpi_phdr, info.dlpi_phnum.into());
                (info, &mut *to.cast::<Vec<Module>>(), CStr::from_ptr(info.dlpi_name), headers)
            };
            let segments = |flags: u32| {
                let chosen =
                    headers.iter().filter(|h| (h.p_type, h.p_flags) == (libc::PT_LOAD, flags));
                let start = |h: &libc::Elf64_Phdr| info.dlpi_addr.wrapping_add(h.p_vaddr) as usize;
                chosen.map(|h| start(h)..start(h) + h.p_filesz as usize).collect()
            };
            modules.push(Module {
                path: path.to_string_lossy().into(),
                code: segments(libc::PF_R | libc::PF_X),
                read_only: segments(libc::PF_R),
            });
            0
        }
        let mut modules = Vec::<Self>::new();
        // SAFETY: `add` expects just this vector.
        unsafe { libc::dl_iterate_phdr(Some(add), (&raw mut modules).cast()) };
        modules
    }

    fn constants(&self) -> impl Iterator<Item = &[u8]> {
        // Older linkers put constants in the code's segment.
        let segments = if self.read_only.is_empty() { &self.code } else { &self.read_only };
        // SAFETY: the segments are readable, and stay mapped while their module is calling us.
        segments.iter().map(|at| unsafe { std::slice::from_raw_parts(at.start as _, at.len()) })
    }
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
