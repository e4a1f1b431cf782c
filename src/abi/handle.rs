//! What makes a Rust object a UR handle.

use std::sync::atomic::{AtomicU32, AtomicUsize, Ordering};
use std::sync::{Arc, Weak};

/// The `ur_dditable_t` of the loader's release, with room for the largest. It is filled when the
/// loader asks for its first table, which may be after a directly linked runtime made handles.
pub(super) static DISPATCH: [AtomicUsize; 512] = [const { AtomicUsize::new(0) }; 512];

/// Counts the adapter's teardowns.
static EPOCH: AtomicU32 = AtomicU32::new(0);

#[derive(Clone, Copy, PartialEq, Eq)]
#[repr(transparent)]
pub struct Epoch(u32);

impl Epoch {
    #[inline]
    pub fn current() -> Self {
        Self(EPOCH.load(Ordering::Relaxed))
    }
}

/// The start of every handle. A [`Counted`] object keeps a `Weak` to itself in `this`.
#[repr(C)]
pub struct Header<This = ()> {
    /// The loader finds the dispatch tables through the first word of a handle.
    dispatch: &'static [AtomicUsize; 512],
    epoch: Epoch,
    pub this: This,
}

impl<This: Clone> Header<This> {
    pub fn new(this: &This) -> Self {
        Self { dispatch: &DISPATCH, epoch: Epoch::current(), this: this.clone() }
    }
}

/// Makes every existing handle stale, except those of `static` objects. Calls refuse stale handles.
pub fn invalidate_handles() {
    EPOCH.fetch_add(1, Ordering::Relaxed);
}

/// An object whose address is a UR handle.
///
/// # Safety
///
/// The type starts with a [`Header`], and is the only type whose handles point at `Raw`.
pub unsafe trait Handle: Send + Sync + Sized {
    type Raw;
    /// Whether the object outlives the adapter's teardown, so that its handle is never stale.
    const IS_STATIC: bool;

    #[inline]
    fn is_stale(&self) -> bool {
        self.is_stale_in(Epoch::current())
    }

    #[inline]
    fn is_stale_in(&self, epoch: Epoch) -> bool {
        // SAFETY: the object starts with a header.
        let header = unsafe { &*std::ptr::from_ref(self).cast::<Header>() };
        !Self::IS_STATIC && header.epoch != epoch
    }

    fn handle(&self) -> *mut Self::Raw;
}

/// A handle whose retain and release are those of an [`Arc`]. Its constructor is `Arc::new_cyclic`.
///
/// The program owns one count for each of its references. A release rebuilds the `Arc` from the raw
/// handle. A `&Self` could not be used for that, as it doesn't cover the counts in front of the
/// object.
pub trait Counted: Handle {
    fn this(&self) -> &Weak<Self>;

    fn share(&self) -> Arc<Self> {
        self.this().upgrade().expect("the object is used during its destruction")
    }

    /// Adds a reference that the program owns.
    fn retain(&self) {
        std::mem::forget(self.share());
    }

    /// The program's references, and those of objects that depend on this one.
    fn reference_count(&self) -> u32 {
        self.this().strong_count() as u32
    }
}

/// Declares a type's handle, and who owns it: `static` objects are never freed, `pooled` ones
/// count their own references, and `counted` ones live in an `Arc`.
macro_rules! handle {
    (static $object:ty => $raw:ident) => {
        $crate::abi::handle!(@ true, $object, $raw, |object| std::ptr::from_ref(object));
    };
    (pooled $object:ty => $raw:ident) => {
        $crate::abi::handle!(@ false, $object, $raw, |object| object.as_ptr());
    };
    (counted $object:ty => $raw:ident) => {
        $crate::abi::handle!(@ false, $object, $raw, |object| object.header.this.as_ptr());
        impl $crate::abi::Counted for $object {
            fn this(&self) -> &std::sync::Weak<Self> {
                &self.header.this
            }
        }
    };
    (@ $is_static:literal, $object:ty, $raw:ident, |$this:ident| $pointer:expr) => {
        const _: () = assert!(std::mem::offset_of!($object, header) == 0);
        #[allow(unsafe_code, reason = "declares a handle")]
        // SAFETY: the header comes first, as just asserted, and each C type is declared once.
        unsafe impl $crate::abi::Handle for $object {
            type Raw = ur_l0_sys::ur::$raw;
            const IS_STATIC: bool = $is_static;

            #[inline]
            fn handle(&self) -> *mut Self::Raw {
                let $this = self;
                $pointer as *mut Self::Raw
            }
        }
    };
}
pub(crate) use handle;

/// The handle of an object's owner. The object reports it in queries, but never dereferences it.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
#[repr(transparent)]
pub struct Opaque(pub usize);

impl Opaque {
    pub fn of(owner: &impl Handle) -> Self {
        Self(owner.handle() as usize)
    }
}
