//! The kernels that may have lost a device, for the message of that error.
//!
//! A stream keeps the kernels of its pending commands alive, so it knows them already. The driver
//! doesn't say which device or command failed, and nothing orders the commands of two streams. So
//! each stream of the process gets a list of its own.

use std::collections::BTreeMap;
use std::sync::Weak;

use rustc_hash::FxHashSet;

use super::routing::Streams;
use crate::abi::Id;
use crate::base::lock_order::Mutex;
use crate::device::Device;
use crate::program::Kernel;

/// The most kernels that a message names.
pub const MAX_NAMES: usize = 10;

/// One stream's unfinished kernels.
#[derive(Clone)]
pub struct Suspects {
    pub device: usize,
    /// The oldest ones.
    pub names: Vec<String>,
    pub count: usize,
}

/// Those of the first few queues that were closed with their work unfinished. A queue that the
/// program has released may be closed before any call reports the loss.
static ABANDONED: Mutex<BTreeMap<Id, Vec<Suspects>>> = Mutex::new(BTreeMap::new());

#[cold]
pub fn remember(queue: Id, device: &Device, streams: &Streams) {
    let suspects = name(device, unfinished(streams));
    let mut abandoned = ABANDONED.lock();
    if !suspects.is_empty() && abandoned.len() < MAX_NAMES {
        abandoned.insert(queue, suspects);
    }
}

pub fn abandoned() -> BTreeMap<Id, Vec<Suspects>> {
    ABANDONED.lock().clone()
}

/// For each stream that has any, its kernels by their oldest launch that may not have ended.
pub fn unfinished(streams: &Streams) -> Vec<Vec<Weak<Kernel>>> {
    let streams = streams.all.iter().map(|stream| {
        let ((runs, completed), mut seen) = (stream.pending_runs(), FxHashSet::default());
        let kernels = runs.flat_map(|run| run.unfinished_kernels(completed));
        kernels.filter(|kernel| seen.insert(kernel.as_ptr())).collect::<Vec<_>>()
    });
    streams.filter(|kernels| !kernels.is_empty()).collect()
}

pub fn name(device: &Device, streams: Vec<Vec<Weak<Kernel>>>) -> Vec<Suspects> {
    let name = |kernel: &Weak<Kernel>| {
        let name = kernel.upgrade().as_deref().and_then(Kernel::name_after_launch);
        String::from_utf8_lossy(name.as_deref().unwrap_or(b"?")).into()
    };
    let suspects = |kernels: &Vec<_>| Suspects {
        device: device.id,
        names: kernels.iter().take(MAX_NAMES).map(name).collect(),
        count: kernels.len(),
    };
    streams.iter().map(suspects).collect()
}
