//! A process of its own for a test, with a folder of DLLs as an installation would have.

use std::path::{Path, PathBuf};
use std::{env, fs, thread};

use testkit::Output;

use crate::calls::Dll;

pub const ADAPTER: &str = "ur_adapter_level_zero_rs.dll";
pub const UR_LOADER: &str = "ur_loader_shared.dll";
/// One of the names that the loader finds by itself, and that Intel's proxy loads.
pub const INTELS_ADAPTER: &str = "ur_adapter_level_zero_v2.dll";

/// Starts with Intel's UR loader, and with our adapter under the name of Intel's.
pub struct Folder(pub PathBuf);

/// Runs `body` in a child process, with `vars` added. The software GPU must have no complaint.
#[track_caller]
pub fn in_folder(vars: &[(&str, &str)], body: impl FnOnce(&Folder)) -> Output {
    let output = in_folder_unchecked(vars, body);
    assert!(!output.stderr.contains("soft-gpu: "), "the software GPU objects:\n{}", output.stderr);
    output
}

#[track_caller]
pub fn in_folder_unchecked(vars: &[(&str, &str)], body: impl FnOnce(&Folder)) -> Output {
    let folder = Folder(folder_of_test());
    let output = testkit::isolated(vars, || {
        let _ = fs::remove_dir_all(&folder.0);
        fs::create_dir_all(&folder.0).expect("a new folder");
        folder.add(&intels(UR_LOADER));
        folder.add(&intels("libmmd.dll"));
        folder.add_as(&built(ADAPTER), INTELS_ADAPTER);
        body(&folder);
    });
    let _ = fs::remove_dir_all(&folder.0);
    output
}

/// With a space in it, as under "Program Files".
pub fn folder_of_test() -> PathBuf {
    let test = thread::current().name().expect("the test's own thread").replace("::", " ");
    built("test folders").join(test)
}

/// A file in the profile of the running test.
pub fn built(name: &str) -> PathBuf {
    let test = env::current_exe().expect("the test knows its own path");
    test.ancestors().nth(2).expect("tests live in <profile>/deps").join(name)
}

pub fn intels(name: &str) -> PathBuf {
    let folder = env::var_os("WINDOWS_ONEAPI").expect("run `cargo xtask test --windows`");
    Path::new(&folder).join(name)
}

/// The UR loader of each served release but the newest.
pub fn older_loaders() -> Vec<PathBuf> {
    let root = env::var_os("WINDOWS_OLDER_LOADERS").expect("run `cargo xtask test --windows`");
    let prefixes = fs::read_dir(root).expect("a folder").flatten().map(|entry| entry.path());
    let loader = |prefix: PathBuf| prefix.join(r"Library\bin\ur_loader.dll");
    let loaders: Vec<_> = prefixes.filter(|it| it.is_dir()).map(loader).collect();
    assert!(!loaders.is_empty());
    loaders
}

impl Folder {
    pub fn add(&self, file: &Path) -> PathBuf {
        self.add_as(file, file.file_name().expect("a file"))
    }

    pub fn add_as(&self, file: &Path, name: impl AsRef<Path>) -> PathBuf {
        let copy = self.0.join(name);
        fs::copy(file, &copy).unwrap_or_else(|error| panic!("{file:?}: {error}"));
        copy
    }

    pub fn load_ur_loader(&self) -> Dll {
        let loader = Dll::load(&self.0.join(UR_LOADER));
        loader.use_as_unified_runtime();
        loader
    }
}

/// Replaces a C string of a DLL, wherever it occurs, with one that is no longer.
pub fn replace_string(file: &Path, string: &str, replacement: &str) {
    let mut bytes = fs::read(file).expect("the DLL can be read");
    let places: Vec<_> = memchr::memmem::find_iter(&bytes, &format!("{string}\0")).collect();
    assert!(!places.is_empty(), "{file:?} has no {string}");
    for place in places {
        let old = &mut bytes[place..][..string.len()];
        old.fill(0);
        old[..replacement.len()].copy_from_slice(replacement.as_bytes());
    }
    fs::write(file, bytes).expect("the DLL can be written");
}
