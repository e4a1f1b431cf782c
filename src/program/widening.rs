//! Rebuilds a kernel with 64-bit offsets once its context has an allocation of 4 GiB or more.
//!
//! Before Ponte Vecchio, kernels address memory with 32-bit offsets ("narrow") unless they are
//! built for 64 ("wide"), which is slower. Any pointer that a kernel loads may lead into the large
//! allocation, so its arguments don't matter. While a context has such an allocation:
//!
//! 1. New modules are built wide.
//! 2. The next launch of a narrow kernel rebuilds its module from SPIR-V, once for all the module's
//!    kernels.
//! 3. The kernel is created again in that module, with its indirect access and cache configuration.
//!    Every later launch uses the new kernel.
//!
//! The launch is refused if the module can't be rebuilt: it is native code, is linked dynamically,
//! or has global variables or function pointers. A command buffer that has recorded a narrow kernel
//! is refused too.

use std::ffi::CString;
use std::sync::atomic::Ordering::Relaxed;

use super::Kernel;
use super::executable::{NATIVE_CODE, cannot_widen, has_narrow_default};
use super::kernel::Variant;
use crate::base::error::Result;
use crate::context::Context;
use crate::device::Device;

impl Variant {
    /// The rebuilt kernel if there is one. It stays in use after the large allocation is freed.
    pub(super) fn current(&self) -> &Self {
        self.rebuilt.get().map_or(self, |rebuilt| rebuilt)
    }

    fn is_narrow_on(&self, device: &Device) -> bool {
        self.may_be_narrow.load(Relaxed) && has_narrow_default(device)
    }

    /// The kernel to launch, or `None` if it must be widened first.
    #[inline(always)]
    pub(super) fn launchable(&self, context: &Context, device: &Device) -> Option<&Self> {
        if !self.may_be_narrow.load(Relaxed) {
            return Some(self);
        }
        match self.rebuilt.get() {
            Some(rebuilt) => Some(rebuilt),
            None if context.heap.has_large_allocation() && self.is_narrow_on(device) => None,
            None => Some(self),
        }
    }

    #[cold]
    fn widen(&self, context: &Context) -> Result<&Self> {
        let module = self.module.as_ref().ok_or_else(|| cannot_widen(NATIVE_CODE))?;
        let Some(wide) = module.widen(context)? else {
            self.may_be_narrow.store(false, Relaxed);
            return Ok(self);
        };
        // Keep the lock until the new kernel is published, so that it misses no setting.
        let state = self.state.lock();
        if let Some(rebuilt) = self.rebuilt.get() {
            return Ok(rebuilt);
        }
        let name = CString::new(state.native.name()?).expect("a name holds no zero");
        let mut native = wide.native.kernel(&name)?;
        if state.has_indirect_access || self.is_exposed() {
            native.allow_indirect_access()?;
        }
        if state.cache_config != 0 {
            native.set_cache_config(state.cache_config)?;
        }
        let rebuilt = Box::new(Self::new(native, self.device, Some(wide), context)?);
        Ok(self.rebuilt.get_or_init(|| rebuilt))
    }
}

impl Kernel {
    #[inline]
    pub fn variant_to_launch(&self, device: &Device) -> Result<&Variant> {
        self.variant_in(&self.context, device)
    }

    #[inline(always)]
    fn variant_in(&self, context: &Context, device: &Device) -> Result<&Variant> {
        let variant = self.variant_for(device)?;
        variant.launchable(context, device).map_or_else(|| variant.widen(context), Ok)
    }

    /// Widens the kernel if the context has a large allocation. That may compile, so hold no
    /// queue's lock. Returns whether the kernel may still have 32-bit offsets.
    #[inline]
    pub fn widen_if_needed(&self, context: &Context, device: &Device) -> Result<bool> {
        Ok(self.variant_in(context, device)?.is_narrow_on(device))
    }
}

/// The check before running a command buffer that has recorded a kernel with 32-bit offsets.
pub fn require_no_large_allocation(context: &Context) -> Result {
    if context.heap.has_large_allocation() {
        return Err(cannot_widen("a command buffer recorded it before that allocation"));
    }
    Ok(())
}
