//! Whether the process has shared memory that the driver moves between the host and a card.
//!
//! Intel's driver moves all of it to the card whenever a kernel is submitted, and protects the host's
//! pages only after it has copied them. A write in between is lost. So while there is such memory,
//! kernels are submitted within the program's own calls, and not left to a thread of ours.

use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::SeqCst;

use super::{Heap, Kind};

static ALLOCATIONS: AtomicUsize = AtomicUsize::new(0);

#[inline]
pub fn is_in_use() -> bool {
    ALLOCATIONS.load(SeqCst) > 0
}

/// For such memory that the program got from Level Zero. We don't see its free, so it counts for good.
#[cold]
pub fn note_foreign() {
    ALLOCATIONS.fetch_add(1, SeqCst);
    submit_open_batches();
}

pub(super) fn note_allocated(kind: Kind) {
    ALLOCATIONS.fetch_add(migrates(kind).into(), SeqCst);
}

pub(super) fn note_freed(kind: Kind) {
    ALLOCATIONS.fetch_sub(migrates(kind).into(), SeqCst);
}

pub(super) fn submit_open_batches() {
    // A queue that fails here says so at its next use.
    Heap::all().iter().flat_map(|heap| heap.tracker.queues()).for_each(|queue| drop(queue.flush()));
}

fn migrates(kind: Kind) -> bool {
    matches!(kind, Kind::Shared(_) | Kind::ReadOnlyShared(_)) && kind.card().is_some()
}
