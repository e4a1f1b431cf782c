//! Follows which writes would still be in the GPU's L3 cache, where the host can't see them.

use std::sync::atomic::{AtomicU64, Ordering::SeqCst};

/// One count stands for all devices.
static FLUSHES: AtomicU64 = AtomicU64::new(0);

/// What a command has done to the cache by the time that it signals.
#[derive(Clone, Copy, Default)]
pub enum L3 {
    #[default]
    Untouched,
    /// It may have left writes to the host's memory there.
    Dirtied,
    Flushed,
}

/// Writes that are in the cache until the next flush.
pub struct DirtyLines(u64);

impl L3 {
    pub(super) fn apply(self) -> Option<DirtyLines> {
        match self {
            Self::Untouched => {}
            Self::Dirtied => return Some(DirtyLines(FLUSHES.load(SeqCst))),
            Self::Flushed => flush_l3(),
        }
        None
    }
}

impl DirtyLines {
    pub(super) fn are_flushed(&self) -> bool {
        FLUSHES.load(SeqCst) > self.0
    }
}

pub fn flush_l3() {
    FLUSHES.fetch_add(1, SeqCst);
}
