//! A private folder that stands in for the GPU's files under `/dev` and `/sys`.

use std::fs;
use std::hash::{DefaultHasher, Hash, Hasher};
use std::path::{Path, PathBuf};
use std::sync::LazyLock;

use anyhow::{Context, Result};

use crate::config::CONFIG;

/// The machine's own files under these stay hidden, so that the driver finds no physical GPU.
const REDIRECTED: [&str; 4] =
    ["/dev/dri", "/sys/bus/pci/devices", "/sys/bus/pci/drivers/xe", "/sys/class/drm"];
const MAX_FREQUENCY_MHZ: &str = "2000\n";

static ROOT: LazyLock<Option<PathBuf>> =
    LazyLock::new(|| create().context("XE_DEVICE_FOLDER").inspect_err(crate::report).ok());

pub fn is_redirected(path: &Path) -> bool {
    REDIRECTED.iter().any(|folder| path.starts_with(folder))
}

pub fn stand_in(path: &Path) -> Option<PathBuf> {
    Some(ROOT.as_ref()?.join(path.strip_prefix("/").ok()?))
}

/// The card whose render node `path` is.
pub fn card(path: &Path) -> Option<u16> {
    (0..CONFIG.cards).find(|&card| path == Path::new("/").join(node(card)))
}

fn pci_address(card: u16) -> String {
    let is_integrated = CONFIG.part.memory_gib == 0;
    if is_integrated { "0000:00:02.0".into() } else { format!("0000:{:02x}:00.0", 3 + card) }
}

fn node(card: u16) -> String {
    format!("dev/dri/by-path/pci-{}-render", pci_address(card))
}

fn create() -> Result<PathBuf> {
    let mut files = Vec::new();
    for card in 0..CONFIG.cards {
        files.push((node(card), ""));
        let device = format!("sys/bus/pci/devices/{}/drm/card{card}/device", pci_address(card));
        let frequency = |tile| format!("{device}/tile{tile}/gt{tile}/freq0/max_freq");
        files.extend((0..CONFIG.tiles).map(|tile| (frequency(tile), MAX_FREQUENCY_MHZ)));
    }
    let mut hasher = DefaultHasher::new();
    files.hash(&mut hasher);
    let root = CONFIG.folder.join(format!("xe-tree-{:016x}", hasher.finish()));
    if !root.exists() {
        let new = tempfile::tempdir_in(&CONFIG.folder)?;
        for (name, text) in files {
            let file = new.path().join(name);
            fs::create_dir_all(file.parent().context("a file has a folder")?)?;
            fs::write(file, text)?;
        }
        // Another process may have made the same tree meanwhile.
        fs::rename(&new, &root).or_else(|error| if root.exists() { Ok(()) } else { Err(error) })?;
    }
    Ok(root)
}
