//! Copies of two and three dimensions.

use ur_l0_sys::ur::{ur_rect_offset_t, ur_rect_region_t};
use ur_l0_sys::ze::ze_copy_region_t;

use super::Recorder;
use crate::abi::Address;
use crate::base::error::{Code, Error, Result, require};
use crate::base::limits::MAX_BYTES;
use crate::ze;

/// Bytes by rows by slices.
#[derive(Clone, Copy)]
pub struct Extent {
    pub width: usize,
    pub height: usize,
    pub depth: usize,
}

/// The address of a rectangle's first byte, and its pitches.
#[derive(Clone, Copy)]
pub struct PitchedPtr {
    pub start: Address,
    pub row_pitch: usize,
    pub slice_pitch: usize,
    /// The bytes from the rectangle's first to just past its last.
    pub span: usize,
}

fn too_large() -> Error {
    Error::new(Code::ERROR_INVALID_SIZE, "a size or pitch of the region passes 32 bits")
}

fn within_memory(bytes: Option<usize>) -> Result<usize> {
    let why = "the region is larger, or lies farther, than any memory";
    bytes
        .filter(|bytes| *bytes <= MAX_BYTES)
        .ok_or_else(|| Error::new(Code::ERROR_INVALID_SIZE, why))
}

impl Extent {
    pub fn new(ur_rect_region_t { width, height, depth }: ur_rect_region_t) -> Result<Self> {
        let [width, height, depth] = [width, height, depth].map(|side| side as usize);
        within_memory(width.checked_mul(height).and_then(|area| area.checked_mul(depth)))?;
        Ok(Self { width, height, depth })
    }

    pub fn is_empty(&self) -> bool {
        [self.width, self.height, self.depth].contains(&0)
    }

    pub fn flat(width: usize, height: usize) -> Result<Self> {
        Self::new(ur_rect_region_t { width: width as u64, height: height as u64, depth: 1 })
    }
}

impl PitchedPtr {
    /// A rectangle at `origin` in memory that starts at address zero; [`Self::within`] adds the
    /// real base. A pitch of zero means packed.
    pub fn new(
        origin: ur_rect_offset_t,
        extent: Extent,
        row_pitch: usize,
        slice_pitch: usize,
    ) -> Result<Self> {
        if extent.is_empty() {
            return Ok(Self { start: Address(0), row_pitch, slice_pitch, span: 0 });
        }
        let row_pitch = if row_pitch == 0 { extent.width } else { row_pitch };
        let packed_slice = row_pitch.checked_mul(extent.height).ok_or_else(too_large)?;
        let slice_pitch = if slice_pitch == 0 { packed_slice } else { slice_pitch };
        // With one row or one slice, that pitch only locates the origin, and may be small. Between
        // accessors of different dimensions, SYCL gives the target's pitches with the source's
        // region.
        let are_apart = (row_pitch >= extent.width || (extent.height, extent.depth) == (1, 1))
            && (slice_pitch >= packed_slice || extent.depth == 1);
        require(are_apart, Code::ERROR_INVALID_SIZE, "a pitch is smaller than the region")?;

        let offset = |x: usize, y: usize, z: usize| {
            x.checked_add(y.checked_mul(row_pitch)?)?.checked_add(z.checked_mul(slice_pitch)?)
        };
        let start = within_memory(offset(origin.x as usize, origin.y as usize, origin.z as usize))?;
        let span = within_memory(offset(extent.width, extent.height - 1, extent.depth - 1))?;
        Ok(Self { start: Address(start), row_pitch, slice_pitch, span })
    }

    pub fn within(self, base: Address) -> Self {
        Self { start: base + self.start.0, ..self }
    }

    /// Like [`Self::within`], but checks `base`, which comes from the program.
    pub fn at(self, base: Option<Address>) -> Result<Self> {
        Address::of_range(base, self.span).map(|base| self.within(base))
    }

    fn is_packed(&self, extent: Extent) -> bool {
        (extent.height == 1 || self.row_pitch == extent.width)
            && (extent.depth == 1 || self.slice_pitch == extent.width * extent.height)
    }

    pub(super) fn check_limits(&self, extent: Extent) -> Result {
        self.region(extent).map(drop)
    }

    fn span_of(&self, Extent { width, height, depth }: Extent) -> usize {
        width + (height - 1) * self.row_pitch + (depth - 1) * self.slice_pitch
    }

    /// The rectangle as Level Zero takes it, with its origin folded into the address.
    fn region(&self, Extent { width, height, depth }: Extent) -> Result<ze::Region> {
        let narrow = |size: usize| u32::try_from(size).map_err(|_| too_large());
        // To Level Zero, a region of two dimensions has no depth.
        let (depth, slice_pitch) = if depth == 1 { (0, 0) } else { (depth, self.slice_pitch) };
        let (width, height, depth) = (narrow(width)?, narrow(height)?, narrow(depth)?);
        Ok(ze::Region {
            base: self.start,
            at: ze_copy_region_t { width, height, depth, ..Default::default() },
            row_pitch: narrow(self.row_pitch)?,
            slice_pitch: narrow(slice_pitch)?,
        })
    }
}

impl Recorder<'_> {
    /// Intel's driver copies a region wrongly if it spans 4 GiB. On a copy engine it also does if
    /// the region starts that far into its allocation. Such a region is halved until it is neither,
    /// or is a plain run of bytes.
    pub fn copy_rectangle(&mut self, to: PitchedPtr, from: PitchedPtr, extent: Extent) -> Result {
        if extent.is_empty() {
            return Ok(());
        }
        if to.is_packed(extent) && from.is_packed(extent) {
            return self.copy(to.start, from.start, extent.width * extent.height * extent.depth);
        }
        let (target, source) = (self.region_of(to, extent)?, self.region_of(from, extent)?);
        if let (Some(target), Some(source)) = (target, source)
            && self.driver_copies(to, extent)?
            && self.driver_copies(from, extent)?
        {
            return self.append_step(&[to.start, from.start], |list, events| {
                list.copy_region(&target, &source, events)
            });
        }
        let (mut front, mut back) = (extent, extent);
        let (rows, slices) = if extent.depth > 1 {
            front.depth /= 2;
            back.depth -= front.depth;
            (0, front.depth)
        } else {
            front.height /= 2;
            back.height -= front.height;
            (front.height, 0)
        };
        let rest = |side: PitchedPtr| PitchedPtr {
            start: side.start + rows * side.row_pitch + slices * side.slice_pitch,
            ..side
        };
        self.without_signal(|this| this.copy_rectangle(to, from, front))?;
        self.copy_rectangle(rest(to), rest(from), back)
    }

    /// `None` if a size or pitch passes 32 bits, so that the caller splits the copy. That is an
    /// error unless the region lies in one allocation. On Intel's adapters, SYCL copies such a
    /// region with a kernel.
    fn region_of(&self, side: PitchedPtr, extent: Extent) -> Result<Option<ze::Region>> {
        side.region(extent).map(Some).or_else(|refusal| {
            let last = side.span_of(extent) - 1;
            let is_inside = self.heap.offset_in_slab(side.start + last)? >= last;
            if is_inside { Ok(None) } else { Err(refusal) }
        })
    }

    fn driver_copies(&self, side: PitchedPtr, extent: Extent) -> Result<bool> {
        let is_narrow = |bytes| u32::try_from(bytes).is_ok();
        Ok(is_narrow(side.span_of(extent))
            && (!self.device.may_use_copy_engine()
                || is_narrow(self.heap.offset_in_slab(side.start)?)))
    }
}
