//! The fast path of a launch, for a kernel that was launched with similar arguments before.
//!
//! It makes each check of `Launch::append`, but builds no error. If a check fails, the caller falls
//! back to `Launch::append`.

use std::sync::atomic::Ordering::Relaxed;

use super::kernel::State;
use super::{Argument, Kernel, Sizes};
use crate::base::error::Result;
use crate::device::{Device, Properties};
use crate::ze;

impl Kernel {
    /// Whether the fast path is worth trying, as guessed from the last launch. It always fails for
    /// a kernel that takes buffers.
    #[inline]
    pub fn takes_fast_path(&self) -> bool {
        self.takes_fast_path.load(Relaxed)
    }

    #[inline]
    pub fn expect_fast_path(&self, is_plain: bool) {
        // Peer residency needs each device's first launch to take the general path. A launch does so
        // while its arguments are unchecked, which never holds for a kernel without any.
        let may_skip_first = self.variants.len() > 1 && self.variants[0].info.parameters == 0;
        let takes_fast_path =
            is_plain && !may_skip_first && self.context.devices[0].driver.can.launch_with_arguments;
        if self.takes_fast_path() != takes_fast_path {
            self.takes_fast_path.store(takes_fast_path, Relaxed);
        }
    }

    /// Call it only if [`Self::takes_fast_path`]. Returns `None`, with nothing appended, if this
    /// launch needs the general path.
    #[inline(always)]
    pub fn append_fast(
        &self,
        device: &Device,
        sizes: Sizes,
        arguments: &[Argument],
        list: &mut ze::List,
        events: ze::EventArgs,
    ) -> Option<Result> {
        let variant = self.variant_for(device).ok()?.launchable(&self.context, device)?;
        let state = &mut *variant.state.lock();
        let (group, counts) = match sizes.global.len() {
            1 => groups::<1>(sizes, state, &device.properties),
            2 => groups::<2>(sizes, state, &device.properties),
            _ => groups::<3>(sizes, state, &device.properties),
        }?;
        if variant.info.required_group.is_some_and(|required| required != group)
            || !state.parameters.gather_plain(arguments, || variant.local_room(device))
        {
            return None;
        }
        let addresses = &state.parameters.addresses;
        // SAFETY: `gather_plain` found a value for each parameter, of a size that was checked
        // before.
        Some(unsafe {
            list.launch_with_arguments(&mut state.native, counts, group, addresses, events)
        })
    }
}

/// The group size and the group counts. `None` if a size is unusual, or if the driver would have to
/// set a global offset or suggest a group size.
#[inline(always)]
fn groups<const DIMENSIONS: usize>(
    sizes: Sizes,
    state: &State,
    device: &Properties,
) -> Option<([u32; 3], [u32; 3])> {
    let padded = |sizes: &[usize], filler| -> [usize; 3] {
        std::array::from_fn(|axis| if axis < DIMENSIONS { sizes[axis] } else { filler })
    };
    let widened = |sizes: [u32; 3]| sizes.map(|size| size as usize);
    let in_kernel = state.offset?;
    let has_offset = match sizes.offset {
        Some(offset) => padded(offset, 0) == widened(in_kernel),
        None => in_kernel == [0; 3],
    };
    let global = padded(sizes.global, 1);
    let local = match sizes.local {
        _ if !has_offset => return None,
        Some(local) => padded(local, 1),
        None if state.suggestion.0 == global => widened(state.suggestion.1),
        None => return None,
    };
    let (mut group, mut counts) = ([1; 3], [1; 3]);
    for axis in 0..DIMENSIONS {
        // A global size of zero, or past 32 bits, is left to the general path.
        let global = u32::try_from(global[axis]).ok().filter(|global| *global > 0)?;
        let fits = local[axis].wrapping_sub(1) < device.max_group_size()[axis] as usize;
        group[axis] = fits.then_some(local[axis] as u32)?;
        counts[axis] = (global.checked_rem(group[axis])? == 0).then(|| global / group[axis])?;
    }
    Some((group, counts))
}
