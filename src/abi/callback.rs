//! Functions of the program's own, for the adapter to call later.
//!
//! Only the callback of a native command runs under locks: see `base::lock_order`.

use std::ffi::{c_char, c_void};

use ur_l0_sys::ur::{ur_event_handle_t, ur_execution_info_t, ur_logger_level_t, ur_queue_handle_t};

use super::FromC;
use crate::base::error::{Code, Error, Result};

/// A function, and the data to pass as its last argument.
#[derive(Clone, Copy)]
pub struct Callback<F = unsafe extern "C" fn(*mut c_void)> {
    pub function: F,
    pub data: usize,
}

pub type EventCallback =
    Callback<unsafe extern "C" fn(ur_event_handle_t, ur_execution_info_t, *mut c_void)>;
pub type LoggerCallback =
    Callback<unsafe extern "C" fn(ur_logger_level_t, *const c_char, *mut c_void)>;
pub type QueueCallback = Callback<unsafe extern "C" fn(ur_queue_handle_t, *mut c_void)>;

impl<F> FromC<(Option<F>, *mut c_void)> for Callback<F> {
    unsafe fn from_c((function, data): (Option<F>, *mut c_void)) -> Result<Self> {
        let null = || Error::new(Code::ERROR_INVALID_NULL_POINTER, "the callback is null");
        Ok(Self { function: function.ok_or_else(null)?, data: data as usize })
    }
}

impl Callback {
    pub fn call(self) {
        // SAFETY: the program gave us the function to be called with this data.
        unsafe { (self.function)(self.data as _) }
    }
}

impl EventCallback {
    pub fn notify(self, event: ur_event_handle_t, status: ur_execution_info_t) {
        // SAFETY: the program gave us the function to be called with an event and this data.
        unsafe { (self.function)(event, status, self.data as _) }
    }
}

impl QueueCallback {
    pub fn call_with(self, queue: ur_queue_handle_t) {
        // SAFETY: the program gave us the function to be called with a queue and this data.
        unsafe { (self.function)(queue, self.data as _) }
    }
}
