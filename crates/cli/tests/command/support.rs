//! A user with a folder, and what a command told them.

use std::ffi::OsStr;
use std::path::{Path, PathBuf};
use std::process::{Command, ExitStatus};
use std::{env, fs};

use tempfile::TempDir;

pub const UR_L0_RS: &str = env!("CARGO_BIN_EXE_ur-l0-rs");
pub const SEARCH_PATH: &str = "UR_ADAPTERS_SEARCH_PATH";
pub const DRIVERS: &str = "ZE_ENABLE_ALT_DRIVERS";

/// Prints SYCL's devices, and the Level Zero adapters that the process has loaded.
pub const LIST_DEVICES: &str = "import dpctl; from loaded_adapters import loaded_adapters; \
    print(*sorted(d.filter_string for d in dpctl.get_devices()), *loaded_adapters())";

pub struct User(TempDir);

#[derive(Debug)]
pub struct Said {
    pub status: ExitStatus,
    pub stdout: String,
    pub stderr: String,
}

impl User {
    pub fn new() -> Self {
        Self(TempDir::new().unwrap())
    }

    pub fn path(&self, name: impl AsRef<Path>) -> PathBuf {
        self.0.path().join(name)
    }

    /// Makes the folders on the way.
    pub fn write(&self, name: &str, contents: &str) -> PathBuf {
        let file = self.path(name);
        fs::create_dir_all(file.parent().unwrap()).unwrap();
        fs::write(&file, contents).unwrap();
        file
    }

    /// In the user's folder, on a machine whose GPU is the software one.
    pub fn command(&self, program: impl AsRef<OsStr>) -> Command {
        let mut command = Command::new(program);
        command
            .current_dir(&self.0)
            .env("XDG_CACHE_HOME", self.path("cache"))
            .env("PYTHONPATH", concat!(env!("CARGO_MANIFEST_DIR"), "/../../python"))
            .env(DRIVERS, testkit::built_library("ze_soft_gpu"))
            .env_remove(SEARCH_PATH)
            .env_remove("ONEAPI_DEVICE_SELECTOR");
        command
    }

    pub fn ur_l0_rs(&self, arguments: &[&str]) -> Command {
        let mut command = self.command(UR_L0_RS);
        command.args(arguments);
        command
    }

    /// A library that [`Self::library_path`] finds first.
    pub fn compile(&self, library: &str, source: &str) {
        self.write("lib/source.c", source);
        let output = format!("lib/{library}");
        said(self.command("cc").args(["-shared", "-fPIC", "lib/source.c", "-o", &output])).ok();
    }

    /// A copy of a library in the user's `lib`, where each C string that starts with the first of a
    /// pair is cut to the second, which is no longer.
    pub fn altered_copy(&self, library: &Path, changes: &[(&str, &str)]) -> PathBuf {
        let mut bytes = fs::read(library).unwrap();
        for (old, new) in changes {
            let starts: Vec<_> = memchr::memmem::find_iter(&bytes, &format!("\0{old}")).collect();
            assert!(!starts.is_empty() && new.len() <= old.len(), "{old} can't be replaced");
            for start in starts {
                bytes[start + 1..][..=new.len()].copy_from_slice(format!("{new}\0").as_bytes());
            }
        }
        let copy = self.path("lib").join(library.file_name().unwrap());
        fs::create_dir_all(self.path("lib")).unwrap();
        fs::write(&copy, bytes).unwrap();
        copy
    }

    /// Stands in for a runtime that no wheel has yet. It has the string by which such a loader skips
    /// our files, and opens neither of them.
    pub fn sycl_with_adapters_built_in(&self, more: &[(&str, &str)]) -> PathBuf {
        let changes = [
            ("libur_adapter_level_zero.so.0", "ur_adapter_level_zero"),
            ("libur_adapter_level_zero_v2.so.0", "ur_adapter_level_zero_v2"),
        ];
        let newest = testkit::oneapi_prefix().join("lib/libsycl.so.9");
        self.altered_copy(&newest, &[&changes, more].concat())
    }

    /// The user's `lib`, then those of the test's folders that don't have this library.
    pub fn library_path(&self, without: &str) -> std::ffi::OsString {
        let inherited = env::var_os("LD_LIBRARY_PATH").unwrap_or_default();
        let kept = env::split_paths(&inherited).filter(|folder| !folder.join(without).exists());
        env::join_paths([self.path("lib")].into_iter().chain(kept)).unwrap()
    }

    /// An installed library can't be taken away, but a broken one can stand before it.
    pub fn hide_from_system(&self, library: &str) {
        if said(self.command("/sbin/ldconfig").arg("-p")).ok().contains(library) {
            self.write(&format!("lib/{library}"), "");
        }
    }
}

pub fn said(command: &mut Command) -> Said {
    let output = command.output().unwrap();
    let [stdout, stderr] =
        [output.stdout, output.stderr].map(|text| String::from_utf8_lossy(&text).into());
    Said { status: output.status, stdout, stderr }
}

impl Said {
    #[track_caller]
    pub fn ok(self) -> String {
        assert!(self.status.success(), "{self:#?}");
        self.stdout
    }

    #[track_caller]
    pub fn fails(&self, code: i32, in_stderr: &str) {
        assert!(self.status.code() == Some(code) && self.stderr.contains(in_stderr), "{self:#?}");
    }
}
