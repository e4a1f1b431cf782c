//! Declares the wrappers of Level Zero objects that can be destroyed.

/// A wrapper with `raw()` and `adopt()`, which destroys its object if it owns it.
macro_rules! owned {
    ($(#[$doc:meta])* $wrapper:ident($handle:ty) => $destroy:ident) => {
        $(#[$doc])*
        pub struct $wrapper {
            raw: $handle,
            is_owned: bool,
        }

        // SAFETY: no handle is tied to a thread. Calls that must not overlap take `&mut self`.
        unsafe impl Send for $wrapper {}
        // SAFETY: as above.
        unsafe impl core::marker::Sync for $wrapper {}

        #[allow(dead_code, reason = "not every kind of object crosses the API")]
        impl $wrapper {
            /// Wraps a native handle that the program vouches for.
            pub fn adopt(handle: usize, is_owned: bool) -> Self {
                Self { raw: handle as $handle, is_owned }
            }

            /// Takes on an object that was adopted without ownership, once nothing can fail.
            pub fn take_ownership(&mut self, is_owned: bool) {
                self.is_owned = is_owned;
            }

            #[inline]
            pub fn raw(&self) -> $handle {
                self.raw
            }

            fn create(call: impl FnOnce(*mut $handle) -> Result) -> Result<Self> {
                Ok(Self { raw: $crate::ze::produce(call)?, is_owned: true })
            }
        }

        impl Drop for $wrapper {
            fn drop(&mut self) {
                if self.is_owned {
                    // SAFETY: the handle is ours, and this is its last use. A release can't be
                    // taken back, so there is nothing to do about a failure.
                    let _ = unsafe { $crate::ze::status!($destroy(self.raw)) };
                }
            }
        }
    };
}
pub(super) use owned;
