//! Level Zero's handles, as types.
//!
//! A handle is never null, and doesn't own its object. It comes from a call to the driver, or from
//! the program as an [`Adopted`].

use std::num::NonZeroUsize;

use ur_l0_sys::ur::ur_native_handle_t;
use ur_l0_sys::ze::*;

use super::produce;
use crate::abi::{FromC, IntoC};
use crate::base::error::{Code, Error, Result};

pub trait RawHandle: Copy {
    type Object;

    /// # Safety
    ///
    /// `raw` is null, or names an object that lives for as long as the result is used.
    unsafe fn from_raw(raw: *mut Self::Object) -> Option<Self>;

    /// Runs a driver call that writes a handle.
    fn produced_by(call: impl FnOnce(*mut *mut Self::Object) -> Result) -> Result<Self> {
        // SAFETY: the driver has just written the handle.
        let handle = unsafe { Self::from_raw(produce(call)?) };
        handle.ok_or_else(|| Error::new(Code::ERROR_UNKNOWN, "the driver returned a null handle"))
    }
}

macro_rules! handles {
    ($($(#[$doc:meta])* $name:ident($object:ident),)*) => {$(
        $(#[$doc])*
        #[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
        #[repr(transparent)]
        pub struct $name(NonZeroUsize);

        impl $name {
            #[inline]
            pub fn raw(self) -> *mut $object {
                self.0.get() as _
            }

            /// The handle as UR's interop calls pass it.
            pub fn native(self) -> ur_native_handle_t {
                self.0.get()
            }
        }

        impl RawHandle for $name {
            type Object = $object;

            unsafe fn from_raw(raw: *mut $object) -> Option<Self> {
                NonZeroUsize::new(raw as usize).map(Self)
            }
        }

        impl IntoC<ur_native_handle_t> for $name {
            fn into_c(self) -> ur_native_handle_t {
                self.native()
            }
        }
    )*};
}

handles! {
    /// Drivers live as long as the loader.
    Driver(_ze_driver_handle_t),
    /// Devices live as long as their driver.
    Device(_ze_device_handle_t),
    BuildLogHandle(_ze_module_build_log_handle_t),
    CommandQueueHandle(_ze_command_queue_handle_t),
    ContextHandle(_ze_context_handle_t),
    EventHandle(_ze_event_handle_t),
    EventPoolHandle(_ze_event_pool_handle_t),
    ExecutableGraphHandle(_ze_executable_graph_handle_t),
    FenceHandle(_ze_fence_handle_t),
    GraphHandle(_ze_graph_handle_t),
    ImageHandle(_ze_image_handle_t),
    KernelHandle(_ze_kernel_handle_t),
    ListHandle(_ze_command_list_handle_t),
    ModuleHandle(_ze_module_handle_t),
    PhysicalHandle(_ze_physical_mem_handle_t),
    SamplerHandle(_ze_sampler_handle_t),
    SemaphoreHandle(_ze_external_semaphore_ext_handle_t),
}

/// A handle that the program passed to a `ur*CreateWithNativeHandle`. Making one is unsafe.
pub struct Adopted<H> {
    pub(super) handle: H,
    pub(super) is_owned: bool,
}

impl<H: RawHandle> Adopted<H> {
    pub fn handle(&self) -> H {
        self.handle
    }

    pub fn is_owned(&self) -> bool {
        self.is_owned
    }

    /// `is_owned` is UR's `isNativeHandleOwned`: the adapter is to destroy the object.
    pub fn owned_if(self, is_owned: bool) -> Self {
        Self { is_owned, ..self }
    }

    pub fn borrowed(&self) -> Self {
        Self { handle: self.handle, is_owned: false }
    }
}

impl<H: RawHandle> FromC<ur_native_handle_t> for Adopted<H> {
    unsafe fn from_c(native: ur_native_handle_t) -> Result<Self> {
        let null = || Error::new(Code::ERROR_INVALID_NULL_HANDLE, "the native handle is null");
        // SAFETY: the program promises that the object lives until we release it.
        let handle = unsafe { H::from_raw(native as _) }.ok_or_else(null)?;
        Ok(Self { handle, is_owned: false })
    }
}
