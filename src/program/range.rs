//! A launch's index space, within Level Zero's 32-bit limits.

use crate::abi::Unsized;
use crate::base::error::{Code, Error, Result, require};
use crate::device::Properties;

const BAD_GROUP: Code = Code::ERROR_INVALID_WORK_GROUP_SIZE;

/// Unused dimensions have a size of one.
#[derive(Clone, Copy)]
pub struct Range {
    pub offset: [u32; 3],
    pub global: [usize; 3],
    pub local: Option<[u32; 3]>,
}

/// A range as the program gave it. Each array has an entry for each dimension.
#[derive(Clone, Copy)]
pub struct Sizes<'a> {
    pub(super) offset: Option<&'a [usize]>,
    pub(super) global: &'a [usize],
    pub(super) local: Option<&'a [usize]>,
}

impl Sizes<'_> {
    /// # Safety
    ///
    /// Each array has an entry for each dimension.
    #[inline(always)]
    pub unsafe fn new(
        dimensions: u32,
        offset: Option<Unsized<usize>>,
        global: Unsized<usize>,
        local: Option<Unsized<usize>>,
    ) -> Result<Self> {
        let count = Range::check_dimensions(dimensions)?;
        // SAFETY: the caller's promise.
        let read = |sizes: Unsized<usize>| unsafe { sizes.first(count) };
        let (offset, local) = (offset.map(read).transpose()?, local.map(read).transpose()?);
        Ok(Self { offset, global: read(global)?, local })
    }

    #[inline]
    pub fn range(self) -> Result<Range> {
        Range::new(self.offset, self.global, self.local)
    }
}

impl Range {
    #[inline]
    pub fn check_dimensions(count: u32) -> Result<usize> {
        let why = "a range has one, two or three dimensions";
        require(matches!(count, 1..=3), Code::ERROR_INVALID_WORK_DIMENSION, why)?;
        Ok(count as usize)
    }

    #[inline]
    pub fn new(
        offset: Option<&[usize]>,
        global: &[usize],
        local: Option<&[usize]>,
    ) -> Result<Self> {
        let global = padded(global, 1);

        let offset = narrowed(padded(offset.unwrap_or(&[]), 0)).ok_or_else(|| {
            Error::new(Code::ERROR_INVALID_VALUE, "a global offset passes 32 bits")
        })?;
        Ok(Self { offset, global, local: local.map(Self::group_size).transpose()? })
    }

    #[inline]
    pub fn group_size(local: &[usize]) -> Result<[u32; 3]> {
        narrowed(padded(local, 1))
            .filter(|local| !local.contains(&0))
            .ok_or_else(|| Error::new(BAD_GROUP, "a local size is zero, or passes 32 bits"))
    }

    /// `ur_api.h` calls an empty range an error, but SYCL allows it and passes it on.
    #[inline]
    pub fn is_empty(&self) -> bool {
        self.global.contains(&0)
    }

    /// The global size in the 32 bits that `zeKernelSuggestGroupSize` takes, if it fits.
    pub fn narrow_global(&self) -> Option<[u32; 3]> {
        narrowed(self.global)
    }

    /// The largest group that divides the range, for a range too large for
    /// `zeKernelSuggestGroupSize`.
    pub fn largest_group(&self, device: &Properties, max_items: u32) -> [u32; 3] {
        let mut order = [0, 1, 2];
        order.sort_by_key(|axis| std::cmp::Reverse(self.global[*axis]));
        let (mut group, mut room) = ([1; 3], max_items);
        for axis in order {
            let divides = |size: &u32| self.global[axis].is_multiple_of(*size as usize);
            group[axis] = (1..=room.min(device.max_group_size()[axis])).rfind(divides).unwrap_or(1);
            room /= group[axis];
        }
        group
    }

    #[inline]
    pub fn group_counts(&self, group: [u32; 3], device: &Properties) -> Result<[u32; 3]> {
        let mut counts = [1; 3];
        for axis in 0..3 {
            let (global, size) = (self.global[axis], group[axis] as usize);
            if global == size && size == 1 {
                continue;
            }
            let fits = size.wrapping_sub(1) < device.max_group_size()[axis] as usize;
            require(fits, BAD_GROUP, "a local size is over the device's limit")?;
            require(global % size == 0, BAD_GROUP, "a local size doesn't divide its global size")?;
            counts[axis] = u32::try_from(global / size)
                .map_err(|_| Error::new(BAD_GROUP, "the number of groups passes 32 bits"))?;
        }
        Ok(counts)
    }
}

#[inline]
fn padded(sizes: &[usize], filler: usize) -> [usize; 3] {
    std::array::from_fn(|axis| sizes.get(axis).copied().unwrap_or(filler))
}

#[inline]
fn narrowed([x, y, z]: [usize; 3]) -> Option<[u32; 3]> {
    (x | y | z <= u32::MAX as usize).then_some([x as u32, y as u32, z as u32])
}
