//! Ownership of Level Zero objects: wrappers that destroy them, and a ledger of all the live ones,
//! so that the adapter's last release can destroy what is left.

use std::sync::LazyLock;
use std::sync::atomic::{AtomicU64, Ordering};

use dashmap::DashMap;
use rustc_hash::FxBuildHasher;

use crate::base::error::{Result, retry_on_oom};

/// Each owned object's destructor, by its serial number.
static LEDGER: LazyLock<DashMap<u64, Entry, FxBuildHasher>> = LazyLock::new(DashMap::default);
static NEXT_SERIAL: AtomicU64 = AtomicU64::new(0);

struct Entry {
    destroy: Box<dyn FnMut() -> Result + Send + Sync>,
    /// By [`destroy_all`].
    is_spared: bool,
}

/// Destroys its object when dropped.
pub struct Ownership(u64);

impl Ownership {
    /// `destroy` runs once, and again only if it ran out of memory.
    pub fn ending_with(destroy: impl FnMut() -> Result + Send + Sync + 'static) -> Self {
        let serial = NEXT_SERIAL.fetch_add(1, Ordering::Relaxed);
        LEDGER.insert(serial, Entry { destroy: Box::new(destroy), is_spared: false });
        Self(serial)
    }

    /// Enters a Rust value in the ledger. Dropping the value is what destroys it.
    pub fn of(object: impl Send + Sync + 'static) -> Self {
        let mut object = Some(object);
        Self::ending_with(move || {
            drop(object.take());
            Ok(())
        })
    }

    /// Leaves the object to its own release: [`destroy_all`] only forgets it.
    pub fn spare(&self) {
        if let Some(mut entry) = LEDGER.get_mut(&self.0) {
            entry.is_spared = true;
        }
    }

    pub fn is_spared(&self) -> bool {
        LEDGER.get(&self.0).is_none_or(|entry| entry.is_spared)
    }

    /// Makes [`destroy_all`] treat the object as the newest, for one that has come to depend on
    /// younger objects.
    pub fn renew(&mut self) {
        if let Some((_, entry)) = LEDGER.remove(&self.0) {
            self.0 = NEXT_SERIAL.fetch_add(1, Ordering::Relaxed);
            LEDGER.insert(self.0, entry);
        }
    }
}

impl Drop for Ownership {
    fn drop(&mut self) {
        // A release can't be taken back, so there is nothing to do about a lasting failure.
        let _ = LEDGER.remove(&self.0).map(|(_, entry)| retry_on_oom(entry.destroy));
    }
}

/// Destroys every owned object, newest first, since an object depends only on older ones.
///
/// # Safety
///
/// No command is running, and no wrapper that exists now is used again.
pub unsafe fn destroy_all() {
    LEDGER.retain(|_, entry| !entry.is_spared);
    let mut serials: Vec<u64> = LEDGER.iter().map(|entry| *entry.key()).collect();
    serials.sort_unstable();
    serials.into_iter().rev().for_each(|serial| drop(Ownership(serial)));
}

/// Declares a wrapper that destroys its object when dropped, unless the program still owns it.
///
/// No handle is tied to a thread. Calls that must not overlap take `&mut self`.
macro_rules! owned {
    ($(#[$doc:meta])* $wrapper:ident($handle:ident) => $destroy:ident) => {
        $(#[$doc])*
        pub struct $wrapper {
            handle: $crate::ze::$handle,
            _ownership: Option<$crate::ze::Ownership>,
        }

        #[allow(dead_code, reason = "not every kind of object crosses the API")]
        impl $wrapper {
            pub fn adopt(adopted: $crate::ze::Adopted<$crate::ze::$handle>) -> Self {
                let $crate::ze::Adopted { handle, is_owned } = adopted;
                // SAFETY: the wrapper is the object's one owner, and this is the handle's last use.
                let destroy = move || unsafe { $crate::ze::call!($destroy(handle.raw())) };
                let own = || $crate::ze::Ownership::ending_with(destroy);
                Self { handle, _ownership: is_owned.then(own) }
            }

            /// Runs a driver call that creates the object.
            pub fn create(
                call: impl FnOnce(*mut *mut <$crate::ze::$handle as $crate::ze::RawHandle>::Object) -> Result,
            ) -> Result<Self> {
                let handle = $crate::ze::RawHandle::produced_by(call)?;
                Ok(Self::adopt($crate::ze::Adopted { handle, is_owned: true }))
            }

            /// Keeps the adapter's last release from destroying the object.
            pub fn spare(&self) {
                self._ownership.iter().for_each($crate::ze::Ownership::spare);
            }

            /// Whether the adapter's last release leaves the object alone, as it does a borrowed one.
            pub fn is_spared(&self) -> bool {
                self._ownership.as_ref().is_none_or($crate::ze::Ownership::is_spared)
            }

            #[inline]
            pub fn handle(&self) -> $crate::ze::$handle {
                self.handle
            }

            #[inline]
            pub fn raw(&self) -> *mut <$crate::ze::$handle as $crate::ze::RawHandle>::Object {
                self.handle.raw()
            }
        }
    };
}
pub(super) use owned;
