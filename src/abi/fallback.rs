//! Gives a UR loader that we don't serve the adapters that it would have found without ours.
//!
//! The loader has already opened our files in place of Intel's, so its requests for tables are
//! passed on. A later release may have a table whose getter we don't export. That does no harm:
//! with two adapters open, such a loader calls through the tables that each handle points to.

use std::path::{Path, PathBuf};
use std::{env, fs};

use libloading::Library;
use ur_l0_sys::ur::ur_api_version_t;

use super::release::GLOBAL;
use super::{Entry, Out, empty_adapter};
use crate::base::error::Code;
use crate::base::os::{self, Module};
use crate::base::settings::tell_user;
use crate::base::usage;

/// Which of Intel's two file names the loader opened: the adapter has the first, and the
/// placeholder the second.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Alias {
    V1,
    V2,
}

#[derive(Clone, Copy)]
pub struct Fallback {
    /// For each [`Alias`]. They are never unloaded, since the loader keeps their functions.
    intels: [Option<&'static Library>; 2],
    /// Up to oneAPI 2025.2, `urAdapterGet` counts an adapter that refused a table, but gives no
    /// handle for it. SYCL then crashes on the null handle.
    counts_refusals: bool,
}

type Getter = unsafe extern "C" fn(ur_api_version_t, *mut Entry) -> Code;

impl Fallback {
    /// Looks for Intel's adapters, and tells the user the outcome, and `why` ours isn't used.
    pub fn choose(loader: &Path, version: ur_api_version_t, first_table: &str, why: &str) -> Self {
        let is_program = loader.as_os_str().is_empty();
        let loader =
            if is_program { env::current_exe().unwrap_or_default() } else { loader.into() };
        let (folders, release) = (search_folders(&loader), compiler_release(&loader));
        // The tables of two releases may differ though their API version is the same.
        let is_alike = |file: &PathBuf| compiler_release(file) == release;
        let take = |library: Library| {
            let file = file_of_other_adapter(&library, version, first_table).filter(is_alike)?;
            Some((&*Box::leak(Box::new(library)), file))
        };
        let mut found = os::INTEL_ADAPTERS.map(|name| {
            let mut files = folders.iter().map(|folder| folder.join(name)).filter(is_alike);
            // SAFETY: the loader itself would have opened these files.
            files.find_map(|file| take(unsafe { os::open_library_at(&file) }.ok()?))
        });
        // Last, since the system's file can't be checked before it is loaded.
        if found.iter().all(Option::is_none) {
            // SAFETY: the loader would have opened these too.
            found = os::INTEL_ADAPTERS.map(|name| take(unsafe { os::open_library(name) }.ok()?));
        }
        tell_user(&match found.iter().flatten().next() {
            Some((_, file)) => {
                let folder = file.parent().unwrap_or(file).display();
                format!("using Intel's adapter from {folder}: {why}")
            }
            None => format!(
                "refusing to load: {why}; no adapter of Intel's was found for it, so it has no \
                 Level Zero device"
            ),
        });
        usage::note("declined", why);
        let intels = found.map(|found| found.map(|(library, _)| library));
        Self { intels, counts_refusals: first_table == GLOBAL }
    }

    /// # Safety
    ///
    /// `out` has room for the loader's table `name`.
    pub unsafe fn fill(
        &self,
        name: &str,
        version: ur_api_version_t,
        out: Out<Entry>,
        alias: Alias,
    ) -> Code {
        match self.intels[alias as usize] {
            // A loader passes over a getter that an adapter lacks.
            Some(intels) => getter(intels, name).map_or(Code::SUCCESS, |getter| {
                // SAFETY: the loader's own arguments, for an adapter of its own release.
                unsafe { getter(version, out.as_ptr()) }
            }),
            None if self.counts_refusals => {
                // SAFETY: each of those loaders' tables starts with these entries.
                unsafe { out.put_all(empty_adapter::table(name)) };
                Code::SUCCESS
            }
            None => Code::ERROR_UNSUPPORTED_VERSION,
        }
    }
}

/// Those of `UR_ADAPTERS_SEARCH_PATH`, and then the loader's own.
fn search_folders(loader: &Path) -> Vec<PathBuf> {
    let listed = env::var_os("UR_ADAPTERS_SEARCH_PATH").unwrap_or_default();
    let listed = listed.to_string_lossy();
    let listed = listed.split_terminator(',').map(|it| it.trim_matches(['"', '\'']).into());
    let own = [loader.canonicalize().unwrap_or_default(), loader.into()];
    let own = own.iter().filter_map(|file| file.parent().map(PathBuf::from));
    listed.chain(own).filter_map(|folder: PathBuf| std::path::absolute(folder).ok()).collect()
}

fn getter(adapter: &Library, table: &str) -> Option<Getter> {
    // SAFETY: every release gives a getter this type.
    unsafe { adapter.get(format!("urGet{table}ProcAddrTable")) }.ok().map(|getter| *getter)
}

/// `None` if the library is one of ours, or refuses the table.
fn file_of_other_adapter(
    library: &Library,
    version: ur_api_version_t,
    table: &str,
) -> Option<PathBuf> {
    // SAFETY: the symbol is not used.
    let is_ours = unsafe { library.get::<*const ()>("ur_l0_rs_version") }.is_ok();
    let getter = getter(library, table).filter(|_| !is_ours)?;
    let mut room = [Entry(std::ptr::null()); 512];
    // SAFETY: that is room for all of a release's tables together.
    let code = unsafe { getter(version, room.as_mut_ptr()) };
    Module::at(getter as usize).filter(|_| code == Code::SUCCESS).map(|module| module.path)
}

/// The year and number of the compiler's note in a library that Intel built, such as "2025.0".
fn compiler_release(library: &Path) -> Option<Vec<u8>> {
    const NOTE: &[u8] = b"Intel(R) oneAPI DPC++/C++ Compiler ";
    let bytes = fs::read(library).ok()?;
    let version = &bytes[memchr::memmem::rfind(&bytes, NOTE)? + NOTE.len()..];
    Some(version[..memchr::memchr_iter(b'.', version).nth(1)?].into())
}
