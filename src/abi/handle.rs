//! What makes a Rust object a UR handle.

use std::mem::ManuallyDrop;
use std::sync::Arc;
use std::sync::atomic::{AtomicU32, AtomicUsize, Ordering};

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

/// The start of every handle.
#[repr(C)]
pub struct Header {
    /// Word zero, through which the loader dispatches.
    dispatch: &'static [AtomicUsize; 512],
    epoch: Epoch,
}

impl Default for Header {
    fn default() -> Self {
        Self { dispatch: &DISPATCH, epoch: Epoch::current() }
    }
}

/// From now on, the handles that exist are turned away, but for those that are `static`.
pub fn retire_handles() {
    EPOCH.fetch_add(1, Ordering::Relaxed);
}

/// An object whose address is a UR handle.
///
/// # Safety
///
/// It starts with a [`Header`], and is the only type whose handles point at `Raw`.
pub unsafe trait Handle: Send + Sync + Sized {
    type Raw;
    /// It outlives the adapter's teardown.
    const IS_STATIC: bool;

    #[inline]
    fn is_retired(&self) -> bool {
        self.is_before(Epoch::current())
    }

    #[inline]
    fn is_before(&self, epoch: Epoch) -> bool {
        // SAFETY: the object starts with a header.
        let header = unsafe { &*std::ptr::from_ref(self).cast::<Header>() };
        !Self::IS_STATIC && header.epoch != epoch
    }

    fn handle(&self) -> *mut Self::Raw {
        std::ptr::from_ref(self).cast_mut().cast()
    }
}

/// A handle whose retain and release are those of an [`Arc`].
///
/// # Safety
///
/// Every value of the type lives in an `Arc`.
pub unsafe trait Counted: Handle {
    fn share(&self) -> Arc<Self> {
        Arc::clone(&borrow_arc(self))
    }

    /// Adds a reference that the program owns.
    fn retain(&self) {
        std::mem::forget(self.share());
    }

    /// The program's references, and those of objects that depend on this one.
    fn reference_count(&self) -> u32 {
        Arc::strong_count(&borrow_arc(self)) as u32
    }
}

fn borrow_arc<T: Counted>(object: &T) -> ManuallyDrop<Arc<T>> {
    // SAFETY: a `Counted` lives in an `Arc`, whose count this copy never lowers.
    ManuallyDrop::new(unsafe { Arc::from_raw(object) })
}

/// Declares a type's handle, and who owns it: `static` objects are never freed, `pooled` ones
/// count their own references, and `counted` ones must only ever be built straight into an `Arc`.
macro_rules! handle {
    (static $object:ty => $raw:ident) => {
        $crate::abi::handle!(@ true, $object, $raw);
    };
    (pooled $object:ty => $raw:ident) => {
        $crate::abi::handle!(@ false, $object, $raw);
    };
    (counted $object:ty => $raw:ident) => {
        $crate::abi::handle!(@ false, $object, $raw);
        // SAFETY: the header field is private, and the type's constructors return an `Arc`.
        unsafe impl $crate::abi::Counted for $object {}
    };
    (@ $is_static:literal, $object:ty, $raw:ident) => {
        const _: () = assert!(std::mem::offset_of!($object, header) == 0);
        // SAFETY: the header comes first, as just asserted, and each C type is declared once.
        unsafe impl $crate::abi::Handle for $object {
            type Raw = ur_l0_sys::ur::$raw;
            const IS_STATIC: bool = $is_static;
        }
    };
}
pub(crate) use handle;

/// The handle of an owner, which an object reports in queries but never follows.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
#[repr(transparent)]
pub struct Opaque(pub usize);

impl Opaque {
    pub fn of(owner: &impl Handle) -> Self {
        Self(owner.handle() as usize)
    }
}
