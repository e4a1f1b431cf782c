//! The cache folder, and installing into it safely.

use std::env;
use std::fs::{self, File};
use std::hash::Hasher;
use std::path::{self, Path, PathBuf};

use anyhow::{Context, Result};
use fnv::FnvHasher;

pub struct Cache(PathBuf);

impl Cache {
    /// `XTASK_CACHE`, or else the project's folder in the user's cache.
    pub fn open() -> Result<Self> {
        let root = match env::var_os("XTASK_CACHE") {
            Some(folder) => path::absolute(folder).context("XTASK_CACHE is not a path")?,
            None => dirs::cache_dir()
                .context("there is no home folder: set XTASK_CACHE")?
                .join("ur-adapter-level-zero-rs"),
        };
        Ok(Self(root))
    }

    /// A folder whose content needs no set-up.
    pub fn folder(&self, name: &str) -> Result<PathBuf> {
        let folder = self.0.join(name);
        fs::create_dir_all(&folder)
            .with_context(|| format!("can't create {}", folder.display()))?;
        Ok(folder)
    }

    /// The folder that `install` creates, which it does once for each `recipe`.
    ///
    /// Python and conda environments can't be moved, so the folder is filled in place, under a
    /// lock, and counts only once it has a mark. What an interrupted run left is thrown away.
    pub fn installed(
        &self,
        name: &str,
        recipe: &str,
        install: impl FnOnce(&Path) -> Result<()>,
    ) -> Result<PathBuf> {
        let mut hasher = FnvHasher::default();
        hasher.write(recipe.as_bytes());
        let folder = self.folder("installed")?.join(format!("{name}-{:016x}", hasher.finish()));
        let mark = folder.join(".complete");

        let lock = File::create(folder.with_extension("lock"))?;
        if lock.try_lock().is_err() {
            if !mark.exists() {
                eprintln!("Waiting for another process to set up {name}");
            }
            lock.lock()?;
        }
        if !mark.exists() {
            eprintln!("Setting up {name} in {}", folder.display());
            if folder.exists() {
                fs::remove_dir_all(&folder)?;
            }
            install(&folder).with_context(|| format!("can't set up {name}"))?;
            fs::write(mark, recipe)?;
        }
        Ok(folder)
    }
}

#[cfg(test)]
mod tests {
    use std::sync::atomic::{AtomicU32, Ordering};
    use std::thread;
    use std::time::Duration;

    use anyhow::bail;

    use super::*;

    fn create(folder: &Path) -> Result<()> {
        Ok(fs::create_dir(folder)?)
    }

    #[test]
    fn an_interrupted_install_is_done_again_from_nothing() {
        let root = tempfile::tempdir().unwrap();
        let cache = Cache(root.path().into());
        let interrupted = cache.installed("tool", "1", |folder| {
            fs::create_dir_all(folder.join("half"))?;
            bail!("interrupted")
        });
        assert!(interrupted.is_err());
        assert!(!cache.installed("tool", "1", create).unwrap().join("half").exists());
    }

    #[test]
    fn concurrent_users_share_one_install_and_wait_for_its_end() {
        let root = tempfile::tempdir().unwrap();
        let cache = Cache(root.path().into());
        let installs = AtomicU32::new(0);
        let install = |folder: &Path| {
            installs.fetch_add(1, Ordering::Relaxed);
            thread::sleep(Duration::from_millis(50));
            create(folder)
        };
        thread::scope(|scope| {
            for _ in 0..4 {
                scope.spawn(|| assert!(cache.installed("tool", "1", install).unwrap().exists()));
            }
        });
        assert_eq!(installs.into_inner(), 1);
    }

    #[test]
    fn another_recipe_gets_another_folder() {
        let root = tempfile::tempdir().unwrap();
        let cache = Cache(root.path().into());
        let [old, new] = ["1", "2"].map(|recipe| cache.installed("tool", recipe, create).unwrap());
        assert_ne!(old, new);
    }
}
