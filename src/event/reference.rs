//! A counted reference to an event. Unlike an `Arc`, the last one hands its event back whole.

use std::mem::ManuallyDrop;
use std::ops::Deref;
use std::ptr::NonNull;
use std::sync::atomic::Ordering::{AcqRel, Acquire, Relaxed};

use ur_l0_sys::ur::ur_event_handle_t;

use super::{Event, Owner};
use crate::abi::{FromC, IntoC};
use crate::error::Result;

pub struct EventRef(NonNull<Event>);

// SAFETY: it shares an `Event`, which is `Send` and `Sync`, under an atomic count.
unsafe impl Send for EventRef {}
// SAFETY: as above.
unsafe impl Sync for EventRef {}

impl Event {
    #[inline]
    pub fn share(&self) -> EventRef {
        self.references.fetch_add(1, Relaxed);
        EventRef(self.into())
    }

    pub fn reference_count(&self) -> u32 {
        self.references.load(Relaxed)
    }
}

impl From<Box<Event>> for EventRef {
    #[inline]
    fn from(mut event: Box<Event>) -> Self {
        *event.references.get_mut() = 1;
        Self(Box::leak(event).into())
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
        // A sole owner can race with nobody, and so is spared the atomic subtraction.
        if self.references.load(Acquire) != 1 && self.references.fetch_sub(1, AcqRel) != 1 {
            return;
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
        unsafe { <&Event>::from_c(handle) }.map(|event| Self(event.into()))
    }
}

impl IntoC<ur_event_handle_t> for EventRef {
    #[inline]
    fn into_c(self) -> ur_event_handle_t {
        ManuallyDrop::new(self).0.as_ptr().cast()
    }
}
