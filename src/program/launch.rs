//! Appends a kernel's launch to a list, or only validates it.

use super::arguments::require_whole;
use super::kernel::{State, Variant};
use super::{Argument, Kernel, Range, StoredValue, local_memory};
use crate::base::error::{Code, Error, Result, require};
use crate::device::Device;
use crate::ze;

pub struct Launch<'a> {
    pub kernel: &'a Kernel,
    pub range: Range,
    pub arguments: &'a [Argument],
    pub is_cooperative: bool,
}

impl Launch<'_> {
    /// Buffers and images among the arguments must have been prepared for the device.
    #[inline]
    pub fn append(&self, device: &Device, list: &mut ze::List, events: ze::EventArgs) -> Result {
        let variant = self.kernel.variant_to_launch(device)?;
        self.append_locked(variant, &mut variant.state.lock(), device, list, events)
    }

    /// Appends a launch that an update may switch to `alternatives`. Intel's driver changes those
    /// kernels too during the append, so they are locked as well.
    pub fn append_among(
        &self,
        alternatives: &[&Kernel],
        device: &Device,
        list: &mut ze::List,
        events: ze::EventArgs,
    ) -> Result {
        let (variant, mut others) = (self.kernel.variant_to_launch(device)?, Vec::new());
        for kernel in alternatives {
            let other = kernel.variant_to_launch(device)?;
            if !others.iter().chain([&variant]).any(|known| std::ptr::eq(*known, other)) {
                others.push(other);
            }
        }
        // Kernels have no order among them, so no thread may wait for one while it holds another.
        loop {
            let mut state = variant.state.lock();
            let guards = others.iter().map(|other| other.state.try_lock().ok_or(other));
            let busy = match guards.collect::<std::result::Result<Vec<_>, _>>() {
                Ok(_guards) => {
                    return self.append_locked(variant, &mut state, device, list, events);
                }
                Err(busy) => busy,
            };
            drop(state);
            drop(busy.state.lock());
        }
    }

    #[inline(always)]
    fn append_locked(
        &self,
        variant: &Variant,
        state: &mut State,
        device: &Device,
        list: &mut ze::List,
        events: ze::EventArgs,
    ) -> Result {
        let range = &self.range;
        let group = match variant.group_size(state, range, device) {
            Ok(group) => group,
            Err(_) => self.suggest_again(variant, state, device)?,
        };
        variant.info.require_group(group)?;
        let counts = range.group_counts(group, &device.properties)?;
        if state.offset != Some(range.offset) {
            self.set_offset(state, device)?;
        }

        let is_one_call = device.driver.can.launch_with_arguments && !self.is_cooperative;
        let room = variant.local_room(device);
        let outcome = if is_one_call && state.parameters.gather(self.arguments, room, device) {
            let addresses = &state.parameters.addresses;
            // SAFETY: `gather` found a value for each parameter, of a size that was checked before.
            unsafe {
                list.launch_with_arguments(&mut state.native, counts, group, addresses, events)
            }
        } else {
            (self.set_arguments(variant, state, device))
                .and_then(|()| state.native.set_group_size(group))
                .and_then(|()| list.launch(&mut state.native, counts, self.is_cooperative, events))
        };
        if variant.is_exposed() {
            state.clear_offset();
        }
        outcome
    }

    fn set_arguments(&self, variant: &Variant, state: &mut State, device: &Device) -> Result {
        let missing = state.parameters.first_missing(self.arguments)?;
        // An argument left over from an earlier launch may point at freed memory. But a program
        // that has the native handle may have set the argument itself.
        if let Some(index) = missing.filter(|_| !variant.is_exposed()) {
            let why = format!("argument {index} is missing");
            return Err(Error::new(Code::ERROR_INVALID_KERNEL_ARGS, why));
        }
        let sizes = self.arguments.iter().filter_map(Argument::local_size);
        let surely_fits = variant.check_local_sizes(sizes, device)? && missing.is_none();
        state.parameters.set_each(&mut state.native, self.arguments, device)?;
        if surely_fits { Ok(()) } else { local_memory::require_fit(&state.native, device) }
    }

    /// Retries a failed `zeKernelSuggestGroupSize` with this launch's arguments set. A kernel
    /// without a program has no query kernel, and an earlier launch may have left too much local
    /// memory on it.
    #[cold]
    fn suggest_again(
        &self,
        variant: &Variant,
        state: &mut State,
        device: &Device,
    ) -> Result<[u32; 3]> {
        self.set_arguments(variant, state, device)?;
        variant.group_size(state, &self.range, device)
    }

    #[inline(never)]
    fn set_offset(&self, state: &mut State, device: &Device) -> Result {
        let why = "the driver has no global offsets";
        require(device.driver.can.global_offset, Code::ERROR_UNSUPPORTED_FEATURE, why)?;
        state.native.set_global_offset(self.range.offset)?;
        state.offset = Some(self.range.offset);
        Ok(())
    }
}

impl Kernel {
    /// Validates a launch without appending it, and calls the driver only for what isn't known yet.
    /// Returns the group size and the group counts.
    pub fn validate_launch<'a>(
        &self,
        device: &Device,
        range: &Range,
        arguments: impl Iterator<Item = (usize, &'a StoredValue)> + Clone,
    ) -> Result<([u32; 3], [u32; 3])> {
        let variant = self.variant_to_launch(device)?;
        let (state, info) = (&mut *variant.state.lock(), &variant.info);
        let sizes = arguments.clone().filter_map(|(_, value)| value.local_size());
        let surely_fits = variant.check_local_sizes(sizes, device)?
            && arguments.clone().count() == info.parameters as usize;
        for (index, value) in arguments {
            let (size, bytes) = value.parts();
            let is_new = !state.parameters.has_accepted(index, value);
            if is_new && !matches!(value, StoredValue::Opaque(_)) {
                require_whole(&mut state.native, index as u32, bytes, device)?;
            }
            if is_new || !surely_fits && bytes.is_none() {
                state.parameters.set_one(&mut state.native, index as u32, size, bytes)?;
            }
        }
        if !surely_fits {
            local_memory::require_fit(&state.native, device)?;
        }
        let group = variant.group_size(state, range, device)?;
        info.require_group(group)?;
        let counts = range.group_counts(group, &device.properties)?;
        let items: u64 = group.map(u64::from).iter().product();
        if items > info.max_group_items.into() {
            state.native.set_group_size(group)?;
        }
        Ok((group, counts))
    }
}
