//! What a command waits for, and how its end is reported.

use ur_l0_sys::ur::ur_event_handle_t;

use crate::abi::{FromC, Out};
use crate::error::{Code, Error, Result};
use crate::event::Event;

#[derive(Clone, Copy, Default)]
pub struct Order<'a> {
    pub waits: &'a [&'a Event],
    /// Written only if the command was enqueued.
    pub event: Option<Out<ur_event_handle_t>>,
    pub is_blocking: bool,
}

impl<'a> Order<'a> {
    pub fn after(waits: &'a [&'a Event]) -> Self {
        Self { waits, ..Self::default() }
    }

    #[inline]
    pub fn blocking(self, is_blocking: bool) -> Self {
        Self { is_blocking, ..self }
    }
}

type Arguments = (u32, *const ur_event_handle_t, *mut ur_event_handle_t);

impl FromC<Arguments> for Order<'_> {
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
    let why = "the wait list is null, or holds a null event";
    list.map_err(|_| Error::new(Code::ERROR_INVALID_EVENT_WAIT_LIST, why))
}
