//! Finds the libraries that may hold a program's UR loader, and reads them without loading them.

use std::collections::BTreeSet;
use std::env::{self, consts::DLL_PREFIX, consts::DLL_SUFFIX};
use std::ffi::OsStr;
use std::fs::{self, File};
use std::path::{Path, PathBuf};

use memchr::memmem;
use object::read::elf::{Dyn, ElfFile64};
use object::{Endianness, Object, ObjectSection, ReadCache, elf};

use crate::{libraries, os};

/// Intel's wheels and conda packages put their libraries under the prefix of the Python that runs
/// them. This command's own comes first.
pub fn environment_folders() -> Vec<PathBuf> {
    let active = ["VIRTUAL_ENV", "CONDA_PREFIX"].into_iter().filter_map(env::var_os);
    let folders = active.map(|prefix| Path::new(&prefix).join(os::LIBRARY_FOLDER));
    libraries::folder().into_iter().chain(folders).collect()
}

/// The runtimes that wheels carry with them, in the environments with these library folders.
pub fn bundled(environments: &[PathBuf]) -> Vec<PathBuf> {
    let sites = environments.iter().flat_map(|folder| {
        let is_python = |it: &PathBuf| name_of(it).starts_with("python");
        // On Windows, the library folder is `Library\bin`.
        let of_windows =
            folder.ancestors().nth(2).filter(|_| cfg!(windows)).map(|it| it.join("Lib"));
        entries(folder).into_iter().filter(is_python).chain(of_windows)
    });
    let sites = distinct(sites.map(|python| python.join("site-packages")));
    let packages = sites.iter().flat_map(|site| entries(site));
    let packages = packages.filter(|package| !name_of(package).ends_with(".dist-info"));
    let folders = packages.flat_map(|package| [package.join("lib"), package.join("libs"), package]);
    folders.filter_map(|folder| runtimes_in(&folder).into_iter().next()).collect()
}

/// The runtimes that a program may load, as far as can be told without running it.
pub fn near(program: &OsStr) -> Vec<PathBuf> {
    let file = file_of(program);
    let mut environments = environment_folders();
    environments.extend(file.ancestors().nth(2).map(|prefix| prefix.join(os::LIBRARY_FOLDER)));

    let mut folders = run_path(&file).unwrap_or_default();
    folders.extend(listed(os::LIBRARY_PATH));
    folders.extend(file.parent().filter(|_| cfg!(windows)).map(PathBuf::from));
    folders
        .extend(environments.iter().cloned().chain(os::SYSTEM_FOLDERS.iter().map(PathBuf::from)));
    folders.extend(bundled(&environments).iter().filter_map(|it| it.parent().map(PathBuf::from)));
    distinct(folders).iter().flat_map(|folder| runtimes_in(folder)).collect()
}

/// The folders of a program's own run path that hold a runtime.
pub fn linked_folders(program: &OsStr) -> Vec<PathBuf> {
    let folders = run_path(&file_of(program)).unwrap_or_default();
    folders.into_iter().filter(|folder| !runtimes_in(folder).is_empty()).collect()
}

/// The folders in a variable such as `PATH`.
pub fn listed(variable: &str) -> Vec<PathBuf> {
    env::split_paths(&env::var_os(variable).unwrap_or_default()).collect()
}

/// Empty if there is no such program.
fn file_of(program: &OsStr) -> PathBuf {
    let file = match Path::new(program).components().count() {
        1 => listed("PATH").into_iter().map(|it| it.join(program)).find(|it| it.is_file()),
        _ => Some(program.into()),
    };
    file.and_then(|file| std::path::absolute(file).ok()).unwrap_or_default()
}

/// A folder's UR loader and then its SYCL runtime, which from oneAPI 2026.2 has a loader built in.
/// A wheel's tools may have added a hash to their names.
fn runtimes_in(folder: &Path) -> Vec<PathBuf> {
    let files = entries(folder);
    let named = |stem: &str| {
        let is_hash = |it: &str| it.len() == 9 && it[1..].bytes().all(|it| it.is_ascii_hexdigit());
        let is_suffix = |it: &str| {
            it == "_shared"
                || it.starts_with('-') && is_hash(it)
                || it.bytes().all(|it| it.is_ascii_digit())
        };
        let start = format!("{DLL_PREFIX}{stem}");
        let fits = |file: &&PathBuf| {
            let parts = name_of(file).strip_prefix(&start).and_then(|it| it.split_once(DLL_SUFFIX));
            parts.is_some_and(|(suffix, version)| is_suffix(suffix) && !version.ends_with(".py"))
        };
        files.iter().filter(fits).find(|file| file.is_file()).cloned()
    };
    ["ur_loader", "sycl"].into_iter().filter_map(named).collect()
}

/// The folders of an ELF program's `RUNPATH` and `RPATH`.
fn run_path(program: &Path) -> Option<Vec<PathBuf>> {
    let program = program.canonicalize().ok()?;
    let (data, origin) = (&open(&program)?, program.parent()?.to_str()?);
    let file = ElfFile64::<Endianness, _>::parse(data).ok()?;
    let (sections, endian) = (file.elf_section_table(), file.endian());
    let (entries, strings) = sections.dynamic(endian, data).ok()??;
    let strings = sections.strings(endian, data, strings).ok()?;
    let lists = entries
        .iter()
        .filter(|it| matches!(it.tag32(endian), Some(elf::DT_RUNPATH | elf::DT_RPATH)));
    let lists = lists.filter_map(|it| str::from_utf8(strings.get(it.val32(endian)?).ok()?).ok());
    let expand = |it: &str| it.replace("${ORIGIN}", origin).replace("$ORIGIN", origin).into();
    Some(lists.flat_map(|list| list.split(':')).map(expand).collect())
}

/// Whether a loader has Intel's Level Zero adapters built in. It then skips the files of their
/// names, which it knows by these strings; other loaders have only the whole file names.
pub fn has_intels_adapters(runtime: &Path) -> bool {
    let names = ["ur_adapter_level_zero\0", "ur_adapter_level_zero_v2\0"];
    let has_name =
        |all: &[u8]| Some(names.iter().any(|it| memmem::find(all, it.as_bytes()).is_some()));
    read_section(runtime, os::CONSTANTS_SECTION, has_name) == Some(true)
}

/// The oneAPI release of the compiler that built a library, such as "2025.0". Intel builds each
/// release with its own.
pub fn compiler_release(runtime: &Path) -> Option<String> {
    read_section(runtime, ".comment", |notes| {
        let notes = String::from_utf8_lossy(notes);
        let (_, version) = notes.split_once("Intel(R) oneAPI DPC++/C++ Compiler ")?;
        Some(version[..version.match_indices('.').nth(1)?.0].into())
    })
}

fn read_section<T>(file: &Path, name: &str, read: impl Fn(&[u8]) -> Option<T>) -> Option<T> {
    let data = open(file)?;
    read(object::File::parse(&data).ok()?.section_by_name(name)?.data().ok()?)
}

/// Opening a pipe would block.
fn open(file: &Path) -> Option<ReadCache<File>> {
    file.is_file().then(|| File::open(file).ok()).flatten().map(ReadCache::new)
}

/// Sorted.
fn entries(folder: &Path) -> Vec<PathBuf> {
    let entries = fs::read_dir(folder).into_iter().flatten().flatten();
    let mut paths: Vec<_> = entries.map(|entry| entry.path()).collect();
    paths.sort_unstable_by(|a, b| a.as_os_str().cmp(b.as_os_str()));
    paths
}

fn name_of(path: &Path) -> &str {
    path.file_name().and_then(OsStr::to_str).unwrap_or_default()
}

/// Those that exist, each under the first of its names.
fn distinct(folders: impl IntoIterator<Item = PathBuf>) -> Vec<PathBuf> {
    let mut seen = BTreeSet::new();
    folders.into_iter().filter(|it| it.canonicalize().is_ok_and(|it| seen.insert(it))).collect()
}
