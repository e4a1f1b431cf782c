//! Intel's build of oneDNN, from PyPI. It runs on the runtimes of [`super::oneapi`].

use std::path::PathBuf;
use std::process::Command;

use anyhow::Result;

use crate::process::Checked;
use crate::stack::Stack;

const PACKAGES: [&str; 2] = ["onednn==2026.1.0", "onednn-devel==2026.1.0"];

/// The folder that holds `include` and `lib`.
pub fn install(stack: &Stack) -> Result<PathBuf> {
    stack.cache.installed("onednn", &PACKAGES.join(" "), |prefix| {
        Command::new(stack.oneapi.python())
            .args(["-m", "pip", "install", "--disable-pip-version-check", "--no-deps"])
            .args(PACKAGES)
            .arg("--prefix")
            .arg(prefix)
            .run_aside()
    })
}
