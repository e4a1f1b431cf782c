//! Kernel queries whose answers, from Intel's driver, depend on the local arguments that were last
//! set.

use std::ffi::CString;

use super::kernel::{State, Variant};
use super::{Kernel, Range};
use crate::base::error::{Code, Result};
use crate::device::Device;
use crate::ze;

impl Variant {
    /// A native kernel with no local argument set. Clearing the arguments of the kernel that
    /// launches would lose any that the program set natively, so this may create a second kernel.
    fn query_kernel<'a>(&self, state: &'a mut State) -> Result<&'a mut ze::Kernel> {
        let is_used = state.parameters.has_local_arguments || self.is_exposed();
        if let Some(module) =
            self.module.as_ref().filter(|_| is_used && state.query_kernel.is_none())
        {
            let name = CString::new(state.native.name()?).expect("a name holds no zero");
            state.query_kernel = match module.native.kernel(&name) {
                // A native kernel was adopted with a program that is not its own.
                Err(error) if error.code() == Code::ERROR_INVALID_KERNEL_NAME => None,
                made => Some(made?),
            };
        }
        Ok(state.query_kernel.as_mut().unwrap_or(&mut state.native))
    }

    #[inline(always)]
    pub(super) fn group_size(
        &self,
        state: &mut State,
        range: &Range,
        device: &Device,
    ) -> Result<[u32; 3]> {
        if let Some(given) = range.local.or(self.info.required_group) {
            return Ok(given);
        }
        // SYCL allows an empty range, and UR's sanitizer layers then ask for its group size.
        if range.is_empty() {
            return Ok([1; 3]);
        }
        if state.suggestion.0 != range.global {
            self.suggest(state, range, device)?;
        }
        Ok(state.suggestion.1)
    }

    #[inline(never)]
    fn suggest(&self, state: &mut State, range: &Range, device: &Device) -> Result {
        let group = match range.narrow_global() {
            Some(global) => self.query_kernel(state)?.suggest_group_size(global)?,
            None => range.largest_group(&device.properties, self.info.max_group_items(device)),
        };
        state.suggestion = (range.global, group);
        Ok(())
    }

    /// The local memory that the kernel declares, without that of any argument.
    pub fn own_local_bytes(&self) -> Result<usize> {
        let when_made = self.info.local_bytes as usize;
        if !self.is_adopted() || self.module.is_none() || when_made == 0 {
            return Ok(when_made);
        }
        self.query_kernel(&mut self.state.lock())?.local_bytes()
    }
}

impl Kernel {
    pub fn suggest_group_size(&self, device: &Device, range: &Range) -> Result<[u32; 3]> {
        let variant = self.variant_for(device)?.current();
        variant.group_size(&mut variant.state.lock(), range, device)
    }

    pub fn max_cooperative_groups(
        &self,
        device: &Device,
        group: [u32; 3],
        local_bytes: usize,
    ) -> Result<u32> {
        let variant = self.variant_for(device)?.current();
        // Check each dimension of the group here, since their product could overflow in the driver.
        let global = group.map(|side| side as usize);
        Range { offset: [0; 3], global, local: None }.group_counts(group, &device.properties)?;
        variant.info.require_group(group)?;
        let by_threads = {
            let state = &mut *variant.state.lock();
            let native = variant.query_kernel(state)?;
            native.set_group_size(group)?;
            native.max_cooperative_groups()?
        };
        if local_bytes == 0 {
            return Ok(by_threads);
        }
        // The driver hasn't seen the local memory that the launch will add. Each sub-slice has its own.
        let (core, compute) = (&device.properties.core, &device.properties.compute);
        let per_group = local_bytes.saturating_add(variant.own_local_bytes()?);
        let per_sub_slice = (compute.maxSharedLocalMemory as usize / per_group) as u32;
        Ok(by_threads.min(per_sub_slice.saturating_mul(core.numSlices * core.numSubslicesPerSlice)))
    }
}
