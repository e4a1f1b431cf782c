//! What a command waits for, and how its end is reported.

use ur_l0_sys::ur::ur_event_handle_t;

use crate::abi::{FromC, Out};
use crate::base::error::{Code, Error, Result};
use crate::event::{Event, EventRef};

#[derive(Clone, Copy, Default)]
pub struct Dependencies<'a> {
    pub waits: &'a [&'a Event],
    /// Written only if the command was enqueued.
    pub event: Option<Out<ur_event_handle_t>>,
    pub is_blocking: bool,
}

impl<'a> Dependencies<'a> {
    pub fn after(waits: &'a [&'a Event]) -> Self {
        Self { waits, ..Self::default() }
    }

    #[inline]
    pub fn blocking(self, is_blocking: bool) -> Self {
        Self { is_blocking, ..self }
    }

    /// Gives the program the command's event, if it asked for one.
    #[inline]
    pub fn put(self, event: Option<EventRef>) {
        if let (Some(out), Some(event)) = (self.event, event) {
            out.put(event);
        }
    }
}

type Arguments = (u32, *const ur_event_handle_t, *mut ur_event_handle_t);

impl FromC<Arguments> for Dependencies<'_> {
    #[inline(always)]
    unsafe fn from_c((count, first, event): Arguments) -> Result<Self> {
        // SAFETY: the caller's promise is passed on.
        unsafe {
            // An empty vector may have an address.
            let waits = if count == 0 { &[] } else { wait_list(count, first)? };
            Ok(Self { waits, event: FromC::from_c(event)?, is_blocking: false })
        }
    }
}

/// # Safety
///
/// As for [`FromC::from_c`].
#[inline(never)]
unsafe fn wait_list<'a>(count: u32, first: *const ur_event_handle_t) -> Result<&'a [&'a Event]> {
    // SAFETY: the caller's promise is passed on.
    let list = unsafe { <&[&Event]>::from_c((count, first)) };
    let why = "the wait list is null, or holds a null event or one from before the adapter's last release";
    list.map_err(|_| Error::new(Code::ERROR_INVALID_EVENT_WAIT_LIST, why))
}
