//! Ownership of Level Zero objects: wrappers that destroy them, and the ledger of all that live.

use std::sync::LazyLock;
use std::sync::atomic::{AtomicU64, Ordering};

use dashmap::DashMap;
use rustc_hash::FxBuildHasher;

use crate::error::{Result, insist};

type Destroy = unsafe fn(usize);

/// Each owned object's destructor and handle, by its serial number.
static LEDGER: LazyLock<DashMap<u64, (Destroy, usize), FxBuildHasher>> =
    LazyLock::new(DashMap::default);
static NEXT_SERIAL: AtomicU64 = AtomicU64::new(0);

/// Destroys its object when dropped.
pub(super) struct Ownership(u64);

impl Ownership {
    /// # Safety
    ///
    /// `destroy` takes this handle, which nobody else will destroy.
    pub unsafe fn new(destroy: Destroy, handle: usize) -> Self {
        let serial = NEXT_SERIAL.fetch_add(1, Ordering::Relaxed);
        LEDGER.insert(serial, (destroy, handle));
        Self(serial)
    }

    /// For an object whose destructor takes more than a handle. A release can't be taken back, so
    /// there is nothing to do about a lasting failure.
    pub fn ending_with<End: FnMut() -> Result + Send + 'static>(end: End) -> Self {
        unsafe fn run<End: FnMut() -> Result>(boxed: usize) {
            // SAFETY: this is the box from below, which the ledger gives out once.
            let _ = insist(unsafe { Box::from_raw(boxed as *mut End) });
        }
        // SAFETY: `run` takes such a box, and nothing else has it.
        unsafe { Self::new(run::<End>, Box::into_raw(Box::new(end)) as usize) }
    }

    /// For an object that ends when it is dropped.
    pub fn of(object: impl Send + 'static) -> Self {
        let mut object = Some(object);
        Self::ending_with(move || {
            drop(object.take());
            Ok(())
        })
    }

    /// Makes the object count as the newest, since it has come to depend on younger ones.
    pub fn renew(&mut self) {
        if let Some((_, entry)) = LEDGER.remove(&self.0) {
            self.0 = NEXT_SERIAL.fetch_add(1, Ordering::Relaxed);
            LEDGER.insert(self.0, entry);
        }
    }
}

impl Drop for Ownership {
    fn drop(&mut self) {
        if let Some((_, (destroy, handle))) = LEDGER.remove(&self.0) {
            // SAFETY: the pair came from `new`, and has just left the ledger for good.
            unsafe { destroy(handle) };
        }
    }
}

/// Destroys every owned object, newest first, since an object depends only on older ones.
///
/// # Safety
///
/// No command is running, and no wrapper that exists now is used again.
pub unsafe fn destroy_all() {
    let mut serials: Vec<u64> = LEDGER.iter().map(|entry| *entry.key()).collect();
    serials.sort_unstable();
    serials.into_iter().rev().for_each(|serial| drop(Ownership(serial)));
}

/// A wrapper with `raw()` and `adopt()`, which destroys its object if it owns it.
macro_rules! owned {
    ($(#[$doc:meta])* $wrapper:ident($handle:ty) => $destroy:ident) => {
        $(#[$doc])*
        pub struct $wrapper {
            raw: $handle,
            ownership: Option<$crate::ze::owned::Ownership>,
        }

        // SAFETY: no handle is tied to a thread. Calls that must not overlap take `&mut self`.
        unsafe impl Send for $wrapper {}
        // SAFETY: as above.
        unsafe impl core::marker::Sync for $wrapper {}

        #[allow(dead_code, reason = "not every kind of object crosses the API")]
        impl $wrapper {
            /// Wraps a native handle that the program vouches for.
            pub fn adopt(handle: usize, is_owned: bool) -> Self {
                let mut wrapper = Self { raw: handle as $handle, ownership: None };
                if is_owned {
                    wrapper.take_ownership();
                }
                wrapper
            }

            /// For an object that was adopted as borrowed, until nothing more could fail.
            pub fn take_ownership(&mut self) {
                unsafe fn destroy(handle: usize) {
                    // SAFETY: the handle is ours, and this is its last use. A release can't be
                    // taken back, so there is nothing to do about a lasting failure.
                    let destroy = || unsafe { $crate::ze::call!($destroy(handle as $handle)) };
                    let _ = $crate::error::insist(destroy);
                }
                // SAFETY: the function matches the handle, and the wrapper is its one owner.
                let own = || unsafe { $crate::ze::owned::Ownership::new(destroy, self.raw as usize) };
                self.ownership.get_or_insert_with(own);
            }

            #[inline]
            pub fn raw(&self) -> $handle {
                self.raw
            }

            fn create(call: impl FnOnce(*mut $handle) -> Result) -> Result<Self> {
                $crate::ze::produce(call).map(|raw| Self::adopt(raw as usize, true))
            }
        }
    };
}
pub(super) use owned;
