//! A failed call: its Level Zero code, and the text for `zeDriverGetLastErrorDescription`.

use std::borrow::Cow;
use std::collections::BTreeMap;
use std::ffi::{CString, c_char};

use parking_lot::Mutex;
use ur_l0_sys::ze::ze_result_t;

use crate::os::{self, ThreadId};

#[derive(Clone, Debug)]
pub struct Error {
    pub code: ze_result_t,
    pub message: Cow<'static, str>,
}

pub type Result<T = (), E = Error> = std::result::Result<T, E>;

/// `error!(ERROR_INVALID_SIZE, "format {string}")`
macro_rules! error {
    ($code:ident, $($message:tt)+) => {
        $crate::error::Error {
            code: ur_l0_sys::ze::ze_result_t::$code,
            message: format!($($message)+).into(),
        }
    };
}
pub(crate) use error;

/// Not a thread-local, whose destructor would have run before the exit handlers call in.
static LAST_ERRORS: Mutex<BTreeMap<ThreadId, CString>> = Mutex::new(BTreeMap::new());

impl Error {
    pub const NOT_READY: Self = Self { code: ze_result_t::NOT_READY, message: Cow::Borrowed("") };

    pub fn remember(&self, function: &str) {
        if self.code != ze_result_t::NOT_READY {
            let text = CString::new(format!("{function}: {}", self.message)).unwrap_or_default();
            LAST_ERRORS.lock().insert(os::thread_id(), text);
        }
    }
}

/// Valid until this thread's next error.
pub fn last_description() -> *const c_char {
    LAST_ERRORS.lock().get(&os::thread_id()).map_or(c"".as_ptr(), |text| text.as_ptr())
}
