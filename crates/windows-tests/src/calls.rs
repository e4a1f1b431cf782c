//! Loads DLLs and calls into them. Nothing is remembered, since tests free and reload them.

use std::ffi::{CStr, c_char, c_int, c_void};
use std::mem::ManuallyDrop;
use std::path::{Path, PathBuf};
use std::ptr::{null, null_mut};
use std::sync::atomic::{AtomicIsize, Ordering::Relaxed};

use libloading::os::windows::{
    LOAD_LIBRARY_SEARCH_DLL_LOAD_DIR, LOAD_LIBRARY_SEARCH_SYSTEM32, Library,
};
use windows_sys::Win32::System::LibraryLoader::{
    GET_MODULE_HANDLE_EX_FLAG_FROM_ADDRESS, GetModuleFileNameW, GetModuleHandleExW,
};

/// The DLL that UR calls go to.
static UNIFIED_RUNTIME: AtomicIsize = AtomicIsize::new(0);

/// A DLL, which stays loaded unless it is freed.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Dll(pub isize);

impl Dll {
    #[track_caller]
    pub fn load(file: &Path) -> Self {
        let search = LOAD_LIBRARY_SEARCH_DLL_LOAD_DIR | LOAD_LIBRARY_SEARCH_SYSTEM32;
        // SAFETY: the tests load only libraries whose initialisers ask nothing of their caller.
        let library = unsafe { Library::load_with_flags(file, search) };
        Self(library.unwrap_or_else(|error| panic!("{file:?}: {error:?}")).into_raw())
    }

    pub fn already_loaded(name: &str) -> Option<Self> {
        let dll = Self(Library::open_already_loaded(name).ok()?.into_raw());
        dll.free();
        Some(dll)
    }

    pub fn holding(address: *const c_void) -> Self {
        let mut module = null_mut();
        // SAFETY: any address may be asked about, and there is room for the answer.
        unsafe {
            GetModuleHandleExW(GET_MODULE_HANDLE_EX_FLAG_FROM_ADDRESS, address.cast(), &mut module)
        };
        Self(module as isize)
    }

    pub fn path(self) -> PathBuf {
        let mut path = [0; 1024];
        // SAFETY: the array has the room that is passed.
        let length = unsafe { GetModuleFileNameW(self.0 as _, path.as_mut_ptr(), 1024) };
        String::from_utf16_lossy(&path[..length as usize]).into()
    }

    pub fn free(self) {
        // SAFETY: the handle is a library's, and the caller gives up one reference.
        drop(unsafe { Library::from_raw(self.0) });
    }

    /// # Safety
    ///
    /// `F` is the function's type.
    #[track_caller]
    pub unsafe fn function<F: Copy>(self, name: &str) -> F {
        // SAFETY: the caller's promise, and the library is only borrowed.
        unsafe { *ManuallyDrop::new(Library::from_raw(self.0)).get(name).expect(name) }
    }

    pub fn exports(self, name: &str) -> bool {
        // SAFETY: the library is only borrowed, and the symbol is not used.
        unsafe { ManuallyDrop::new(Library::from_raw(self.0)).get::<*const ()>(name).is_ok() }
    }

    pub fn use_as_unified_runtime(self) {
        assert_ne!(self.0, 0, "no library was handed out");
        UNIFIED_RUNTIME.store(self.0, Relaxed);
    }

    pub fn unified_runtime() -> Self {
        Self(UNIFIED_RUNTIME.load(Relaxed))
    }
}

/// Calls a DLL's function of the given type.
#[macro_export]
macro_rules! call {
    ($dll:expr, $name:expr => $type:ty, ($($argument:expr),* $(,)?)) => {{
        #[allow(unused_unsafe, clippy::macro_metavars_in_unsafe)]
        // SAFETY: the type is the one that the DLL gives the name, and the test passes either what
        // it asks for or an input whose error code is specified.
        unsafe { $dll.function::<$type>($name)($($argument),*) }
    }};
}

/// The result of a UR call: `ur!(urQueueFinish(queue))`.
#[macro_export]
macro_rules! ur {
    ($name:ident $arguments:tt) => {
        $crate::call!(
            $crate::calls::Dll::unified_runtime(),
            stringify!($name) => $crate::ur::$name,
            $arguments
        )
    };
}

/// A UR call that must give this code.
#[macro_export]
macro_rules! fails {
    ($code:ident, $name:ident $arguments:tt) => {
        assert_eq!($crate::ur!($name $arguments), $crate::ur::ur_result_t::$code, stringify!($name))
    };
}

/// A UR call that must succeed.
#[macro_export]
macro_rules! ok {
    ($name:ident $arguments:tt) => {
        $crate::fails!(SUCCESS, $name $arguments)
    };
}

/// What a successful UR call writes to its last argument, which is left out here.
#[macro_export]
macro_rules! get {
    ($name:ident($($argument:expr),* $(,)?)) => {{
        let mut result = Default::default();
        $crate::ok!($name($($argument,)* &raw mut result));
        result
    }};
}

/// The handles of a call that ends in a capacity, an array and a count, which are left out here.
#[macro_export]
macro_rules! list {
    ($name:ident($($argument:expr),* $(,)?)) => {{
        let count: u32 = $crate::get!($name($($argument,)* 0, std::ptr::null_mut()));
        let mut handles = vec![std::ptr::null_mut(); count as usize];
        if count > 0 {
            $crate::ok!($name($($argument,)* count, handles.as_mut_ptr(), std::ptr::null_mut()));
        }
        handles
    }};
}

/// The answer, of this type, to a query whose last three arguments are left out here.
#[macro_export]
macro_rules! info {
    ($type:ty, $name:ident($($argument:expr),* $(,)?)) => {{
        let (mut value, mut size) = (<$type>::default(), 0);
        $crate::ok!($name($($argument,)* size_of::<$type>(), (&raw mut value).cast(), &mut size));
        assert_eq!(size, size_of::<$type>(), "the answer has another type's size");
        value
    }};
}

/// Like `info!`, for a string.
#[macro_export]
macro_rules! text {
    ($name:ident($($argument:expr),* $(,)?)) => {{
        let mut bytes = [0u8; 256];
        $crate::ok!($name($($argument,)* 256, bytes.as_mut_ptr().cast(), std::ptr::null_mut()));
        std::ffi::CStr::from_bytes_until_nul(&bytes).unwrap().to_string_lossy().into_owned()
    }};
}

/// The software GPU, for its hooks.
fn soft_gpu() -> Dll {
    Dll::already_loaded("ze_loader.dll").expect("Level Zero is loaded")
}

/// While paused, no command starts.
pub fn pause_gpu(paused: bool) {
    call!(soft_gpu(), "softGpuPause" => extern "C" fn(c_int), (paused.into()))
}

pub fn live_driver_objects() -> u64 {
    call!(soft_gpu(), "softGpuLiveObjects" => extern "C" fn(*const c_char) -> u64, (null()))
}

pub fn driver_calls(function: &CStr) -> u64 {
    let name = function.as_ptr();
    let count =
        call!(soft_gpu(), "softGpuCallCount" => extern "C" fn(*const c_char) -> u64, (name));
    assert_ne!(count, u64::MAX, "the software GPU doesn't know that name");
    count
}
