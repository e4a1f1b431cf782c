//! `ur-l0-rs install` and `uninstall`

use std::fs;
use std::io::{self, Write};
use std::path::{self, Path, PathBuf};

use anyhow::{Context, Result, bail, ensure};

use crate::libraries::{self, Bundled};
use crate::search_path::{self, NAMES, SEARCH_PATH};
use crate::{os, tell};

/// A file of an installation: a copy of a library, or the loader's name for that copy.
struct Part {
    path: PathBuf,
    library: Bundled,
    is_alias: bool,
}

#[derive(PartialEq)]
enum Occupant {
    Nothing,
    Ours,
    Foreign,
}

impl Part {
    /// The copies come first, so that no name leads nowhere.
    fn all_in(folder: &Path) -> Result<Vec<Self>> {
        let own = libraries::folder()?.canonicalize().ok();
        ensure!(
            own.is_none() || own != folder.canonicalize().ok(),
            "{} holds the package's own files: choose another folder",
            folder.display()
        );
        let part =
            |name: &str, library, is_alias| Self { path: folder.join(name), library, is_alias };
        let copies = NAMES.map(|(_, library)| part(&library.file_name(), library, false));
        Ok(copies
            .into_iter()
            .chain(NAMES.map(|(name, library)| part(name, library, true)))
            .collect())
    }

    fn occupant(&self) -> Result<Occupant> {
        let is_ours = match self.path.symlink_metadata() {
            Err(error) if error.kind() == io::ErrorKind::NotFound => return Ok(Occupant::Nothing),
            Err(error) => return Err(error).context(format!("can't read {}", self.path.display())),
            Ok(link) if link.is_symlink() => {
                self.is_alias && self.path.read_link()? == Path::new(&self.library.file_name())
            }
            Ok(_) => libraries::is_ours(&self.path),
        };
        Ok(if is_ours { Occupant::Ours } else { Occupant::Foreign })
    }

    /// Replaces the file in one step, since a running program may have it loaded.
    fn write(&self, folder: &Path) -> Result<()> {
        let source = self.library.path()?;
        let new = tempfile::Builder::new().make_in(folder, |new| match self.is_alias {
            true => os::alias(self.library.file_name().as_ref(), new),
            false => fs::copy(&source, new).map(drop).inspect_err(|_| _ = fs::remove_file(new)),
        })?;
        let written = match self.occupant()? {
            Occupant::Ours => new.persist(&self.path),
            _ => new.persist_noclobber(&self.path),
        };
        Ok(written.map_err(|failure| failure.error)?)
    }
}

pub fn install(folder: &Path, out: &mut impl Write) -> Result<()> {
    let folder = &path::absolute(folder)?;
    let entry = search_path::entry(folder)?;
    let parts = Part::all_in(folder)?;
    for part in &parts {
        part.library.path()?;
        if part.occupant()? == Occupant::Foreign {
            bail!(
                "{} is not ours, so nothing was changed: choose another folder",
                part.path.display()
            );
        }
    }
    fs::create_dir_all(folder).with_context(|| format!("can't make {}", folder.display()))?;
    for part in &parts {
        part.write(folder).with_context(|| format!("can't write {}", part.path.display()))?;
    }
    writeln!(out, "Installed in {}. Programs use it after:\n", folder.display())?;
    Ok(writeln!(out, "    {}", os::assignment(SEARCH_PATH, &entry))?)
}

pub fn uninstall(folder: &Path, out: &mut impl Write) -> Result<()> {
    let mut has_removed = false;
    for part in Part::all_in(folder)?.iter().rev() {
        let name = part.path.display();
        match part.occupant()? {
            Occupant::Nothing => {}
            Occupant::Foreign => tell(format_args!("leaving {name}, which is not ours")),
            Occupant::Ours => {
                fs::remove_file(&part.path).with_context(|| format!("can't remove {name}"))?;
                has_removed = true;
            }
        }
    }
    let outcome = if has_removed { "Removed the adapter from" } else { "The adapter is not in" };
    Ok(writeln!(out, "{outcome} {}.", folder.display())?)
}
