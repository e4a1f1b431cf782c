//! Appends a kernel's launch to a list, or only judges it.

use super::arguments::{require_local_memory, require_whole, set_one};
use super::kernel::{State, Variant};
use super::{Argument, Kernel, Range, Stored};
use crate::device::Device;
use crate::error::{Code, Error, Result, require};
use crate::ze;

pub struct Launch<'a> {
    pub kernel: &'a Kernel,
    pub range: Range,
    pub arguments: &'a [Argument],
    pub is_cooperative: bool,
}

impl Launch<'_> {
    /// Buffers and images among the arguments have been prepared for the device.
    #[inline]
    pub fn append(&self, device: &Device, list: &mut ze::List, sync: ze::Sync) -> Result {
        let (variant, range) = (self.kernel.variant_for(device)?, &self.range);
        let state = &mut *variant.state.lock();
        let group = match variant.group_size(state, range, device) {
            Ok(group) => group,
            Err(error) => self.suggest_again(error, variant, state, device)?,
        };
        variant.facts.require_group(group)?;
        let counts = range.group_counts(group, &device.properties)?;
        if state.offset != range.offset {
            self.set_offset(state, device)?;
        }

        let is_one_call = device.driver.can.launch_with_arguments && !self.is_cooperative;
        if is_one_call && state.slots.gather(self.arguments, device) {
            let addresses = &state.slots.addresses;
            // SAFETY: `gather` found a value for each parameter, of a shape that was checked before.
            return unsafe {
                list.launch_with_arguments(&mut state.native, counts, group, addresses, sync)
            };
        }
        state.slots.set_each(&mut state.native, self.arguments, device)?;
        state.native.set_group_size(group)?;
        list.launch(&mut state.native, counts, self.is_cooperative, sync)
    }

    /// The suggestion depends on local memory, of which a failed launch may have left too much.
    #[cold]
    fn suggest_again(
        &self,
        _first: Error,
        variant: &Variant,
        state: &mut State,
        device: &Device,
    ) -> Result<[u32; 3]> {
        state.slots.set_each(&mut state.native, self.arguments, device)?;
        variant.group_size(state, &self.range, device)
    }

    #[inline(never)]
    fn set_offset(&self, state: &mut State, device: &Device) -> Result {
        let why = "the driver has no global offsets";
        require(device.driver.can.global_offset, Code::ERROR_UNSUPPORTED_FEATURE, why)?;
        state.native.set_global_offset(self.range.offset)?;
        state.offset = self.range.offset;
        Ok(())
    }
}

impl Kernel {
    /// Judges a launch without making it, and asks the driver only what isn't known. Returns the
    /// group size and the counts.
    pub fn rehearse<'a>(
        &self,
        device: &Device,
        range: &Range,
        arguments: impl Iterator<Item = &'a Stored>,
    ) -> Result<([u32; 3], [u32; 3])> {
        let variant = self.variant_for(device)?;
        let (state, facts) = (&mut *variant.state.lock(), &variant.facts);
        let mut local_bytes = facts.local_bytes as usize;
        for (index, value) in arguments.enumerate() {
            let (size, bytes) = value.parts();
            let sways_suggestion = bytes.is_none() && range.local.is_none();
            let is_new = !state.slots.has_accepted(index, value);
            if is_new && !matches!(value, Stored::Opaque(_)) {
                require_whole(&mut state.native, index as u32, bytes, device)?;
            }
            if is_new || sways_suggestion {
                set_one(&mut state.native, index as u32, size, bytes)?;
            }
            local_bytes += if bytes.is_none() { size } else { 0 };
        }
        require_local_memory(local_bytes, device)?;
        let group = variant.group_size(state, range, device)?;
        facts.require_group(group)?;
        let counts = range.group_counts(group, &device.properties)?;
        let items: u64 = group.map(u64::from).iter().product();
        if items > facts.max_group_items.into() {
            state.native.set_group_size(group)?;
        }
        Ok((group, counts))
    }
}
