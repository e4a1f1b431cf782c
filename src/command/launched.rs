//! Which kernels a run of commands has launched, and when. A lost device's message names them.

use std::sync::{Arc, Weak};

use crate::program::Kernel;

/// The kernels of a command buffer or a graph, in the order of their first launches.
pub type RecordedKernels = Arc<[Weak<Kernel>]>;

pub enum Launchable {
    Kernel(Arc<Kernel>),
    Recorded(RecordedKernels),
}

/// The numbers are sequence numbers. Launching one kernel many times in a row changes neither, and
/// so costs nothing.
pub struct Launched {
    pub what: Launchable,
    pub first: u64,
    /// The latest launch that came after one of something else.
    pub resumed: u64,
}

/// The kernels of one run, oldest first, without those that are known to have ended since the
/// commands up to `completed` have.
pub fn unfinished<'a>(
    run: impl Iterator<Item = &'a Launched>,
    completed: u64,
) -> Vec<Weak<Kernel>> {
    let mut run: Vec<_> = run.collect();
    let changes = run.iter().flat_map(|it| [it.first, it.resumed]);
    let passed = changes.filter(|change| *change <= completed + 1).max().unwrap_or(0);
    run.retain(|it| it.resumed >= passed);
    run.sort_by_key(|it| if it.first >= passed { it.first } else { it.resumed });
    let kernels = |launched: &Launched| match &launched.what {
        Launchable::Kernel(kernel) => vec![Arc::downgrade(kernel)],
        Launchable::Recorded(kernels) => kernels.to_vec(),
    };
    run.into_iter().flat_map(kernels).collect()
}
