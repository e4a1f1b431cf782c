//! What a command waits for, and how its end is reported.

use ur_l0_sys::ur::ur_event_handle_t;

use crate::abi::{FromC, Out};
use crate::error::{Code, Error, Result};
use crate::event::Event;

#[derive(Default)]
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
    #[inline]
    unsafe fn from_c((count, waits, event): Arguments) -> Result<Self> {
        // SAFETY: the caller's promise is passed on.
        let (list, event) = unsafe { (<&[&Event]>::from_c((count, waits)), FromC::from_c(event)?) };
        match list {
            Ok(list) if list.is_empty() == waits.is_null() => {
                Ok(Self { waits: list, event, is_blocking: false })
            }
            _ => {
                let why = "the wait list and its count disagree, or it holds a null event";
                Err(Error::new(Code::ERROR_INVALID_EVENT_WAIT_LIST, why))
            }
        }
    }
}
