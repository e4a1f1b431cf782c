//! Calls into the adapter, or into a UR loader.

use std::ffi::CStr;
use std::ptr::{null, null_mut};

use anyhow::{Context, Result, bail};
use libloading::Library;
use ur_l0_sys::release::v2025_2_2;
use ur_l0_sys::ur::*;

/// A call that must succeed: `call!(ur, urQueueFinish(queue))?`.
macro_rules! call {
    ($ur:expr, $name:ident($($argument:expr),* $(,)?)) => {
        // SAFETY: the type is the one that `ur_api.h` gives the name, and each caller passes what
        // that asks for.
        unsafe { $ur.library.get::<ur_l0_sys::ur::$name>(stringify!($name)).map(|f| f($($argument),*)) }
            .map_err(anyhow::Error::from)
            .and_then(|code| $ur.check(stringify!($name), code))
    };
}

/// What a call writes to its last argument, which is left out here.
macro_rules! get {
    ($ur:expr, $name:ident($($argument:expr),* $(,)?)) => {{
        let mut result = Default::default();
        call!($ur, $name($($argument,)* &raw mut result)).map(|()| result)
    }};
}

/// The handles of a call that ends in a capacity, an array and a count, which are left out here.
macro_rules! list {
    ($ur:expr, $name:ident($($argument:expr),* $(,)?)) => {
        get!($ur, $name($($argument,)* 0, std::ptr::null_mut())).and_then(|count: u32| {
            let mut handles = vec![std::ptr::null_mut(); count as usize];
            if count > 0 {
                call!($ur, $name($($argument,)* count, handles.as_mut_ptr(), std::ptr::null_mut()))?;
            }
            Ok(handles)
        })
    };
}

/// The answer of a `GetInfo` call, whose last three arguments are left out here.
macro_rules! info {
    ($ur:expr, $name:ident($($argument:expr),*) as $type:ty) => {{
        let mut answer: $type = Default::default();
        let place = (&raw mut answer).cast();
        call!($ur, $name($($argument,)* size_of::<$type>(), place, std::ptr::null_mut()))
            .map(|()| answer)
    }};
}

pub struct Ur {
    pub library: &'static Library,
    adapters: Vec<ur_adapter_handle_t>,
}

impl Ur {
    /// It uses only calls that every release shares.
    pub fn start(library: &'static Library) -> Result<Self> {
        let mut ur = Self { library, adapters: Vec::new() };
        call!(ur, urLoaderInit(0, null_mut()))?;
        ur.adapters = list!(ur, urAdapterGet())?;
        Ok(ur)
    }

    pub fn level_zero_platforms(&self) -> Result<Vec<ur_platform_handle_t>> {
        let mut platforms = Vec::new();
        for &adapter in &self.adapters {
            let backend =
                info!(self, urAdapterGetInfo(adapter, ur_adapter_info_t::BACKEND) as u32)?;
            if backend == ur_backend_t::LEVEL_ZERO.0 {
                platforms.extend(self.platforms(adapter)?);
            }
        }
        Ok(platforms)
    }

    /// Up to oneAPI 2025.2, the last release with this launch, `urPlatformGet` takes an array.
    fn platforms(&self, mut adapter: ur_adapter_handle_t) -> Result<Vec<ur_platform_handle_t>> {
        // SAFETY: the symbol is not used.
        if unsafe { self.library.get::<*const ()>("urEnqueueKernelLaunchCustomExp") }.is_err() {
            return list!(self, urPlatformGet(adapter));
        }
        // SAFETY: the function has this type in those releases, and gets room for `count` handles.
        unsafe {
            let get = self.library.get::<v2025_2_2::urPlatformGet>("urPlatformGet")?;
            let mut count = 0;
            self.check("urPlatformGet", get(&mut adapter, 1, 0, null_mut(), &mut count))?;
            let mut platforms = vec![null_mut(); count as usize];
            if count > 0 {
                let code = get(&mut adapter, 1, count, platforms.as_mut_ptr(), null_mut());
                self.check("urPlatformGet", code)?;
            }
            Ok(platforms)
        }
    }

    pub fn check(&self, name: &str, code: ur_result_t) -> Result<()> {
        if code == ur_result_t::SUCCESS {
            return Ok(());
        }
        bail!("{name} returned {}{}", code.0, self.last_error().unwrap_or_default())
    }

    fn last_error(&self) -> Result<String> {
        let (adapter, mut message) = (self.adapters.first().context("no adapter")?, null());
        // SAFETY: a live handle and room for the answers. The message is null or a C string.
        unsafe {
            let ask = self.library.get::<urAdapterGetLastError>("urAdapterGetLastError")?;
            ask(*adapter, &mut message, &mut 0);
            let text = (!message.is_null()).then(|| CStr::from_ptr(message).to_string_lossy());
            Ok(text
                .filter(|text| !text.is_empty())
                .map(|text| format!(" ({text})"))
                .unwrap_or_default())
        }
    }
}

impl Drop for Ur {
    fn drop(&mut self) {
        for &adapter in &self.adapters {
            let _ = call!(self, urAdapterRelease(adapter));
        }
        let _ = call!(self, urLoaderTearDown());
    }
}
