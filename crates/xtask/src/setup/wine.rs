//! Debian's Wine, unpacked, with a Windows folder of its own.

use std::fs::{self, File};
use std::os::unix::fs::symlink;
use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::Result;

use super::apt;
use super::cache::Cache;
use super::windows::{C_COMPILER, MinGw};
use crate::process::Checked;

const PACKAGES: [&str; 4] = ["libunwind8", "libwine", "libz-mingw-w64", "wine64"];

/// Rust's standard library imports this function, which Wine 8 lacks.
const PROCESS_PRNG: &str = "
    unsigned char SystemFunction036(void *, unsigned long);
    __declspec(dllexport) int ProcessPrng(void *to, unsigned long long size) {
        return SystemFunction036(to, size);
    }";

pub struct Wine {
    root: PathBuf,
}

impl Wine {
    pub fn install(cache: &Cache, mingw: &MinGw) -> Result<Self> {
        let root = cache.installed("wine", &PACKAGES.join(" "), |root| {
            apt::unpack(None, &PACKAGES, root)?;
            let wine = Self { root: root.into() };
            wine.finish_unpacking()?;
            wine.command("wine64").args(["wineboot", "--init"]).run_aside()?;
            wine.command("wineserver").arg("--wait").run_aside()?;
            wine.supply_process_prng(mingw)
        })?;
        Ok(Self { root })
    }

    pub fn runner(&self) -> PathBuf {
        self.root.join("usr/lib/wine/wine64")
    }

    pub fn system32(&self) -> PathBuf {
        self.root.join("prefix/drive_c/windows/system32")
    }

    /// To be held by whoever changes System32, since checkouts share it.
    pub fn lock(&self) -> Result<File> {
        let lock = File::create(self.root.join("system32.lock"))?;
        lock.lock()?;
        Ok(lock)
    }

    pub fn apply(&self, command: &mut Command) {
        command.env("WINEPREFIX", self.root.join("prefix")).env("WINEDEBUG", "-all");
        // No offer to download Mono or Gecko, no menu entries, and no debugger after a crash.
        command.env("WINEDLLOVERRIDES", "mscoree,mshtml,winemenubuilder.exe,winedbg.exe=");
        command.env("LD_LIBRARY_PATH", self.root.join("usr/lib/x86_64-linux-gnu"));
        command.env_remove("DISPLAY").env_remove("WAYLAND_DISPLAY");
    }

    fn command(&self, program: &str) -> Command {
        let mut command = Command::new(self.root.join("usr/lib/wine").join(program));
        self.apply(&mut command);
        command
    }

    fn finish_unpacking(&self) -> Result<()> {
        // Debian's is a script that names the installed place.
        let server = self.root.join("usr/lib/wine/wineserver");
        fs::remove_file(&server)?;
        symlink("wineserver64", server)?;

        // An installation would copy zlib among Wine's own DLLs, and mark it as one of them.
        let mut zlib = fs::read(self.root.join("usr/x86_64-w64-mingw32/lib/zlib1.dll"))?;
        zlib[64..96].fill(0);
        zlib[64..80].copy_from_slice(b"Wine builtin DLL");
        let own = Path::new("usr/lib/x86_64-linux-gnu/wine/x86_64-windows/zlib1.dll");
        Ok(fs::write(self.root.join(own), zlib)?)
    }

    fn supply_process_prng(&self, mingw: &MinGw) -> Result<()> {
        let library = self.system32().join("bcryptprimitives.dll");
        if library.exists() {
            return Ok(());
        }
        let source = self.root.join("process_prng.c");
        fs::write(&source, PROCESS_PRNG)?;
        let mut compiler = Command::new(C_COMPILER);
        mingw.apply(&mut compiler)?;
        compiler.args(["-shared", "-o"]).arg(library).arg(source).run_aside()
    }
}
