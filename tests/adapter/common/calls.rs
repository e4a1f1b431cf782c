//! Calls UR through Intel's loader, and Level Zero through its own, as programs do.

use std::ffi::CStr;
use std::ptr::null;
use std::sync::LazyLock;

use libloading::Library;

use super::libraries::{ZE_LOADER_FILE, open};

/// The variable that names another loader than the newest release's.
pub const UR_LOADER_FILE: &str = "TEST_UR_LOADER";

pub static UR_LOADER: LazyLock<Library> =
    LazyLock::new(|| match std::env::var_os(UR_LOADER_FILE) {
        Some(file) => open(file),
        None => open(testkit::oneapi_prefix().join("lib/libur_loader.so.0")),
    });
pub static ZE_LOADER: LazyLock<Library> = LazyLock::new(|| open(ZE_LOADER_FILE));

/// Calls a library's function of the given type. Only a call site's first use looks it up, so
/// later ones allocate nothing.
macro_rules! call {
    ($library:expr, $name:ident as $type:ty, ($($argument:expr),* $(,)?)) => {{
        static FUNCTION: std::sync::OnceLock<$type> = std::sync::OnceLock::new();
        #[allow(unused_unsafe, reason = "a call may be the argument of another")]
        // SAFETY: the type is the one that the headers give the name, and the test passes either
        // what they ask for or an input whose error code they name.
        unsafe {
            let look_up = || *$library.get(stringify!($name)).expect(stringify!($name));
            FUNCTION.get_or_init(look_up)($($argument),*)
        }
    }};
}

/// The result of a UR call: `ur!(urQueueFinish(queue))`.
macro_rules! ur {
    ($name:ident $arguments:tt) => {
        call!($crate::common::UR_LOADER, $name as ur_l0_sys::ur::$name, $arguments)
    };
}

/// A UR call that must succeed: `ok!(urQueueFinish(queue))`.
macro_rules! ok {
    ($name:ident $arguments:tt) => {
        fails!(SUCCESS, $name $arguments)
    };
}

/// A UR call that must give this code: `fails!(ERROR_INVALID_NULL_HANDLE, urQueueFinish(null_mut()))`.
macro_rules! fails {
    ($code:ident, $name:ident $arguments:tt) => {
        assert_eq!(
            ur!($name $arguments),
            ur_l0_sys::ur::ur_result_t::$code,
            "{} should give {}; the last error is {:?}",
            stringify!($name),
            stringify!($code),
            $crate::common::last_error()
        )
    };
}

/// What a successful UR call writes to its last argument, which is left out here:
/// `let native = get!(urDeviceGetNativeHandle(device))`.
macro_rules! get {
    ($name:ident($($argument:expr),* $(,)?)) => {{
        let mut result = Default::default();
        ok!($name($($argument,)* &raw mut result));
        result
    }};
}

/// The handles of a call that ends in a capacity, an array and a count, which are left out here:
/// `list!(urPlatformGet(adapter))`.
macro_rules! list {
    ($name:ident($($argument:expr),* $(,)?)) => {{
        let count: u32 = get!($name($($argument,)* 0, std::ptr::null_mut()));
        let mut handles = vec![std::ptr::null_mut(); count as usize];
        if count > 0 {
            ok!($name($($argument,)* count, handles.as_mut_ptr(), std::ptr::null_mut()));
        }
        handles
    }};
}

/// A Level Zero call that must succeed: `ze!(zeEventHostSignal(event))`.
macro_rules! ze {
    ($name:ident $arguments:tt) => {
        assert_eq!(
            call!($crate::common::ZE_LOADER, $name as ur_l0_sys::ze::$name, $arguments),
            ur_l0_sys::ze::ze_result_t::SUCCESS,
            stringify!($name)
        )
    };
}

/// The adapter's message about this thread's latest failure.
pub fn last_error() -> String {
    let Some(adapter) = super::fixture::started_adapter() else { return String::new() };
    let mut message = null();
    ur!(urAdapterGetLastError(adapter, &mut message, &mut 0));
    // SAFETY: the adapter's message is a C string.
    let text = (!message.is_null()).then(|| unsafe { CStr::from_ptr(message) }.to_string_lossy());
    text.unwrap_or_default().into()
}
