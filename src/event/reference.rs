//! A counted reference to an event. Unlike an `Arc`, the last one returns its event to a pool.

use std::mem::ManuallyDrop;
use std::ops::Deref;
use std::ptr::NonNull;
use std::sync::atomic::Ordering::{AcqRel, Acquire, Relaxed};

use std::sync::LazyLock;

use dashmap::DashMap;
use ur_l0_sys::ur::ur_event_handle_t;

use super::{Event, Owner};
use crate::abi::{FromC, Handle, IntoC};
use crate::base::error::Result;
use crate::ze;

pub struct EventRef(NonNull<Event>);

/// By native handle, the address of each live event whose handle the program has asked for.
static EXPORTED: LazyLock<DashMap<ze::EventHandle, usize>> = LazyLock::new(DashMap::new);

// SAFETY: it shares an `Event`, which is `Send` and `Sync`, under an atomic count.
unsafe impl Send for EventRef {}
// SAFETY: as above.
unsafe impl Sync for EventRef {}

impl Event {
    #[inline]
    pub fn share(&self) -> EventRef {
        self.references.fetch_add(1, Relaxed);
        self.counted()
    }

    /// A reference for a count that has been added already.
    #[inline]
    fn counted(&self) -> EventRef {
        // SAFETY: the pointer has the address of `self`.
        EventRef(unsafe { NonNull::new_unchecked(self.as_ptr()) })
    }

    /// The native handle, which [`Self::exported_as`] will lead back to this event.
    pub fn export(&self) -> ze::EventHandle {
        let handle = self.native.handle();
        self.use_extras().is_exported = true;
        EXPORTED.insert(handle, self.handle() as usize);
        handle
    }

    /// The live event that was exported as this handle. The program must get that same event back:
    /// a second wrapper wouldn't stop the first from being recycled.
    pub fn exported_as(handle: ze::EventHandle) -> Option<EventRef> {
        let address = EXPORTED.get(&handle)?;
        // SAFETY: an event leaves the map with its last reference, and can't while this entry is held.
        let event = unsafe { &*(*address as *const Self) };
        let raise = |count| (count > 0 && !event.is_stale()).then(|| count + 1);
        event.references.fetch_update(Relaxed, Relaxed, raise).ok().map(|_| event.counted())
    }

    #[cold]
    fn withdraw_export(&self) {
        if std::mem::take(&mut self.extras().is_exported) {
            EXPORTED.remove_if(&self.native.handle(), |_, event| *event == self.handle() as usize);
        }
    }

    pub fn reference_count(&self) -> u32 {
        self.references.load(Relaxed)
    }
}

impl From<Box<Event>> for EventRef {
    #[inline]
    fn from(mut event: Box<Event>) -> Self {
        *event.references.get_mut() = 1;
        let pointer = NonNull::from(Box::leak(event));
        pointer.as_ptr().expose_provenance();
        Self(pointer)
    }
}

impl Deref for EventRef {
    type Target = Event;

    #[inline]
    fn deref(&self) -> &Event {
        // SAFETY: this reference keeps the event alive.
        unsafe { self.0.as_ref() }
    }
}

impl Drop for EventRef {
    #[inline]
    fn drop(&mut self) {
        match self.references.load(Acquire) {
            // SYCL can release an event twice when it initialises device globals. The event is then
            // idle in its pool, which must not get it again.
            0 => return,
            // The sole owner of a plain event can race with nobody, and is spared the subtraction.
            1 if !self.has_extras() => self.references.store(0, Relaxed),
            _ if self.references.fetch_sub(1, AcqRel) != 1 => return,
            _ if self.has_extras() => self.withdraw_export(),
            _ => {}
        }
        // SAFETY: the event came from a box, and this was its last reference.
        let event = unsafe { Box::from_raw(self.0.as_ptr()) };
        if let Owner::Pool { pool, .. } = &event.owner {
            let pool = std::sync::Arc::as_ptr(pool);
            // SAFETY: the event keeps its pool alive. An event that the pool turns down comes
            // back, to be dropped after the call; one that it takes is freed only by its closing.
            drop(unsafe { &*pool }.take_back(event));
        }
    }
}

/// Takes over the reference that the program is releasing.
impl FromC<ur_event_handle_t> for EventRef {
    #[inline]
    unsafe fn from_c(handle: ur_event_handle_t) -> Result<Self> {
        // SAFETY: the caller's promise is passed on.
        unsafe { <&Event>::from_c(handle) }.map(Event::counted)
    }
}

impl IntoC<ur_event_handle_t> for EventRef {
    #[inline]
    fn into_c(self) -> ur_event_handle_t {
        ManuallyDrop::new(self).0.as_ptr().cast()
    }
}
