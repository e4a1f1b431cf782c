//! Unpacks Debian packages with a private apt state: no root, and no change to the system.

use std::fs;
use std::path::Path;
use std::process::Command;

use anyhow::{Context, Result};

use crate::process::Checked;

const KEYRING: &str = "/usr/share/keyrings/debian-archive-keyring.gpg";

/// The Debian mirror that this system uses.
pub fn debian_mirror() -> Result<String> {
    let mirrors = Command::new("apt-get")
        .args(["indextargets", "--format", "$(REPO_URI)", "Label: Debian"])
        .read()?;
    let mirror = mirrors.lines().next();
    Ok(mirror
        .context("apt knows no Debian mirror: run `apt-get update`, or set XTASK_DEBIAN_MIRROR")?
        .to_owned())
}

/// A line for `sources.list`. The signature is checked but not its age, so that a snapshot serves.
pub fn debian_source(mirror: &str, release: &str) -> String {
    format!("deb [arch=amd64 signed-by={KEYRING} check-valid-until=no] {mirror} {release} main\n")
}

/// Unpacks `packages` into `root`, from `source` or else from the system's own sources.
pub fn unpack(source: Option<&str>, packages: &[&str], root: &Path) -> Result<()> {
    let state = tempfile::tempdir()?;
    let state = state.path();
    for folder in ["lists/partial", "downloads", "no-sources"] {
        fs::create_dir_all(state.join(folder))?;
    }
    let mut paths = vec![("Dir::State::Lists", "lists"), ("Dir::Cache", "cache")];
    if let Some(source) = source {
        fs::write(state.join("sources.list"), source)?;
        paths.push(("Dir::Etc::SourceList", "sources.list"));
        paths.push(("Dir::Etc::SourceParts", "no-sources"));
    }
    // The system's hooks would act on the system's own state.
    let mut config = "#clear APT::Update::Pre-Invoke;\n#clear APT::Update::Post-Invoke;\n\
         #clear APT::Update::Post-Invoke-Success;\n#clear DPkg::Post-Invoke;\n"
        .to_owned();
    for (option, path) in paths {
        config += &format!("{option} \"{}\";\n", state.join(path).display());
    }
    fs::write(state.join("apt.conf"), config)?;
    let apt_get = || {
        let mut command = Command::new("apt-get");
        command.current_dir(state.join("downloads")).arg("-c").arg(state.join("apt.conf"));
        command
    };

    apt_get().arg("update").run_aside()?;
    apt_get().arg("download").args(packages).run_aside()?;
    for package in fs::read_dir(state.join("downloads"))? {
        Command::new("dpkg-deb").arg("--extract").arg(package?.path()).arg(root).run_aside()?;
    }
    Ok(())
}
