//! Whether the process has shared memory that the driver moves between the host and a card.
//!
//! Intel's driver moves all of it to the card whenever a kernel is submitted, and protects the host's
//! pages only after it has copied them. A write in between is lost. So while there is such memory,
//! kernels are submitted within the program's own calls, and not left to a thread of ours.

use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::SeqCst;

use super::Kind;

static SLABS: AtomicUsize = AtomicUsize::new(0);

#[inline]
pub fn is_in_use() -> bool {
    SLABS.load(SeqCst) > 0
}

pub(super) fn note_allocated(kind: Kind) {
    SLABS.fetch_add(migrates(kind).into(), SeqCst);
}

pub(super) fn note_freed(kind: Kind) {
    SLABS.fetch_sub(migrates(kind).into(), SeqCst);
}

fn migrates(kind: Kind) -> bool {
    matches!(kind, Kind::Shared(on) | Kind::ReadOnlyShared(on) if !on.properties.is_integrated())
}
