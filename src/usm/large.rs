//! Counts a context's ranges of memory that are too large for kernels with 32-bit offsets.

use std::sync::Arc;
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::Relaxed;

use crate::device::Device;

/// Intel's driver leaves 8 KiB for the padding that it may add.
const MAX_NARROW_BYTES: usize = (4 << 30) - (8 << 10);

pub struct LargeRanges {
    count: AtomicUsize,
    /// The context's devices whose kernels may have 32-bit offsets.
    devices: Vec<&'static Device>,
}

/// Counts as one large range until it is dropped.
pub struct LargeRange(Arc<LargeRanges>);

impl LargeRanges {
    pub fn new(devices: &[&'static Device]) -> Arc<Self> {
        let narrow = devices.iter().copied().filter(|it| !it.properties.is_always_stateless());
        Arc::new(Self { count: AtomicUsize::new(0), devices: narrow.collect() })
    }

    /// `None` unless the range is large, and one of `devices` may reach it. `owner` is the device
    /// whose memory it is, if that is known.
    pub fn add(self: &Arc<Self>, size: usize, owner: Option<&Device>) -> Option<LargeRange> {
        let reaches = |it: &&Device| owner.is_none_or(|owner| it.can_reach(owner).unwrap_or(true));
        (size > MAX_NARROW_BYTES && self.devices.iter().any(reaches)).then(|| {
            self.count.fetch_add(1, Relaxed);
            LargeRange(self.clone())
        })
    }

    #[inline]
    pub fn any(&self) -> bool {
        self.count.load(Relaxed) > 0
    }
}

impl Drop for LargeRange {
    fn drop(&mut self) {
        self.0.count.fetch_sub(1, Relaxed);
    }
}
