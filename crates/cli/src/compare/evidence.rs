//! Whether a run really used the adapter that it was given.
//!
//! Ours notes its first queue in a file. Intel's can't be asked to, and its own log is either silent
//! or slows each call. But it takes its memory pools from the Unified Memory Framework (UMF), which
//! logs each new pool and nothing in between. A pool shows a context on a GPU.

use std::ffi::OsString;
use std::fs::File;
use std::io::{BufRead, BufReader};
use std::process::Command;

use anyhow::{Context, Result, ensure};
use tempfile::TempDir;

use crate::adapter::Adapter;
use crate::runtimes;

const LOADER_LOG: &str = "UR_LOG_LOADER";

pub struct Logs(TempDir);

pub struct Evidence {
    /// For ours the GPU and its driver, and for Intel's its oneAPI release.
    pub identity: Option<String>,
    /// Why the run doesn't count as one on its adapter, and the lines that tell more.
    pub fault: Option<(&'static str, Vec<String>)>,
}

impl Logs {
    pub fn ask_of(command: &mut Command, adapter: Adapter, is_warm_up: bool) -> Result<Self> {
        let folder = TempDir::with_prefix("ur-l0-rs-").context("can't make a temporary folder")?;
        let path = folder.path();
        ensure!(
            !path.to_string_lossy().contains([',', ';', '\'', '"']) && path.as_os_str().len() < 200,
            "Intel's libraries can't log to {path:?}: use a temporary folder with a short, plain path"
        );
        let setting = |start: &str, file, end: &str| {
            OsString::from_iter([start.as_ref(), path.join(file).as_os_str(), end.as_ref()])
        };
        command.env("UR_L0_RS_USAGE_FILE", path.join("ours"));
        if adapter == Adapter::Intel {
            command.env("UMF_LOG", setting("level:info;flush:info;output:file,", "umf", ""));
            // Only where output isn't compared, since the loader writes its last lines to stderr.
            let log = setting("level:debug;flush:debug;output:file,'", "loader", "'");
            match is_warm_up.then_some(log).or(std::env::var_os(LOADER_LOG)) {
                Some(value) => command.env(LOADER_LOG, value),
                None => command.env_remove(LOADER_LOG),
            };
        }
        Ok(Self(folder))
    }

    pub fn read(self, adapter: Adapter) -> Evidence {
        let ours = |kind| self.lines("ours").find_map(|it| it.strip_prefix(kind).map(String::from));
        let gpu = ours("queue: ");
        if adapter == Adapter::Rs {
            let fault = match (ours("declined: "), &gpu) {
                (Some(why), _) => Some(("its UR loader is not served", vec![why])),
                (None, None) => Some(("it created no queue on this adapter", Vec::new())),
                (None, Some(_)) => None,
            };
            return Evidence { identity: gpu, fault };
        }
        // A loader that has the adapters built in tries no file.
        let tries = || self.lines("loader").filter(|line| line.contains("ur_adapter_level_zero"));
        let loaded = tries().find(|line| line.contains(": loaded adapter"));
        let failures = Vec::from_iter(tries().filter(|line| line.contains(" failed ")).take(8));
        let file = loaded.as_ref().and_then(|line| line.split_once(") from "));
        let release = file.and_then(|(_, file)| runtimes::compiler_release(file.as_ref()));
        let fault = if gpu.is_some() {
            Some(("it ran on this adapter, which it finds by means of its own", Vec::new()))
        } else if loaded.is_none() && !failures.is_empty() {
            Some(("Intel's adapter is missing, or can't be loaded", failures))
        } else if !self.lines("umf").any(|line| line.contains("Memory pool created")) {
            Some(("it created no context on Intel's adapter", Vec::new()))
        } else {
            None
        };
        Evidence { identity: release.map(|release| format!("oneAPI {release}")), fault }
    }

    /// None if nothing wrote the file.
    fn lines(&self, name: &str) -> impl Iterator<Item = String> {
        let file = File::open(self.0.path().join(name)).into_iter();
        let lines = file.flat_map(|file| BufReader::new(file).split(b'\n').map_while(Result::ok));
        lines.map(|line| String::from_utf8_lossy(&line).trim_end().into())
    }
}
