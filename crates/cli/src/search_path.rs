//! Steers the UR loader to our adapter.
//!
//! For each name that it knows, the loader tries the folders of `UR_ADAPTERS_SEARCH_PATH`, then the
//! system's search, then its own folder, and keeps the first file that opens.

use std::ffi::{OsStr, OsString};
use std::hash::{Hash, Hasher};
use std::path::{Path, PathBuf};
use std::process::Command;
use std::{env, fs};

use anyhow::{Context, Result, ensure};
use fnv::FnvHasher;

use crate::libraries::{self, ADAPTER, Bundled, PLACEHOLDER};
use crate::os;

pub const SEARCH_PATH: &str = "UR_ADAPTERS_SEARCH_PATH";
/// With this set, the loader searches for nothing.
pub const FORCE_LOAD: &str = "UR_ADAPTERS_FORCE_LOAD";

/// Each name that the loader looks for, and what it is to find. Before oneAPI 2025.3 it tries only
/// one, which by default is the first.
pub const NAMES: [(&str, Bundled); 2] = [(os::V1_NAME, ADAPTER), (os::V2_NAME, PLACEHOLDER)];

/// A folder as the loader reads it: commas separate, and colons and semicolons need quotes.
pub fn entry(folder: &Path) -> Result<OsString> {
    let text = folder.to_string_lossy();
    ensure!(!text.contains(','), "{SEARCH_PATH} can't name {text:?}, which has a comma");
    os::require_loadable(folder)?;
    let quote = if text.contains([':', ';']) { "\"" } else { "" };
    Ok([quote.as_ref(), folder.as_os_str(), quote.as_ref()].into_iter().collect())
}

/// The folders that the loader takes from a value. `None` if it discards the value whole.
pub fn folders(value: &OsStr) -> Option<Vec<PathBuf>> {
    let folder = |entry: &[u8]| {
        let path = match entry {
            [b'"', inner @ .., b'"'] | [b'\'', inner @ .., b'\''] => inner,
            _ if entry.is_empty() || entry.contains(&b':') || entry.contains(&b';') => return None,
            _ => entry,
        };
        // SAFETY: the bytes were cut from an `OsStr`, and only beside ASCII.
        Some(unsafe { OsStr::from_encoded_bytes_unchecked(path) }.into())
    };
    let entries = value.as_encoded_bytes().split_inclusive(|byte| *byte == b',');
    entries.map(|entry| folder(entry.strip_suffix(b",").unwrap_or(entry))).collect()
}

/// Puts our adapter before any other for Level Zero, and leaves the rest of the search as it is.
pub fn prefer_ours(command: &mut Command) -> Result<()> {
    let mut value = entry(&cached_folder()?).context("set XDG_CACHE_HOME to another folder")?;
    let inherited = env::var_os(SEARCH_PATH).unwrap_or_default();
    // One malformed entry would take ours with it.
    if folders(&inherited).is_some_and(|folders| !folders.is_empty()) {
        value.extend([",".as_ref(), inherited.as_os_str()]);
    }
    command.env(SEARCH_PATH, value).env_remove(FORCE_LOAD);
    Ok(())
}

/// Takes the folders that `run` or `install` made out of the search, and gives those that are left.
pub fn leave_ours_out(command: &mut Command) -> Result<Vec<PathBuf>> {
    let mut left = folders(&env::var_os(SEARCH_PATH).unwrap_or_default()).unwrap_or_default();
    left.retain(|folder| !NAMES.iter().any(|(name, _)| libraries::is_ours(&folder.join(name))));
    let entries = left.iter().map(|folder| entry(folder)).collect::<Result<Vec<_>>>()?;
    command.env_remove(FORCE_LOAD).env_remove(SEARCH_PATH);
    if !entries.is_empty() {
        command.env(SEARCH_PATH, entries.join(OsStr::new(",")));
    }
    Ok(left)
}

/// A folder with our libraries under the loader's names. A wheel can't hold links, and the folder
/// must outlive this process, so it is in the user's cache.
fn cached_folder() -> Result<PathBuf> {
    let mut hasher = FnvHasher::default();
    libraries::folder()?.hash(&mut hasher);
    let cache = dirs::cache_dir().context("there is no home folder: set XDG_CACHE_HOME")?;
    let folder = cache.join(format!("ur-l0-rs/{:016x}", hasher.finish()));
    for (name, library) in NAMES {
        let (name, library) = (folder.join(name), library.path()?);
        let link = || -> Result<()> {
            fs::create_dir_all(&folder)?;
            // In one step, since another run may be looking.
            let new = tempfile::Builder::new().make_in(&folder, |new| os::alias(&library, new))?;
            Ok(new.persist(&name).map_err(|failure| failure.error)?)
        };
        if !os::is_alias(&library, &name) {
            link().with_context(|| {
                format!("can't write to {}; XDG_CACHE_HOME may name another", cache.display())
            })?;
        }
    }
    Ok(folder)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_entry_reads_back_as_its_folder() {
        for folder in ["/a b", "/a:b", "/a;b", "/it's \"x\""].map(Path::new) {
            assert_eq!(folders(&entry(folder).unwrap()).unwrap(), [folder]);
        }
        assert!(entry("/a,b".as_ref()).is_err());
    }

    #[test]
    fn one_malformed_entry_spoils_the_value() {
        let folders = |value: &str| folders(value.as_ref());
        assert_eq!(["/a:/b", "/a,,/b", ",/a"].map(folders), [None, None, None]);
        assert_eq!(folders("/a,'/b',").unwrap(), ["/a", "/b"].map(Path::new));
    }
}
